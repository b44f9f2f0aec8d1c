"""How well probabilities predict three or more classes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxlogreg.analysis.ranking import Ranking


@dataclass(frozen=True)
class ClassFigures:
    """For one class against the rest, or an average of those. Undefined ratios are 0."""

    precision: float
    recall: float
    f1: float
    roc_auc: float
    average_precision: float
    support: float


@dataclass(frozen=True)
class MulticlassMetrics(ClassFigures):
    """Each row is predicted as its likeliest class.

    The inherited figures are plain means over the classes that occur or are predicted, and
    `weighted` are the means by each class's support.
    """

    accuracy: float
    log_loss: float
    brier: float
    weighted: ClassFigures
    per_class: dict[Any, ClassFigures]
    confusion: Sequence[Sequence[float]]  # A row for each true class; a column for each prediction.


def multiclass_metrics(
    classes: np.ndarray,
    confusion: np.ndarray,
    rankings: Sequence[Ranking],
    log_loss: float,
    brier: float,
) -> MulticlassMetrics:
    hits, support, predicted = confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0)
    figures = np.column_stack(
        [
            *(
                hits / np.where(n > 0, n, 1)
                for n in (predicted, support, (predicted + support) / 2)
            ),
            [ranking.roc_auc() for ranking in rankings],
            [ranking.average_precision() for ranking in rankings],
        ]
    )

    def averaged(shares: np.ndarray) -> list[float]:
        means = np.ma.average(np.ma.masked_invalid(figures), axis=0, weights=shares)
        return [*means.filled(np.nan).tolist(), support.sum().item()]

    rows = zip(classes.tolist(), figures.tolist(), support.tolist(), strict=True)
    overall = ClassFigures(*averaged(support + predicted > 0))
    return MulticlassMetrics(
        **vars(overall),
        accuracy=float(hits.sum() / support.sum()),
        log_loss=log_loss,
        brier=brier,
        weighted=ClassFigures(*averaged(support)),
        per_class={label: ClassFigures(*[*row, total]) for label, row, total in rows},
        confusion=confusion.tolist(),
    )
