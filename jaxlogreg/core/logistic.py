"""The public pure functions. They follow the caller's JAX precision, jit, grad and vmap."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxlogreg.core import formulas
from jaxlogreg.core.arrays import Array, matmul, namespace
from jaxlogreg.core.family import family, probabilities


class Params(NamedTuple):
    """One weight for each column, and a scalar intercept. `Params(weights)` has no intercept.

    For a multinomial model the weights are a matrix, with a column and an intercept for each class.
    Labels are then the classes' positions.
    """

    weights: Any
    bias: Any = None


def logits(params: Params, X: Array) -> Array:
    """X w + b."""
    z = matmul(X, params.weights)
    return z if params.bias is None else z + params.bias


@jax.jit
def sigmoid(z: ArrayLike) -> Array:
    """1 / (1 + exp(-z)), with no overflow.

    >>> sigmoid(jnp.array([-1000.0, 0.0, 1000.0])).tolist()
    [0.0, 0.5, 1.0]
    """
    return formulas.sigmoid(_floats(z))


@jax.jit
def predict_proba(params: Params, X: ArrayLike) -> Array:
    """The probability of class 1 for each row: sigmoid(X w + b), of shape (n,).

    For a multinomial model it is softmax(X W + b), of shape (n, classes).
    """
    return probabilities(_checked_logits(params, X))


@jax.jit
def predict(params: Params, X: ArrayLike, threshold: float = 0.5) -> Array:
    """1 where the probability is at least `threshold`, and 0 elsewhere; or the likeliest class."""
    p = predict_proba(params, X)
    return (p >= threshold if p.ndim == 1 else p.argmax(axis=1)).astype(jnp.int32)


@jax.jit
def loss(
    params: Params, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
) -> Array:
    """The mean cross-entropy, computed from the logits. A binary label may be a proportion.

    `sample_weight` is each row's frequency: a weight of 2 equals a repeated row.
    """
    z = _checked_logits(params, X)
    labels = _validate_row_values("y", y, z)
    losses = family(z, labels).cross_entropy(z, labels)
    return losses.mean() if sample_weight is None else _weight_rows(losses, sample_weight).sum()


@jax.jit
def grad(
    params: Params, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
) -> Params:
    """The gradient of `loss`, by `jax.grad`."""
    return jax.grad(loss)(as_floats(params), X, y, sample_weight)


@jax.jit
def analytic_grad(
    params: Params, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
) -> Params:
    """The gradient of `loss`, derived by hand: X^T (sigmoid(X w + b) - y) / n.

    For a multinomial model it is X^T (softmax(X W + b) - onehot(y)) / n. With `sample_weight`,
    each row's fraction of the total weight replaces 1 / n.

    >>> analytic_grad(Params(jnp.zeros(2)), jnp.array([[2.0, 4.0]]), jnp.array([1])).weights
    Array([-1., -2.], dtype=float32)
    """
    z = _checked_logits(params, X)
    labels = _validate_row_values("y", y, z)
    error = family(z, labels).residual(z, labels)
    error = error / len(z) if sample_weight is None else _weight_rows(error, sample_weight)
    return Params(matmul(error.T, _floats(X)).T, None if params.bias is None else error.sum(axis=0))


def with_bias(params: Params) -> Params:
    """With an intercept of 0 in place of none."""
    weights, bias = params
    return Params(weights, namespace(weights).zeros(weights.shape[1:]) if bias is None else bias)


def as_floats(params: Params) -> Params:
    """`params` as floating-point JAX arrays, whether given as lists, integers or arrays."""
    return Params(_floats(params.weights), None if params.bias is None else _floats(params.bias))


def _floats(values: ArrayLike) -> jax.Array:
    array = jnp.asarray(values)
    return array if jnp.issubdtype(array.dtype, jnp.floating) else array.astype(float)


# Shapes are checked once, while tracing. Unchecked, they would broadcast to a wrong answer.


def _checked_logits(params: Params, X: ArrayLike) -> Array:
    params, features = as_floats(params), _floats(X)
    classes = params.weights.shape[1:]
    if features.ndim > 2:
        raise ValueError(f"X must have rows and columns, but has shape {features.shape}.")
    if features.shape[-1:] != params.weights.shape[:1] or classes == (1,) or len(classes) > 1:
        raise ValueError(
            f"X has shape {features.shape} and the weights have shape {params.weights.shape}; "
            "there must be one weight for each column, or one for each column and class."
        )
    if params.bias is not None and params.bias.size != math.prod(classes):
        each = " for each class" * len(classes)
        raise ValueError(f"The bias must be one number{each}, but has shape {params.bias.shape}.")
    bias = None if params.bias is None else params.bias.reshape(classes)
    return logits(Params(params.weights, bias), jnp.atleast_2d(features))


def _validate_row_values(name: str, given: ArrayLike, z: Array, dtype: Any = None) -> Array:
    values = jnp.atleast_1d(jnp.asarray(given, dtype or z.dtype))
    if values.shape != z.shape[:1]:
        raise ValueError(
            f"{name} has shape {values.shape}, but X's rows call for shape {z.shape[:1]}."
        )
    return values


def _weight_rows(values: Array, sample_weight: ArrayLike) -> Array:
    """Multiply each row by its fraction of the total weight. A row of weight 0 has no effect."""
    dtype = jnp.promote_types(values.dtype, jnp.float32)  # A float16 total would overflow.
    weights = _validate_row_values("sample_weight", sample_weight, values, dtype)
    # An infinite loss at weight 0 would give NaN. Finite ones stay, for the weights' derivative.
    masked = jnp.where((weights == 0) & jnp.isinf(values.T), 0, values.T)
    return (masked * (weights / weights.sum())).T.astype(values.dtype)
