"""A batch as plain arrays, for the cache. Only the columns that are asked for are unpacked."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from jaxlogreg.resources.cache import Cache
from jaxlogreg.tables.batch import Batch
from jaxlogreg.tables.cells import is_plain_number
from jaxlogreg.tables.distinct import new_dictionary

_TRIAL_CELLS = 1000
_ARROW = np.dtype("V1")  # Marks the bytes of a column in Arrow's format.


class Packed(NamedTuple):
    columns: dict[str, np.ndarray]
    places: np.ndarray
    origins: Sequence[tuple[str, str]]

    @classmethod
    def of(cls, batch: Batch) -> "Packed":
        return cls({each.name: packed(each) for each in batch.frame}, batch.places, batch.origins)

    def frame_of(self, names: Sequence[str]) -> pl.DataFrame:
        return pl.DataFrame([unpacked(name, self.columns[name]) for name in names])

    def with_columns(self, columns: Sequence[pl.Series]) -> "Packed":
        return self._replace(columns=self.columns | {each.name: packed(each) for each in columns})

    def stored(self, cache: Cache, names: Sequence[str]) -> Callable[[], "Packed"]:
        load, origins = (
            cache.put([self.places, *(self.columns[name] for name in names)]),
            self.origins,
        )

        def loaded() -> Packed:
            places, *columns = load()
            return Packed(dict(zip(names, columns, strict=True)), places, origins)

        return loaded


def packed(column: pl.Series) -> np.ndarray:
    """A missing float becomes NaN, and text that repeats becomes codes."""
    if is_plain_number(column.dtype) and (column.dtype.is_float() or not column.has_nulls()):
        return column.to_numpy()
    if column.dtype == pl.String and column.head(_TRIAL_CELLS).n_unique() < 0.9 * _TRIAL_CELLS:
        column = column.cast(new_dictionary())
    return np.frombuffer(column.to_frame().write_ipc_stream(None).getbuffer(), _ARROW)


def unpacked(name: str, array: np.ndarray) -> pl.Series:
    if array.dtype != _ARROW:
        return pl.Series(name, array)
    return pl.read_ipc_stream(array.tobytes()).to_series()
