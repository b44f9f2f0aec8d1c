"""How well probabilities predict labels."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jaxlogreg.analysis.class_metrics import multiclass_metrics
from jaxlogreg.analysis.ranking import Ranking
from jaxlogreg.core.family import family, probabilities
from jaxlogreg.inputs.labels import Labels, as_vector, known_labels, meaning, read_labels
from jaxlogreg.inputs.weights import NO_WEIGHT, row_weights
from jaxlogreg.options import ThresholdOptions
from jaxlogreg.resources.foreign import on_host

DEFAULT_THRESHOLD = 0.5


@dataclass(frozen=True)
class Metrics:
    """Precision, recall and F1 are 0 where undefined. The counts are sums of any row weights.

    ROC AUC is NaN unless both classes occur, and average precision unless a positive does.
    """

    positive: Any
    threshold: float
    true_positives: float
    false_positives: float
    false_negatives: float
    true_negatives: float
    precision: float
    recall: float
    f1: float
    accuracy: float
    roc_auc: float
    average_precision: float
    log_loss: float
    brier: float


@dataclass(frozen=True)
class Scores:
    """What some rows' probabilities and labels come to, ready to be measured at any threshold."""

    classes: np.ndarray
    n_rows: int
    sums: np.ndarray  # Of the rows' weights, log losses and squared errors.
    rankings: list[Ranking]  # Of the positive class, or of each of three or more.
    confusion: Any = 0  # For three or more classes.

    @classmethod
    def of(
        cls,
        y: ArrayLike,
        probabilities: ArrayLike,
        positive: Any = None,
        *,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> "Scores":
        """The arguments are those of `evaluate`."""
        y = as_vector(y)
        p, weights = _checked(probabilities, len(y)), row_weights(sample_weight, len(y))
        labels = _labels(y, p, positive, classes, may_be_shares=weights is not None)
        return cls._of(p, labels, weights, _losses(p, labels.values))

    @classmethod
    def of_logits(cls, logits: np.ndarray, labels: Labels, weights: np.ndarray | None) -> "Scores":
        """The log loss is then exact, even where a probability rounds to 0 or 1."""
        p = _checked(probabilities(logits), len(labels.values))
        losses = family(logits, labels.values).cross_entropy(logits, labels.values)
        return cls._of(p, labels, weights, np.asarray(losses))

    @classmethod
    def _of(
        cls, p: np.ndarray, labels: Labels, weights: np.ndarray | None, losses: np.ndarray
    ) -> "Scores":
        y, n_classes = labels.values, len(labels.classes)
        rankings = (
            [Ranking.of(p[:, k], y == k, weights) for k in range(n_classes)]
            if labels.n_classes
            else [Ranking.of(p, y, weights)]
        )
        squares = sum(
            each.positives.sum((1 - each.positives.scores) ** 2)
            + each.negatives.sum(each.negatives.scores**2)
            for each in rankings
        )
        loss = losses.sum(dtype=float) if weights is None else weights @ losses
        sums = np.array([len(y) if weights is None else weights.sum(), loss, squares])
        if not labels.n_classes:
            return cls(labels.classes, len(y), sums, rankings)
        cells = y.astype(np.intp) * n_classes + p.argmax(axis=1)
        confusion = np.bincount(cells, weights, n_classes**2).reshape(n_classes, n_classes)
        return cls(labels.classes, len(y), sums, rankings, confusion)

    def joined(self, other: "Scores", threshold: float = DEFAULT_THRESHOLD) -> "Scores":
        """Of the rows of both. Past a million, the ranking metrics come from a histogram."""
        pairs, count = zip(self.rankings, other.rankings, strict=True), len(self.rankings)
        return Scores(
            self.classes,
            self.n_rows + other.n_rows,
            self.sums + other.sums,
            [first.joined(second, threshold, count) for first, second in pairs],
            self.confusion + other.confusion,
        )

    def at(self, threshold: float | None = None) -> Any:
        """`Metrics`, where a probability at or above `threshold` predicts the positive class.

        For three or more classes it is `MulticlassMetrics`, and there is no threshold.
        """
        if threshold is not None:
            check_threshold(threshold, self.classes)
        if len(self.classes) > 2:
            return multiclass_metrics(self.classes, self.confusion, self.rankings, **self._means)
        threshold, means = DEFAULT_THRESHOLD if threshold is None else float(threshold), self._means
        positives, negatives = self._ranking.positives, self._ranking.negatives
        hits, false_alarms = positives.above(threshold).item(), negatives.above(threshold).item()
        misses, rejections = positives.total - hits, negatives.total - false_alarms
        return Metrics(
            self.classes.tolist()[1],
            threshold,
            hits,
            false_alarms,
            misses,
            rejections,
            precision=_ratio(hits, hits + false_alarms),
            recall=_ratio(hits, hits + misses),
            f1=_ratio(2 * hits, 2 * hits + false_alarms + misses),
            accuracy=(hits + rejections) / (positives.total + negatives.total),
            **self._overall,
            **means,
        )

    def best_threshold(
        self, *, min_precision: float | None = None, min_recall: float | None = None
    ) -> float:
        """For the best F1; or the best recall at that precision, or precision at that recall."""
        check_threshold(DEFAULT_THRESHOLD, self.classes)
        rule = ThresholdOptions(min_precision=min_precision, min_recall=min_recall)
        return self._ranking.best_threshold(rule.min_precision, rule.min_recall)

    def chosen(self, rule: ThresholdOptions) -> float | None:
        """The threshold that `rule` gives or picks, if any."""
        if rule.best_f1 or rule.min_precision is not None or rule.min_recall is not None:
            return self.best_threshold(min_precision=rule.min_precision, min_recall=rule.min_recall)
        return rule.threshold

    @property
    def _ranking(self) -> Ranking:
        return self.rankings[0]

    @property
    def _means(self) -> dict[str, float]:
        weight, losses, squares = self.sums.tolist()
        if weight == 0:
            raise ValueError(NO_WEIGHT)
        return {"log_loss": losses / weight, "brier": squares / weight}

    @cached_property
    def _overall(self) -> dict[str, float]:
        return {
            "roc_auc": self._ranking.roc_auc(),
            "average_precision": self._ranking.average_precision(),
        }


def evaluate(
    y: ArrayLike,
    probabilities: ArrayLike,
    threshold: float | None = None,
    positive: Any = None,
    *,
    classes: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> Any:
    """Score `probabilities` of the positive class. One at or above `threshold` (0.5) predicts it.

    For three or more classes they have a column for each, in the order of `classes`, which by
    default is a fit's order. The result is then `MulticlassMetrics`.

    >>> scores = evaluate([0, 0, 1, 1], [0.1, 0.6, 0.5, 0.9])
    >>> scores.recall, scores.accuracy, scores.roc_auc
    (1.0, 0.75, 0.75)
    """
    scores = Scores.of(y, probabilities, positive, classes=classes, sample_weight=sample_weight)
    return scores.at(threshold)


def check_threshold(threshold: float, classes: np.ndarray) -> None:
    if len(classes) > 2:
        raise ValueError(f"A threshold is for two classes, and there are {len(classes)}.")
    if not 0 <= threshold <= 1:
        raise ValueError(f"threshold must be between 0 and 1, not {threshold}.")


def _labels(
    y: np.ndarray, p: np.ndarray, positive: Any, classes: ArrayLike | None, may_be_shares: bool
) -> Labels:
    """Unlike a fit's, they may be of one class only."""
    if classes is not None:
        labels = known_labels(y, np.asarray(classes), may_be_shares)
    elif p.ndim == 1 and (y[:1] == y).all():
        only = y.tolist()[0]
        if positive is None and meaning(only) not in (-1, 0, 1):
            raise ValueError(f"The only label is {only!r}. Say which is positive with positive=.")
        positive = 1 if positive is None else positive
        is_positive = np.full(len(y), meaning(only) == meaning(positive))
        labels = Labels(np.array([None, positive]), is_positive)
    else:
        labels = read_labels(y, positive, may_be_shares)
    if p.shape[1:] != ((labels.n_classes,) if labels.n_classes else ()):
        raise ValueError(
            f"There are {len(labels.classes)} classes, but the probabilities have shape {p.shape}. "
            "For two, give those of the positive class: from an estimator, column 1, with "
            "positive=estimator.classes_[1]. For more, name the columns with classes=."
        )
    return labels


def _checked(probabilities: ArrayLike, n_rows: int) -> np.ndarray:
    p = np.asarray(on_host(probabilities))
    p = p if p.dtype == np.float32 else p.astype(np.float64, copy=False)
    if p.shape[:1] != (n_rows,):
        raise ValueError(
            f"There are {n_rows:,} labels, but the probabilities have shape {p.shape}."
        )
    if not (p.min() >= 0 and p.max() <= 1):
        row = int(np.argwhere(~((p >= 0) & (p <= 1)))[0, 0])
        raise ValueError(f"Probabilities must lie in [0, 1], but row {row} has {p[row]}.")
    return p


def _ratio(part: float, whole: float) -> float:
    return part / whole if whole else 0.0


def _losses(p: np.ndarray, y: np.ndarray) -> np.ndarray:
    """A probability that has been rounded to 0 or 1 counts as one rounding error short of it."""

    def surprise(of_truth: np.ndarray) -> np.ndarray:
        return -np.log(np.where(of_truth > 0, of_truth, np.finfo(p.dtype).eps), dtype=np.float64)

    if p.ndim == 2:
        return surprise(p[np.arange(len(y)), y])
    against = 1 - p.astype(np.float64)
    if y.dtype == bool:
        return surprise(np.where(y, p, against))
    return y * surprise(p) + (1 - y) * surprise(against)
