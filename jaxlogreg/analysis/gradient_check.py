"""Checks a gradient three ways: by autodiff, by a hand-derived formula, and by differences."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from jaxlogreg.analysis.yardstick import Comparison, Yardstick
from jaxlogreg.core import logistic
from jaxlogreg.core.finite import refuse_non_finite
from jaxlogreg.core.logistic import Params
from jaxlogreg.inputs.features import as_features
from jaxlogreg.resources.foreign import on_host

# A tolerance past either could pass a wrong gradient, so float64 is tried too.
_BLUNT, _BLUNT_SHARE = 1e-4, 1e-3  # Of a column's size, and of the gradient's.


@dataclass(frozen=True)
class GradientCheck:
    dtype: str
    comparisons: tuple[Comparison, ...]

    @property
    def ok(self) -> bool:
        return all(comparison.ok for comparison in self.comparisons)

    @property
    def errors(self) -> dict[str, float]:
        return {comparison.name: comparison.error for comparison in self.comparisons}

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        lines = [f"Gradient check in {self.dtype}: {'passed' if self.ok else 'FAILED'}"]
        width = max(24, *(len(each.name) for each in self.comparisons))
        for each in self.comparisons:
            verdict = "ok" if each.ok else f"FAILED at {each.coordinate}"
            figures = f"error {each.error:.1e}  tolerance {each.tolerance:.1e}"
            lines.append(f"  {each.name:<{width}} {figures}  {verdict}")
        return "\n".join(lines)


def check_gradient(
    params: Params,
    X: ArrayLike,
    y: ArrayLike,
    loss: Callable[..., Any] = logistic.loss,
    grad: Callable[..., Any] | None = None,
    other_grads: Mapping[str, Callable[..., Any]] | None = None,
) -> GradientCheck:
    """Compare `jax.grad(loss)`, `grad` and float64 central differences of `loss`, pair by pair.

    `loss` and `grad` take `(params, X, y)`. By default they are `jaxlogreg.loss` and
    `jaxlogreg.analytic_grad`; a loss of your own with no `grad` gets one comparison. Gradients are
    computed in X's precision, and the tolerances follow it. Where that precision is too coarse
    to tell right from wrong, they are also compared in float64. `other_grads` adds further
    gradients to the comparisons, by name.

    >>> X, y = np.array([[1.0, 2.0], [3.0, -1.0]]), np.array([1, 0])
    >>> params = Params(np.array([0.3, -0.2]), 0.1)
    >>> check_gradient(params, X, y).ok
    True
    >>> check_gradient(params, X, y, loss=lambda *args: 2 * logistic.loss(*args),
    ...                grad=logistic.analytic_grad).ok
    False
    """
    if grad is None and loss is logistic.loss:
        grad = logistic.analytic_grad
    grads = ({} if grad is None else {"analytic": grad}) | dict(other_grads or {})
    y = on_host(y)
    if not isinstance(params, Params) or np.asarray(y).dtype.kind not in "biuf":
        raise ValueError(
            "check_gradient takes Params(weights, bias), then X, then labels as numbers."
        )
    if hasattr(X, "tocsr"):
        raise ValueError("check_gradient takes a dense X, such as X[:1000, :50].toarray().")
    features = np.asarray(on_host(as_features(X)))
    refuse_non_finite(features)
    is_float = jnp.issubdtype(features.dtype, jnp.floating) and features.itemsize <= 8
    dtype = np.dtype(features.dtype.type if is_float else np.float64)
    params = Params(*(None if each is None else np.asarray(each) for each in params))
    if params.weights.shape[:1] != features.shape[1:]:
        raise ValueError(
            f"X has {features.shape[1]} columns, but the weights have shape {params.weights.shape}."
        )
    with jax.enable_x64(True):
        given = _cast((params, features, np.asarray(y)), dtype)
        try:
            comparisons, size = _comparisons(loss, grads, given)
        except jax.errors.JAXTypeError as error:
            raise ValueError("The loss must be written in jax.numpy, for autodiff.") from error
        tolerance = max(each.tolerance for each in comparisons)
        if dtype != np.float64 and tolerance > min(_BLUNT, _BLUNT_SHARE * size):
            again, _ = _comparisons(loss, grads, _cast(given, np.float64))
            comparisons += [replace(each, name=f"{each.name} (float64)") for each in again]
    return GradientCheck(dtype.name, tuple(comparisons))


def _comparisons(
    loss: Callable[..., Any],
    grads: Mapping[str, Callable[..., Any]],
    given: tuple[Params, Any, Any],
) -> tuple[list[Comparison], float]:
    """Also gives the gradient's size, in the units of their tolerances."""
    (params, X, y), dtype = _cast(given, np.float64), given[1].dtype
    sent, rows = jax.device_put((given, (X, y)))
    automatic, compiled = jax.grad(loss)(*sent), jax.jit(lambda *each: loss(*each))
    try:
        compiled(params, *rows)
        value: Callable[..., Any] = compiled
    except (jax.errors.JAXTypeError, jax.errors.JAXIndexError):  # It branches on values.
        value = loss
    yardstick = Yardstick(lambda point: value(point, *rows), params, X, y.astype(np.float64))
    estimates = [yardstick.computed("autodiff", automatic, dtype)]
    for name, grad in grads.items():
        by_hand = yardstick.computed(name, grad(*sent), dtype)
        estimates.append(by_hand._replace(rounding=estimates[0].rounding))
    estimates.append(yardstick.differences())
    comparisons = [yardstick.compared(*pair) for pair in combinations(estimates, 2)]
    return comparisons, yardstick.size(estimates[0])


def _cast(given: tuple[Params, Any, Any], dtype: Any) -> tuple[Params, Any, Any]:
    """Integer labels stay integers, since a loss may index with them."""
    params, X = jax.tree.map(lambda leaf: leaf.astype(dtype, copy=False), given[:2])
    return params, X, given[2].astype(np.int32 if given[2].dtype.kind in "iu" else dtype)
