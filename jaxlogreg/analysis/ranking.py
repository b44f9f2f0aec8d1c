"""Each class's probabilities in order, from which every count at every threshold follows."""

from bisect import bisect_left
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

_MOST_EXACT = 1 << 20  # Scores. Past that many, rankings are joined as histograms.
_MOST_BINS = 1 << 17  # The ROC AUC is then right to about 1e-8, and average precision to 1e-5.
_LEAST_BINS = 1 << 13  # For each of many classes.
_ROUND_THRESHOLDS = np.arange(1001) / 1000  # No bin spans one, so the counts at them are exact.


class Ranked(NamedTuple):
    """One class's rows."""

    scores: np.ndarray  # Ascending.
    weights: np.ndarray | None

    @classmethod
    def of(cls, scores: np.ndarray, weights: np.ndarray) -> "Ranked":
        """`weights` may be a mask."""
        if weights.dtype == bool:
            return cls(np.sort(scores[weights]), None)
        rows = np.flatnonzero(weights)
        rows = rows[np.argsort(scores[rows])]
        return cls(scores[rows], weights[rows])

    @property
    def total(self) -> float:
        return len(self.scores) if self.weights is None else self.weights.sum().item()

    def sum(self, values: np.ndarray) -> float:
        return float(values.sum(dtype=float) if self.weights is None else self.weights @ values)

    def above(self, thresholds: ArrayLike, side: Literal["left", "right"] = "left") -> np.ndarray:
        """The weight at or above each threshold; or with "right", strictly above."""
        positions = self.scores.searchsorted(np.asarray(thresholds, self.scores.dtype), side)
        if self.weights is None:
            return len(self.scores) - positions
        return np.append(self.weights[::-1].cumsum()[::-1], 0)[positions]

    def joined(self, other: "Ranked") -> "Ranked":
        scores = np.concatenate([self.scores, other.scores])
        if self.weights is None and other.weights is None:
            return Ranked(np.sort(scores, kind="stable"), None)
        order = np.argsort(scores, kind="stable")  # It merges the two runs.
        return Ranked(scores[order], np.concatenate([self._weights, other._weights])[order])

    def binned(self, lost_bits: int, edges: np.ndarray) -> "Ranked":
        """Each probability is rounded down, by that many bits of itself or of its complement."""
        mask, middle = (1 << lost_bits) - 1, self.scores.searchsorted(0.5)
        low, rest = self.scores[:middle].view(np.int64), (1 - self.scores[middle:]).view(np.int64)
        scores = np.append((low & ~mask).view(float), 1 - ((rest + mask) & ~mask).view(float))
        counts = np.diff(self.scores.searchsorted(edges), append=len(scores))
        scores = np.maximum(scores, edges.repeat(counts))
        starts = np.flatnonzero(np.diff(scores, prepend=-1))
        return Ranked(scores[starts], np.add.reduceat(self._weights, starts))

    @property
    def _weights(self) -> np.ndarray:
        return np.ones(len(self.scores), int) if self.weights is None else self.weights


@dataclass(frozen=True)
class Ranking:
    positives: Ranked
    negatives: Ranked
    lost_bits: int = 0  # Of each probability, if this is a histogram.

    @classmethod
    def of(cls, scores: np.ndarray, y: np.ndarray, weights: np.ndarray | None = None) -> "Ranking":
        """`y` is true for the positive class, or is its share of the row."""
        if weights is None and y.dtype == bool:
            return cls(Ranked.of(scores, y), Ranked.of(scores, ~y))
        each = 1.0 if weights is None else weights
        return cls(Ranked.of(scores, each * y), Ranked.of(scores, each * (1.0 - y)))

    def joined(self, other: "Ranking", threshold: float, n_rankings: int) -> "Ranking":
        """Of the rows of both. The counts at `threshold` stay exact.

        Only bins that hold rows are kept, and they widen until there are few enough. So they are
        fine wherever the probabilities lie, and however close together.
        """
        found = Ranking(
            self.positives.joined(other.positives), self.negatives.joined(other.negatives)
        )
        lost_bits = max(self.lost_bits, other.lost_bits)
        if not lost_bits and found._size <= _MOST_EXACT // n_rankings:
            return found
        edges = np.union1d(_ROUND_THRESHOLDS, threshold)
        most = max(_MOST_BINS // n_rankings, _LEAST_BINS)

        def binned(bits: int) -> Ranking:
            positives, negatives = found.positives, found.negatives
            return Ranking(positives.binned(bits, edges), negatives.binned(bits, edges), bits)

        if not lost_bits:
            lost_bits = 1 + bisect_left(
                range(1, 52), True, key=lambda bits: binned(bits)._size <= most
            )
        return next(each for each in map(binned, count(lost_bits)) if each._size <= most)

    def roc_auc(self) -> float:
        """The chance that a positive outranks a negative, with a tie as a half."""
        pairs = self.positives.total * self.negatives.total
        losses = self._counts_at_positives[1] + self.negatives.above(self.positives.scores, "right")
        return 1 - self.positives.sum(losses) / (2 * pairs) if pairs else float("nan")

    def average_precision(self) -> float:
        """The mean, over the positives, of the precision at each one's own probability."""
        total = self.positives.total
        return self.positives.sum(self._precisions) / total if total else float("nan")

    def best_threshold(self, min_precision: float | None, min_recall: float | None) -> float:
        """The best recall at that precision, the best precision at that recall, or the best F1.

        Only the positives' probabilities need be tried: others only admit more negatives.
        """
        if not (self.positives.total and self.negatives.total):
            raise ValueError("Choosing a threshold needs rows of both classes.")
        hits, false_alarms = self._counts_at_positives
        if min_precision is not None:
            merit = np.where(self._precisions >= min_precision, hits, -1)
            if merit.max() < 0:
                raise ValueError(
                    f"No threshold reaches a precision of {min_precision:g} on these rows. "
                    f"The highest is {self._precisions.max():.4f}."
                )
        elif min_recall is not None:
            merit = np.where(hits / hits[0] >= min_recall, self._precisions, -1)
        else:
            merit = hits / (hits + false_alarms + hits[0])
        best = self.positives.scores[merit.argmax()]
        return float(best) if self.lost_bits else self._just_below(best)

    @property
    def _size(self) -> int:
        return len(self.positives.scores) + len(self.negatives.scores)

    @cached_property
    def _counts_at_positives(self) -> tuple[np.ndarray, np.ndarray]:
        at = self.positives.scores
        return self.positives.above(at), self.negatives.above(at)

    @property
    def _precisions(self) -> np.ndarray:
        hits, false_alarms = self._counts_at_positives
        return hits / (hits + false_alarms)

    def _just_below(self, probability: np.floating) -> float:
        """A short decimal with the same effect, which neither rounding nor retyping will change."""
        both = self.positives.scores, self.negatives.scores
        low = np.concatenate([p[: p.searchsorted(probability)][-1:] for p in both]).max(initial=0)
        middles = (round(float(low + probability) / 2, digits) for digits in range(1, 17))
        return next((each for each in middles if low < each < probability), float(probability))
