"""Metrics as tables for people to read."""

from typing import Any

from jaxlogreg.text import Grid, Section

_MOST_CONFUSED = 20  # Classes. A larger confusion matrix is only in the JSON.
_METRICS = {
    "precision": "precision",
    "recall": "recall",
    "f1": "F1",
    "accuracy": "accuracy",
    "roc_auc": "ROC AUC",
    "average_precision": "average precision",
    "log_loss": "log loss",
    "brier": "Brier score",
}


def about_metrics(metrics: Any, rows: str) -> list[Section]:
    """Of `Metrics` or `MulticlassMetrics`, on the `rows` so described."""
    figures = [(name, f"{getattr(metrics, key):.4f}") for key, name in _METRICS.items()]
    if hasattr(metrics, "per_class"):
        heading, rest = "as means over the classes where that applies", [_per_class(metrics)]
        labels, counts = list(metrics.per_class), metrics.confusion
    else:
        heading, rest = (
            f"with {metrics.positive!r} as positive, at threshold {metrics.threshold}",
            [],
        )
        labels, counts = (
            ["positive", "negative"],
            [
                [metrics.true_positives, metrics.false_negatives],
                [metrics.false_positives, metrics.true_negatives],
            ],
        )
    rest += [_confusion(labels, counts)] if len(labels) <= _MOST_CONFUSED else []
    return [[f"On {rows}, {heading}:"], Grid(figures, has_header=False), *rest]


def _per_class(metrics: Any) -> Grid:
    keys = ("precision", "recall", "f1", "roc_auc")
    rows = [
        (str(label), *(f"{getattr(each, key):.4f}" for key in keys), count_in_words(each.support))
        for label, each in [*metrics.per_class.items(), ("(weighted mean)", metrics.weighted)]
    ]
    return Grid([("class", *(_METRICS[key] for key in keys), "rows"), *rows])


def _confusion(labels: list[Any], counts: list[list[float]]) -> Grid:
    rows = [
        (str(label), *map(count_in_words, row)) for label, row in zip(labels, counts, strict=True)
    ]
    return Grid([("confusion: true \\ predicted", *map(str, labels)), *rows])


def count_in_words(total: float) -> str:
    return f"{round(total, 2):,}".removesuffix(".0")
