"""The forms in which a Hessian is held, and what each costs and can be trusted for."""

import math
from typing import Any, NamedTuple

import numpy as np

from jaxlogreg.solvers import computations
from jaxlogreg.solvers.denoising import denoised
from jaxlogreg.solvers.fields import Deflated, idle_directions
from jaxlogreg.solvers.lasso import ProximalSteps
from jaxlogreg.solvers.lbfgs import LbfgsSteps
from jaxlogreg.solvers.objective import NotFinite, Objective
from jaxlogreg.solvers.projected import ProjectedSteps
from jaxlogreg.solvers.quadratic import Quadratic
from jaxlogreg.solvers.rough_gap import Extrapolating
from jaxlogreg.solvers.steps import Steps
from jaxlogreg.solvers.whitening import (
    ByClass,
    Centred,
    Deferred,
    Whitener,
    centring_whitener,
    class_whitener,
    dense_whitener,
    low_rank_whitener,
)

DENSE_LIMIT = 2500  # Past this many numbers in theta, a square factor costs more than it saves.
_DENSE_LASSO = 5000  # Under an L1 penalty only the support is factored.
_DENSE_ALWAYS = 600  # Up to this many it is cheap, however few the rows.
_DENSE_CLASSES = 40  # A dense Hessian needs a Gram matrix for each pair of them.
_DENSE_MULTINOMIAL = 1200  # Past this size, a block for each class is the better buy.
_CLASS_VALUES = 1 << 26  # Bounds the memory of those blocks.
_FIRST_RANK = 32  # Each renewal triples the rank, so that only hard problems pay for a high one.
_SPARE_RANK = 10  # With this many more probes than rows, the low-rank form is exact.
_CHEAP_WORK = 1e8  # Multiplications. Newton's steps then take less time than compiling L-BFGS.
_CHEAP_SPARSE_WORK = 6e5  # Each product of two sparse entries costs a hundred dense ones.
_TERMS_PER_PASS = 50  # A Hessian costs about a pass for each this many terms.
_VARIANCE_SHARE = 0.3  # Columns that are correlated bend the loss less, in most directions.
_LEAST_VARIANCE = 1e-8  # Of a term's square. The bias has none.
_FIRST_LIFETIME = 6  # Curvatures change most at the start. Later, memory matters more.
_PATIENT = 20  # A renewal's cost, in effect, where it clears that memory.
_THINNED_FROM = 2e6  # Products of sparse entries, past which a Gram matrix is from a sample.
_THINNED_ROWS = 8  # For each term. It doubles at each renewal, as does the lifetime.
_THINNED_LIFETIME = 3
_OPENING_STEPS = 8  # From the null model, on a rough form. A Hessian would at once be stale.
_PRODUCTS_PER_ENTRY = 0.7  # That many take as long as an entry does in a pass.
_ROW_ENTRIES = 12  # A row's formulas take as long as that many entries.
_SPARSE_LASSO = 400  # Past this size, a sparse Gram matrix costs more passes than it saves.
_MATRIX_COPIES = 12  # In the threads' sums, and as it is factored.
_LASSO_BEND = 1e-4  # Small enough that a step along a flat direction still reaches a zero.
_LASSO_RIDGE = 1e-6  # Under an L1 penalty the whitener only scores rows, and may be rough.


class Trust(NamedTuple):
    renewed_rate: float  # The share of the gap that a step leaves after a renewal.
    doubt: float | None  # How much larger than its estimate a gap may be. None goes by the rate.
    drift: float  # The factor by which a term's curvature may change before the form is stale.


_DENSE = Trust(renewed_rate=0.02, doubt=None, drift=2)
_THINNED = Trust(renewed_rate=0.1, doubt=None, drift=4)
_UNCORRELATED = Trust(renewed_rate=0.9, doubt=6, drift=30)  # A renewal changes little.
_BY_CLASS = Trust(renewed_rate=0.3, doubt=30, drift=10)  # It omits how the classes interact.
_LOW_RANK = Trust(renewed_rate=0.25, doubt=1e4, drift=100)  # It misses flat directions.


class Form(NamedTuple):
    whitener: Whitener
    steps: Steps
    diagonal: np.ndarray  # Of the loss's Hessian.
    renewal_cost: float  # In passes. 0 asks for renewal at every step.
    trust: Trust = _DENSE
    lifetime: float = math.inf  # In steps, after which it is renewed in any case.
    renewals: int = 0
    idle: Any = None  # From `idle_directions`, which a renewal need not ask again.


def is_dense(objective: Objective) -> bool:
    """Whether the Hessian is formed and factored whole."""
    if objective.n_logits > _DENSE_CLASSES or objective.size**2 > _most_values(objective):
        return False
    if objective.lasso is not None:  # No other form serves an L1 penalty as well.
        is_slow = objective.rows.is_sparse and not objective.is_working_set
        return objective.size <= (_SPARSE_LASSO if is_slow else _DENSE_LASSO)
    limit = DENSE_LIMIT if objective.n_logits == 1 else _DENSE_MULTINOMIAL
    return objective.size <= min(limit, max(_DENSE_ALWAYS, 3 * objective.rows.n_rows))


def _most_values(objective: Objective) -> float:
    """That a form's matrices may hold."""
    return objective.rows.room / (8 * _MATRIX_COPIES)


def is_thinned(objective: Objective) -> bool:
    """Whether a dense Hessian is from a sample of the rows, as sparse products are slow."""
    rows = objective.rows
    return (
        rows.is_sparse
        and not objective.is_stand_in
        and rows.n_rows * rows.row_size**2 > _THINNED_FROM
        and rows.n_rows > 4 * _THINNED_ROWS * objective.size
    )


def form_at(objective: Objective, theta: np.ndarray, previous: Form | None, denoise: bool) -> Form:
    renewals = 0 if previous is None else previous.renewals + 1
    return _form(objective, theta, previous, renewals, denoise)._replace(renewals=renewals)


def _form(
    objective: Objective, theta: np.ndarray, previous: Form | None, renewals: int, denoise: bool
) -> Form:
    if is_dense(objective):
        if not is_thinned(objective):
            return _exact(objective, theta, denoise)
        if previous is None and not objective.by_term(theta)[: objective.rows.n_columns].any():
            return _uncorrelated(objective, theta, None, 0)._replace(lifetime=_OPENING_STEPS)
        return _thinned(objective, theta, renewals)
    if objective.lasso is not None:
        return _uncorrelated(objective, theta, None, renewals)
    n_terms = objective.size // objective.n_logits
    if (
        objective.n_logits > 1
        and n_terms <= DENSE_LIMIT
        and objective.size * n_terms <= min(_CLASS_VALUES, _most_values(objective))
    ):
        return _by_class(objective, theta)
    if objective.rows.is_sparse:
        idle = idle_directions(objective) if previous is None else previous.idle
        return _uncorrelated(objective, theta, idle, renewals)
    return _low_rank(objective, theta, renewals)


def _thinned(objective: Objective, theta: np.ndarray, renewals: int) -> Form:
    rows, diagonal = objective.rows, objective.loss_hessian_diagonal(theta)
    growth = 2.0 ** min(renewals, 30)
    per_term = _THINNED_ROWS * growth
    hessian = objective.loss_hessian(theta, per_term / _positive(diagonal + objective.penalty))
    if objective.lasso is not None:  # Nothing else bends a direction that the sample has missed.
        hessian += np.diag(_LASSO_BEND * np.minimum(objective.lasso**2, diagonal / per_term))
    products = min(per_term * objective.size, rows.n_rows) * rows.row_size**2
    one_pass = _PRODUCTS_PER_ENTRY * rows.n_rows * (rows.row_size + _ROW_ENTRIES)
    form = _dense(objective, theta, hessian, diagonal, 4 + products / one_pass)
    return form._replace(trust=_THINNED, lifetime=_THINNED_LIFETIME * growth)


def _exact(objective: Objective, theta: np.ndarray, denoise: bool) -> Form:
    hessian, rows, size = objective.loss_hessian(theta), objective.rows, objective.size
    diagonal = hessian.diagonal().copy()
    if denoise and objective.tie is None and objective.n_logits == 1:
        simple = denoised(hessian, theta, rows.n_rows)
        hessian = hessian if simple is None else simple
    n_products = rows.n_rows if objective.n_logits == 1 else rows.n_rows / 2  # Pairs are unordered.
    is_cheap = rows.whole_is_cheap() and (n_products + size) * size**2 <= _CHEAP_WORK
    is_cheap &= not rows.is_sparse or rows.n_rows * rows.row_size**2 <= _CHEAP_SPARSE_WORK
    cost = 0 if is_cheap else 2 + size * (1 + size / rows.n_rows) / _TERMS_PER_PASS
    return _dense(objective, theta, hessian, diagonal, cost)


def _dense(
    objective: Objective, theta: np.ndarray, hessian: np.ndarray, diagonal: np.ndarray, cost: float
) -> Form:
    if objective.lasso is None:
        whitener = _centred(objective, dense_whitener(objective, theta, hessian))
        return Form(whitener, LbfgsSteps(whitener), diagonal, cost)
    np.fill_diagonal(hessian, _positive(hessian.diagonal() + objective.penalty))

    def rough() -> Whitener:
        ridged = hessian + np.diag(_LASSO_RIDGE * hessian.diagonal() - objective.penalty)
        return _centred(objective, dense_whitener(objective, theta, ridged))

    steps = ProximalSteps(objective.lasso, Quadratic(hessian))
    return Form(Deferred(rough), steps, diagonal, cost)


def _uncorrelated(objective: Objective, theta: np.ndarray, idle: Any, renewals: int) -> Form:
    """The columns' means and a share of their variances. It needs only vectors, however wide."""
    moments = objective.curvature_moments(theta)
    own, roots = moments.diagonal, moments.sums / np.sqrt(_positive(moments.totals))
    penalty = objective.penalty.reshape(roots.shape)
    variances = np.maximum(own - roots**2, _LEAST_VARIANCE * own)

    def made() -> Whitener:
        rest = _positive(_VARIANCE_SHARE * variances + penalty)
        parts = [*map(centring_whitener, rest.T, np.sqrt(_VARIANCE_SHARE) * roots.T)]
        if idle is not None:
            parts = [Deflated.of(part, penalty[:, 0], idle) for part in parts]
        return _centred(objective, parts[0] if len(parts) == 1 else ByClass(parts))

    whitener = Deferred(made)
    steps: Steps = LbfgsSteps(whitener, rescales=True)
    if objective.lasso is not None:
        # A root for each class would be that many more vectors, so those count as variance.
        rest, root = (variances, roots) if objective.n_logits == 1 else (own, 0 * roots)
        steps = ProjectedSteps(objective, _positive(rest + penalty).ravel(), root.ravel())
    steps = Extrapolating(steps, objective, moments)
    lifetime = _FIRST_LIFETIME * 4**renewals
    return Form(whitener, steps, own.ravel(), _PATIENT, _UNCORRELATED, lifetime, idle=idle)


def _by_class(objective: Objective, theta: np.ndarray) -> Form:
    """The classes' own blocks, without those between them. At the start one block serves all."""
    diagonal = objective.loss_hessian_diagonal(theta)
    is_start = not objective.by_term(theta)[:-1].any()
    computation = computations.mean_class_hessian if is_start else computations.class_hessians
    grams = objective.grams(computation, theta) + objective.tied_hessian
    whitener = _centred(
        objective, class_whitener(grams, objective.by_term(diagonal + objective.penalty))
    )
    cost = 2 + grams.shape[1] / _TERMS_PER_PASS
    return Form(whitener, LbfgsSteps(whitener, rescales=True), diagonal, cost, _BY_CLASS)


def _low_rank(objective: Objective, theta: np.ndarray, renewals: int) -> Form:
    diagonal = objective.loss_hessian_diagonal(theta)
    n_rows = objective.rows.n_rows * max(objective.n_logits - 1, 1)
    rank = min(_FIRST_RANK * 3 ** min(renewals, 9), n_rows + _SPARE_RANK, DENSE_LIMIT)
    rank = max(int(min(rank, _most_values(objective) / objective.size)), 1)
    whitener = _centred(objective, low_rank_whitener(objective, theta, diagonal, rank, n_rows))
    cost = 10 + rank * (1 + rank / n_rows) / 6
    return Form(whitener, LbfgsSteps(whitener), diagonal, cost, _LOW_RANK)


def _centred(objective: Objective, whitener: Whitener) -> Whitener:
    return whitener if objective.n_logits == 1 else Centred(whitener, objective.n_logits)


def _positive(diagonal: np.ndarray) -> np.ndarray:
    if not np.isfinite(diagonal).all():
        raise NotFinite
    return np.maximum(diagonal, 1e-12)
