"""Pure functions of one block. A source of rows sums them, or maps them over its rows.

Weights are a vector for two classes, and have a column for each class otherwise. Directions, and
the several models of `for_models`, lie along one further axis.
"""

from collections.abc import Callable
from functools import cache
from itertools import combinations
from typing import Any

import jax
import numpy as np

from jaxlogreg.core import formulas, multinomial
from jaxlogreg.core.arrays import Array, matmul, namespace
from jaxlogreg.core.family import family
from jaxlogreg.core.logistic import Params
from jaxlogreg.data.kernels.binary import mark_as_binary_pass
from jaxlogreg.data.kernels.multinomial import compute_multinomial_sums
from jaxlogreg.data.matrices.scaled import DeferredGrams, ScaledMatrix
from jaxlogreg.rows.block import Block
from jaxlogreg.solvers import series

_GOLDEN_RATIO = (5**0.5 - 1) / 2
_NEGLIGIBLE = 0.1  # Times the mean curvature. Such rows add little to a preconditioner.


def summed_loss(block: Block, params: Params) -> Array:
    return _loss(block, block.shifted(block.logits(params)))


@mark_as_binary_pass
def loss_and_gradient(block: Block, params: Params) -> tuple[Array, Params, Array]:
    """The hot path. Also sums the fourth powers of X w, in which one extreme row stands out.

    For dense rows of two classes, an accelerator runs `data.kernels` in place of this function.
    """
    features, labels, weights, sparse, offsets, _ = block
    is_one_multinomial = params.weights.ndim == 2 and labels.ndim == 1
    # Its relative logits would lose their digits under a large offset that masks the first class.
    if isinstance(features, ScaledMatrix) and is_one_multinomial and sparse is offsets is None:
        return compute_multinomial_sums(features, labels, weights, params)

    def sums(params: Params) -> tuple[Array, tuple[Array, Array, Array]]:
        logits = block.logits(params)
        z, squares = block.shifted(logits), (logits - params.bias) ** 2
        loss = _loss(block, z)
        return loss.sum(), (loss, z, _weighted(block, squares * squares).sum(axis=0))

    # NumPy has no autodiff, and on a GPU it would store several arrays as large as the logits.
    if isinstance(features, jax.Array):
        gradient, (loss, _, tails) = jax.grad(sums, has_aux=True)(params)
    else:
        _, (loss, z, tails) = sums(params)
        gradient = block.transposed_product(_weighted(block, _residuals(block, z)))
    return loss, gradient, tails


def hessian(block: Block, params: Params) -> tuple[Array, Params]:
    """A stack of Gram matrices, each with its row for the bias.

    Two classes have one. More have one for each pair, in which nothing cancels, because
    diag(p) - p p^T is the sum over the pairs of p_k p_l (e_k - e_l) (e_k - e_l)^T.
    """
    if params.weights.ndim == 1:
        return _grams(block, _curvatures(block, params)[:, None])
    p = multinomial.softmax(block.shifted(block.logits(params)))
    first, second = class_pairs(p.shape[1])
    return _grams(block, _weighted(block, p)[:, first] * p[:, second])


def thinned_hessian(block: Block, params: Params, rarity: Params) -> tuple[Array, Params]:
    """`hessian`, from the rows that matter most to it and a reweighted sample of the others.

    A row's chance is its curvature times the sum of its squares, each times its term's `rarity`.
    """
    xp = namespace(block.labels)
    chances = _over_classes(_curvatures(block, params) * block.squared().logits(rarity))
    is_drawn = _scattered(block) < chances
    return hessian(
        block._replace(weights=block.weights * is_drawn / xp.clip(chances, 1e-30, 1)), params
    )


def class_hessians(block: Block, params: Params) -> tuple[Array, Params]:
    """Each class's own part of the Hessian, from the rows that matter to it."""
    h = _curvatures(block, params)
    return _rough_grams(block, h * (h > _NEGLIGIBLE * h.mean(axis=0)))


def mean_class_hessian(block: Block, params: Params) -> tuple[Array, Params]:
    return _grams(block, _curvatures(block, params).mean(axis=1, keepdims=True))


def hessian_diagonal(block: Block, params: Params) -> Params:
    h = _curvatures(block, params)
    return Params(block.gram_diagonal(h), h.sum(axis=0))


def hessian_product(block: Block, params: Params, directions: Params) -> Params:
    z = block.shifted(block.logits(params))
    bent = family(z, block.labels).curvature_times(z, block.logits(directions))
    return block.transposed_product(_weighted(block, bent))


def hessian_diagonal_and_columns(block: Block, params: Params, axes: list[Params]) -> list[Params]:
    """Also each class's own column of the Hessian, for the one term that each of `axes` picks."""
    h = _curvatures(block, params)
    columns = [block.transposed_product((h.T * block.logits(axis)).T) for axis in axes]
    return [Params(block.gram_diagonal(h), h.sum(axis=0)), *columns]


def score_products(block: Block, params: Params, class_weights: Array) -> tuple[Array, Params]:
    """The sum of each row's gradient times its transpose, in the form of `hessian`.

    A row's own weight repeats it, and so counts once. Its class's weight counts twice.
    """
    z, y, xp = block.shifted(block.logits(params)), block.labels, namespace(block.labels)
    if z.ndim == 1:  # A proportion is some rows of each class.
        squares = [class_weights[k] * formulas.residual(z, 0 * y + k) ** 2 for k in (0, 1)]
        return _grams(block, _weighted(block, (1 - y) * squares[0] + y * squares[1])[:, None])
    residuals, (first, second) = _residuals(block, z), class_pairs(z.shape[1])
    weighted = _weighted(block, residuals * class_weights[y.astype(int)][:, None])
    products = -weighted[:, first] * residuals[:, second]
    gains, losses = (_grams(block, xp.maximum(sign * products, 0)) for sign in (1, -1))
    return jax.tree.map(xp.subtract, gains, losses)


def firth_pull(block: Block, params: Params, root: Params) -> Params:
    """The gradient of -log det(H) / 2, where H^-1 = root root^T: X^T (leverages * (p - 1/2))."""
    p = formulas.sigmoid(block.shifted(block.logits(params)))
    return block.transposed_product(leverage(block, params, root) * (p - 0.5))


def departures(block: Block, params: Params, root: Params, directions: Params) -> Array:
    """Along each direction: the loss's third derivative, and the size of the terms that follow."""
    p, h = formulas.sigmoid(block.shifted(block.logits(params))), _curvatures(block, params)
    moves = block.logits(directions)
    squares, xp = moves * moves, namespace(p)
    later = squares * (squares + _squared_length(block, root)[:, None])
    return xp.stack([matmul(h * (1 - 2 * p), squares * moves), matmul(h, later)])


def jittered_sums(block: Block) -> Params:
    """Of the columns, under irregular weights, so that no two sums are equal by chance."""
    return block.transposed_product((block.weights > 0) * (1 + _scattered(block)))


def secant_curvature(block: Block, before: Params, after: Params) -> Array:
    """step . (gradient after - gradient before): the mean curvature along a step."""
    old, new = (block.shifted(block.logits(params)) for params in (before, after))
    change = _residuals(block, new) - _residuals(block, old)
    return _weighted(block, change * (new - old)).sum(axis=0)


def leverage(block: Block, params: Params, sketch: Params) -> Array:
    """Each row's share of the curvature in its own direction, between 0 and about 1."""
    return _over_classes(_curvatures(block, params) * _squared_length(block, sketch))


def influence(block: Block, params: Params, sketch: Params, least_residual: Array) -> Array:
    """Like `leverage`, but also large for a row that has no curvature now and may soon have."""
    size = namespace(block.labels).abs(_residuals(block, block.shifted(block.logits(params))))
    return block.weights * _over_classes((size + least_residual) * _squared_length(block, sketch))


def movement(block: Block, direction: Params) -> Array:
    """How far a direction moves each row's logit, either way."""
    return namespace(block.labels).abs(block.logits(direction)) * (block.weights > 0)


def setback(block: Block, direction: Params) -> Array:
    """How far a direction moves each row away from its class. A proportion has both classes."""
    z, y, xp = block.logits(direction), block.labels, namespace(block.labels)
    if z.ndim == 2:
        away = z.max(axis=1) - (z * multinomial.is_own(z, y)).sum(axis=1)
    else:
        away = xp.maximum(z * (y < 1), -z * (y > 0))
    return away * (block.weights > 0)


@cache
def for_models(computation: Callable[..., Any]) -> Callable[..., Any]:
    """`computation` for several models at once, on a block with a column of weights for each fold.

    Its first argument gives the fold of each model. The models' results lie along the last axis.
    """

    def together(block: Block, folds: Array, *args: Any) -> Any:
        offsets = None if block.offsets is None else block.offsets[..., None]
        weights = block.weights[:, folds.astype(np.int32)]
        return computation(
            block._replace(labels=block.labels[:, None], weights=weights, offsets=offsets), *args
        )

    return together


def class_pairs(n_classes: int) -> np.ndarray:
    return np.array(list(combinations(range(n_classes), 2))).T


def _loss(block: Block, z: Array) -> Array:
    y = block.labels
    if isinstance(z, jax.Array) and z.dtype == np.float64 and family(z, y) is formulas:
        return (block.weights * formulas.cross_entropy(z, y, series.log1p)).sum(axis=0)
    return (block.weights * family(z, y).cross_entropy(z, y)).sum(axis=0)


def _residuals(block: Block, z: Array) -> Array:
    return family(z, block.labels).residual(z, block.labels)


def _curvatures(block: Block, params: Params) -> Array:
    z = block.shifted(block.logits(params))
    return _weighted(block, family(z, block.labels).curvature(z))


def _scattered(block: Block) -> Array:
    """A number between 0 and 1 for each row, which follows no period in the rows."""
    steps = namespace(block.labels).arange(1, len(block.labels) + 1) * _GOLDEN_RATIO
    return steps - steps.astype(int)


def _weighted(block: Block, values: Array) -> Array:
    """Times the rows' weights, whatever axes for classes or directions `values` has."""
    weights = block.weights
    extra = (1,) * (values.ndim - weights.ndim)
    return values * weights.reshape(len(weights), *extra, *weights.shape[1:])


def _grams(block: Block, curvatures: Array) -> tuple[Any, Params]:
    stack: Any
    is_dense_on_device = isinstance(block.features, ScaledMatrix) and block.sparse is None
    if is_dense_on_device and block.features.defers_grams:
        stack = DeferredGrams(curvatures[:, 0] if curvatures.shape[1] == 1 else curvatures)
    elif curvatures.shape[1] == 1:
        stack = block.gram(curvatures[:, 0])[None]
    elif isinstance(curvatures, jax.Array):  # Compiled once, however many pairs of classes.
        stack = jax.lax.map(block.gram, curvatures.T)
    else:
        stack = np.stack([block.gram(column) for column in curvatures.T])
    return stack, block.transposed_product(curvatures)


def _rough_grams(block: Block, curvatures: Array) -> tuple[Array, Params]:
    """In float32, which is twice as fast, and enough for a preconditioner that is not exact."""
    return _grams(
        block._replace(features=block.features.astype(np.float32)), curvatures.astype(np.float32)
    )


def _squared_length(block: Block, sketch: Params) -> Array:
    """x^T H^-1 x, estimated from a few random directions of the whitened space."""
    projected = block.logits(sketch)
    if isinstance(projected, np.ndarray):  # NumPy is slow to sum along a short axis.
        return np.einsum("...k,...k->...", projected, projected)
    return (projected * projected).sum(axis=-1)


def _over_classes(values: Array) -> Array:
    return values if values.ndim == 1 else values.sum(axis=1)
