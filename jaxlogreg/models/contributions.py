"""The columns that move each row's logit most, from that of an average row."""

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from jaxlogreg.models.estimates import namer
from jaxlogreg.models.model import Model
from jaxlogreg.resources.parts import even_slices
from jaxlogreg.rows.block import Block
from jaxlogreg.tables.encoder import Encoder

_VALUES_AT_ONCE = 1 << 20
_NONE = -1
Found = tuple[np.ndarray, np.ndarray]  # Terms and their contributions, with a row for each row.


def contribution_columns(
    model: Model, block: Block, predicted: np.ndarray, count: int
) -> dict[str, pl.Series]:
    """`term_1`, `contribution_1` and so on, from the largest in size down.

    With three or more classes the logit is the predicted class's, less the mean of all classes'.
    """
    weights = model.params.weights.reshape(len(model.params.weights), -1)
    if model.is_multinomial:
        weights = weights - weights.mean(axis=1, keepdims=True)
    classes, count = predicted * model.is_multinomial, min(count, len(model.columns or weights))

    def of_piece(rows: slice) -> Found:
        some = block.at(rows)
        if model.encoder is not None:
            return _largest(*_of_table(model.encoder, weights, some, classes[rows]), count)
        if some.sparse is not None:
            return _of_entries(some.sparse.matrix, weights, classes[rows], count)
        values = np.asarray(some.features) * weights.T[classes[rows]]
        return _largest(np.broadcast_to(np.arange(len(weights)), values.shape), values, count)

    width = max(block.features.shape[1], count)
    pieces = map(of_piece, even_slices(block.n_rows, block.n_rows * width // _VALUES_AT_ONCE))
    terms, values = map(np.concatenate, zip(*pieces, strict=True))
    used, positions = np.unique(terms, return_inverse=True)
    names = pl.Series([*_names(model, used)], dtype=pl.String)
    columns = {}
    for rank in range(count):
        columns[f"term_{rank + 1}"] = names[positions[:, rank]]
        columns[f"contribution_{rank + 1}"] = pl.Series(values[:, rank], nan_to_null=True)
    return columns


def _of_table(encoder: Encoder, weights: np.ndarray, block: Block, classes: np.ndarray) -> Found:
    """A column's terms count together. An unseen level is a term past the last."""
    terms = np.empty((block.n_rows, len(encoder.columns)), int, order="F")
    values, first_level = np.empty_like(terms, float), block.features.shape[1]
    for slot, number in enumerate(encoder.numbers):
        first, vectors = encoder.spans[number.name].start, block.features.vectors
        terms[:, slot] = first
        values[:, slot] = (vectors[first] - np.float64(number.mean)) * weights[first, classes]
        if number.missing_share:
            terms[:, slot] += vectors[first + 1]
            values[:, slot] += (vectors[first + 1] - number.missing_share) * weights[
                first + 1, classes
            ]
    padded = np.vstack([weights, 0 * weights[:1]])
    for slot, category in enumerate(encoder.categories):
        own, column = first_level + block.sparse.codes[:, slot], slot - len(encoder.categories)
        mean = np.average(weights[encoder.spans[category.name]], axis=0, weights=category.counts)
        terms[:, column] = own + slot * (own == len(weights))
        values[:, column] = padded[own, classes] - mean[classes]
    return terms, values


def _largest(terms: np.ndarray, values: np.ndarray, count: int) -> Found:
    order = np.argsort(-np.abs(values), axis=1, kind="stable")[:, :count]
    return np.take_along_axis(terms, order, 1), np.take_along_axis(values, order, 1)


def _of_entries(X: csr_array, weights: np.ndarray, classes: np.ndarray, count: int) -> Found:
    """A row may have fewer than `count`."""
    X = csr_array(X, copy=True)
    X.sum_duplicates()
    rows = np.repeat(np.arange(X.shape[0]), np.diff(X.indptr))
    products = X.data * weights[X.indices, classes[rows]]
    order, ranks = np.lexsort((-np.abs(products), rows)), np.arange(X.nnz) - X.indptr[rows]
    terms, values = np.full((X.shape[0], count), _NONE), np.full((X.shape[0], count), np.nan)
    places, kept = (rows[ranks < count], ranks[ranks < count]), order[ranks < count]
    terms[places], values[places] = X.indices[kept], products[kept]
    return terms, values


def _names(model: Model, ascending: np.ndarray) -> list[str | None]:
    n_terms, categories = len(model.params.weights), model.encoder and model.encoder.categories
    known = namer(model)(ascending[(ascending >= 0) & (ascending < n_terms)])
    unseen = [
        f"{(categories or [])[term - n_terms].name}=(unseen)"
        for term in ascending[ascending >= n_terms]
    ]
    return [*[None] * int(_NONE in ascending), *known, *unseen]
