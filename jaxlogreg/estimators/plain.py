"""`LogisticRegression`."""

from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from jaxlogreg.errors import warn_unless_converged
from jaxlogreg.estimators.arguments import DEFAULT_ALPHA, alpha_from, fit_options, l1_ratio_from
from jaxlogreg.estimators.base import LinearClassifier
from jaxlogreg.fits.array_fitting import fit_dataset


class LogisticRegression(LinearClassifier):
    """Logistic regression with scikit-learn's objective and arguments, where `alpha = 1 / C`.

    Where `jaxlogreg.fit` raises an error for separation or collinearity, this warns and keeps a
    finite fit. docs/scikit-learn.md lists every difference from scikit-learn's.

    >>> X, y = [[1.0], [2.0], [3.0], [4.0]], ["no", "yes", "no", "yes"]
    >>> LogisticRegression().fit(X, y).predict([[5.0]]).tolist()
    ['yes']
    """

    n_iter_: np.ndarray

    def __init__(
        self,
        alpha: float = DEFAULT_ALPHA,
        l1_ratio: float | None = 0.0,
        fit_intercept: bool = True,
        class_weight: Any = None,
        *,
        C: float | None = None,
        penalty: str | None = "auto",
        tol: float | None = None,
        max_iter: int = 100,
        random_state: Any = None,
        warm_start: bool = False,
        device: Any = None,
        solver: str = "auto",
        multi_class: str = "auto",
        dual: bool = False,
        intercept_scaling: float = 1.0,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.C = C
        self.penalty = penalty
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.warm_start = warm_start
        self.device = device
        self.solver = solver
        self.multi_class = multi_class
        self.dual = dual
        self.intercept_scaling = intercept_scaling
        self.n_jobs = n_jobs
        self.verbose = verbose

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        return {key: value for key, value in state.items() if value is not DEFAULT_ALPHA}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({"alpha": DEFAULT_ALPHA} | state)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        options = fit_options(
            self,
            alpha=alpha_from(self.alpha, self.C, self.penalty),
            l1_ratio=l1_ratio_from(self.l1_ratio, self.penalty),
            sample_weight=sample_weight,
        )
        dataset, init = self._dataset(X, y, options), None
        shape = dataset.rows.n_classes or 1, dataset.rows.n_columns
        if self.warm_start and getattr(self, "coef_", np.empty(0)).shape == shape:
            init = self._params() if self.fit_intercept else self._params()._replace(bias=None)
        (model,) = fit_dataset(dataset, options, init)
        warn_unless_converged([model.outcome], ConvergenceWarning)
        self._keep(model.params)
        self.n_iter_ = np.array([model.passes], np.int32)
        return self
