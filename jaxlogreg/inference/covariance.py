"""From a solved problem to its `Inference`."""

import logging
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jaxlogreg.core.logistic import Params
from jaxlogreg.data.indexing import count_nonzero
from jaxlogreg.inference.clusters import cluster_products
from jaxlogreg.inference.likelihood import likelihood_of
from jaxlogreg.inference.profile import profiled
from jaxlogreg.inference.result import Inference
from jaxlogreg.rows.scaling import Scaling
from jaxlogreg.rows.source import Rows
from jaxlogreg.sizes import in_words
from jaxlogreg.solvers import computations
from jaxlogreg.solvers.few_pass import as_theta
from jaxlogreg.solvers.firth import FirthObjective
from jaxlogreg.solvers.objective import Objective, stacked
from jaxlogreg.solvers.outcome import Solution
from jaxlogreg.solvers.problem import Problem
from jaxlogreg.solvers.whitening import dense_whitener

_MOST_WEIGHTS, _MOST_CLASSES = 5000, 40  # A Hessian has a Gram matrix for each pair of classes.
_MATRIX_COPIES = 8
_log = logging.getLogger(__name__)


class Request(NamedTuple):
    is_robust: bool
    confidence: float
    n_observations: float
    class_weights: np.ndarray | None
    units: Scaling | None  # From the columns' own to the problem's.


def tol_for(rows: Rows) -> float:
    """Logits are then within 1e-6 of the optimum's, so the Hessian has more than six digits."""
    return min(1e-16 * rows.n_rows, 1e-10)


def obstacle(rows: Rows, fit_intercept: bool) -> str | None:
    """Why inference is out of reach for rows of this size, if it is."""
    n_weights = (rows.n_columns + fit_intercept) * (rows.n_classes or 1)
    if (rows.n_classes or 2) > _MOST_CLASSES:
        return f"Inference takes up to {_MOST_CLASSES} classes, and there are {rows.n_classes}."
    if n_weights > _MOST_WEIGHTS + 1:
        return f"Inference takes up to {_MOST_WEIGHTS:,} weights, and there are {n_weights:,}."
    if (needed := 8 * _MATRIX_COPIES * n_weights**2) > rows.room:
        return f"Inference on {n_weights:,} weights needs {in_words(needed)}: raise --memory."
    return None


def infer(problem: Problem, solution: Solution, request: Request) -> tuple[Solution, Inference]:
    """The solution gains a step of Newton's method. The inference is in the columns' own units."""
    _log.info("Finding standard errors")
    scaling, weight = solution.scaling, problem.unit_weight
    assert scaling is not None
    objective = problem.in_double().objective(scaling)
    theta = as_theta(objective, scaling, solution.params)
    root, n_parameters = _inverse_root(objective, theta)
    point, firth = objective.at(theta), None
    if problem.is_firth:
        firth = FirthObjective.of(objective, weight)
    else:
        theta = theta - root @ (point.gradient @ root)

    def as_params(theta: np.ndarray, units: Scaling | None) -> Params:
        params = scaling.to_original(objective.params(theta))
        params = params if problem.fit_intercept else Params(params.weights)
        return params if units is None else units.to_original(params)

    kind, spread, n_clusters = _spread(objective, theta, root, n_parameters, weight, request)
    likelihood = profile = None
    if request.class_weights is None:
        likelihood = likelihood_of(problem, objective, point, n_parameters, firth)
    outcome = replace(solution.outcome, passes=objective.rows.tally.passes)
    if firth is not None and kind == "classical":
        weights, bias = as_params(np.eye(objective.size), request.units)
        terms = weights if bias is None else np.vstack([weights, bias])
        found = profiled(firth, theta, terms, request.confidence)
        profile = Params(found[: len(weights)], None if bias is None else found[-1])
    inference = Inference(
        kind,
        as_params(spread, request.units),
        request.confidence,
        request.n_observations,
        n_parameters,
        likelihood,
        n_clusters,
        profile,
    )
    return Solution(as_params(theta, None), outcome), inference


def _spread(
    objective: Objective,
    theta: np.ndarray,
    root: np.ndarray,
    n_parameters: int,
    unit_weight: float,
    request: Request,
) -> tuple[str, np.ndarray, int | None]:
    """The kind of errors, the root of theta's covariance, and the number of any clusters."""
    rows = objective.rows
    if rows.extent.has_clusters:
        products, count = cluster_products(rows, objective.params(theta))
        terms = stacked(objective.params(root)).reshape(-1, root.shape[1])
        # The correction that statsmodels makes. Survey weights may sum to less than their rows.
        n_rows = rows.folded(lambda p: p.n_rows if p.weights is None else count_nonzero(p.weights))
        n = max(request.n_observations, n_rows)
        factor = count / (count - 1) * (n - 1) / max(n - n_parameters, 1)
        return "clustered", root @ _square_root(factor * terms.T @ products @ terms), count
    if not request.is_robust and request.class_weights is None:
        return "classical", root / np.sqrt(unit_weight), None
    factors = (
        np.ones(rows.n_classes or 2) if request.class_weights is None else request.class_weights
    )
    products = objective.assembled(objective.grams(computations.score_products, theta, factors))
    return "robust", root @ _square_root(root.T @ products @ root / unit_weight), None


def _inverse_root(objective: Objective, theta: np.ndarray) -> tuple[np.ndarray, int]:
    """R, for which R R^T inverts the Hessian; and how many parameters the rows determine."""
    hessian, n_logits = objective.loss_hessian(theta), objective.n_logits
    is_used = hessian.diagonal() > 0  # A column that never varies keeps its weight of 0.
    root = dense_whitener(objective, theta, hessian).times(np.eye(objective.size))
    root[~is_used] = 0
    if n_logits == 1:
        return root, int(is_used.sum())
    by_term = objective.by_term(root)  # Moving all of a term's classes together changes nothing.
    root = (by_term - by_term.mean(axis=1, keepdims=True)).reshape(root.shape)
    return root, int(is_used.sum()) // n_logits * (n_logits - 1)


def _square_root(matrix: np.ndarray) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrix)
    return vectors * np.sqrt(np.maximum(values, 0))
