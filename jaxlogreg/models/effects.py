"""Average marginal effects: by how much each term changes the probabilities, over some rows.

Arrays here have an axis for the logits even if there is only one.
"""

from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from jaxlogreg.core.arrays import Array
from jaxlogreg.core.family import probabilities
from jaxlogreg.core.logistic import with_bias
from jaxlogreg.inputs.weights import NO_WEIGHT
from jaxlogreg.models.estimates import Estimates, namer, reference_levels, uncertainty
from jaxlogreg.resources.parts import even_slices
from jaxlogreg.resources.threads import share_out
from jaxlogreg.rows.block import Block
from jaxlogreg.rows.held import HeldRows
from jaxlogreg.rows.host import total
from jaxlogreg.rows.logits import refuse_non_finite_rows
from jaxlogreg.rows.source import Foldable
from jaxlogreg.solvers.objective import stacked

if TYPE_CHECKING:
    from jaxlogreg.models.model import Model

MOST_LEVELS = 1000  # Each costs as much as predicting all the rows.
_VALUES_AT_ONCE = 1 << 19


class Effects(NamedTuple):
    tables: list[Estimates]  # One for each class, or for the positive one.
    confidence: float
    n_rows: int
    weight: float


class _Sums(NamedTuple):
    n_rows: np.ndarray
    weight: np.ndarray
    slopes: np.ndarray  # Of each probability in each logit.
    at_levels: np.ndarray  # The probabilities, if every row had each level.
    slope_gradients: np.ndarray | None  # In the parameters, for the delta method.
    level_gradients: np.ndarray | None


def n_levels(model: "Model") -> int:
    return sum(len(each.levels) for each in model.encoder.categories) if model.encoder else 0


def effects_on(model: "Model", rows: Foldable, confidence: float) -> Effects:
    if (count := n_levels(model)) > MOST_LEVELS:
        raise ValueError(f"Marginal effects take up to {MOST_LEVELS:,} levels, not {count:,}.")
    sums = rows.folded(partial(_of_part, model), lambda *both: total(both))
    if sums.weight == 0:
        raise ValueError(NO_WEIGHT)
    weights = model.params.weights.reshape(len(model.params.weights), -1)
    indices, references = _terms(model)
    first_level = len(weights) - n_levels(model)
    numbers, is_level = indices[references < 0], references >= 0
    levels, references = indices[is_level] - first_level, references[is_level] - first_level
    effects = np.empty((len(indices), weights.shape[1]))
    effects[~is_level] = weights[numbers] @ sums.slopes
    effects[is_level] = sums.at_levels[levels] - sums.at_levels[references]
    figures = [{"effect": each / sums.weight} for each in effects.T]
    if model.inference is not None:
        assert sums.slope_gradients is not None
        assert sums.level_gradients is not None
        root = stacked(with_bias(model.inference.root)).reshape(
            len(weights) + 1, weights.shape[1], -1
        )
        spreads = np.empty((*effects.shape, root.shape[-1]))
        bent = np.tensordot(sums.slope_gradients, root, ((0, 3), (0, 1)))
        spreads[~is_level] = sums.slopes @ root[numbers] + np.tensordot(weights[numbers], bent, 1)
        changes = sums.level_gradients[levels] - sums.level_gradients[references]
        spreads[is_level] = np.tensordot(changes, root, ((1, 3), (0, 1)))
        for k, each in enumerate(figures):
            each |= uncertainty(each["effect"], spreads[:, k] / sums.weight, confidence)
    labels = model.classes.tolist() if model.is_multinomial else [None]
    tables = [
        Estimates(label, indices, each, namer(model))
        for label, each in zip(labels, figures, strict=True)
    ]
    return Effects(tables, confidence, int(sums.n_rows), float(sums.weight))


def _terms(model: "Model") -> tuple[np.ndarray, np.ndarray]:
    """Those that have an effect, and for each its reference level's term, or -1 for a number."""
    if (encoder := model.encoder) is None:
        return np.arange(len(model.params.weights)), np.full(len(model.params.weights), -1)
    pairs, positions = [], reference_levels(model)
    categories = {each.name for each in encoder.categories}
    for column in encoder.columns:
        span = encoder.spans[column.name]
        if column.name not in categories:
            pairs.append((span.start, -1))
            continue
        reference = span.start + positions.get(column.name, 0)
        pairs += [(term, reference) for term in range(span.start, span.stop) if term != reference]
    if not pairs:
        raise ValueError("No column has a marginal effect: each category has only one level.")
    return tuple(np.array(pairs).T)


def _of_part(model: "Model", part: HeldRows) -> _Sums:
    width = part.row_size + (part.n_classes or 1) ** (2 if model.inference is None else 3)
    pieces = even_slices(part.n_rows, -(-part.n_rows * width // _VALUES_AT_ONCE))

    def of_piece(rows: slice) -> _Sums:
        return _of_block(model, part.in_double().picked(np.arange(rows.start, rows.stop)))

    with np.errstate(all="ignore"):
        sums = total(share_out(lambda some: total(map(of_piece, some)), pieces))
    if not np.isfinite(sums.slopes).all():
        refuse_non_finite_rows(part, model.columns)
    return sums


def _of_block(model: "Model", block: Block) -> _Sums:
    weights = np.ones(block.n_rows) if block.weights is None else block.weights
    has_errors, z = model.inference is not None, block.shifted(block.logits(model.params))
    p, slopes = _derivatives(z, weights)
    bends = None
    if has_errors:  # Of slopes[k, l] in logit m.
        own = np.eye(p.shape[1])[:, :, None] - p[:, None, :, None]
        twists = slopes[:, :, None] * own - p[:, :, None, None] * slopes[:, None]
        bends = stacked(block.transposed_product(twists))

    at_levels, gradients = [], []
    for slot, category in enumerate(model.encoder.categories if model.encoder else ()):
        assert model.encoder is not None
        span, first = model.encoder.spans[category.name], block.features.shape[1]
        padded = np.concatenate([model.params.weights[first:], 0 * model.params.weights[:1]])
        without = z - padded[block.sparse.codes[:, slot]]
        for term in range(span.start, span.stop):
            p_there, slopes_there = _derivatives(without + model.params.weights[term], weights)
            at_levels.append(weights @ p_there)
            if has_errors:
                gradients.append(gradient := stacked(block.transposed_product(slopes_there)))
                gradient[span], gradient[term] = 0, gradient[-1]
    n_logits, n_terms = p.shape[1], len(model.params.weights) + 1
    return _Sums(
        np.array(block.n_rows),
        np.array(weights.sum()),
        slopes.sum(axis=0),
        np.reshape(at_levels, (-1, n_logits)),
        bends,
        np.reshape(gradients, (-1, n_terms, n_logits, n_logits)) if has_errors else None,
    )


def _derivatives(z: Array, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's probabilities, and its weight times diag(p) - p p^T."""
    p = np.asarray(probabilities(z)).reshape(len(z), -1)
    return p, (weights[:, None] * p)[:, :, None] * (np.eye(p.shape[1]) - p[:, None])
