"""Quasi-Newton unit steps, from a Hessian that is renewed when that would pay.

With a cheap Hessian, renewed at each step, this is Newton's method.
"""

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from jaxlogreg.solvers.line_search import Trial, search
from jaxlogreg.solvers.objective import Objective, Point
from jaxlogreg.solvers.outcome import Stop
from jaxlogreg.solvers.steps import Step, Steps

_FRESH_RATE = 0.25  # What a step with a new Hessian is assumed to leave of the gap, at worst.
# A measured rate outside these says more about the last estimate's error.
_FASTEST_RATE, _SLOWEST_RATE = 0.01, 0.9
_NEWTON_DOUBT = 10  # On the rule that Newton's method squares its rate at each step.
_ROUNDING_GAP = 1e-10  # A relative gap that may be rounding error, once steps stop shrinking it.
_ROUNDING_CEILING = 1e-6  # Unless a second opinion is above this.
_GIVE_UP = 300  # Steps in a row that do not halve the gap.
_GIVE_UP_ROUGH = 1000  # A rough estimate's best may have been far too low.


class Curvature(Protocol):
    """An estimate of the Hessian of one objective."""

    @property
    def objective(self) -> Objective: ...

    @property
    def steps(self) -> Steps: ...

    @property
    def renewal_cost(self) -> float:
        """In passes. 0 asks for renewal at every step."""

    @property
    def renewed_rate(self) -> float:
        """The share of the gap that each step would leave after a renewal."""

    @property
    def lifetime(self) -> float:
        """The steps after which it is renewed in any case."""

    def remaining_share(self, rate: float) -> float:
        """How much of an estimated gap is left after a last step, if steps have left `rate`."""

    def holds_between(self, before: np.ndarray, after: np.ndarray, slack: float) -> bool:
        """Whether a last step bends the loss by at most `slack`, and this estimate holds there."""

    def renewed(self, point: Point) -> tuple["Curvature", Point]:
        """A better estimate, and the point from which to go on."""


class Accuracy(NamedTuple):
    """The gap above the minimum may be neither `absolute` nor `relative` times the value."""

    absolute: float
    relative: float = math.inf
    checked: bool = True  # Whether to confirm that the curvature holds over the last step.
    margin: float = 1.0  # By which `relative` is stricter for an estimate than for a bound.

    def allowed(self, value: float) -> float:
        """For an estimate of the gap."""
        return self.promised(value / self.margin)

    def admits(self, ceiling: float | None, value: float) -> bool:
        """Whether a second opinion on the gap is low enough for the estimate to be believed."""
        most = max(self.relative, _ROUNDING_GAP) * abs(value)
        return ceiling is None or not self.checked or ceiling <= most

    def promised(self, value: float) -> float:
        share = self.relative * abs(value) if self.relative < math.inf else math.inf
        return max(min(self.absolute, share), sys.float_info.min)


@dataclass(frozen=True)
class State:
    point: Point
    curvature: Curvature
    steps: Steps | None = None  # None if no step has been taken with this curvature.
    gap: float = math.inf  # The estimate before the step that led here.
    best_gap: float = math.inf
    idle_steps: int = 0  # Since the gap last fell to half of its best.
    tiny_steps: int = 0  # In a row, with a gap that may be rounding error.
    age: int = 0  # Steps taken with this curvature.
    reach: float = 1.0  # The multiple of the next step that is tried first.
    rate: float = _FRESH_RATE  # That of the step before the last.
    stop: Stop | None = None
    last_step: np.ndarray | float = 0.0  # Taken from `point` on convergence, with no pass.

    @property
    def theta(self) -> np.ndarray:
        return self.point.theta + self.last_step

    @cached_property
    def plan(self) -> Step:
        return (self.steps or self.curvature.steps).planned(self.point)


@dataclass(frozen=True)
class QuasiNewton:
    accuracy: Accuracy
    max_passes: int

    def stop(self, state: State) -> Stop | None:
        if state.stop is None and state.curvature.objective.rows.tally.passes >= self.max_passes:
            return Stop.PASS_LIMIT
        return state.stop

    def advance(self, state: State) -> tuple[State, Sequence[float]]:
        point, curvature = state.point, state.curvature
        plan, rate = state.plan, _rate(state)
        allowed = self.accuracy.allowed(point.value)
        if plan.is_proven and (plan.ceiling or math.inf) <= self.accuracy.promised(point.value):
            return replace(state, stop=Stop.CONVERGED), []
        patience = 2 + 2 * curvature.renewal_cost  # Long enough for a renewal to have its turn.
        is_tiny = _is_tiny(plan, point)
        is_rounding = is_tiny and state.idle_steps >= patience
        if plan.ceiling is not None:  # A rough estimate dips now and then, while the value falls.
            is_rounding &= plan.ceiling <= _ROUNDING_CEILING * abs(point.value)
            is_rounding &= state.tiny_steps >= patience / 2
        is_near = plan.gap * curvature.remaining_share(rate) <= allowed
        if is_rounding or (is_near and self.accuracy.admits(plan.ceiling, point.value)):
            ends = point.theta, point.theta + plan.change
            # A perfect step bends it by twice the gap.
            slack = 4 * plan.gap + max(allowed, _ROUNDING_GAP * abs(point.value))
            if not self.accuracy.checked or curvature.holds_between(*ends, slack):
                converged = replace(state, last_step=plan.change, stop=Stop.CONVERGED)
                return converged, [point.value - plan.gap]
            is_stale = True
        else:
            # With a noisy Hessian, slow and fast steps alternate.
            usual = min(rate, math.sqrt(rate * state.rate))
            is_stale = _renewal_pays(curvature, usual, math.log(allowed) - math.log(plan.gap))
            is_stale |= state.idle_steps > 0 and state.idle_steps % math.ceil(patience) == 0
            is_stale |= state.age >= curvature.lifetime
        if is_stale and state.steps is not None:
            return _renewed(state)

        change = state.reach * plan.change
        trial = search(curvature.objective, point, change, extends=not plan.is_sized)
        if trial is None and state.steps is not None:
            return _renewed(state)
        if trial is None or state.idle_steps >= (
            _GIVE_UP if plan.ceiling is None else _GIVE_UP_ROUGH
        ):
            return replace(state, stop=Stop.CONVERGED if is_tiny else Stop.NO_PROGRESS), []
        return _moved(state, plan, trial, rate), [trial.point.value]


def _is_tiny(plan: Step, point: Point) -> bool:
    return plan.gap <= _ROUNDING_GAP * abs(point.value)


def _rate(state: State) -> float:
    """The share of the gap that a step leaves, going by the last."""
    rate = state.plan.gap / state.gap if 0 < state.gap < math.inf else _FRESH_RATE
    if state.curvature.renewal_cost == 0 and rate < _FASTEST_RATE:
        return _NEWTON_DOUBT * rate**2
    return min(max(rate, _FASTEST_RATE), _SLOWEST_RATE)


def _moved(state: State, plan: Step, trial: Trial, rate: float) -> State:
    halved = plan.gap <= state.best_gap / 2
    best_gap, idle_steps = (plan.gap, 0) if halved else (state.best_gap, state.idle_steps + 1)
    if state.curvature.renewal_cost == 0:
        curvature, point = state.curvature.renewed(trial.point)
        return State(point, curvature, None, plan.gap, best_gap, idle_steps)
    counts = idle_steps, (state.tiny_steps + 1) * _is_tiny(plan, state.point), state.age + 1
    return State(
        trial.point,
        state.curvature,
        plan.taken(state.reach * trial.length),
        plan.gap,
        best_gap,
        *counts,
        rate=rate,
    )


def _renewal_pays(curvature: Curvature, rate: float, log_fall: float) -> bool:
    """Whether the gap would fall by `log_fall` in fewer passes with a renewal than without."""
    if rate <= curvature.renewed_rate:
        return False
    saved = log_fall / math.log(rate) - log_fall / math.log(curvature.renewed_rate)
    return saved > curvature.renewal_cost


def _renewed(state: State) -> tuple[State, Sequence[float]]:
    curvature, point = state.curvature.renewed(state.point)
    renewed = State(
        point, curvature, None, math.inf, state.best_gap, state.idle_steps, state.tiny_steps
    )
    return renewed, [] if point is state.point else [point.value]
