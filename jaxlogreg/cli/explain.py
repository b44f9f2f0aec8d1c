"""`jaxlogreg explain`."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from jaxlogreg.cli.arguments import FileOptions, OutputOptions
from jaxlogreg.cli.files import check_output
from jaxlogreg.cli.printing import print_json
from jaxlogreg.cli.progress import showing_progress
from jaxlogreg.cli.results import described, print_model
from jaxlogreg.models.effects import MOST_LEVELS, effects_on, n_levels
from jaxlogreg.models.estimates import checked_confidence
from jaxlogreg.models.model_file import load
from jaxlogreg.models.new_arrays import rows_for
from jaxlogreg.models.scoring import scores_on
from jaxlogreg.options import ReadOptions, ReportOptions


def run(settings: Mapping[str, Any]) -> int:
    files, wanted = FileOptions.from_mapping(settings), ReportOptions.from_mapping(settings)
    if files.model is None:
        raise ValueError("Name a model: jaxlogreg explain MODEL [DATA]")
    if wanted.marginal_effects and not files.data:
        raise ValueError("Marginal effects are means over rows: jaxlogreg explain MODEL DATA")
    check_output(wanted.report, [files.model, files.data])
    model = load(files.model).with_reference(*map(settings.get, ("reference", "reference_class")))
    confidence, effects = checked_confidence(model, settings.get("confidence")), None
    reading = asdict(ReadOptions.from_mapping(settings))
    reading |= {name: settings.get(name) for name in ("target", "sample_weight", "memory")}

    with showing_progress():
        is_quick = wanted.marginal_effects is None and n_levels(model) <= MOST_LEVELS // 10
        if files.data and (wanted.marginal_effects or is_quick):
            rows = rows_for(model, files.data, is_labelled=False, **reading)
            effects = effects_on(model, rows, confidence)
        if wanted.report is not None:
            from jaxlogreg.plots.report import Evidence, save_report  # Slow to import.

            evidence = None
            if files.data:
                rows = rows_for(model, files.data, **reading)
                evidence = Evidence.of(rows, scores_on(model, rows))
            save_report(wanted.report, model, evidence, effects, wanted.plot_features, confidence)

    if OutputOptions.from_mapping(settings).json:
        print_json(described(model, confidence, effects))
        return 0
    print_model(model, confidence, effects)
    if wanted.report is not None:
        print(f"\nSaved the report as {wanted.report!r}.")
    return 0
