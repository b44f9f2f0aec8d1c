"""Decides whether an unpenalised fit has exactly one optimum, and names the columns if not.

If some of the rows have independent columns and overlapping classes, so do all of them. Ordinary
data is therefore cleared by a few witness rows, with no pass. Where the witnesses have a flat or
a separating direction, a pass either confirms it or finds rows that refute it, which join them.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.linalg

from jaxlogreg.core.arrays import Array, jit_on_device
from jaxlogreg.core.logistic import Params
from jaxlogreg.data.indexing import fetch_rows
from jaxlogreg.inputs.features import term_names
from jaxlogreg.resources.budget import check_room
from jaxlogreg.resources.foreign import on_host
from jaxlogreg.rows.held import HeldRows
from jaxlogreg.rows.highest import Highest
from jaxlogreg.solvers import computations, sampling
from jaxlogreg.solvers.directions import flat_directions, separating_direction, unit_rows
from jaxlogreg.solvers.objective import NotFinite
from jaxlogreg.solvers.outcome import Stop, about_separation
from jaxlogreg.solvers.problem import Problem

_WITNESSES, _WITNESSES_PER_COLUMN = 2000, 8  # Fewer than 2 for each column are always separable.
_ZERO = 1e-9  # Relative size of a margin or a coefficient that is only rounding error.
_MOST_SPARSE_COLUMNS = 5000  # The witnesses are dense, and take the cube of this to solve.
_COPIES = 6  # Of the witnesses, as they are scaled, signed and solved.
_NAMED = 12


class Fault(NamedTuple):
    stop: Stop
    message: str


def diagnose(problem: Problem, rng: np.random.Generator) -> tuple[np.ndarray, Fault | None]:
    """Rows in which every column that varies does so, and the fault if there is one."""
    rows = problem.rows
    if rows.extent.n_sparse > _MOST_SPARSE_COLUMNS:
        raise ValueError(
            f"With alpha=0 there may be {_MOST_SPARSE_COLUMNS:,} sparse columns or levels, and "
            f"there are {rows.extent.n_sparse:,}. Use a penalty."
        )
    size = max(_WITNESSES, _WITNESSES_PER_COLUMN * rows.n_columns)
    n_values = min(size, rows.n_rows) * rows.n_columns * ((rows.n_classes or 2) - 1) ** 2
    check = f"With alpha=0, the check for separation in {rows.n_columns:,} columns"
    check_room(check, 8 * _COPIES * n_values, rows.room, "use a penalty")
    witnesses = _Witnesses(problem, sampling.blind(rows, size, rng).indices, rng)

    witnesses.confirmed(witnesses.empty_columns, computations.movement)
    collinear = witnesses.confirmed(witnesses.collinearity, computations.movement)
    spare = None if collinear is None else witnesses.spare_columns()
    separating = None
    if not problem.is_firth:
        separating = witnesses.confirmed(witnesses.separation, computations.setback)

    if separating is not None and witnesses.all_move(separating):
        # Past a margin any column may join in, so the direction says little of the cause.
        fewest = witnesses.confirmed(partial(witnesses.fewest, separating), computations.setback)
        separating = separating if fewest is None else fewest
    messages = {}
    if separating is not None:
        messages[Stop.SEPARATED] = about_separation(
            rows.n_classes,
            kind="complete" if witnesses.all_move(separating) else "quasi-complete",
            columns=witnesses.names(separating, with_intercept=False),
        )
    if collinear is not None:
        columns = witnesses.names(collinear, with_intercept=True)
        messages[Stop.COLLINEAR] = Stop.COLLINEAR.value.format(columns=columns, spare=spare)
    fault = Fault(next(iter(messages)), " ".join(messages.values())) if messages else None
    return witnesses.indices, fault


@jit_on_device
def _find_maximum(values: Array) -> Array:
    return values.max()


def _listed(names: list[str]) -> str:
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else names[0]


class _Witnesses:
    """A growing subset of the rows. Directions are over its scaled columns, then the intercept."""

    def __init__(self, problem: Problem, indices: np.ndarray, rng: np.random.Generator) -> None:
        self._problem, self._rng = problem, rng
        self._rows = problem.rows.in_double()
        self._batch = len(indices)
        self._hold(indices)

    def empty_columns(self) -> np.ndarray | None:
        is_empty = ~self._terms.any(axis=0)
        return is_empty * self._rng.uniform(1, 2, len(is_empty)) if is_empty.any() else None

    def collinearity(self) -> np.ndarray | None:
        """A column of zeros, or a constant one beside an intercept, just gets a weight of 0."""
        basis = self._flat_directions()
        return basis @ self._rng.uniform(1, 2, basis.shape[1:]) if basis.size else None

    def spare_columns(self) -> str:
        """One for each collinearity, in words."""
        basis = self._flat_directions()[: self._rows.n_columns]
        _, pivots = scipy.linalg.qr(basis.T, mode="r", pivoting=True)
        return _listed(self._named(np.sort(pivots[: basis.shape[1]])))

    def _flat_directions(self) -> np.ndarray:
        used = self._terms.any(axis=0)
        found = flat_directions(self._terms[:, used])
        basis = np.zeros((len(used), found.shape[1]))
        basis[used] = found
        return basis

    def separation(self, terms: np.ndarray | slice = slice(None)) -> np.ndarray | None:
        """In some `terms`. With more than two classes it has a column for each, the first 0."""
        n_terms, n_classes = self._terms.shape[1], self._rows.n_classes
        signed = self._signed().reshape(-1, n_terms, (n_classes or 2) - 1)[:, terms]
        if (found := separating_direction(signed.reshape(len(signed), -1))) is None:
            return None
        direction = np.zeros((n_terms, n_classes or 2))
        direction[terms, 1:] = found.reshape(signed.shape[1:])
        return direction if n_classes else direction[:, 1]

    def fewest(self, direction: np.ndarray) -> np.ndarray | None:
        """A complete separation by only a few of the strongest columns of one, if there is such."""
        n_columns = self._rows.n_columns
        sizes = np.ptp(direction, axis=1) if direction.ndim == 2 else np.abs(direction)
        strongest = np.argsort(-(sizes * self._terms.std(axis=0))[:n_columns])[:_NAMED].tolist()

        def by(columns: list[int]) -> np.ndarray | None:
            found = self.separation(np.array([*columns, *range(n_columns, len(direction))]))
            return found if found is not None and self.all_move(found) else None

        kept: list[int] = next(
            (strongest[:n] for n in (1, 2, 4, _NAMED) if by(strongest[:n]) is not None), []
        )
        for column in kept[::-1]:
            if (rest := [each for each in kept if each != column]) and by(rest) is not None:
                kept = rest
        return by(kept) if kept else None

    def confirmed(
        self, propose: Callable[[], np.ndarray | None], objection: Callable[..., Array]
    ) -> np.ndarray | None:
        """A proposed direction to which no row has an objection."""
        while (direction := propose()) is not None and len(self.indices) < self._rows.n_rows:
            if len(refuting := self._refuting(direction, objection)) == 0:
                break
            self._hold(np.union1d(self.indices, refuting))
        return direction

    def _refuting(self, direction: np.ndarray, objection: Callable[..., Array]) -> np.ndarray:
        """The rows that object most, and far more than any witness does by rounding error."""

        def worst(part: HeldRows) -> tuple[Highest, float]:
            against = part.compute_row_values(objection, self._params(direction))
            noise = fetch_rows((against,), part.within(self.indices))[0].max(initial=0)
            is_finite = np.isfinite(on_host(_find_maximum(against)))
            return Highest.of(self._batch, part.first_row, against), noise if is_finite else np.inf

        found, noise = self._rows.scaled(self._scaling).folded(
            worst, lambda a, b: (a[0].merged(b[0]), max(a[1], b[1])), passes=1
        )
        if noise == np.inf:
            raise NotFinite
        return found.indices[found.values > 10 * noise]

    def all_move(self, direction: np.ndarray) -> bool:
        signed, flat = (
            self._signed(),
            direction if direction.ndim == 1 else direction[:, 1:].ravel(),
        )
        return bool((signed @ flat > _ZERO * np.abs(signed) @ np.abs(flat)).all())

    def names(self, direction: np.ndarray, with_intercept: bool) -> str:
        """The columns that `direction` involves, in words."""
        direction = direction if direction.ndim == 1 else np.ptp(direction, axis=1)
        sizes = np.abs(direction) * np.abs(self._terms).max(axis=0)
        params = self._params(direction)
        involved = np.flatnonzero(sizes[: len(params.weights)] > _ZERO * sizes.max())
        names = self._named(involved)
        shifts = self._scaling.centre * self._scaling.factor * params.weights
        bias_scale = abs(params.bias) + np.abs(shifts).sum()
        if with_intercept and abs(params.bias - shifts.sum()) > np.sqrt(_ZERO) * bias_scale:
            names.append("the intercept")
        return f"{'columns' if len(involved) > 1 else 'column'} {_listed(names)}"

    def _named(self, columns: np.ndarray) -> list[str]:
        every = term_names(self._problem.names, self._rows.n_columns)
        rest = [f"{len(columns) - _NAMED} more"] if len(columns) > _NAMED else []
        return [repr(every[index]) for index in columns[:_NAMED].tolist()] + rest

    def _hold(self, indices: np.ndarray) -> None:
        block = self._rows.picked(indices)
        self.indices, self._labels, features = indices, block.labels, block.dense()
        if not np.isfinite(features).all():
            raise NotFinite
        self._scaling = self._problem.scaling(indices)
        if not self._problem.fit_intercept:
            self._scaling = self._scaling._replace(centre=np.zeros_like(self._scaling.centre))
        terms = np.asarray(self._scaling.apply(features))
        if self._problem.fit_intercept:
            terms = np.column_stack([terms, np.ones(len(indices))])
        self._terms = unit_rows(terms)

    def _signed(self) -> np.ndarray:
        """A row for each witness and rival class, whose product with a direction is its gain."""
        terms, labels, n_classes = self._terms, self._labels, self._rows.n_classes
        if n_classes is None:
            return np.concatenate([terms[labels > 0], -terms[labels < 1]])
        rows, rivals = np.nonzero(labels[:, None] != np.arange(n_classes))
        contrasts = np.eye(n_classes)[labels[rows], 1:] - np.eye(n_classes)[rivals, 1:]
        return (terms[rows, :, None] * contrasts[:, None]).reshape(len(rows), -1)

    def _params(self, direction: np.ndarray) -> Params:
        if self._problem.fit_intercept:
            return Params(direction[:-1], direction[-1])
        return Params(direction, np.zeros(direction.shape[1:]))
