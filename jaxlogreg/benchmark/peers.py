"""Other libraries, and the search for the one that reaches the answer soonest."""

import logging
import os
import time
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV

from jaxlogreg.benchmark.contest import SAME_ANSWER, Gap, as_fits
from jaxlogreg.benchmark.suite import Case
from jaxlogreg.core.logistic import Params
from jaxlogreg.models.coefficients import as_coefficients

# Those that most often win come first, so that the others can be dropped early.
_L2_PEERS = (
    ("scikit-learn", "newton-cholesky"),
    *(("glum", solver) for solver in ("irls-ls", "lbfgs")),
    *(("scikit-learn", solver) for solver in ("lbfgs", "newton-cg", "liblinear", "sag", "saga")),
    ("scikit-learn", "liblinear dual"),
)
_SPARSE_FIRST = (("scikit-learn", "newton-cg"), ("snapml", "primal"), ("snapml", "dual"))
_SPARSE_PEERS = tuple(dict.fromkeys([*_SPARSE_FIRST, *_L2_PEERS]))
_L1_PEERS = (
    ("scikit-learn", "newton-cd-gram"),  # From version 1.10, as is newton-cd.
    ("glum", "irls-cd"),
    ("skglm", ""),
    *(("scikit-learn", solver) for solver in ("newton-cd", "liblinear", "saga")),
    ("snapml", "primal"),
)
_SQUARE_SOLVERS = ("newton-cholesky", "newton-cd-gram", "irls-cd", "irls-ls")
_LARGEST_HESSIAN = 20_000
_TOLERANCES = 10 ** -np.arange(1, 12.5, 0.5)
_log = logging.getLogger(__name__)
_FUTILE_RUNS = 3
_FIRST_ITERATIONS, _MOST_ITERATIONS = 4, 5000


@dataclass(frozen=True)
class Peer:
    library: str
    solver: str
    case: Case
    tol: float = 1.0
    iterations: int = _FIRST_ITERATIONS
    in_double: bool = False

    @property
    def name(self) -> str:
        return f"{self.library} {self.solver}".strip() + (" in float64" if self.in_double else "")

    def fit(self, X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, int]:
        """The coefficients, as in an `Answer`, and the number of iterations."""
        with warnings.catch_warnings(action="ignore"):
            return self._fit(X.astype(np.float64) if self.in_double else X, y)

    def warm_up(self, X: np.ndarray, y: np.ndarray) -> None:
        """So that compiling is not timed."""
        if self.library == "skglm":
            replace(self, tol=1e-9).fit(X[:: len(y) // 100 + 1], y[:: len(y) // 100 + 1])

    def _fit(self, X: Any, y: Any) -> tuple[np.ndarray, int]:
        estimator = self._estimator(len(y))
        estimator.fit(X, y)
        iterations = int(np.max(getattr(estimator, "n_iter_", self.iterations)))
        if self.case.folds:
            return as_fits(estimator.coefs_paths_, self.case), iterations
        return self._as_fits(estimator.coef_.T, estimator.intercept_), iterations

    def _as_fits(self, weights: np.ndarray, bias: Any) -> np.ndarray:
        params = Params(weights, bias if self.case.intercept else None)
        return as_fits(as_coefficients(params), self.case)

    def _estimator(self, n_rows: int) -> Any:
        case = self.case
        limits = {"tol": self.tol, "max_iter": self.iterations, "fit_intercept": case.intercept}
        if self.library == "glum":
            from glum import GeneralizedLinearRegressor

            return GeneralizedLinearRegressor(
                family="binomial",
                alpha=case.alpha / n_rows,
                l1_ratio=case.l1_ratio,
                solver=self.solver,
                gradient_tol=self.tol,
                max_iter=self.iterations,
                fit_intercept=case.intercept,
                random_state=0,
            )
        if self.library == "skglm":
            from skglm import SparseLogisticRegression

            return SparseLogisticRegression(case.alpha / n_rows, case.l1_ratio, **limits)
        if self.library == "snapml":
            from snapml import LogisticRegression as Snap

            own = {"penalty": "l1" if case.l1_ratio else "l2", "dual": self.solver == "dual"}
            return Snap(
                regularizer=case.alpha, n_jobs=case.threads or os.cpu_count(), **own, **limits
            )
        solver, _, dual = self.solver.partition(" ")
        settings = {"solver": solver, "random_state": 0, **limits} | (
            {"dual": True} if dual else {}
        )
        if not case.folds:
            return sklearn_estimator(case.alpha, l1_ratio=case.l1_ratio, **settings)
        has_alphas = "alphas" in LogisticRegressionCV().get_params()
        grid = {"alphas": case.alphas} if has_alphas else {"Cs": [1 / a for a in case.alphas]}
        search = {"cv": case.folds, "scoring": "neg_log_loss", "use_legacy_attributes": False}
        return LogisticRegressionCV(l1_ratios=[case.l1_ratio], **grid, **search, **settings)


def sklearn_estimator(alpha: float, **arguments: Any) -> LogisticRegression:
    """scikit-learn 1.10 replaces `C` with `alpha`."""
    if "alpha" in LogisticRegression().get_params():
        return LogisticRegression(alpha=alpha, **arguments)
    return LogisticRegression(C=1 / alpha if alpha else np.inf, **arguments)


def fastest_peers(peers: Sequence[Peer], X: Any, y: Any, gap: Gap, most: float) -> list[Peer]:
    """The quickest solver, at the loosest tolerance at which it gives the same answer.

    On sparse data scikit-learn's own quickest follows, if that is another. None takes over
    `most` seconds.
    """
    best: dict[bool, tuple[Peer, float]] = {}
    for peer in peers:
        is_apart = issparse(X) and not peer.case.l1_ratio and peer.library == "scikit-learn"
        limit = best[is_apart][1] if is_apart in best else most
        if not is_apart:
            limit = min([limit, *(seconds for _, seconds in best.values())])
        if (tuned := _tuned(peer, X, y, gap, limit)) and tuned[1] < limit:
            best[is_apart] = tuned
    return [peer for peer, _ in sorted(best.values(), key=lambda tuned: tuned[1])]


def candidates(X: np.ndarray, y: np.ndarray, case: Case) -> list[Peer]:
    named = _L1_PEERS if case.l1_ratio else _SPARSE_PEERS if issparse(X) else _L2_PEERS
    peers = [
        Peer(library, solver, case)
        for library, solver in named
        if library == "scikit-learn" or (find_spec(library) and y.max() == 1 and not case.folds)
        if library != "snapml" or case.l1_ratio in (0, 1)
    ]
    if X.dtype == np.float32:  # Rounding can keep a Newton solver from getting there in float32.
        newton = ("newton-cholesky", "newton-cd-gram", "irls-ls", "irls-cd", "")
        peers[:0] = [replace(peer, in_double=True) for peer in peers if peer.solver in newton]
    if X.shape[1] * (y.max() + 1) > _LARGEST_HESSIAN:  # One step would take the others' whole time.
        peers = [peer for peer in peers if peer.solver not in _SQUARE_SOLVERS]
    if issparse(X) and case.l1_ratio:
        peers.sort(key=lambda peer: peer.solver != "liblinear" or case.intercept)
    return peers


def _tuned(
    peer: Peer, X: np.ndarray, y: np.ndarray, gap: Gap, limit: float
) -> tuple[Peer, float] | None:
    """Gives up once a run takes `limit` seconds, or ever longer runs stop getting any closer."""
    closest, most_iterations, futile_runs = np.inf, 0, 0
    for tol in _TOLERANCES:
        while True:
            peer = replace(peer, tol=float(tol))
            try:
                if closest == np.inf:
                    peer.warm_up(X, y)
                start = time.perf_counter()
                coefficients, iterations = peer.fit(X, y)
            except (ArithmeticError, MemoryError, RuntimeError, TypeError, ValueError) as error:
                _log.info("%s does not run here: %s", peer.name, error)
                return None
            seconds = time.perf_counter() - start
            if (reached := gap(coefficients)) <= SAME_ANSWER:
                return peer, seconds
            futile_runs += iterations > most_iterations and not reached < 0.9 * closest
            closest, most_iterations = min(reached, closest), max(iterations, most_iterations)
            if seconds > limit or futile_runs > _FUTILE_RUNS or iterations >= _MOST_ITERATIONS:
                return None
            if iterations < peer.iterations:
                break
            # The limit on iterations only keeps a hopeless run short.
            peer = replace(peer, iterations=3 * peer.iterations)
    return None
