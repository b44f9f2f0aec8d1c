"""How the error of a finite difference, and what is left of a Taylor series, follow the step."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from jaxlogreg.analysis.yardstick import flat, shaped
from jaxlogreg.experiments.derivatives import GRADIENTS, PRODUCTS, VALUE
from jaxlogreg.experiments.plan import Plan
from jaxlogreg.experiments.trials import Record, Setting, Trial

_STEPS = np.logspace(-12, 0, 49)
_LOGITS = 5.0
_ABOVE_ROUNDING = 30  # A remainder's order is read from where it is this many times the noise,
_POINTS = 3  # over the next few steps, before the following term shows.
_ORDER_TOLERANCE = 0.3


def steps(plan: Plan, seed: int) -> Iterator[Record]:
    """With a right gradient, the remainder after the linear term falls as the step squared."""
    n_rows, n_columns = plan.sizes[0]
    for device, loss, dtype in product(plan.platforms, plan.losses, plan.dtypes):
        trial = Trial.of(Setting(device, loss, n_rows, n_columns, dtype, _LOGITS), seed)
        yield trial.setting._asdict() | _along_a_line(trial)


def _along_a_line(trial: Trial) -> Record:
    theta, value = flat(trial.params), trial.bound(VALUE)
    gradient = flat(trial.bound(GRADIENTS["reverse mode"])(trial.params))
    direction = flat(trial.direction) / np.linalg.norm(flat(trial.direction))
    ends = trial.params, shaped(direction, trial.params)
    slope = gradient @ direction
    bend = flat(trial.bound(PRODUCTS["forward over reverse"])(*ends)) @ direction
    here = float(value(trial.params))
    ahead, behind = (
        np.array([float(value(shaped(theta + step * direction, trial.params))) for step in signed])
        for signed in (_STEPS, -_STEPS)
    )
    errors = {
        "forward": np.abs((ahead - here) / _STEPS - slope),
        "central": np.abs((ahead - behind) / (2 * _STEPS) - slope),
    }
    linear = ahead - here - slope * _STEPS
    remainders = np.abs([ahead - here, linear, linear - bend * _STEPS**2 / 2])
    noise = float(np.finfo(trial.setting.dtype).eps) * here
    orders = [_order(each, noise) for each in remainders]
    return {
        "steps": _STEPS.tolist(),
        "errors": {name: each.tolist() for name, each in errors.items()},
        "best_steps": {name: _best_step(each) for name, each in errors.items()},
        "remainders": remainders.tolist(),  # After the constant, linear and quadratic terms.
        "orders": orders,
        "ok": orders[1] is not None and orders[1] > 2 - _ORDER_TOLERANCE,
    }


def _best_step(errors: np.ndarray) -> float:
    """By the worst of each few neighbours, since rounding errors cancel now and then."""
    worst = np.lib.stride_tricks.sliding_window_view(errors, 3).max(axis=1)
    return float(_STEPS[1 + worst.argmin()])


def _order(remainders: np.ndarray, noise: float) -> float | None:
    """None if the precision leaves too few steps above its noise."""
    start = np.flatnonzero(remainders <= _ABOVE_ROUNDING * noise).max(initial=-1) + 1
    if len(some := remainders[start : start + _POINTS]) < _POINTS:
        return None
    return float(np.polyfit(np.log(_STEPS[start : start + _POINTS]), np.log(some), 1)[0])
