"""What every contestant must compute for one problem, and how near an answer is."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse

from jaxlogreg.benchmark.referee import PenalisedReferee, Referee
from jaxlogreg.benchmark.suite import Case
from jaxlogreg.fits.fitting import fit
from jaxlogreg.models.coefficients import as_coefficients

SAME_ANSWER = 1e-6  # The relative gap above the minimum that every contestant must reach.
_TIGHT = 1e-14
Gap = Callable[[np.ndarray], float]


class Answer(NamedTuple):
    coefficients: np.ndarray  # For each fit, a row for each logit: the weights, then the intercept.
    passes: int


def contestant(case: Case) -> Callable[..., Answer]:
    """Our own, as a function of X, y and further options."""
    if not case.folds:
        return partial(_one_fit, case)
    from jaxlogreg.estimators.validated import LogisticRegressionCV  # It imports scikit-learn.

    def search(X: Any, y: Any, **options: Any) -> Answer:
        grid: dict[str, Any] = {"alphas": case.alphas, "l1_ratios": [case.l1_ratio]}
        found = LogisticRegressionCV(cv=case.folds, fit_intercept=case.intercept, **grid, **options)
        paths = found.fit(X, y).coefs_paths_
        return Answer(as_fits(paths, case), int(found.n_iter_.max()))

    return search


def _one_fit(case: Case, X: Any, y: Any, **options: Any) -> Answer:
    options |= {"alpha": case.alpha, "l1_ratio": case.l1_ratio, "fit_intercept": case.intercept}
    model = fit(X, y, inference=False, **options)
    return Answer(as_fits(as_coefficients(model.params), case), model.passes)


def as_fits(coefficients: np.ndarray, case: Case) -> np.ndarray:
    """As an `Answer` has them, from scikit-learn's layout for one fit or for a grid of them."""
    fits = coefficients.reshape(-1, *coefficients.shape[-2:])
    return fits if case.intercept else np.pad(fits, [(0, 0), (0, 0), (0, 1)])


def judge(case: Case, X: np.ndarray, y: np.ndarray, start: np.ndarray) -> Gap:
    """From coefficients to the largest relative gap above the minimum among their fits."""
    if not case.folds and not case.l1_ratio and y.max() == 1 and case.intercept and not issparse(X):
        plain = Referee(X, y, case.alpha)
        minimum = plain.minimum(start.ravel())
        return lambda coefficients: plain.value(coefficients.ravel()) / minimum - 1

    parts: list[Any] = [slice(None)]
    if case.folds:
        from sklearn.model_selection import StratifiedKFold

        parts = [rows for rows, _ in StratifiedKFold(case.folds).split(X, y)]
    alphas = np.array(case.alphas if case.folds else [case.alpha])
    referees = [
        PenalisedReferee(X[rows], y[rows], alphas, case.l1_ratio, case.intercept) for rows in parts
    ]

    def each_fold(measure: Callable[..., np.ndarray], coefficients: np.ndarray) -> np.ndarray:
        return np.concatenate([*map(measure, referees, np.split(coefficients, len(parts)))])

    tight = contestant(case)(X, y, tol=_TIGHT, device=case.device)
    minima = each_fold(PenalisedReferee.minima, tight.coefficients)
    return lambda found: float((each_fold(PenalisedReferee.values, found) / minima).max() - 1)
