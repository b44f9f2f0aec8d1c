"""A column as its distinct cells, so that work on text is done once for each."""

from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np
import polars as pl

from jaxlogreg.tables.cells import Parsed, as_text, is_plain_number

_SMALL = 1 << 12


def new_dictionary() -> pl.Categorical:
    """A type for one column. The default one shares its strings with the whole process."""
    return pl.Categorical(pl.Categories.random())


@dataclass(frozen=True)
class Distinct:
    text: pl.Series  # Null at the end, and at any position that no row uses.
    of_row: np.ndarray  # Each row's position in `text`.

    @classmethod
    def of(cls, column: pl.Series) -> "Distinct":
        if is_plain_number(column.dtype) or column.dtype == pl.Boolean:
            values = column.to_numpy()
            is_small = (
                len(values)
                and not column.has_nulls()
                and values.min() >= 0
                and values.max() < _SMALL
            )
            if is_small and (values.dtype.kind != "f" or (values == values.round()).all()):
                return cls._of_small_numbers(column)
        if not isinstance(column.dtype, pl.Categorical):
            column = as_text(column).cast(new_dictionary())
        codes = column.to_physical()
        end = cast(int, codes.max() or 0) + 1
        of_row = (codes.fill_null(end) if codes.has_nulls() else codes).to_numpy()
        examples = np.full(end + 1, len(column))  # A row for each code.
        examples[of_row] = np.arange(len(column))
        return cls(_with_null(column)[examples].cast(pl.String), of_row)

    @classmethod
    def _of_small_numbers(cls, column: pl.Series) -> "Distinct":
        """Each is its own position, as labels and flags can be, and needs no hashing."""
        of_row = column.to_numpy().astype(np.intp, copy=False)
        is_unused = np.bincount(of_row) == 0
        cells = (
            pl.Series(np.arange(len(is_unused))).cast(column.dtype).set(pl.Series(is_unused), None)
        )
        return cls(_with_null(as_text(cells)), of_row)

    @cached_property
    def counts(self) -> np.ndarray:
        return np.bincount(self.of_row, minlength=len(self.text))

    def rows_with(self, positions: np.ndarray) -> np.ndarray:
        if len(positions) == 0:
            return positions
        is_wanted = np.zeros(len(self.text), bool)
        is_wanted[positions] = True
        return np.flatnonzero(is_wanted[self.of_row])

    def spread(self, parsed: Parsed) -> Parsed:
        """What was found for each distinct cell, for each row."""
        values, strays, doubtful = parsed
        return Parsed(values[self.of_row], self.rows_with(strays), self.rows_with(doubtful))


def _with_null(cells: pl.Series) -> pl.Series:
    return cells.clone().append(pl.Series([None]))
