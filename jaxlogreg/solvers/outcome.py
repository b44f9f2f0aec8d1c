"""The ways in which a fit can end, and what a user should do about each."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

import numpy as np

from jaxlogreg.core.logistic import Params
from jaxlogreg.rows.scaling import Scaling


class Stop(Enum):
    """Why a fit stopped. The value is the template of its message."""

    CONVERGED = "Converged."
    SEPARATED = (
        "No finite optimum exists: {kind} separation by {columns}. Making the coefficients larger "
        "always lowers the loss. Use a penalty (alpha > 0){firth}, or remove {columns}."
    )
    COLLINEAR = (
        "The optimum is not unique: {columns} are collinear. Use a penalty (alpha > 0), or remove "
        "columns until none is a combination of the others: for example, {spare}."
    )
    PASS_LIMIT = "Not converged within the limit on passes over the data. Raise max_passes."
    NO_PROGRESS = (
        "Not converged: the steps have stopped making progress. Look for columns that are nearly "
        "collinear, and clip or transform any whose values span ten orders of magnitude or more."
    )
    DIVERGED = (
        "Diverged: the learning rate is too large, and the loss {symptom}. Divide the rate by 10, "
        "standardise the columns, or use the default solver, which needs no rate."
    )
    UNSETTLED = (
        "Not converged: the loss shows no clear fall, and is {gap:.2g} above its minimum. Take "
        "more steps on a decaying schedule, use larger batches, or use the default solver."
    )
    RATE_TOO_SMALL = (
        "Not converged: the learning rate is too small. The steps closed {closed:.1%} of the gap "
        "to the minimum. Multiply the rate by 10, standardise the columns, or use the default "
        "solver, which needs no rate."
    )
    STEP_LIMIT = (
        "Not converged: the loss is still falling, {gap:.2g} above its minimum. Take more steps, "
        "raise the learning rate, standardise the columns, or use the default solver."
    )


def about_separation(n_classes: int | None, kind: str, columns: str) -> str:
    firth = "" if n_classes else " or Firth's method (--firth, or firth=True)"
    return Stop.SEPARATED.value.format(kind=kind, columns=columns, firth=firth)


@dataclass(frozen=True)
class Outcome:
    """How a fit ended."""

    stop: Stop
    message: str
    passes: int
    loss_history: np.ndarray

    @property
    def converged(self) -> bool:
        return self.stop is Stop.CONVERGED


@dataclass(frozen=True)
class Solution:
    """Float64 parameters in the columns' own units, and how they were reached."""

    params: Params
    outcome: Outcome
    scaling: Scaling | None = None  # In which the default solver found them.


class Validation(NamedTuple):
    """The held-out log loss at each alpha, as the mean over the folds."""

    alphas: Sequence[float]
    log_losses: Sequence[float]

    @property
    def best_alpha(self) -> float:
        return self.alphas[int(np.argmin(self.log_losses))]
