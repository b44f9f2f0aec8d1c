"""A table in one file, in several, or in memory, as batches of named columns."""

import logging
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from jaxlogreg.files import is_batched
from jaxlogreg.inputs.features import refuse_repeats, term_names
from jaxlogreg.options import ReadOptions
from jaxlogreg.resources.workspace import Workspace
from jaxlogreg.suggestions import nearest
from jaxlogreg.tables.batch import ORIGIN, Batch, Expected
from jaxlogreg.tables.formats import Part, naming_faults, open_file
from jaxlogreg.tables.frames import TypedFrame
from jaxlogreg.text import some

_log = logging.getLogger(__name__)


class _Head(NamedTuple):
    """What the first part shows of the whole table."""

    label: str
    names: list[str]
    has_header: bool
    declared_categories: list[str]
    n_doubtful_titles: int


class Source:
    """With several processes, each reads its own share, and they agree on the columns."""

    def __init__(
        self, data: Any, options: ReadOptions, expected: Expected, workspace: Workspace
    ) -> None:
        """A part with no header has one of the expected orders of columns, or the first part's."""
        self._data, self._files = data, workspace.own_files(data)
        self._options, self._expected, self._workspace = options, expected, workspace
        parts = self._parts()
        first = next(parts, None)
        heads = workspace.team.gathered(None if first is None else self._head(first))
        if (head := next(filter(None, heads), None)) is None:
            raise ValueError("There are no rows: the function yields no batches.")
        self.label, self.names, self.has_header = head.label, head.names, head.has_header
        self.declared_categories = head.declared_categories
        self.n_doubtful_titles = head.n_doubtful_titles
        if not expected.orders:
            self._expected = expected._replace(orders=[self.names], has_header=self.has_header)
        is_first = first is not None and not any(heads[: workspace.team.rank])
        self._unread: Iterator[Any] | None = chain([first], parts) if is_first else None
        self.notes: list[str] = []
        self.doubts: list[str] = []
        self.n_empty_rows = 0

    def column(self, wanted: Any) -> str:
        """The column of that name in any letter case, or else at that position."""
        name = str(wanted)
        if (index := _index(name, self.names)) is not None:
            return self.names[index]
        position = {"first": "0", "last": "-1"}.get(name, name)
        if position.removeprefix("-").isdecimal():
            if -len(self.names) <= int(position) < len(self.names):
                return self.names[int(position)]
        elif self.has_header:
            raise ValueError(f"There is no column named {name!r}. {nearest(name, self.names)}")
        lack = "" if self.has_header else f": {self.label} has no header"
        raise ValueError(
            f"There is no column {name!r}{lack}. A position counts from 0, so give a number from 0 "
            f"to {len(self.names) - 1}, or -1 for the last column."
        )

    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        """These columns of every part, matched by name."""
        self.notes, self.doubts, self.n_empty_rows, n_rows = [], [], 0, 0
        parts, self._unread = self._unread or self._parts(), None
        origins: list[tuple[str, str]] = []
        for index, part in enumerate(parts):
            with naming_faults(part.label):
                for batch in part.batches(_positions(names, self._names(part), part.label)):
                    if is_batched(self._data):  # A function may fill the same buffers again.
                        batch = batch.at(np.arange(batch.n_rows))
                    origins[index:], n_rows = batch.origins, n_rows + batch.n_rows
                    self._workspace.pace()
                    _log.info("Read %s rows", f"{n_rows:,}")
                    yield batch._replace(places=batch.places + index * ORIGIN, origins=origins)
            self.notes += part.notes
            self.doubts += [part.doubt] if part.doubt else []
            self.n_empty_rows += part.n_empty_rows

    def _parts(self) -> Iterator[Part]:
        if self._files is not None:
            for path in self._files:
                yield open_file(path, self._options, self._expected, self._workspace)
        elif is_batched(self._data):
            for index, frame in enumerate(self._data()):
                yield TypedFrame(
                    f"batch {index}", frame, self._options, self._expected, self._workspace
                )
        else:
            yield TypedFrame(None, self._data, self._options, self._expected, self._workspace)

    def _head(self, part: Part) -> _Head:
        is_free = not self._expected.orders
        names = [*(_header(part) or term_names(None, part.width))] if is_free else self._names(part)
        declared = [names[index] for index in part.declared_categories]
        return _Head(part.label, names, part.header is not None, declared, part.n_doubtful_titles)

    def _names(self, part: Part) -> list[str]:
        fitting = (list(order) for order in self._expected.orders if len(order) == part.width)
        if (names := _header(part) or next(fitting, None)) is None:
            widths = " or ".join(map(str, self._expected.widths))
            raise ValueError(
                f"There is no header in {part.label}, so it needs {widths} columns, but it has "
                f"{part.width}."
            )
        return names


def _header(part: Part) -> list[str] | None:
    if part.header is None:
        return None
    names = [name.strip() or f"(unnamed {index})" for index, name in enumerate(part.header)]
    refuse_repeats(names)
    return names


def _index(name: str, names: Sequence[str]) -> int | None:
    if name in names:
        return names.index(name)
    alike = [i for i, other in enumerate(names) if other.casefold() == name.strip().casefold()]
    return alike[0] if len(alike) == 1 else None


def _positions(wanted: Sequence[str], names: Sequence[str], label: str) -> dict[str, int]:
    exact = {name: index for index, name in enumerate(names)}
    found = {name: exact[name] if name in exact else _index(name, names) for name in wanted}
    if absent := [name for name, index in found.items() if index is None]:
        raise ValueError(
            f"These columns are missing from {label}: {some([*map(repr, absent)], 10)}."
        )
    return {name: index for name, index in found.items() if index is not None}
