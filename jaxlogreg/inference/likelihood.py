"""Compares a fit with the best model that ignores the columns."""

import numpy as np
import scipy.linalg

from jaxlogreg.inference.result import Likelihood
from jaxlogreg.solvers import computations
from jaxlogreg.solvers.firth import FirthObjective
from jaxlogreg.solvers.objective import Objective, Point
from jaxlogreg.solvers.problem import Problem
from jaxlogreg.solvers.whitening import unit_diagonal

_SPANNED = 1e-9  # The share of a constant that the columns may leave unexplained by rounding.


def likelihood_of(
    problem: Problem, loss: Objective, fit: Point, n_parameters: int, firth: FirthObjective | None
) -> Likelihood:
    """`fit` is a point of `loss`, which has no penalty."""
    weight, constant, null = problem.unit_weight, _constant(loss), np.zeros(loss.size)
    df, totals, null_loss = n_parameters, loss.rows.class_totals, None
    if constant is not None:
        df -= max(loss.n_logits - 1, 1)
        # Jeffreys' prior adds half a row of each class for each parameter.
        logs = np.log(weight * totals + (firth is not None) * n_parameters / 2)
        biases = np.diff(logs) if loss.n_logits == 1 else logs
        if loss.rows.extent.has_offsets:
            biases = _best_biases(firth or loss, constant, biases)
        else:  # This saves a pass.
            null_loss = float(totals @ (np.logaddexp.reduce(logs) - logs))
        null = np.outer(constant, biases).ravel()
    null_loss = loss.at(null).value if null_loss is None else null_loss
    gain = firth.at(null).value - firth.at(fit.theta).value if firth else null_loss - fit.value
    return Likelihood(-weight * fit.value, -weight * null_loss, max(2 * weight * gain, 0.0), df)


def _constant(loss: Objective) -> np.ndarray | None:
    """One class's terms that add 1 to each logit. With no intercept the columns may still do so."""
    bias = np.eye(1, loss.rows.n_columns + 1, loss.rows.n_columns)[0]
    if (tie := loss.tie) is None:
        return bias
    computation = computations.hessian if loss.n_logits == 1 else computations.mean_class_hessian
    untied = Objective(loss.rows, np.zeros(len(bias) * loss.n_logits))
    (gram,) = untied.grams(computation, np.zeros(untied.size))
    pull = tie.pulled_back(gram[-1])
    scale, matrix = unit_diagonal(tie.pulled_back(tie.pulled_back(gram).T))
    nearest = scale * scipy.linalg.lapack.dsysv(matrix, scale * pull)[2]
    miss = tie.terms(nearest) - bias
    return nearest if miss @ gram @ miss <= _SPANNED * gram[-1, -1] else None


def _best_biases(objective: Objective, constant: np.ndarray, start: np.ndarray) -> np.ndarray:
    from scipy.optimize import minimize  # Slow to import, and seldom needed.

    def mean_loss(biases: np.ndarray) -> tuple[float, np.ndarray]:
        point, n_rows = objective.at(np.outer(constant, biases).ravel()), objective.rows.n_rows
        return point.value / n_rows, constant @ point.gradient.reshape(len(constant), -1) / n_rows

    return minimize(mean_loss, start, jac=True, options={"gtol": 1e-9}).x
