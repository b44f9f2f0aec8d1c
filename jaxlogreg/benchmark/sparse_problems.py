"""Seeded sparse data sets, like text and like click logs."""

from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

from jaxlogreg.benchmark.suite import Case

_SIGNAL = 2.5  # The logits' deviation.
_TOPICS, _TOPICAL_SHARE = 50, 0.3
_MATTERING_SHARE = 0.1


def _zipf(rng: np.random.Generator, size: Any, count: int) -> np.ndarray:
    """Ranks below `size`, with chances near 1 / (rank + 1)."""
    return ((size + 1.0) ** rng.random(count)).astype(np.int32) - 1


def _text(case: Case, rng: np.random.Generator) -> Any:
    """Word counts in documents of uneven length, each with a topic that has words of its own."""
    lengths = np.ceil(case.entries * rng.lognormal(-0.25, 0.7, case.rows)).astype(int)
    rows = np.repeat(np.arange(case.rows, dtype=np.int32), lengths)
    words = _zipf(rng, case.columns, len(rows))
    shifts = rng.integers(0, case.columns, _TOPICS, np.int32)[rng.integers(0, _TOPICS, case.rows)]
    words = (words + shifts[rows] * (rng.random(len(rows)) < _TOPICAL_SHARE)) % case.columns
    return scipy.sparse.csr_array((np.ones(len(rows)), (rows, words)), (case.rows, case.columns))


def _clicks(case: Case, rng: np.random.Generator) -> Any:
    """One-hot fields, from a few levels to very many."""
    sizes = np.geomspace(3, case.columns / 2, case.entries)
    sizes = np.maximum(sizes * case.columns / sizes.sum(), 2).astype(np.int32)
    starts = np.cumsum(sizes, dtype=np.int32) - sizes
    codes = np.column_stack([_zipf(rng, size, case.rows) for size in sizes]) + starts
    pointers = np.arange(case.rows + 1, dtype=np.int32) * case.entries
    shape = case.rows, int(sizes.sum())
    return scipy.sparse.csr_array((np.ones(codes.size), codes.ravel(), pointers), shape)


KINDS = {"text": _text, "clicks": _clicks}


def generate(case: Case, seed: int) -> tuple[Any, np.ndarray]:
    rng = np.random.default_rng(seed)
    X = _weighted(case, KINDS[case.kind](case, rng))
    z = X @ (rng.standard_normal(X.shape[1]) * (rng.random(X.shape[1]) < _MATTERING_SHARE))
    z = _SIGNAL * (z - z.mean()) / z.std() - (2 if case.kind == "clicks" else 0)
    return X, (rng.logistic(z) > 0).astype(np.int64)


def read(case: Case, path: Path) -> tuple[Any, np.ndarray]:
    from sklearn.datasets import load_svmlight_file  # Slow to import.

    X, y = load_svmlight_file(str(path))
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    return _weighted(case, X), np.unique(y, return_inverse=True)[1]


def _weighted(case: Case, X: Any) -> Any:
    """As the matrix type, which every peer takes."""
    from sklearn.feature_extraction.text import TfidfTransformer

    return scipy.sparse.csr_matrix(TfidfTransformer().fit_transform(X) if case.tfidf else X)
