"""Deals each class's rows into folds, or holds a share of them out.

What happens to a row follows from its rank in its class, however the rows are parted.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from jaxlogreg.core.arrays import Array, jit_on_device, namespace
from jaxlogreg.inputs.chance import uniforms
from jaxlogreg.inputs.labels import sum_by_class
from jaxlogreg.resources.foreign import on_host


def strata(labels: Any) -> Any:
    """Each row's class, or for a proportion its larger one."""
    return (labels >= 0.5).view(np.uint8) if labels.dtype.kind in "bf" else labels


def class_counts(labels: Array, n_classes: int, weights: Array | None = None) -> np.ndarray:
    """Rows of weight 0 are not counted."""
    return on_host(_count_strata(labels, weights, class_count=n_classes))


def folds_of(
    labels: Array,
    before: np.ndarray | int,
    totals: np.ndarray,
    n_folds: int,
    seed: int,
    weights: Array | None = None,
) -> Array:
    """Each run of `n_folds` rows of a class is dealt out once, from a fold picked at random.

    `before` and `totals` are the `class_counts` of the rows before these, and of all. Rows of
    weight 0 get the fold -1. The result is on the device of `labels`.
    """
    counts = class_counts(labels, len(totals), weights)
    first_ranks, class_starts = before + 0 * counts, totals.cumsum() - totals
    first_runs = first_ranks // n_folds
    run_counts = (first_ranks + counts) // n_folds - first_runs + 1
    table_offsets = run_counts.cumsum() - run_counts - first_runs
    # Its length does not depend on the labels' values, so that a GPU compiles one program.
    first_folds = np.zeros(len(labels) // n_folds + 2 * len(totals), np.min_scalar_type(n_folds))
    for label in np.flatnonzero(counts).tolist():
        runs = first_runs[label] + np.arange(run_counts[label])
        # A class's last, short run goes on from where the previous class's ended.
        is_short = runs == totals[label] // n_folds
        first_folds[table_offsets[label] + runs] = np.where(
            is_short, class_starts[label] % n_folds, _chances(runs, seed, label) * n_folds
        )
    rank_offsets = first_ranks - (counts.cumsum() - counts)
    return _assign_folds(labels, weights, rank_offsets, table_offsets, first_folds, size=n_folds)


def _mask_strata(labels: Array, weights: Array | None, class_count: int) -> Array:
    """Rows of weight 0 form one further class, after the others."""
    codes = strata(labels)
    return codes if weights is None else namespace(codes).where(weights > 0, codes, class_count)


@jit_on_device
def _count_strata(labels: Array, weights: Array | None, *, class_count: int) -> Array:
    return sum_by_class(_mask_strata(labels, weights, class_count), None, class_count + 1)[:-1]


@jit_on_device
def _assign_folds(
    labels: Array,
    weights: Array | None,
    rank_offsets: Array,
    table_offsets: Array,
    first_folds: Array,
    *,
    size: int,
) -> Array:
    """A row's rank in its class is its index in class order, plus its class's `rank_offsets`."""
    xp, codes = namespace(labels), _mask_strata(labels, weights, len(rank_offsets))
    order, indices = xp.argsort(codes, stable=True), xp.arange(len(codes))
    if xp is np:
        sorted_indices = np.empty_like(order)
        sorted_indices[order] = indices
    else:
        sorted_indices = xp.empty_like(order).at[order].set(indices, unique_indices=True)
    ranks = sorted_indices + rank_offsets.take(codes, mode="clip")
    runs = table_offsets.take(codes, mode="clip") + ranks // size
    folds = ((ranks + first_folds.take(runs, mode="clip")) % size).astype(np.int32)
    return folds if weights is None else xp.where(weights > 0, folds, -1)


def held_out(
    labels: np.ndarray, before: np.ndarray | int, totals: np.ndarray, share: float, seed: int
) -> np.ndarray:
    """Marks that share of each class, leaving at least one row of each on either side."""
    if (totals == 1).any():
        raise ValueError("A hold-out needs at least two rows of each class.")
    is_held = np.empty(len(labels), bool)
    for label, rows, ranks in _ranked(labels, before):
        total = float(totals[label])
        size = min(max(round(share * total), 1), total - 1)
        # The smaller side gets one row at random from each of as many equal stretches.
        fewer = min(size, total - size)
        stretches = np.floor(ranks * float(fewer) / total)
        starts, ends = (np.ceil(each * total / fewer) for each in (stretches, stretches + 1))
        picks = starts + np.floor(_chances(stretches.astype(int), seed, label) * (ends - starts))
        is_held[rows] = (ranks == picks) == (fewer == size)
    return is_held


def _ranked(
    labels: np.ndarray, before: np.ndarray | int
) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Each class that is present, its rows, and their ranks in it."""
    classes = strata(labels)
    ends = np.bincount(classes).cumsum()
    for label, rows in enumerate(np.split(np.argsort(classes, kind="stable"), ends[:-1])):
        if len(rows):
            yield (
                label,
                rows,
                np.arange(len(rows)) + (0 if isinstance(before, int) else before[label]),
            )


def _chances(positions: np.ndarray, seed: int, label: int) -> np.ndarray:
    """The random number at each of some ascending positions."""
    first = positions[0]
    return uniforms([seed, label], first, positions[-1] - first + 1)[positions - first]
