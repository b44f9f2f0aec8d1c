"""Runs any optax optimizer through the driver, on the columns as given."""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any, NamedTuple

import jax
import numpy as np
import optax

from jaxlogreg.core.arrays import Array
from jaxlogreg.core.logistic import Params, with_bias
from jaxlogreg.resources.budget import check_room
from jaxlogreg.rows.block import Block
from jaxlogreg.rows.held import HeldRows
from jaxlogreg.rows.host import HostRows
from jaxlogreg.solvers import computations, minibatches, optax_steps
from jaxlogreg.solvers.driver import drive
from jaxlogreg.solvers.optax_steps import Iterate, Limits
from jaxlogreg.solvers.optax_verdict import Trace, verdict
from jaxlogreg.solvers.outcome import Outcome, Solution, Stop
from jaxlogreg.solvers.problem import Problem

_GROUP_BYTES = 4 << 20  # A group's minibatches are gathered together, and should stay in cache.
_START_RANGE = 0.5
_log = logging.getLogger(__name__)

Group = Callable[[Iterate], tuple[Iterate, Array]]


@dataclass(frozen=True)
class OptaxPlan:
    optimizer: optax.GradientTransformation
    steps: int
    batch_size: int | None
    tol: float | None
    patience: int | None


class Progress(NamedTuple):
    """All that a run needs in order to go on exactly as it would have."""

    leaves: list[np.ndarray]  # Of its `Iterate`.
    history: np.ndarray

    @classmethod
    def of(cls, iterate: Iterate, history: np.ndarray) -> "Progress":
        leaves = [jax.random.key_data(x) if _is_key(x) else x for x in jax.tree.leaves(iterate)]
        return cls(jax.device_get(leaves), history)

    def iterate(self, like: Iterate) -> Iterate:
        def restored(model: Any, leaf: Any) -> Any:
            if _is_key(model):
                return jax.random.wrap_key_data(leaf, impl=jax.random.key_impl(model))
            return leaf

        saved = jax.tree.unflatten(jax.tree.structure(like), self.leaves)
        return jax.tree.map(restored, like, saved)


def _is_key(leaf: Any) -> bool:
    return jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


@dataclass(frozen=True)
class _Groups:
    """The method: one advance is one group of steps."""

    group: Group
    limits: Limits

    def advance(self, state: Iterate) -> tuple[Iterate, Sequence[float]]:
        iterate, values = self.group(state)
        values, before, after = jax.device_get((values, state.steps, iterate.steps))
        return iterate, np.atleast_1d(values)[: after - before].tolist()

    def stop(self, state: Iterate) -> Stop | None:
        """STEP_LIMIT covers every orderly end: `verdict` then says how near the minimum it was."""
        state = jax.device_get(state._replace(optimizer_state=None))
        if state.overflowed:
            return Stop.DIVERGED
        return None if state.is_running(self.limits) else Stop.STEP_LIMIT


def run(
    problem: Problem,
    plan: OptaxPlan,
    init: Params | None,
    optimum: Solution,
    seed: int,
    resumed: Progress | None,
    watcher: Callable[[Callable[[], Progress]], None],
) -> Solution:
    """The last iterate. `optimum`, from the default solver, is only what it is judged against."""
    rows, rng = problem.rows, np.random.default_rng(seed)
    if init is None:
        weights = rng.uniform(-_START_RANGE, _START_RANGE, optimum.params.weights.shape)
        init = Params(weights, np.zeros(weights.shape[1:]) if problem.fit_intercept else None)
    goal = -np.inf if plan.tol is None else optimum.outcome.loss_history[-1] * (1 + plan.tol)
    limits = Limits(
        np.int64(plan.steps), rows.cast(goal), np.int64(plan.patience or plan.steps + 1)
    )
    batch_size = min(plan.batch_size or rows.n_rows, rows.n_rows)

    first = optax_steps.first_iterate(plan.optimizer, _sent(problem, init))
    now, earlier = first, np.empty(0)
    if resumed is not None:
        now, earlier = resumed.iterate(like=first), resumed.history
    sent = jax.device_put(limits, rows.device)
    if batch_size < rows.n_rows:
        steps = int(jax.device_get(now.steps))
        group = _minibatch_group(problem, plan, sent, batch_size, seed, steps)
    elif rows.whole_is_cheap() or optax_steps.searches_lines(plan.optimizer, first):
        group = _full_batch_group(problem, plan, sent)
    else:
        group = _pass_by_pass(problem, plan, sent)

    def before_step(iterate: Iterate, history: list[float]) -> None:
        _log.info("Fitting: step %d", len(earlier) + len(history))
        watcher(lambda: Progress.of(iterate, np.append(earlier, history)))

    last, stop, history = drive(_Groups(group, limits), now, before_step)

    start, previous, end = jax.tree.map(
        lambda leaf: np.asarray(leaf, np.float64)[()],
        jax.device_get((first.params, last.previous, last.params)),
    )
    losses = np.array([*earlier, *history, problem.value(end)])
    trace = Trace(start, previous, end, losses, batch_size < rows.n_rows, stop is Stop.DIVERGED)
    stop, message = verdict(problem, optimum.outcome, trace, plan.tol)
    passes = math.ceil((len(losses) - 1) * batch_size / rows.n_rows)
    return Solution(end, Outcome(stop, message, passes, losses))


def _strength(problem: Problem) -> Array:
    return _sent(problem, problem.l2 / problem.rows.n_rows)


def _sent(problem: Problem, numbers: Any) -> Any:
    return jax.device_put(problem.rows.cast(numbers), problem.rows.device)


def _full_batch_group(problem: Problem, plan: OptaxPlan, limits: Limits) -> Group:
    rows = problem.rows
    if not rows.whole_is_cheap():
        what, advice = "All the rows, which a line search needs at once,", "use another optimizer"
        check_room(what, 3 * rows.n_rows * rows.row_bytes, min(rows.room, rows.device_room), advice)
    whole = rows if isinstance(rows, HeldRows) else HostRows.of(rows.picked(np.arange(rows.n_rows)))
    block = jax.device_put(whole.create_binary_pass() or whole.block_for_jax(), rows.device)
    strength = _strength(problem)
    return lambda iterate: optax_steps.steps_on(plan.optimizer, iterate, block, strength, limits)


def _pass_by_pass(problem: Problem, plan: OptaxPlan, limits: Limits) -> Group:
    """A step on large data is all pass, and the source's own pass is faster and copies nothing."""
    rows, strength = problem.rows, _strength(problem)

    def group(iterate: Iterate) -> tuple[Iterate, Array]:
        params = jax.device_get(iterate.params)
        loss, gradient, _ = rows.sum(computations.loss_and_gradient, with_bias(params), hot=True)
        gradient = gradient._replace(bias=None) if params.bias is None else gradient
        means = _sent(problem, jax.tree.map(lambda total: total / rows.n_rows, (loss, gradient)))
        return optax_steps.step_along(plan.optimizer, iterate, *means, strength, limits)

    return group


def _minibatch_group(
    problem: Problem, plan: OptaxPlan, limits: Limits, batch_size: int, seed: int, steps: int
) -> Group:
    rows = problem.rows
    epoch = math.ceil(rows.n_rows / batch_size)
    stops_early = plan.tol is not None or plan.patience is not None
    fitting = _GROUP_BYTES // (batch_size * max(rows.row_size, 1) * rows.dtype.itemsize)
    size = max(min(fitting, epoch if stops_early else optax_steps.FULL_BATCH_GROUP), 1)
    stacks = minibatches.stacks(rows, (size, batch_size), seed, steps // size)
    strength, groups = _strength(problem), count(steps // size + 1)
    upcoming: Block = next(stacks)

    def group(iterate: Iterate) -> tuple[Iterate, Array]:
        nonlocal upcoming
        iterate, values = optax_steps.steps_on(plan.optimizer, iterate, upcoming, strength, limits)
        upcoming = next(stacks)  # Gathered while the steps run.
        if stops_early and next(groups) % (epoch // size) == 0:
            value = problem.value(jax.device_get(iterate.params))
            iterate = optax_steps.watched(iterate, _sent(problem, value), limits)
        return iterate, values

    return group
