"""Reads a Parquet or Feather file within a budget, though one row group may be larger than that.

Polars' own batches are read far ahead. A few rows of a group are slow to reach, and a few of its
columns are not.
"""

from collections.abc import Callable, Iterator

import numpy as np
import polars as pl

from jaxlogreg.resources.parts import even_slices
from jaxlogreg.resources.threads import in_order
from jaxlogreg.resources.workspace import Workspace
from jaxlogreg.tables.packing import packed, unpacked

_SLAB_ROWS = 1 << 20  # Arrow's row groups have as many, and other writers' have fewer.
_WHOLE_SHARE = 1 / 8  # Of the spare memory. A slab that takes no more is read at once.
_TRIALS, _TRIAL_ROWS = 4, 256
_NARROW = (pl.Float32, pl.Int32, pl.UInt32, pl.Int16, pl.UInt16, pl.Int8, pl.UInt8, pl.Boolean)
_CELL_BYTES = 16  # A text cell's own, beside its characters.


def frames_of(scan: pl.LazyFrame, workspace: Workspace) -> Iterator[pl.DataFrame]:
    yield pl.DataFrame(schema=(schema := scan.collect_schema()))  # There may be no other.
    n_rows = _read(scan.select(pl.len())).item()
    for start in range(0, n_rows, _SLAB_ROWS):
        length = min(n_rows - start, _SLAB_ROWS)
        slab = scan.slice(start, length)
        cell_bytes = _cell_bytes(slab, schema, length)
        n_bytes = length * sum(cell_bytes.values())
        cuts = even_slices(length, round(n_bytes / workspace.budget.part_bytes))
        widest = length * max(cell_bytes.values())
        if n_bytes <= _WHOLE_SHARE * workspace.budget.spare:
            yield from map(_read(slab).__getitem__, cuts)
        elif workspace.is_streaming and widest <= workspace.budget.held_bytes / 2:
            n_groups = round(2 * n_bytes / workspace.budget.part_bytes)
            yield from _by_way_of_the_cache(slab, schema.names(), n_groups, cuts, workspace)
        else:
            yield from (_read(slab[rows]) for rows in cuts)


def _cell_bytes(slab: pl.LazyFrame, schema: pl.Schema, length: int) -> dict[str, float]:
    """For each column. Text is taken to be as long as it is at the longest of a few places."""
    found = {name: 4.0 if dtype in _NARROW else 8.0 for name, dtype in schema.items()}
    if text := [name for name, dtype in schema.items() if dtype in (pl.String, pl.Binary)]:
        for rows in even_slices(length, min(length // _TRIAL_ROWS, _TRIALS)):
            some = slab[max(rows.stop - _TRIAL_ROWS, 0) : rows.stop].select(
                pl.selectors.by_name(text)
            )
            for column in _read(some):
                size = _CELL_BYTES + column.estimated_size() / len(column)
                found[column.name] = max(found[column.name], size)
    return found


def _by_way_of_the_cache(
    slab: pl.LazyFrame, names: list[str], n_groups: int, cuts: list[slice], workspace: Workspace
) -> Iterator[pl.DataFrame]:
    """Numbers would go there anyway, and will not be written again."""

    def stored(group: slice) -> list[Callable[[], list[np.ndarray]]]:
        frame = _read(slab.select(pl.nth(range(group.start, group.stop))))
        return [cache.put([*map(packed, frame[rows])]) for rows in cuts]

    cache, types = workspace.cache, slab.collect_schema().dtypes()
    groups = [*in_order(stored, even_slices(len(names), n_groups), at_once=2)]
    for loaders in zip(*groups, strict=True):
        arrays = (array for load in loaders for array in load())
        yield pl.DataFrame([*map(unpacked, names, arrays)]).cast(
            dict(zip(names, types, strict=True))
        )


def _read(frame: pl.LazyFrame) -> pl.DataFrame:
    return frame.collect(engine="in-memory")  # The other fetches whole row groups.
