"""Decides where the data of one fit is kept: in memory while it fits, and otherwise on disk."""

import logging
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, Protocol, Self, TypeVar

from jaxlogreg.files import files_of
from jaxlogreg.options import ScaleOptions
from jaxlogreg.resources.brake import Brake, peak_bytes
from jaxlogreg.resources.budget import Budget
from jaxlogreg.resources.cache import Cache
from jaxlogreg.resources.cluster import team_for
from jaxlogreg.resources.parts import Parts, even_slices
from jaxlogreg.resources.stamps import Stamps
from jaxlogreg.resources.team import ALONE, Team

ROW_BYTES = 48  # Work on a part holds several vectors, however narrow its rows are.
_log = logging.getLogger(__name__)


class Piece(Protocol):
    """Some rows."""

    @property
    def n_rows(self) -> int: ...

    @property
    def n_bytes(self) -> int: ...

    def at(self, rows: slice) -> Self: ...


P = TypeVar("P", bound=Piece)
T = TypeVar("T")


@dataclass(eq=False)
class Workspace:
    options: ScaleOptions = field(default_factory=ScaleOptions)
    team: Team = ALONE
    stamps: Stamps = field(default_factory=Stamps)
    is_streaming: bool = False  # Whether rows have gone to the cache.

    @classmethod
    @contextmanager
    def opened(cls, options: ScaleOptions) -> Iterator[Self]:
        """At its end the cache is gone, and the other processes know of any error."""
        with team_for(options) as team:
            workspace, peak = cls(options, team), peak_bytes()
            if team.size > 1:  # They must all take part, and one may have nothing to read.
                _ = workspace.budget
            try:
                yield workspace
            except ValueError:
                workspace.stamps.check()  # It would be the cause.
                raise
            else:
                workspace.stamps.check()
                if options.memory is not None:
                    workspace.budget.warn_if_passed(peak)
            finally:
                if "cache" in vars(workspace):
                    workspace.cache.close()

    @cached_property
    def budget(self) -> Budget:
        """With the least spare memory that any process has, so that they all plan alike."""
        own = Budget.of(self.options.memory)
        return own._replace(spare=min(self.team.gathered(own.spare)))

    def pace(self) -> None:
        """Call this between parts. It raises if another process has failed, and may wait."""
        self.team.check()
        self._brake()

    @cached_property
    def _brake(self) -> Brake:
        return Brake(self.budget.limit, self.budget.spare / 3)

    @cached_property
    def cache(self) -> Cache:
        return Cache(self.options.cache_dir)

    def annex(self, share: float) -> "Workspace":
        """With a share of the budget and a cache of its own, which lasts while it is in use."""
        annex = replace(self, is_streaming=False)
        annex.budget = self.budget._replace(spare=int(share * self.budget.spare))
        annex._brake = self._brake
        return annex

    def own_files(self, data: Any) -> list[Path] | None:
        """This process's share of the files that `data` names, if it names any."""
        if (files := files_of(data)) is None:
            return None
        self.stamps.watch(*(own := self.team.share_of(files)))
        return own

    def collected(
        self,
        pieces: Iterable[P],
        join: Callable[[Sequence[P]], T],
        store: Callable[[T], Callable[[], Any]] | None = None,
    ) -> Parts[Any]:
        """The pieces joined as one part if they fit in memory, or else as many in the cache."""
        pieces, held, n_bytes = (each for each in pieces if each.n_rows), deque[P](), 0
        budget = self.budget
        for piece in pieces:
            held.append(piece)
            self.pace()
            if (n_bytes := n_bytes + _size(piece)) > budget.held_bytes:
                break
        else:
            return Parts.held([join(held)] if held else [], self.team)

        _log.info("The data does not fit in memory, and is cached on disk")
        self.is_streaming, put = True, store or self.cache.put
        every = chain((held.popleft() for _ in range(len(held))), pieces)
        stored: list[Future[Callable[[], Any]]] = []
        with ThreadPoolExecutor(1) as writer:  # One part is written while the next is read.
            for run in _runs(every, budget.part_bytes):
                self.pace()
                for previous in stored[-1:]:
                    previous.result()
                stored.append(writer.submit(lambda run: put(join(run)), run))
        return self.on_demand([each.result() for each in stored])

    def on_demand(self, loaders: Sequence[Callable[[], T]]) -> Parts[T]:
        return Parts(loaders, self.budget.parts_at_once, self.team, pace=self.pace)

    def kept(
        self, parts: Parts[T], store: Callable[[T], Callable[[], Any]] | None = None
    ) -> Parts[Any]:
        """The same parts, with the changes to them made once."""
        if parts.are_held:
            return parts
        return self.on_demand([*parts.results(store or self.cache.put)])


def _size(piece: Piece) -> int:
    return piece.n_bytes + ROW_BYTES * piece.n_rows


def _runs(pieces: Iterable[P], part_bytes: int) -> Iterator[list[P]]:
    """Neighbouring pieces that make up about one part. A large piece is cut."""
    run, n_bytes = [], 0
    for whole in pieces:
        for rows in even_slices(whole.n_rows, max(round(_size(whole) / part_bytes), 1)):
            run.append(piece := whole.at(rows))
            if (n_bytes := n_bytes + _size(piece)) >= part_bytes * 0.6:
                yield run
                run, n_bytes = [], 0
    if run:
        yield run
