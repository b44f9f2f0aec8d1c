"""Intervals and p-values from the profile of Firth's penalised likelihood.

A term's profile is the least objective at each of its values. Distances along it are counted in
standard errors, so that the root of twice its rise is close to the distance itself.
"""

import logging
import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from jaxlogreg.solvers import computations
from jaxlogreg.solvers.driver import drive
from jaxlogreg.solvers.firth import FirthObjective
from jaxlogreg.solvers.objective import Point
from jaxlogreg.solvers.quasi_newton import Accuracy, QuasiNewton

_CHEAP_WORK = 3e7  # Rows times terms cubed. Up to here every profile is followed, and finely.
_NEARLY_CUBIC = 0.01  # Past that work, a profile whose later terms are smaller is taken as a cubic.
_FINE, _ROUGH = 1e-3, 3e-2  # How near the root must be before Newton's last step, which squares it.
_MAY_BRANCH = 1.0  # With later terms this large, the objective may have several minima far out.
_RESTARTS = (0.0, 0.5, 2.0, 4.0)  # Multiples of the other terms, from which to look for those.
_MOST_STEPS, _MOST_PASSES = 60, 1000
_log = logging.getLogger(__name__)


def profiled(
    objective: FirthObjective, theta: np.ndarray, terms: np.ndarray, confidence: float
) -> np.ndarray:
    """For each linear function of `theta` among `terms`: its interval's ends, and its p-value."""
    best, information = objective.at(theta), objective.information(theta)
    assert information is not None
    root, weight = information.root / np.sqrt(objective.unit_weight), objective.unit_weight
    errors = np.hypot.reduce(terms @ root, axis=1, initial=0)
    normals = terms / np.where(errors > 0, errors, 1)[:, None]
    directions = root @ (normals @ root).T
    arguments = map(objective.params, (theta, root, directions))
    skews, later = weight * objective.rows.sum(computations.departures, *arguments)
    is_cheap = objective.rows.n_rows * len(theta) ** 3 <= _CHEAP_WORK
    z, found = NormalDist().inv_cdf((1 + confidence) / 2), np.full((len(terms), 3), np.nan)
    for index in np.flatnonzero(errors > 0):
        _log.info("Profiling term %d of %d", index + 1, len(terms))
        estimate, skew = float(normals[index] @ theta), float(skews[index])
        if is_cheap or later[index] > _NEARLY_CUBIC:
            restarts = _RESTARTS if is_cheap and later[index] > _MAY_BRANCH else ()
            tolerance = _FINE if is_cheap else _ROUGH
            profile = _Profile(objective, best, normals[index], tolerance, restarts)
            start = _Place(0.0, theta, directions[:, index], 0.0, 1.0)
            bend = float(np.clip(skew * z / 6, -1, 1))
            ends = [profile.end(start, side * z * math.exp(-side * bend), z) for side in (-1, 1)]
            at_zero = profile.lowest(profile.moved(start, -estimate)).height
        else:
            ends = [side * z - skew * z * z / 6 for side in (-1, 1)]
            at_zero = abs(estimate) * math.sqrt(np.clip(1 - skew * estimate / 3, 0.25, 4))
        found[index] = (
            *((estimate + end) * errors[index] for end in ends),
            math.erfc(at_zero / 2**0.5),
        )
    return found


class _Place(NamedTuple):
    distance: float
    theta: np.ndarray
    heading: np.ndarray  # How theta changes with the distance.
    height: float  # The root of twice the rise.
    slope: float  # Of the height, going outwards.


class _Profile(NamedTuple):
    objective: FirthObjective
    best: Point
    normal: np.ndarray  # Its product with theta is the term, in standard errors.
    tolerance: float
    restarts: tuple[float, ...]

    def end(self, place: _Place, guess: float, z: float) -> float:
        """The distance on the side of `guess` at which the height is z, by Newton's method."""
        side, size, inner, outer = math.copysign(1, guess), abs(guess), 0.0, math.inf
        for _ in range(_MOST_STEPS):
            place = self.moved(place, side * size)
            if abs(place.height - z) < self.tolerance or outer - inner < self.tolerance:
                found, place = place, self.lowest(place)
                outer = outer if place is found else math.inf
            inner, outer = (size, outer) if place.height < z else (inner, size)
            newton = size + (z - place.height) / place.slope if place.slope > 0 else math.inf
            if abs(place.height - z) < self.tolerance and place.slope > 0:
                return side * newton
            size = (
                newton
                if inner < newton < min(outer, 3 * size)
                else min((inner + outer) / 2, 3 * size)
            )
        return side * size

    def lowest(self, place: _Place) -> _Place:
        """At the same distance, and from other starts too."""
        along = self.normal * (self.normal @ place.theta) / (self.normal @ self.normal)
        for factor in self.restarts if place.height < math.inf else ():
            start = self.objective.at(along + factor * (place.theta - along))
            other = self._solved(start, place.distance) if start.is_finite else place
            place = other if other.height < place.height - self.tolerance else place
        return place

    def moved(self, place: _Place, distance: float, halvings: int = 0) -> _Place:
        start = self.objective.at(place.theta + (distance - place.distance) * place.heading)
        if not start.is_finite:  # The heading has led too far astray.
            if halvings > 8:
                return place._replace(height=math.inf, slope=0.0)
            halfway = self.moved(place, (place.distance + distance) / 2, halvings + 1)
            is_lost = halfway.height == math.inf
            return halfway if is_lost else self.moved(halfway, distance, halvings + 1)
        return self._solved(start, distance)

    def _solved(self, start: Point, distance: float) -> _Place:
        objective, weight = self.objective, self.objective.unit_weight
        accuracy = Accuracy(self.tolerance**3 / weight, checked=False)
        method = QuasiNewton(accuracy, objective.rows.tally.passes + _MOST_PASSES)
        end, _, values = drive(method, objective.started(start, self.normal))
        information = objective.information(end.point.theta)
        assert information is not None
        across = self.normal @ information.root
        heading = information.root @ across / (across @ across)
        height = math.sqrt(max(2 * weight * ([start.value, *values][-1] - self.best.value), 1e-300))
        slope = math.copysign(weight, distance) * float(end.point.gradient @ heading) / height
        return _Place(distance, end.theta, heading, height, slope)
