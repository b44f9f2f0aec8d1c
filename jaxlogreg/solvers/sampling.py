"""Which rows to draw, and how many, so that a weighted sample stands for all of them."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from jaxlogreg.core.arrays import Array, jit_on_device, namespace
from jaxlogreg.data.indexing import (
    compare_at_least,
    compare_equal,
    fetch_last,
    fetch_rows,
    find_nonzero,
    search_sorted,
)
from jaxlogreg.resources.foreign import on_host
from jaxlogreg.rows.held import HeldRows
from jaxlogreg.rows.highest import Highest
from jaxlogreg.rows.source import Rows

Size = TypeVar("Size", float, np.ndarray)

_LEAST_ROWS = 4096
_LEAST_ROWS_PER_TERM = 6  # With fewer, a sample's Hessian is worse than none.
_LARGE_BYTES = 200 << 20  # From here on, a sample's copy must be a small share of the data.
_SAMPLE_ROW_COST = 30  # Drawing and solving costs as much for a row as this many passes over it.
_LAST_GAP = 0.25  # The gap at which a fit takes its last step.
_RARE = 0.1  # A class with a smaller share is drawn apart.
_SAMPLE_COPIES = 6  # It is joined from parts, may be needed in float64, and outlives its successor.


class Draw(NamedTuple):
    indices: np.ndarray  # Ascending.
    weights: np.ndarray  # How many rows each stands for.

    @classmethod
    def joined(cls, draws: list["Draw"]) -> "Draw":
        indices, weights = map(np.concatenate, zip(*draws, strict=True))
        order = np.argsort(indices, kind="stable")
        return cls(indices[order], weights[order])


def largest_size(rows: Rows) -> int:
    share = rows.n_rows // (8 if rows.extent.n_bytes > _LARGE_BYTES else 2)
    return int(min(share, min(rows.room, rows.device_room) / _SAMPLE_COPIES / rows.row_bytes))


def expected_rate(size: Size, terms: int) -> Size:
    """The share of the gap that a step leaves, when its Hessian comes from `size` rows."""
    return 2 * terms / (size + 2 * terms)


def can_sample(rows: Rows, terms: int) -> bool:
    return _least_size(terms) <= largest_size(rows)


def best_size(rows: Rows, terms: int) -> int:
    """The size that makes a fit cheapest.

    With d terms, the optimum of a sample of m rows is about n d / 2 m above the minimum.
    """
    sizes = np.geomspace(_least_size(terms), largest_size(rows), 64)
    gaps = rows.n_rows * terms / (2 * sizes)
    rates = expected_rate(sizes, terms)
    passes = np.ceil(np.log(_LAST_GAP / gaps) / np.log(rates))
    return int(sizes[np.argmin(passes + _SAMPLE_ROW_COST * sizes / rows.n_rows)])


def _least_size(terms: int) -> int:
    return max(_LEAST_ROWS, _LEAST_ROWS_PER_TERM * terms)


def blind(rows: Rows, size: int, rng: np.random.Generator) -> Draw:
    """Rows from all over the data, in proportion to their weights, and more of any rare class."""
    totals = rows.class_totals
    shares = totals / totals.mean()
    boosts = np.where(shares < 2 * _RARE, 1 / shares, 1.0)
    if not rows.extent.has_weights and boosts.max() == 1:
        return _evenly(rows.n_rows, size, rng)
    if not rows.extent.has_weights and rows.n_classes is None:
        return _by_class(rows, bool(totals.argmin()), size, rng)

    def scores(part: HeldRows) -> Array:
        if boosts.max() == 1:
            return part.weights
        return _compute_boosted_scores(part.labels, part.weights, boosts)

    return _in_proportion(rows, scores, size, rng)


@jit_on_device
def _compute_boosted_scores(labels: Array, weights: Array | None, boosts: Array) -> Array:
    """Return each row's weight times its class's boost, which is interpolated for a proportion."""
    xp = namespace(labels)
    scores = xp.interp(labels.astype(np.float64), xp.arange(float(len(boosts))), boosts)
    return scores if weights is None else weights * scores


@jit_on_device
def _summarize_scores(scores: Array, interval: Array) -> Array:
    """Count the nonzero scores, sum those under `interval`, and count those that are not."""
    xp, is_certain = namespace(scores), scores >= interval
    return xp.array([xp.count_nonzero(scores), scores @ ~is_certain, xp.count_nonzero(is_certain)])


@jit_on_device
def _accumulate_scores(scores: Array, is_excluded: Array | None, start: Array) -> Array:
    """Return the prefix sums of the scores, from `start`."""
    included = scores if is_excluded is None else namespace(scores).where(is_excluded, 0, scores)
    sums = included.cumsum()
    sums += start
    return sums


def _in_proportion(
    rows: Rows, scores: Callable[[HeldRows], Array], size: int, rng: np.random.Generator
) -> Draw:
    """Every `interval`-th point along the scores laid end to end, with a jitter against periods."""

    def sums(interval: float, part: HeldRows) -> np.ndarray:
        return on_host(_summarize_scores(scores(part), np.float64(interval)))

    n_scored, length, _ = rows.folded(partial(sums, np.inf))
    # Heavy rows are certain, and must leave the rest their share of the sample.
    interval = length / size if size < n_scored else np.finfo(float).tiny
    for _ in range(20):
        before, (_, length, n_certain) = rows.running_totals(partial(sums, interval))
        if size >= n_scored or length / interval + n_certain > 0.8 * size:
            break
        interval = (length + n_certain * interval) / size
    points = (np.arange(count := int(length / interval) + 1) + rng.random(count)) * interval

    def drawn(part: HeldRows) -> Draw:
        own, start = scores(part), np.broadcast_to(before[part.first_row], 3)[1]
        is_certain = compare_at_least(own, np.float64(interval)) if n_certain else None
        certain = np.empty(0, np.int64) if is_certain is None else find_nonzero(is_certain)
        ends = _accumulate_scores(own, is_certain, np.float64(start))
        within = points[slice(*points.searchsorted([start, fetch_last(ends)]))]
        hit, times = np.unique(search_sorted(ends, within), return_counts=True)
        (hit_scores,) = fetch_rows((own,), hit)
        # A GPU's prefix sums may rise by a rounding error at a row that has no extent.
        is_valid = (hit_scores > 0) & (hit_scores < interval)
        hit, times = hit[is_valid], times[is_valid]
        weights = np.append(times * interval / hit_scores[is_valid], np.ones(len(certain)))
        return Draw(part.first_row + np.append(hit, certain), weights)

    return Draw.joined(rows.each(drawn))


def _by_class(rows: Rows, rare_label: bool, size: int, rng: np.random.Generator) -> Draw:
    """The quick way, for two classes with no weights. The rare one gets up to half the sample."""

    def count_rare(part: HeldRows) -> int:
        return int(part.class_totals[int(rare_label)])

    before, n_rare = rows.running_totals(count_rare)
    rare = _evenly(n_rare, size // 2, rng)
    anywhere = _evenly(rows.n_rows, size - len(rare.indices), rng)

    def drawn(part: HeldRows) -> list[Draw]:
        is_rare = compare_equal(part.labels, np.bool_(rare_label))
        ranks, weights = _within(rare, before[part.first_row], count_rare(part))
        own = _within(anywhere, part.first_row, part.n_rows)
        common = ~fetch_rows((is_rare,), own.indices)[0]
        return [
            Draw(part.first_row + find_nonzero(is_rare, ranks), weights),
            Draw(part.first_row + own.indices[common], own.weights[common]),
        ]

    return Draw.joined(rows.folded(drawn))


def _within(draw: Draw, start: int, count: int) -> Draw:
    """Its part in a run of positions, counting from the run's start."""
    run = slice(*draw.indices.searchsorted([start, start + count]))
    return Draw(draw.indices[run] - start, draw.weights[run])


def by_influence(
    rows: Rows, size: int, rng: np.random.Generator, score: Callable[..., Array], *args: Any
) -> Draw:
    """Each row with a chance in proportion to its score, so that the highest are certain.

    This is priority sampling, which needs one pass and no total.
    """
    seed = int(rng.integers(1 << 62))
    found = rows.folded(
        lambda part: part.drawn(size + 1, seed, score, *args), Highest.merged, passes=1
    )
    drawn = found.keys > found.bar
    return Draw(found.indices[drawn], np.maximum(found.bar / found.values[drawn], 1.0))


def _evenly(n_rows: int, size: int, rng: np.random.Generator) -> Draw:
    """One row at random from each of `size` equal stretches."""
    edges = np.linspace(0, n_rows, min(size, n_rows) + 1).astype(np.int64)
    lengths = np.diff(edges)
    return Draw(edges[:-1] + (rng.random(len(lengths)) * lengths).astype(np.int64), 1.0 * lengths)
