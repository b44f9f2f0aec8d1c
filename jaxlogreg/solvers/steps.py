"""What the solver asks of a way of choosing steps."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from jaxlogreg.solvers.objective import Point


class Step(NamedTuple):
    change: np.ndarray  # To theta.
    gap: float  # The estimated height above the minimum.
    taken: Callable[[float], "Steps"]  # From the share of it that was taken, to what is learnt.
    is_sized: bool = False  # By earlier steps, so that a longer one is not worth a try.
    ceiling: float | None = None  # A cautious second opinion on the gap.
    is_proven: bool = False  # Whether the ceiling is certain.


class Steps(Protocol):
    """An estimate of the Hessian, with what the steps so far have shown of its error."""

    def planned(self, point: Point) -> Step: ...
