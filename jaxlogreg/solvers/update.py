"""One step of any optax optimizer."""

from collections.abc import Callable
from functools import partial

import jax
import optax
from jax.typing import ArrayLike

from jaxlogreg.core.arrays import Array
from jaxlogreg.core.logistic import Params, loss
from jaxlogreg.data.kernels.loss_and_grad import compute_loss_and_grad


@partial(jax.jit, static_argnames=("optimizer", "implementation"))
def update(
    params: Params,
    state: optax.OptState,
    X: ArrayLike,
    y: ArrayLike,
    optimizer: optax.GradientTransformation,
    sample_weight: ArrayLike | None = None,
    implementation: str = "auto",
) -> tuple[Params, optax.OptState, Array]:
    """Take one step on `loss`. Returns the new parameters and state, and the loss before the step.

    `sample_weight` and `implementation` are as for `compute_loss_and_grad`.

    >>> import jax.numpy as jnp
    >>> params, sgd = Params(jnp.zeros(1)), optax.sgd(1.0)
    >>> params, _, _ = update(params, sgd.init(params), jnp.ones((1, 1)), jnp.ones(1), sgd)
    >>> params.weights.tolist()
    [0.5]
    """
    objective = partial(loss, X=X, y=y, sample_weight=sample_weight)
    value, gradient = compute_loss_and_grad(params, X, y, sample_weight, implementation)
    return *apply_gradient(optimizer, params, state, value, gradient, objective), value


def apply_gradient(
    optimizer: optax.GradientTransformation,
    params: Params,
    state: optax.OptState,
    value: Array,
    gradient: Params,
    objective: Callable[[Params], Array] | None,
) -> tuple[Params, optax.OptState]:
    """Step along `gradient`. Line searches and Polyak steps also use `value` and `objective`."""
    updates, state = optax.with_extra_args_support(optimizer).update(
        gradient, state, params, value=value, grad=gradient, value_fn=objective
    )
    return optax.apply_updates(params, updates), state
