"""How often each of a column's distinct cells occurs, in a form that adds up over batches."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from jaxlogreg.tables.cells import cleaned
from jaxlogreg.tables.distinct import Distinct

_COMMON = 1e-3  # A cell in this share of the rows is in any sample: it may stand for no value.


class CellCounts(NamedTuple):
    cells: pl.DataFrame  # Its columns are text, rows and weight.
    n_rows: int
    n_settled: int  # The cells after these may repeat earlier ones.
    share: float = 1.0  # Of the distinct cells. It is below 1 if there were too many to keep.

    @classmethod
    def of(cls, column: pl.Series, weights: np.ndarray | None) -> "CellCounts":
        distinct = Distinct.of(column)
        counts = distinct.counts
        totals = counts if weights is None else np.bincount(distinct.of_row, weights, len(counts))
        used = np.flatnonzero(counts)
        text = distinct.text[used]
        cells = pl.DataFrame({"text": text, "rows": counts[used], "weight": totals[used]})
        return cls(cells, len(column), len(cells))

    @property
    def text(self) -> pl.Series:
        return self.cells["text"]

    @property
    def rows(self) -> np.ndarray:
        return self.cells["rows"].to_numpy()

    def cleaned(self, na_values: Sequence[str]) -> "CellCounts":
        """With null for each cell that holds no value. Cells may then repeat."""
        cells = self.cells.clone().replace_column(0, cleaned(self.text, na_values))
        return self._replace(cells=cells)

    @property
    def n_missing(self) -> int:
        """The rows that are null. Only once `cleaned` does that count markers such as NA."""
        return int(self.rows[self.text.is_null().to_numpy()].sum())

    def merged(self, other: "CellCounts", most: float) -> "CellCounts":
        """Call `settled` after the last. Doing so after each would take quadratic time."""
        cells = pl.concat([self.cells, other._sample(self.share)])
        n_rows = self.n_rows + other.n_rows
        both = CellCounts(cells, n_rows, self.n_settled, min(self.share, other.share))
        return both.settled(most) if len(cells) > 2 * self.n_settled else both

    def settled(self, most: float) -> "CellCounts":
        """With each cell once. Past `most`, those are kept whose hash is low, as in every batch."""
        if len(self.cells) == self.n_settled:
            return self
        cells = self.cells.group_by("text", maintain_order=True).sum()
        every, share = self._replace(cells=cells), self.share
        while len(cells := every._sample(share)) > most:
            share /= 2
        return CellCounts(cells, self.n_rows, len(cells), share)

    def _sample(self, share: float) -> pl.DataFrame:
        is_common = (pl.col("rows") > max(_COMMON * self.n_rows, 1)) | pl.col("text").is_null()
        is_drawn = pl.col("text").hash() < share * 2.0**64
        return self.cells if share == 1 else self.cells.filter(is_common | is_drawn)
