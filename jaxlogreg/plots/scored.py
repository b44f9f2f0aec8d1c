"""Plots of `Scores`. With three or more classes, each of the commonest is set against the rest."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from jaxlogreg.analysis.curves import Calibration, Counts
from jaxlogreg.analysis.metric_tables import count_in_words
from jaxlogreg.analysis.metrics import Scores, check_threshold
from jaxlogreg.analysis.ranking import Ranking
from jaxlogreg.drawing import literal, panels

_MOST_CURVES, _MOST_NUMBERED, _MOST_NAMED = 10, 12, 40
_DIAGONAL: dict[str, Any] = {"color": "0.5", "linestyle": ":", "linewidth": 1}


def roc(scores: Scores) -> Figure:
    figure, (panel,) = panels()
    panel.plot([0, 1], [0, 1], **_DIAGONAL)
    for label, ranking in _classes(scores):
        _, hits, false_alarms = Counts.of(ranking)
        rates = _ratio(false_alarms, false_alarms[0]), _ratio(hits, hits[0])
        panel.plot(*rates, label=f"{label}: AUC {ranking.roc_auc():.3f}")
    panel.set(xlabel="false positive rate", ylabel="true positive rate (recall)")
    panel.legend(loc="lower right", fontsize=9)
    return figure


def precision_recall(scores: Scores, threshold: float | None = None) -> Figure:
    """Both against the threshold. A line marks `threshold`."""
    figure, (panel,) = panels()
    for index, (label, ranking) in enumerate(classes := _classes(scores)):
        thresholds, hits, false_alarms = (each[:-1] for each in Counts.of(ranking))
        precision, recall = _ratio(hits, hits + false_alarms), _ratio(hits, hits[0])
        if len(classes) == 1:
            panel.plot(thresholds, precision, label="precision")
            panel.plot(thresholds, recall, label="recall")
        else:
            panel.plot(thresholds, precision, color=f"C{index}", label=label)
            panel.plot(thresholds, recall, color=f"C{index}", linestyle="--")
    if threshold is not None:
        check_threshold(threshold, scores.classes)
        panel.axvline(threshold, label=f"threshold {threshold:g}", **_DIAGONAL)
    both = "precision and recall" + " (dashed)" * (len(classes) > 1)
    panel.set(xlabel="threshold", ylabel=both, xlim=(0, 1), ylim=(-0.02, 1.02))
    panel.legend(fontsize=9)
    return figure


def calibration(scores: Scores) -> Figure:
    """The share of each tenth of the rows that has the class, against its mean probability."""
    figure, (panel,) = panels()
    top = 0.0
    for label, ranking in _classes(scores):
        predicted, observed, _ = Calibration.of(ranking)
        panel.plot(predicted, observed, "o-", markersize=4, label=label)
        top = max(top, predicted.max(), observed.max())
    panel.plot([0, top], [0, top], **_DIAGONAL)
    panel.set(xlabel="mean predicted probability", ylabel="observed share")
    panel.legend(loc="upper left", fontsize=9)
    return figure


def confusion(scores: Scores, threshold: float | None = None) -> Figure:
    """Each cell is shaded by its share of the true class."""
    metrics, n_classes = _checked(scores).at(threshold), len(scores.classes)
    if n_classes > 2:
        counts = np.array(metrics.confusion)
    else:
        negatives = metrics.true_negatives, metrics.false_positives
        counts = np.array([negatives, (metrics.false_negatives, metrics.true_positives)])
    figure, (panel,) = panels(size=(5.2, 3.8) if n_classes <= 6 else (7, 6))
    shares = np.nan_to_num(_ratio(counts, counts.sum(axis=1, keepdims=True)))
    panel.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="none")
    at = "" if n_classes > 2 else f", at threshold {metrics.threshold:g}"
    panel.set(xlabel=f"predicted{at}", ylabel="true")
    panel.grid(False)
    if n_classes <= _MOST_NAMED:
        labels = [literal(label, 20) for label in scores.classes.tolist()]
        is_crowded = sum(map(len, labels)) > 45
        panel.set_xticks(range(n_classes), labels, rotation=90 * is_crowded)
        panel.set_yticks(range(n_classes), labels)
    for (row, column), count in np.ndenumerate(counts) if n_classes <= _MOST_NUMBERED else ():
        colour = "white" if shares[row, column] > 0.6 else "black"
        panel.text(column, row, count_in_words(count), ha="center", va="center", color=colour)
    return figure


def _checked(scores: Scores) -> Scores:
    if not isinstance(scores, Scores):
        raise ValueError("This plot takes Scores, from model.scores(data) or jl.Scores.of(y, p).")
    return scores


def _classes(scores: Scores) -> list[tuple[str, Ranking]]:
    labels = _checked(scores).classes.tolist()[-len(scores.rankings) :]
    commonest = np.argsort([-each.positives.total for each in scores.rankings], kind="stable")
    return [(literal(labels[k], 24), scores.rankings[k]) for k in np.sort(commonest[:_MOST_CURVES])]


def _ratio(part: np.ndarray, whole: Any) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return part / whole
