"""`LogisticRegressionCV`."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import check_scoring
from sklearn.model_selection import check_cv
from sklearn.utils import _safe_indexing

from jaxlogreg.data.cost_model import Workload
from jaxlogreg.errors import warn_unless_converged
from jaxlogreg.estimators.arguments import fit_options, inverse, l1_ratio_from
from jaxlogreg.estimators.base import LinearClassifier
from jaxlogreg.fits.array_fitting import fit_dataset
from jaxlogreg.fits.cross_validation import SCORINGS, fit_folds, given_folds, score_folds
from jaxlogreg.fits.dataset import Dataset
from jaxlogreg.inputs.splitting import strata
from jaxlogreg.models.coefficients import as_coefficients, as_params
from jaxlogreg.options import FitOptions, checked_alphas
from jaxlogreg.resources.foreign import on_host, shared
from jaxlogreg.solvers.outcome import Solution

_N_ALPHAS = 10


class LogisticRegressionCV(LinearClassifier):
    """`LogisticRegression` with the `alphas` and `l1_ratios` that score best in cross-validation.

    A number of alphas spreads that many from 1e4 to 1e-4. On large data, all the folds and alphas
    share each pass.

    >>> X, y = np.arange(20.0)[:, None], np.arange(20) % 5 < np.arange(20) / 4
    >>> LogisticRegressionCV(alphas=[1, 1e6]).fit(X, y).alpha_
    1.0
    """

    scores_: Any
    coefs_paths_: Any
    C_: Any
    l1_ratio_: Any

    def __init__(
        self,
        *,
        alphas: Any = None,
        cv: Any = 5,
        scoring: Any = "neg_log_loss",
        l1_ratios: Any = None,
        fit_intercept: bool = True,
        class_weight: Any = None,
        refit: bool = True,
        Cs: Any = None,
        penalty: str = "auto",
        tol: float | None = None,
        max_iter: int = 100,
        random_state: Any = None,
        device: Any = None,
        use_legacy_attributes: bool = False,
        solver: str = "auto",
        multi_class: str = "auto",
        dual: bool = False,
        intercept_scaling: float = 1.0,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.alphas = alphas
        self.cv = cv
        self.scoring = scoring
        self.l1_ratios = l1_ratios
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.refit = refit
        self.Cs = Cs
        self.penalty = penalty
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.device = device
        self.use_legacy_attributes = use_legacy_attributes
        self.solver = solver
        self.multi_class = multi_class
        self.dual = dual
        self.intercept_scaling = intercept_scaling
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        grid = self._grid()
        options = fit_options(self, sample_weight=sample_weight)
        dataset = self._dataset(X, y, options)
        labels = np.ravel(np.asarray(on_host(y)))
        pairs = check_cv(self.cv, labels, classifier=True).split(_indexable(X), labels, groups)
        rows = np.arange(len(labels))  # A splitter may give masks.
        fitted, held = zip(*((rows[train], rows[test]) for train, test in pairs), strict=True)
        search = partial(self._search, X, options, *grid, fitted, held)
        dataset.on_devices(options, search, Workload(len(fitted) * len(grid[0]) * len(grid[1])))
        if self.use_legacy_attributes is True:
            self._use_legacy_shapes()
        return self

    def _search(
        self,
        X: Any,
        options: FitOptions,
        alphas: list[float],
        ratios: list[float],
        fitted: Sequence[np.ndarray],
        held: Sequence[np.ndarray],
        dataset: Dataset,
    ) -> None:
        weighted = dataset.class_weighted(self.class_weight)
        folds = given_folds(dataset.rows, fitted)
        fits = [fit_folds(weighted, replace(options, l1_ratio=r), alphas, folds) for r in ratios]
        outcomes = (each.outcome for grid in fits for fold in grid for each in fold)
        warn_unless_converged(outcomes, ConvergenceWarning)

        # Each of these has an axis for the folds, for the L1 ratios and for the alphas.
        self.scores_ = np.stack([self._scores(X, dataset, each, held) for each in fits], axis=1)
        self.coefs_paths_ = _gridded(fits, lambda each: as_coefficients(each.params))
        self.n_iter_ = _gridded(fits, lambda each: each.outcome.passes)
        self.alphas_, self.l1_ratios_ = np.array(alphas), np.array(ratios)
        with np.errstate(divide="ignore"):
            self.Cs_ = 1 / self.alphas_
        if np.isnan(self.scores_).any():
            raise ValueError("A fold's score is NaN. It may lack one of the classes.")

        # Without a refit, as in scikit-learn, each fold picks its own best and they are averaged.
        scores = self.scores_.mean(axis=0, keepdims=True) if self.refit else self.scores_
        ratio, alpha = np.unravel_index(
            scores.reshape(len(scores), -1).argmax(axis=1), scores.shape[1:]
        )
        self.alpha_, self.C_ = float(self.alphas_[alpha].mean()), float(self.Cs_[alpha].mean())
        self.l1_ratio_ = float(self.l1_ratios_[ratio].mean())
        params = as_params(
            self.coefs_paths_[np.arange(len(held)), ratio, alpha].mean(axis=0), self.fit_intercept
        )
        if self.refit:
            best = replace(options, alpha=self.alpha_, l1_ratio=self.l1_ratio_)
            (model,) = fit_dataset(dataset, best, params)
            warn_unless_converged([model.outcome], ConvergenceWarning)
            params = model.params
        self._keep(params)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """By `scoring`, as in scikit-learn; but accuracy for the default, as it is there."""
        scoring = "accuracy" if self.scoring in (None, "neg_log_loss") else self.scoring
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        return check_scoring(self, scoring)(self, X, y, **weights)

    def _grid(self) -> tuple[list[float], list[float]]:
        if self.Cs is not None and self.alphas is not None:
            raise ValueError("Give alphas or Cs, not both: each alpha is 1/C.")
        given: Any = next(each for each in (self.alphas, self.Cs, _N_ALPHAS) if each is not None)
        if isinstance(given, Integral):
            given = np.logspace(4, -4, int(given))
        elif self.Cs is not None:
            given = [inverse(C) for C in np.ravel(given)]
        ratios = [None] if self.l1_ratios is None else np.ravel(self.l1_ratios).tolist()
        return checked_alphas(given), [
            *dict.fromkeys(l1_ratio_from(r, self.penalty) for r in ratios)
        ]

    def _scores(
        self, X: Any, dataset: Dataset, fits: list[list[Solution]], held: Sequence[np.ndarray]
    ) -> np.ndarray:
        scoring = self.scoring or "accuracy"
        if isinstance(scoring, str) and scoring in SCORINGS:
            return score_folds(dataset, fits, held, SCORINGS[scoring])
        scorer, candidate = check_scoring(self, scoring), copy(self)
        scores = np.empty((len(held), len(fits[0])))
        for fold, rows in enumerate(map(np.sort, held)):
            block = dataset.rows.picked(rows)
            test = _safe_indexing(_indexable(X), rows), self.classes_[strata(block.labels)]
            weights = {} if block.weights is None else {"sample_weight": block.weights}
            for index, fit in enumerate(fits[fold]):
                candidate._keep(fit.params)
                scores[fold, index] = scorer(candidate, *test, **weights)
        return scores

    def _use_legacy_shapes(self) -> None:
        """Those that scikit-learn gave up to version 1.9."""
        n_rows, labels = len(self.coef_), self.classes_[-len(self.coef_) :].tolist()

        def laid_out(grid: np.ndarray) -> np.ndarray:
            return grid[:, 0] if self.l1_ratios is None else grid.swapaxes(1, 2)

        paths, scores = laid_out(self.coefs_paths_), laid_out(self.scores_)
        self.coefs_paths_ = {label: paths[..., row, :] for row, label in enumerate(labels)}
        self.scores_, self.n_iter_ = dict.fromkeys(labels, scores), laid_out(self.n_iter_)[None]
        self.C_, self.l1_ratio_ = np.full(n_rows, self.C_), np.full(n_rows, self.l1_ratio_)


def _indexable(X: Any) -> Any:
    return X.tocsr() if hasattr(X, "tocsr") else shared(X)


def _gridded(fits: list[list[list[Solution]]], figure: Any) -> np.ndarray:
    return np.array([[[*map(figure, fold)] for fold in folds] for folds in fits]).swapaxes(0, 1)
