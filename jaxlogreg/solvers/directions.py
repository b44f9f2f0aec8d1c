"""For a few rows, finds a direction in which the unpenalised loss never rises.

The rows come as `signed`: each row's terms, negated for the negative class, so that a direction v
moves every row towards its own class exactly when `signed @ v >= 0`.
"""

import numpy as np

from jaxlogreg.rows.block import Block
from jaxlogreg.rows.host import HostRows
from jaxlogreg.solvers.coordinates import Tie
from jaxlogreg.solvers.full_curvature import FullCurvature, minimised
from jaxlogreg.solvers.objective import Objective
from jaxlogreg.solvers.quasi_newton import Accuracy
from jaxlogreg.solvers.whitening import eigenvalue_noise, unit_diagonal

_GAP = 1e-14  # Solved this far, a separated row's residual is about as small.
_SETTLED_MARGIN = 12.0  # So a row below this logit (a residual of 6e-6) is not separated.
_ZERO = 1e-7  # Relative size of a margin or a coefficient that is only rounding error.


def flat_directions(matrix: np.ndarray) -> np.ndarray:
    """Columns that span the null space of `matrix`, whatever the units of its own columns."""
    gram = matrix.T @ matrix
    is_empty = gram.diagonal() == 0
    scale, gram = unit_diagonal(gram)
    gram[is_empty, is_empty] = 0
    scale[is_empty] = 1
    values, vectors = np.linalg.eigh(gram)
    basis = vectors[:, values <= eigenvalue_noise(np.append(values, 1.0))]
    return scale[:, None] * np.where(np.abs(basis) > _ZERO, basis, 0.0)


def separating_direction(signed: np.ndarray) -> np.ndarray | None:
    """A direction that moves some rows towards their class and none away, if there is one.

    Newton's method drives separated rows far out and leaves the others. A separating direction
    leaves those others still, so only their null space, usually empty, has to be searched.
    """
    n_rows, n_terms = signed.shape
    rows = HostRows.of(Block(signed, np.ones(n_rows, bool)))
    zero = np.zeros(n_terms)
    objective = Objective(rows, penalty=zero, tie=Tie.through(zero))
    start = objective.checked_at(zero)
    theta = minimised(
        FullCurvature.at(objective, zero), start, Accuracy(_GAP, checked=False)
    ).point.theta
    is_far = signed @ theta > _SETTLED_MARGIN
    if is_far.all():
        return theta
    if not is_far.any():
        return None
    basis = flat_directions(signed[~is_far])
    moves, sizes = signed[is_far] @ basis, np.abs(signed[is_far]) @ np.abs(basis)
    moves = np.where(np.abs(moves) > _ZERO * sizes, moves, 0.0)
    if not moves.any():
        return None
    mix = _nonnegative_mix(unit_rows(moves[moves.any(axis=1)]))
    return None if mix is None else basis @ mix


def unit_rows(matrix: np.ndarray) -> np.ndarray:
    """A row's length has no bearing on separation or rank, and outliers are easier without it."""
    lengths = np.abs(matrix).max(axis=1, keepdims=True)
    return matrix / np.where(lengths > 0, lengths, 1)


def _nonnegative_mix(moves: np.ndarray) -> np.ndarray | None:
    """A vector c for which `moves @ c` is nowhere negative and somewhere positive."""
    from scipy.optimize import linprog  # Slow to import, and seldom needed.

    # The sum of the moves is held to 1, so the programme is feasible only under separation.
    result = linprog(
        np.zeros(moves.shape[1]),
        A_ub=-moves,
        b_ub=np.zeros(len(moves)),
        A_eq=moves.sum(axis=0, keepdims=True),
        b_eq=[1.0],
        bounds=(None, None),
    )
    return result.x if result.success else None
