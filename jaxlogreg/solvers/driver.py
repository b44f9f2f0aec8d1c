"""The one loop that runs every method."""

from collections.abc import Callable, Sequence
from typing import Protocol, TypeVar

from jaxlogreg.solvers.outcome import Stop

State = TypeVar("State")


class Method(Protocol[State]):
    """Immutable settings, and a rule that takes one state to the next."""

    def advance(self, state: State) -> tuple[State, Sequence[float]]:
        """The next state, and the objective's values on the way there."""

    def stop(self, state: State) -> Stop | None:
        """The reason to stop in this state, if there is one."""


def drive(
    method: Method[State],
    state: State,
    before_step: Callable[[State, list[float]], None] | None = None,
) -> tuple[State, Stop, list[float]]:
    """Advance until the method stops. Returns its last state, the reason, and the history."""
    history: list[float] = []
    while (stop := method.stop(state)) is None:
        if before_step is not None:
            before_step(state, history)
        state, values = method.advance(state)
        history.extend(values)
    return state, stop, history
