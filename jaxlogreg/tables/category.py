"""Columns that become one of several levels."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from jaxlogreg.suggestions import nearest
from jaxlogreg.tables.batch import Batch
from jaxlogreg.tables.cell_counts import CellCounts
from jaxlogreg.tables.cells import MISSING, as_text, cleaned, keys
from jaxlogreg.tables.distinct import Distinct

UNSEEN = -1
_FEW_CELLS = 2000  # Python looks up that many before Polars has made a dictionary.


def hashed(column: pl.Series, bins: int, na_values: Sequence[str]) -> pl.Series:
    """Each cell's bin, by a hash that will not change between releases, as Polars' own may."""
    distinct = Distinct.of(column)
    cells = keys(cleaned(distinct.text, na_values)).cast(pl.Binary)
    found = [None if cell is None else zlib.crc32(cell) % bins for cell in cells.to_list()]
    return pl.Series(column.name, found, pl.UInt32)[distinct.of_row]


def read_clusters(batch: Batch, name: str, na_values: Sequence[str]) -> np.ndarray:
    """A key for each row, which is equal for cells that would be one level."""
    distinct = Distinct.of(batch.frame[name])
    cells = keys(cleaned(distinct.text, na_values))
    for row in distinct.rows_with(cells.is_null().arg_true().to_numpy()):
        problem = ", where every row needs a cluster. Correct it, or give --missing drop."
        raise batch.refusal(name, int(row), problem)
    return cells.hash().to_numpy()[distinct.of_row]


@dataclass(frozen=True)
class Category:
    """Levels in numeric, or else case-folded, order. Having no value is a level, and the last."""

    name: str
    levels: Sequence[str]
    counts: Sequence[float]  # Of rows, or their weight.
    bins: int | None = None  # If the cells are first hashed.

    @classmethod
    def learnt(cls, name: str, counts: CellCounts) -> "Category":
        """From counts that are `cleaned`. A level keeps its commonest spelling."""
        text = counts.text.fill_null(MISSING) if counts.text.has_nulls() else counts.text
        levels = pl.DataFrame({"text": text, "key": keys(text), "count": counts.cells["weight"]})
        if not (has_weight := levels["count"].to_numpy() > 0).all():
            levels = levels.filter(has_weight)
        if levels["key"].n_unique() < len(levels):
            spellings = levels.lazy().group_by("text", "key").sum()
            commonest = pl.col("text").sort_by("count", "text", descending=[True, False]).first()
            levels = spellings.group_by("key").agg(commonest, pl.col("count").sum()).collect()
        is_missing = levels["key"] == MISSING
        numbers = levels["key"].cast(pl.Float64, strict=False)
        by_key = levels["key"].arg_sort().to_numpy()
        ranks = [numbers, is_missing] if numbers.null_count() == is_missing.sum() else [is_missing]
        levels = levels[by_key[np.lexsort([each.to_numpy()[by_key] for each in ranks])]]
        return cls(name, levels["text"].to_list(), levels["count"].to_list())

    @property
    def terms(self) -> list[str]:
        return [f"{self.name}={level}" for level in self.levels]

    @property
    def has_missing(self) -> bool:
        return self.levels[-1] == MISSING

    def codes(self, distinct: Distinct, na_values: Sequence[str]) -> np.ndarray:
        """The level of each distinct cell, or UNSEEN."""
        if (as_spelt := self._as_spelt(distinct.text, na_values)) is not None:
            return as_spelt
        found = keys(cleaned(distinct.text, na_values).fill_null(MISSING))
        codes = found.replace_strict(self._keys, np.arange(len(self.levels)), default=UNSEEN)
        if (codes == UNSEEN).any() and (bare := self._unpadded) is not None:
            again = found.replace_strict(bare, np.arange(len(self.levels)), default=UNSEEN)
            codes = codes.zip_with(codes != UNSEEN, again)
        return codes.to_numpy().astype(np.int32)

    def row_codes(self, cells: pl.Series, na_values: Sequence[str]) -> tuple[np.ndarray, Any]:
        """Some codes, and each row's position among them."""
        if (codes := self._as_spelt(cells, na_values)) is not None:
            return codes, slice(None)
        distinct = Distinct.of(cells)
        return self.codes(distinct, na_values), distinct.of_row

    def level_like(self, text: str) -> str:
        distinct = Distinct.of(pl.Series([text]))
        if (code := self.codes(distinct, ())[distinct.of_row[0]]) == UNSEEN:
            raise ValueError(f"{self.name!r} has no level {text!r}. {nearest(text, self.levels)}")
        return self.levels[code]

    def _as_spelt(self, cells: pl.Series, na_values: Sequence[str]) -> np.ndarray | None:
        """The codes of a few cells, if each is spelt as a level is. They usually are."""
        if len(cells) > _FEW_CELLS or na_values:
            return None
        codes = [*map(self._spellings.get, as_text(cells).to_list())]
        return None if None in codes else np.array(codes, np.int32)

    @cached_property
    def _spellings(self) -> dict[str | None, int]:
        codes = {None if each == MISSING else each: code for code, each in enumerate(self.levels)}
        return {None: UNSEEN} | codes

    @cached_property
    def _keys(self) -> pl.Series:
        return keys(pl.Series(self.levels, dtype=pl.String))

    @cached_property
    def _unpadded(self) -> pl.Series | None:
        """Other programs read the level 00123 as a number, and write it back as 123."""
        bare = self._keys.str.replace(r"^0+(\d+)$", "${1}")
        return None if bare.equals(self._keys) or bare.is_duplicated().any() else bare
