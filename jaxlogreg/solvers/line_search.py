"""A line search for which the unit step is nearly always the only trial, as each costs a pass."""

from typing import NamedTuple

import numpy as np

from jaxlogreg.solvers.objective import Objective, Point

_TRIALS = 30
_LANDINGS = {"float32": 3, "float64": _TRIALS}  # Trials to reach a kink, from a lower point.
_DECREASE = 1e-4  # Armijo's constant.
_FLATTENED = 0.9  # Wolfe's constant. It lands a step on an outlier's kink, not just short of it.
_CRAWLING = 0.35  # Down an exponential tail, a Newton step leaves 1/e = 0.37 of the slope.
_VALUE_NOISE = {"float32": 1e-5, "float64": 1e-9}  # Relative, and allowing for cancelling logits.


class Trial(NamedTuple):
    length: float
    point: Point
    slope: float


def search(
    objective: Objective, start: Point, direction: np.ndarray, extends: bool = True
) -> Trial | None:
    """A lower point along `direction`, or None if rounding error hides it."""

    def trial_at(length: float) -> Trial:
        point = objective.at(start.theta + length * direction)
        return Trial(length, point, objective.slope(point, direction, -1))

    first = Trial(0.0, start, objective.slope(start, direction, 1))
    noise = _VALUE_NOISE[objective.rows.dtype.name] * abs(start.value)

    def is_lower(trial: Trial) -> bool:
        rise = trial.point.value - start.value
        # Where values are too close to compare, slopes still tell which side is lower.
        return trial.point.is_finite and (
            rise <= _DECREASE * trial.length * first.slope - noise
            or (rise <= noise and trial.slope <= -_FLATTENED * first.slope)
        )

    trial = trial_at(1.0)
    if is_lower(trial):
        if extends and trial.slope < _CRAWLING * first.slope:
            for _ in range(_TRIALS):
                further = trial_at(2 * trial.length)
                if not (further.slope < 0 and is_lower(further)):
                    break
                trial = further
        return trial
    if -first.slope <= np.finfo(np.float64).eps * abs(start.value):  # The slopes are noise too.
        return trial if trial.point.value - start.value <= noise else None

    low, high, overshot = first, trial, True
    landings = 0
    for _ in range(_TRIALS):
        if (landings := landings + (low is not first)) > _LANDINGS[objective.rows.dtype.name]:
            break
        trial = trial_at(_between(low, high, overshot, noise))
        overshot = not is_lower(trial)
        if overshot:
            high = trial
        elif trial.slope >= _FLATTENED * first.slope:
            return trial
        else:
            low = trial
    return None if low is first else low


def _between(low: Trial, high: Trial, overshot: bool, noise: float) -> float:
    """The next length to try, where the minimum lies between `low` and `high`."""
    width = high.length - low.length
    if not (high.point.is_finite and high.slope > low.slope):
        return low.length + width / 10
    rise, bend = high.point.value - low.point.value, high.slope - low.slope
    tangents_meet = (high.slope - rise / width) / bend  # Exact for a kink; 1/2 for a parabola.
    slope_vanishes = -low.slope / bend  # Exact for a parabola.
    is_parabola = abs(tangents_meet - 0.5) < 0.1 or abs(rise) <= noise
    share = slope_vanishes if is_parabola and overshot else tangents_meet
    # A kink is an exponential wall close up, along which tangents only creep. Halving does not.
    least, most = (1e-8, 0.5 if high.length < 1 else 0.99) if overshot else (0.05, 0.99)
    return low.length + width * float(np.clip(share, least, most))
