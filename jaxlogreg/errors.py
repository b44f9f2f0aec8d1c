"""How a fit reports trouble."""

import warnings
from collections.abc import Iterable
from inspect import currentframe
from itertools import takewhile
from traceback import walk_stack
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from jaxlogreg.models.model import Model
    from jaxlogreg.solvers.outcome import Outcome

_NOT_THE_USER = ("jaxlogreg", "contextlib", "functools")


class ConvergenceWarning(UserWarning):
    """A fit fell short of the optimum. The message says why, and what to do."""


class DataWarning(UserWarning):
    """Rows were left out or hold something unexpected, or a column gives the target away."""


class NoOptimumError(ValueError):
    """With no penalty, the classes are separable or the columns are collinear.

    `model` is a finite fit that predicts well, but whose coefficients mean nothing.
    """

    def __init__(self, message: str, model: "Model | None" = None) -> None:
        super().__init__(message)
        self.model = model


class ProcessLost(ValueError):
    """Another process of the same fit has died, or cannot be reached."""

    def __str__(self) -> str:
        return (
            "Another process of this fit has died, or cannot be reached. Start them all again, "
            "with --resume to go on from the last checkpoint."
        )


def warn(*messages: str, category: type[Warning] = DataWarning) -> None:
    """At the user's own line, however deep in the package the cause was found."""
    if not messages:  # As in most predictions.
        return
    modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_stack(currentframe()))
    depth = len([*takewhile(lambda name: name.partition(".")[0] in _NOT_THE_USER, modules)])
    for message in messages:
        warnings.warn(message, category, stacklevel=depth + 1)


def warn_unless_converged(
    outcomes: Iterable["Outcome"], category: type[Warning] = ConvergenceWarning
) -> None:
    warn(*{outcome.message for outcome in outcomes if not outcome.converged}, category=category)
