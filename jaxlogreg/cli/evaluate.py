"""`jaxlogreg evaluate`."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from jaxlogreg.cli.arguments import FileOptions, OutputOptions
from jaxlogreg.cli.printing import print_json, print_metrics
from jaxlogreg.cli.progress import showing_progress
from jaxlogreg.models.model_file import load
from jaxlogreg.options import ReadOptions, ThresholdOptions
from jaxlogreg.text import aligned

_THRESHOLDS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
_TRADED = ("threshold", "precision", "recall", "f1")


def run(settings: Mapping[str, Any]) -> int:
    files, rule = FileOptions.from_mapping(settings), ThresholdOptions.from_mapping(settings)
    if files.model is None or files.data is None:
        raise ValueError("Name a model and a table: jaxlogreg evaluate MODEL DATA")
    if files.save_threshold and rule == ThresholdOptions():
        raise ValueError(
            "Say which threshold to save: --threshold, --best-f1, --min-precision or --min-recall."
        )
    model, reading = load(files.model), asdict(ReadOptions.from_mapping(settings))
    with showing_progress():
        given = {name: settings.get(name) for name in ("target", "sample_weight", "memory")}
        model = model.with_threshold(rule.threshold)  # The counts there are then exact.
        scores = model.scores(files.data, **given, **reading)
    model = model.with_threshold(scores.chosen(rule))
    if files.save_threshold:
        model.save(files.model)
    metrics = model.metrics_of(scores)
    thresholds = [] if model.is_multinomial else sorted({*_THRESHOLDS, model.threshold})
    trade = [scores.at(each) for each in thresholds]

    if OutputOptions.from_mapping(settings).json:
        curve = [{key: getattr(each, key) for key in _TRADED} for each in trade]
        print_json({"n_rows": scores.n_rows, "metrics": asdict(metrics), "thresholds": curve})
        return 0
    print_metrics(metrics, f"{scores.n_rows:,} rows")
    rows = [
        (
            f"{each.threshold:g}",
            f"{each.precision:.4f}" if each.true_positives + each.false_positives else "-",
            f"{each.recall:.4f}",
            f"{each.f1:.4f}",
            "<" * (each.threshold == model.threshold),
        )
        for each in trade
    ]
    if rows:
        print("", *aligned([("threshold", "precision", "recall", "F1", ""), *rows]), sep="\n")
    if files.save_threshold:
        print(f"\nStored the threshold {model.threshold} in {files.model!r}.")
    return 0
