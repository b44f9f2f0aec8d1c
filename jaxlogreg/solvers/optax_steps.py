"""The compiled part of an optax run: pure steps, and loops over groups of them."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import lax

from jaxlogreg.core.arrays import Array
from jaxlogreg.core.logistic import Params
from jaxlogreg.core.penalty import l2_penalty
from jaxlogreg.data.kernels.dispatch import BinaryPass
from jaxlogreg.rows.block import Block
from jaxlogreg.solvers.computations import summed_loss
from jaxlogreg.solvers.update import apply_gradient

FULL_BATCH_GROUP = 250  # Steps in one call: enough that Python's share of the time is small.


class Limits(NamedTuple):
    """When to stop. They are arguments, so that changing them compiles nothing."""

    steps: Any
    goal: Any  # The objective that is good enough.
    patience: Any  # Steps without a new lowest objective.


class Iterate(NamedTuple):
    params: Params
    previous: Params
    optimizer_state: optax.OptState
    steps: Array
    best: Array  # The lowest objective seen on all the rows,
    best_step: Array  # and when.
    stopped_early: Array
    overflowed: Array  # The next step was not finite, so it was not taken.

    def is_running(self, limits: Limits) -> Array:
        return (self.steps < limits.steps) & ~self.stopped_early & ~self.overflowed


_Carry = tuple[jax.Array, Iterate, jax.Array]


@partial(jax.jit, static_argnums=0)
def first_iterate(optimizer: optax.GradientTransformation, params: Params) -> Iterate:
    zero, no = jnp.zeros((), int), jnp.zeros((), bool)
    best = jnp.full((), jnp.inf, params.weights.dtype)
    # optax starts some counters as Python numbers, which a loop would have to compile twice for.
    state = jax.tree.map(lambda leaf: leaf.astype(leaf.dtype), jax.jit(optimizer.init)(params))
    return Iterate(params, params, state, zero, best, zero, no, no)


@jax.jit
def watched(iterate: Iterate, value: Array, limits: Limits) -> Iterate:
    """Apply the rules for stopping early to the objective on all the rows."""
    best_step = jnp.where(value < iterate.best, iterate.steps, iterate.best_step)
    return iterate._replace(
        best=jnp.fmin(value, iterate.best).astype(iterate.best.dtype),
        best_step=best_step,
        stopped_early=(value <= limits.goal) | (iterate.steps - best_step >= limits.patience),
    )


@partial(jax.jit, static_argnums=0)
def step_along(
    optimizer: optax.GradientTransformation,
    iterate: Iterate,
    loss: Array,
    loss_gradient: Params,
    strength: Array,
    limits: Limits,
) -> tuple[Iterate, Array]:
    """One full-batch step, from a mean loss and its gradient that a source of rows has summed."""
    penalty, pull = jax.value_and_grad(l2_penalty)(iterate.params.weights, strength)
    value, gradient = loss + penalty, loss_gradient._replace(weights=loss_gradient.weights + pull)
    return _stepped(optimizer, watched(iterate, value, limits), value, gradient, None), value


@partial(jax.jit, static_argnums=0)
def steps_on(
    optimizer: optax.GradientTransformation,
    iterate: Iterate,
    blocks: Block | BinaryPass,
    strength: Array,
    limits: Limits,
) -> tuple[Iterate, Array]:
    """A group of steps, and the objective before each.

    `blocks` is a stack of minibatches, or else one block of all the rows for every step to use.
    """
    stack_size = len(blocks.labels) if isinstance(blocks, Block) and blocks.labels.ndim == 2 else 0
    is_stack, values = stack_size > 0, jnp.zeros(stack_size or FULL_BATCH_GROUP, strength.dtype)

    def goes_on(carry: _Carry) -> Array:
        index, iterate, _ = carry
        return (index < len(values)) & iterate.is_running(limits)

    def step(carry: _Carry) -> _Carry:
        index, iterate, values = carry
        block = jax.tree.map(lambda stack: stack[index], blocks) if is_stack else blocks

        def objective(params: Params) -> Array:
            penalty = l2_penalty(params.weights, strength)
            if isinstance(block, BinaryPass):
                return block.compute_mean_loss(params) + penalty
            return summed_loss(block, params) / len(block.weights) + penalty

        value, gradient = jax.value_and_grad(objective)(iterate.params)
        iterate = iterate if is_stack else watched(iterate, value, limits)
        iterate = _stepped(optimizer, iterate, value, gradient, objective)
        return index + 1, iterate, values.at[index].set(value)

    _, iterate, values = lax.while_loop(goes_on, step, (jnp.int32(0), iterate, values))
    return iterate, values


def searches_lines(optimizer: optax.GradientTransformation, iterate: Iterate) -> bool:
    """Whether the optimizer evaluates the objective itself, as optax's line searches do."""
    calls = []

    def objective(params: Params) -> Array:
        calls.append(params)
        return params.weights.sum()

    jax.eval_shape(lambda it: _stepped(optimizer, it, it.best, it.params, objective), iterate)
    return bool(calls)


def _stepped(
    optimizer: optax.GradientTransformation,
    iterate: Iterate,
    value: Array,
    gradient: Params,
    objective: Callable[[Params], Array] | None,
) -> Iterate:
    params, state = apply_gradient(
        optimizer, iterate.params, iterate.optimizer_state, value, gradient, objective
    )
    finite = jnp.stack(
        [jnp.isfinite(leaf).all() for leaf in [value, *jax.tree.leaves(params)]]
    ).all()
    moves = finite & ~iterate.stopped_early
    params, previous = optax.tree.where(
        moves, (params, iterate.params), (iterate.params, iterate.previous)
    )
    return iterate._replace(
        params=params,
        previous=previous,
        optimizer_state=optax.tree.cast_like(state, iterate.optimizer_state),
        steps=iterate.steps + moves,
        overflowed=~finite,
    )
