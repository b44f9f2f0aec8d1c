"""What was learnt of a table's columns, and how that turns rows into numbers and codes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, chain
from typing import Any, NamedTuple

import numpy as np

from jaxlogreg.inputs.columns import Columns
from jaxlogreg.rows.block import Block
from jaxlogreg.rows.levels import Levels
from jaxlogreg.tables.batch import Batch, Expected
from jaxlogreg.tables.category import UNSEEN, Category, hashed
from jaxlogreg.tables.numeric import Number, read_complete

Column = Number | Category


class Encoded(NamedTuple):
    """Rows in the columns' own units. Their terms are the numbers, then the levels."""

    numbers: Any  # Columns, or an array of no columns.
    levels: Levels | None
    offsets: np.ndarray | None
    unseen: Counter[str]  # For each column, its rows with what training never saw.

    def block(self, labels: np.ndarray, weights: np.ndarray | None = None) -> Block:
        return Block(self.numbers, labels, weights, self.levels, self.offsets)


@dataclass(frozen=True)
class Encoder:
    columns: Sequence[Column]  # Those in use, in the table's order.
    target: str | None = None
    weight: str | None = None
    offset: str | None = None
    table_columns: Sequence[str] = ()  # All of the training table's, for rows with no header.
    has_header: bool = True
    na_values: Sequence[str] = ()
    decimal: str | None = None  # The training table's, for rows too few to show their own.
    choices: dict[str, str] = field(default_factory=dict)  # What was done with each column.

    @cached_property
    def spans(self) -> dict[str, slice]:
        """Where each column's terms are."""
        ordered = self._in_term_order
        sizes = [len(c.terms) if isinstance(c, Number) else len(c.levels) for c in ordered]
        ends = accumulate(sizes)
        return {c.name: slice(end - n, end) for c, n, end in zip(ordered, sizes, ends, strict=True)}

    @property
    def numbers(self) -> list[Number]:
        return [column for column in self.columns if isinstance(column, Number)]

    @property
    def categories(self) -> list[Category]:
        return [column for column in self.columns if isinstance(column, Category)]

    @property
    def terms(self) -> list[str]:
        return [term for column in self._in_term_order for term in column.terms]

    @property
    def needed(self) -> list[str]:
        """The columns that new rows must have, in the table's order."""
        used = [column.name for column in self.columns]
        return (
            used
            if self.offset is None
            else sorted([*used, self.offset], key=self.table_columns.index)
        )

    def expected(self, extra: Sequence[str]) -> Expected:
        """What new rows should be like, if they also have some `extra` columns."""
        without_target = [name for name in self.table_columns if name != self.target]
        orders = [self.table_columns, without_target, self.needed]
        return Expected([*self.needed, *extra], self.has_header, orders, self.decimal)

    @property
    def _in_term_order(self) -> list[Column]:
        return [*self.numbers, *self.categories]

    def encode(self, batch: Batch, is_training: bool = False) -> Encoded:
        """Training has already read its numbers, dates and hashes, and knows where none lack."""
        sizes = [len(c.levels) for c in self.categories]
        width = sum(len(c.terms) for c in self.numbers)
        codes = np.empty((batch.n_rows, len(sizes)), np.int32)
        slots = {column.name: slot for slot, column in enumerate(self.categories)}

        def encoded(column: Column) -> tuple[list[np.ndarray], int]:
            """Its vectors of numbers, and its rows with what training never saw."""
            cells = batch.frame[column.name]
            if isinstance(column, Number):
                values = cells.to_numpy() if is_training else column.read(batch, self.na_values)
                is_complete = is_training and not column.missing_share
                return ([values], 0) if is_complete else column.vectors(values)
            if column.bins and not is_training:
                cells = hashed(cells, column.bins, self.na_values)
            (own, of_row), start = (
                column.row_codes(cells, self.na_values),
                self.spans[column.name].start,
            )
            shared = np.where(own == UNSEEN, np.int32(sum(sizes)), own + (start - width))
            codes[:, slots[column.name]] = found = shared[of_row]
            return [], int(np.count_nonzero(found == sum(sizes))) if UNSEEN in own else 0

        vectors, counts = zip(*batch.for_each(encoded, self.columns), strict=True)
        unseen = Counter({c.name: n for c, n in zip(self.columns, counts, strict=True) if n})
        return Encoded(
            Columns.of([*chain(*vectors)], batch.n_rows),
            Levels(codes, tuple(sizes)) if sizes else None,
            None if self.offset is None else read_complete(batch, self.offset),
            unseen,
        )
