"""L-BFGS, in whitened coordinates.

optax's update takes five times as long on a long vector, and is compiled anew for each length.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import daxpy

from jaxlogreg.solvers.objective import Point
from jaxlogreg.solvers.steps import Step
from jaxlogreg.solvers.whitening import Whitener

MEMORY = 10
FIRST_SIZE = 0.3  # Of a rough inverse Hessian, before any step has measured it.


class Pair(NamedTuple):
    """A step, the change in the gradient that it made, and their product."""

    step: np.ndarray
    change: np.ndarray
    bend: float

    @classmethod
    def of(cls, step: np.ndarray, change: np.ndarray) -> "Pair":
        return cls(step, change, float(step @ change))


def inverse_times(
    pairs: Sequence[Pair], vector: np.ndarray, first: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """The two-loop recursion, from the inverse Hessian that `first` applies."""
    result, shares = vector.copy(), []
    for step, change, bend in reversed(pairs):
        shares.append(step @ result / bend)
        result = daxpy(change, result, a=-shares[-1])
    result = first(result)
    for step, change, bend in pairs:
        result = daxpy(step, result, a=shares.pop() - change @ result / bend)
    return result


@dataclass(frozen=True)
class LbfgsSteps:
    """A whitener, and what L-BFGS has learnt about its error."""

    whitener: Whitener
    rescales: bool = False  # For a whitener that has the Hessian's shape but not its size.
    pairs: tuple[Pair, ...] = ()
    last: tuple[np.ndarray, np.ndarray] | None = None  # A step, and the gradient before it.

    def planned(self, point: Point) -> Step:
        gradient = self.whitener.transposed_times(point.gradient)
        pairs, size = self._pairs_at(gradient), FIRST_SIZE if self.rescales else 1.0
        if pairs and self.rescales:
            size = pairs[-1].bend / (pairs[-1].change @ pairs[-1].change)
        direction = inverse_times(pairs, -gradient, lambda each: size * each)
        if not direction @ gradient < 0:  # Rounding error can spoil the memory.
            pairs, direction = (), -gradient
        # Half the Newton decrement, by whichever estimate of the Hessian makes it larger.
        gap = float(max(0 if self.rescales else gradient @ gradient, -direction @ gradient)) / 2
        return Step(
            self.whitener.times(direction),
            gap,
            lambda length: replace(self, pairs=pairs, last=(length * direction, gradient)),
        )

    def _pairs_at(self, gradient: np.ndarray) -> tuple[Pair, ...]:
        if self.last is None:
            return ()
        newest = Pair.of(self.last[0], gradient - self.last[1])
        return (*self.pairs, newest)[-MEMORY:] if newest.bend > 0 else self.pairs
