"""`jaxlogreg train`."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from jaxlogreg.atomic import is_ordinary
from jaxlogreg.cli.arguments import FileOptions, OutputOptions
from jaxlogreg.cli.files import check_output
from jaxlogreg.cli.printing import print_json, print_metrics
from jaxlogreg.cli.process import prepared
from jaxlogreg.cli.progress import showing_progress
from jaxlogreg.cli.results import described, print_model
from jaxlogreg.files import files_of
from jaxlogreg.inputs.svmlight import holds_svmlight
from jaxlogreg.models.estimates import checked_confidence
from jaxlogreg.options import ReportOptions, ScaleOptions
from jaxlogreg.resources.cluster import team_for
from jaxlogreg.training import train


def _check_files(files: FileOptions, settings: Mapping[str, Any], is_leader: bool) -> None:
    if files.data is None or not (
        "target" in settings or holds_svmlight(files.data, settings.get("first_index"))
    ):
        raise ValueError("Name a file and a column: jaxlogreg train DATA --target COLUMN")
    if is_leader:  # A mistyped name should not cost a fit.
        files_of(settings.get("test"))
        for output in (files.model, ReportOptions.from_mapping(settings).report):
            check_output(output, [files.data, settings.get("test")])


def run(settings: Mapping[str, Any]) -> int:
    files = FileOptions.from_mapping(settings)
    if files.model is not None and is_ordinary(Path(files.model).expanduser()):
        settings = {"checkpoint": f"{files.model}.checkpoint", **settings}
    with showing_progress(), prepared(settings) as completed:
        with team_for(ScaleOptions.from_mapping(completed)) as team:  # All then hear of a fault.
            _check_files(files, settings, team.is_leader)
        training = train(files.data, completed, files.model)
    if training is None:
        return 0
    model, scores, scored_rows, n_unlabelled, effects = training
    metrics, confidence = model.metrics_of(scores), checked_confidence(model, None)
    if OutputOptions.from_mapping(settings).json:
        scored = {"metrics_from": scored_rows, "metrics": asdict(metrics)}
        unlabelled = {"n_rows_without_target": n_unlabelled}
        print_json(described(model, confidence, effects) | unlabelled | scored)
        return 0
    print_model(model, confidence, effects)
    print()
    print_metrics(metrics, f"the {scores.n_rows:,} {scored_rows}")
    for what, path in (("model", files.model), ("report", settings.get("report"))):
        if path is not None:
            print(f"\nSaved the {what} as {path!r}.")
    return 0
