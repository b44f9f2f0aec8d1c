"""Seeded data sets of the kinds that make logistic regression easy or hard."""

from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np

from jaxlogreg.benchmark.suite import Case
from jaxlogreg.resources.threads import for_each, own_threads

_SIGNAL = 1.5  # The logits' deviation. It gives a ROC AUC near 0.82.
_NEIGHBOUR_CORRELATION = 0.9
_RARE_LOGIT = -7.0  # About 3 positives in 1,000.
_VALUES_AT_ONCE = 1 << 20  # Generating in pieces keeps the peak memory at the data's own size.

Draw = Callable[[np.random.Generator, int, int], np.ndarray]


def _independent(rng: np.random.Generator, rows: int, columns: int) -> np.ndarray:
    return rng.standard_normal((rows, columns), np.float32)


def _correlated(rng: np.random.Generator, rows: int, columns: int) -> np.ndarray:
    return _independent(rng, rows, columns) @ _mixing(columns)


@cache
def _mixing(columns: int) -> np.ndarray:
    distance = np.abs(np.subtract.outer(np.arange(columns), np.arange(columns)))
    return np.linalg.cholesky(_NEIGHBOUR_CORRELATION**distance).T.astype(np.float32)


def _heavy_tailed(rng: np.random.Generator, rows: int, columns: int) -> np.ndarray:
    """Student's t with 3 degrees of freedom: a row's columns are extreme together."""
    return _correlated(rng, rows, columns) / np.sqrt(rng.chisquare(3, (rows, 1)) / 3)


def _dummies(rng: np.random.Generator, rows: int, columns: int) -> np.ndarray:
    """A few numbers, then whole one-hot blocks whose last levels are very rare."""
    X = np.zeros((rows, columns), np.float32)
    X[:, :5] = _independent(rng, rows, min(columns, 5))
    for start in range(5, columns, 20):
        shares = np.arange(1.0, min(columns - start, 20) + 1) ** -3
        X[np.arange(rows), start + rng.choice(len(shares), rows, p=shares / shares.sum())] = 1
    return X


KINDS: dict[str, Draw] = {
    "independent": _independent,
    "correlated": _correlated,
    "raw units": _correlated,
    "rare and sorted": _correlated,
    "heavy tails": _heavy_tailed,
    "dummies": _dummies,
}


def generate(case: Case, seed: int, rows: slice | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Features, and labels from 0 up, drawn from a logistic model; or only some of the rows."""
    rng, wanted = np.random.default_rng(seed), range(case.rows)[rows or slice(None)]
    logits = () if case.classes == 2 else (case.classes,)
    truth = rng.standard_normal((case.columns, *logits)).astype(case.dtype)
    if case.signals is not None:
        truth[rng.permutation(case.columns)[case.signals :]] = 0
    shifts, factors = rng.uniform(0, 5, case.columns), 10 ** rng.uniform(-2, 4, case.columns)
    size = max(_VALUES_AT_ONCE // case.columns, 1000)
    typical = KINDS[case.kind](rng, size, case.columns) @ truth
    is_rare = case.kind == "rare and sorted"
    X, y = np.empty((len(wanted), case.columns), case.dtype), np.empty(len(wanted), np.int64)

    def fill(start: int) -> None:
        own = np.random.default_rng([seed, 1, start])  # So any share of the rows is the same.
        piece = KINDS[case.kind](own, min(size, case.rows - start), case.columns)
        z = _SIGNAL * (piece @ truth - typical.mean()) / typical.std() + _RARE_LOGIT * is_rare
        labels = (z + own.gumbel(size=z.shape)).argmax(axis=1) if logits else own.logistic(z) > 0
        piece = (piece + shifts) * factors if case.kind == "raw units" else piece
        first, end = max(start, wanted.start), min(start + size, wanted.stop)
        here = slice(first - wanted.start, end - wanted.start)
        X[here], y[here] = piece[first - start : end - start], labels[first - start : end - start]

    with own_threads():
        for_each(fill, range(wanted.start - wanted.start % size, wanted.stop, size))
    return (X[np.argsort(y, kind="stable")], np.sort(y)) if is_rare else (X, y)


def read(case: Case, path: Path) -> tuple[np.ndarray, np.ndarray]:
    """A real table as users would hand it to scikit-learn: dummies for text, and no blanks."""
    import polars as pl  # Generated problems do without.

    frame = pl.read_csv(path, has_header=case.header, infer_schema=False, null_values="NA")
    frame = frame.select(pl.all().str.strip_chars())
    target = frame.columns[case.target]
    frame = frame.filter(pl.col(target) != "")
    columns: list[pl.Series] = []
    for column in frame.select(frame.columns[case.skip :]).drop(target, strict=False):
        numbers = column.cast(pl.Float64, strict=False)
        if numbers.null_count() > len(column) / 2:
            columns.extend(column.to_dummies())
        else:
            columns.append(numbers.fill_null(numbers.median()))
    X = pl.DataFrame(columns).to_numpy(order="c").astype(case.dtype) / case.divisor
    y = frame[target].rank("dense").to_numpy().astype(np.int64) - 1
    return np.tile(X, (case.copies, 1)), np.tile(y, case.copies)
