"""Data in parts, of which a few are in memory at a time, and of which other processes have more."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import accumulate, compress, pairwise
from operator import add, iadd
from typing import Any, Generic, TypeVar, cast

from jaxlogreg.resources.team import ALONE, Team
from jaxlogreg.resources.threads import in_order

T = TypeVar("T")
R = TypeVar("R")


@dataclass(frozen=True)
class Parts(Generic[T]):
    """This process's parts. All processes must call the methods that combine results, in turn."""

    loaders: Sequence[Callable[[], T]]
    at_once: int = 1
    team: Team = ALONE
    are_held: bool = False  # In memory, so that a change to them is made once and kept.
    pace: Callable[[], None] = lambda: None  # Is called between parts.

    @classmethod
    def held(cls, parts: Sequence[T], team: Team = ALONE) -> "Parts[T]":
        return cls([partial(_itself, part) for part in parts], len(parts), team, are_held=True)

    @property
    def is_whole(self) -> bool:
        """Whether one part in memory is all that there is."""
        return self.are_held and len(self.loaders) == 1 and self.team.size == 1

    def changed(self, change: Callable[..., R], *further: Sequence[Any]) -> "Parts[R]":
        """Each part, with its item from any `further` sequences, is passed through `change`."""
        loaders = [
            partial(_changed, change, *each) for each in zip(self.loaders, *further, strict=True)
        ]
        parts = cast("Parts[R]", replace(self, loaders=cast(Any, loaders)))
        return Parts.held([*parts.results(_itself)], self.team) if self.are_held else parts

    def only(self, is_wanted: Callable[[T], bool]) -> "Parts[T]":
        return replace(self, loaders=[*compress(self.loaders, [*self.results(is_wanted)])])

    def results(self, work: Callable[[T], R]) -> Iterator[R]:
        """For this process's parts, in their order."""
        for result in in_order(partial(_changed, work), self.loaders, self.at_once):
            self.pace()
            yield result

    def folded(self, work: Callable[[T], R], merge: Callable[[R, R], R] = add) -> R:
        """The results for every process's parts, merged in their order."""
        own: list[R] = []
        for result in self.results(work):
            own = [merge(own[0], result) if own else result]
        return reduce(merge, (each for some in self.team.gathered(own) for each in some))

    def each(self, work: Callable[[T], R]) -> list[R]:
        """For every process's parts."""
        return self.folded(lambda part: [work(part)], iadd)

    def running_totals(self, measure: Callable[[T], Any]) -> tuple[list[Any], Any]:
        """For each of this process's parts, the measure of all before it; and that of all."""
        own = [*self.results(measure)]
        by_process = self.team.gathered(sum(own))
        before = accumulate(own, initial=sum(by_process[: self.team.rank]))
        return [*before][:-1], sum(by_process)


def even_slices(n_rows: int, count: int) -> list[slice]:
    """Up to `count`, of which none is empty."""
    count = max(min(count, n_rows), 1)
    return [slice(*ends) for ends in pairwise(i * n_rows // count for i in range(count + 1))]


def _itself(part: T) -> T:
    return part


def _changed(change: Callable[..., R], load: Callable[[], Any], *further: Any) -> R:
    return change(load(), *further)
