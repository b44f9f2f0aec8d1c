"""The derivatives that are put to the test, as functions of parameters, X, y and a penalty."""

from typing import Any

import jax
from jax.flatten_util import ravel_pytree

from jaxlogreg.core import logistic
from jaxlogreg.core.logistic import Params
from jaxlogreg.core.penalty import l2_penalty


def loss(params: Params, X: Any, y: Any, strength: Any) -> Any:
    return logistic.loss(params, X, y) + l2_penalty(params.weights, strength)


def _by_hand(params: Params, X: Any, y: Any, strength: Any) -> Params:
    gradient = logistic.analytic_grad(params, X, y)
    return gradient._replace(weights=gradient.weights + strength * params.weights)


def _forward_over_reverse(params: Params, direction: Params, *rest: Any) -> Params:
    return jax.jvp(lambda point: jax.grad(loss)(point, *rest), (params,), (direction,))[1]


def _reverse_over_forward(params: Params, direction: Params, *rest: Any) -> Params:
    def slope(point: Params) -> Any:
        return jax.jvp(lambda each: loss(each, *rest), (point,), (direction,))[1]

    return jax.grad(slope)(params)


def _forward(params: Params, *rest: Any) -> Any:
    """One parameter at a time, since all at once would hold that many copies of the logits."""
    theta, unflatten = ravel_pytree(params)

    def slope(axis: Any) -> Any:
        return jax.jvp(lambda each: loss(unflatten(each), *rest), (theta,), (axis,))[1]

    return jax.lax.map(slope, jax.numpy.eye(len(theta), dtype=theta.dtype))


VALUE = jax.jit(loss)
GRADIENTS = {
    "reverse mode": jax.jit(jax.grad(loss)),
    "forward mode": jax.jit(_forward),
    "by hand": jax.jit(_by_hand),
}
PRODUCTS = {
    "forward over reverse": jax.jit(_forward_over_reverse),
    "reverse over forward": jax.jit(_reverse_over_forward),
}
