"""Lets many fits on the same rows share each pass, while each runs the ordinary solver.

A fit's step is a pure function of its state and of some sums. When it asks for a sum that is not
yet known, it is put aside. Once every fit waits, one pass answers them all, with the fits as the
columns of one matrix of weights, and their steps are run again.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, TypeVar, cast

import jax
import numpy as np

from jaxlogreg.data.indexing import select_columns
from jaxlogreg.rows.held import HeldRows
from jaxlogreg.rows.source import Rows, Tally
from jaxlogreg.solvers import computations
from jaxlogreg.solvers.outcome import Stop
from jaxlogreg.solvers.quasi_newton import QuasiNewton, State

T = TypeVar("T")

_SHARED = (
    computations.loss_and_gradient,
    computations.secant_curvature,
    computations.hessian_diagonal,
)
_COMPILED_STEP = 25  # Models are padded to a multiple of this, so that few shapes are compiled.
_MOST_LOGITS = 256  # For each row in one pass. More would leave the cache, and gain nothing.


class _Request(NamedTuple):
    asker: "_FoldRows"
    computation: Callable[..., Any]
    args: tuple[Any, ...]


class _Waiting(Exception):
    def __init__(self, key: Hashable, request: _Request) -> None:
        self.key, self.request = key, request


@dataclass(frozen=True, eq=False)
class _FoldRows:
    """Stands in for one fold's rows, and answers from sums that it shares with the others."""

    own: Rows
    together: Rows  # With a column of weights for each fold.
    fold: int
    answers: dict[Hashable, Any]
    tally: Tally = field(default_factory=Tally)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.own, name)

    def in_double(self) -> "_FoldRows":
        return replace(self, own=self.own.in_double(), together=self.together.in_double())

    def sum(self, computation: Callable[..., Any], *args: Any, hot: bool = False) -> Any:
        numbers = b"".join(leaf.tobytes() for leaf in jax.tree.leaves(args))
        key = id(self.together.tally), self.own.dtype, computation, self.fold, numbers
        if key not in self.answers:
            self.tally.passes += 1
            if computation in _SHARED:
                raise _Waiting(key, _Request(self, computation, args))
            self.answers[key] = self.own.sum(computation, *args, hot=hot)
        return self.answers[key]


class Lockstep:
    def __init__(self) -> None:
        self._answers: dict[Hashable, Any] = {}

    def folds(self, rows: Rows, count: int) -> list[Callable[[], Rows]]:
        """For each column of the rows' weights, a maker of a view for one fit."""
        own = [rows.reweighted(partial(_of_one_fold, fold)) for fold in range(count)]
        return [
            partial(cast(Any, _FoldRows), own[fold], rows, fold, self._answers)
            for fold in range(count)
        ]

    def together(self, jobs: Sequence[Callable[[], T]]) -> list[T]:
        """Each job's result. A job may be run several times, so it must be pure."""
        results: dict[int, T] = {}
        while len(results) < len(jobs):
            requests: dict[Hashable, _Request] = {}
            for index in sorted(set(range(len(jobs))) - results.keys()):
                try:
                    results[index] = jobs[index]()
                except _Waiting as waiting:
                    requests[waiting.key] = waiting.request
            self._answer(requests)
        self._answers.clear()
        return [results[index] for index in range(len(jobs))]

    def _answer(self, requests: dict[Hashable, _Request]) -> None:
        alike = defaultdict(list)
        for key, (asker, computation, _) in requests.items():
            alike[id(asker.together.tally), asker.own.dtype, computation].append(key)
        for keys in alike.values():
            size = max(_MOST_LOGITS // (requests[keys[0]].asker.own.n_classes or 1), 1)
            for some in (keys[start : start + size] for start in range(0, len(keys), size)):
                self._answers.update(
                    zip(some, _in_one_pass([requests[key] for key in some]), strict=True)
                )


def _of_one_fold(fold: int, part: HeldRows) -> HeldRows:
    return replace(part, weights=select_columns(part.weights, fold))


def _in_one_pass(requests: list[_Request]) -> list[Any]:
    (asker, computation, args), count = requests[0], len(requests)
    is_hot = computation is computations.loss_and_gradient
    if count == 1:
        return [asker.own.sum(computation, *args, hot=is_hot)]
    if is_hot := is_hot and count > 0.6 * _COMPILED_STEP:
        requests = requests + requests[:1] * (-count % _COMPILED_STEP)
    folds = np.array([request.asker.fold for request in requests])
    stacked = jax.tree.map(lambda *each: np.stack(each, -1), *(each.args for each in requests))
    sums = asker.together.sum(computations.for_models(computation), folds, *stacked, hot=is_hot)
    leaves, tree = jax.tree.flatten(sums)
    return [
        jax.tree.unflatten(tree, [leaf[..., index] for leaf in leaves]) for index in range(count)
    ]


Fits = list[tuple[State, list[float]]]  # Each fit's state, and its objective's values so far.


@dataclass(frozen=True)
class InLockstep:
    """The method that advances every unfinished fit by one step."""

    lockstep: Lockstep
    method: QuasiNewton

    def stop(self, state: Fits) -> Stop | None:
        """Each fit keeps its own reason."""
        return Stop.CONVERGED if all(self.method.stop(each) for each, _ in state) else None

    def advance(self, state: Fits) -> tuple[Fits, Sequence[float]]:
        running = [index for index, (each, _) in enumerate(state) if not self.method.stop(each)]
        jobs = [partial(self.method.advance, state[index][0]) for index in running]
        fits = list(state)
        for index, (advanced, values) in zip(running, self.lockstep.together(jobs), strict=True):
            fits[index] = advanced, [*state[index][1], *values]
        return fits, []
