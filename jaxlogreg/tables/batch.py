"""Some rows of a table, which can say where each came from."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
import polars as pl

from jaxlogreg.resources import threads

T = TypeVar("T")
R = TypeVar("R")
THREADED_ROWS = 30_000  # With fewer, threads only wait for the interpreter.
_CELL_BYTES = 32
ORIGIN = 1 << 36  # More than the lines of any file.


class Expected(NamedTuple):
    """What is known of a table before it is opened. It settles what the table leaves open."""

    names: Sequence[str]  # Some that a header would hold.
    has_header: bool = True
    orders: Sequence[Sequence[str]] = ()  # The ways in which rows with no header hold the columns.
    decimal: str | None = None

    @property
    def widths(self) -> list[int]:
        return sorted({len(order) for order in self.orders if order})


class Batch(NamedTuple):
    frame: pl.DataFrame
    places: np.ndarray  # Each row's number in its file, plus ORIGIN times the file's own number.
    origins: Sequence[tuple[str, str]]  # For each file, the words around a row's number.
    decimal: str | None  # The decimal mark of numbers written as text, if it is known.

    @property
    def n_rows(self) -> int:
        return len(self.places)

    @property
    def n_bytes(self) -> int:
        """Polars leaves out the bookkeeping of text, and the dictionary of coded text."""
        n_text = sum(isinstance(each, pl.Categorical | pl.String) for each in self.frame.dtypes)
        return int(self.frame.estimated_size()) + _CELL_BYTES * n_text * self.n_rows

    def at(self, rows: np.ndarray | slice) -> "Batch":
        return self._replace(frame=self.frame[rows], places=self.places[rows])

    def for_each(self, work: Callable[[T], R], columns: Sequence[T]) -> list[R]:
        return threads.for_each(work, columns, are_small=self.n_rows < THREADED_ROWS)

    def refusal(self, name: str, row: int, problem: str) -> ValueError:
        cell, (origin, number) = self.frame[name][row], divmod(int(self.places[row]), ORIGIN)
        shown = "no value" if cell is None or cell != cell else repr(cell)
        place = str(number).join(self.origins[origin])
        return ValueError(f"Column {name!r} has {shown} in {place}{problem}")
