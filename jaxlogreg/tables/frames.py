"""Tables whose columns have types: data frames, arrays and Parquet files."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl

from jaxlogreg.options import ReadOptions
from jaxlogreg.resources.mapped import on_loan
from jaxlogreg.resources.workspace import Workspace
from jaxlogreg.tables.batch import Batch, Expected
from jaxlogreg.tables.cells import as_text, decimal_mark
from jaxlogreg.tables.slabs import frames_of

_SAMPLED_ROWS = 200


class TypedFrame:
    def __init__(
        self,
        label: str | None,
        data: Any,
        options: ReadOptions,
        expected: Expected,
        workspace: Workspace,
        is_file: bool = False,
    ) -> None:
        """`label` names where `data` came from. `is_file` says that a lazy frame is one file."""
        self.label, self._decimal = label or "the data", options.decimal
        self._origin = "row ", f"{f' of {label}' if label else ''}, counting from 0"
        self._workspace, self._is_file = workspace, is_file
        self.header, self._data = _named(data)
        self.width = len(self.header) if self.header is not None else self._data.shape[1]
        self._usual_decimal, self.n_empty_rows, self.n_doubtful_titles = expected.decimal, 0, 0
        self.notes: list[str] = []
        self.doubt: str | None = None

    @property
    def declared_categories(self) -> list[int]:
        """The columns whose own type says that they are categories."""
        if isinstance(self._data, np.ndarray):
            return []
        is_lazy = isinstance(self._data, pl.LazyFrame)
        types = self._data.collect_schema().dtypes() if is_lazy else map(_type_of, self._data)
        return [i for i, each in enumerate(types) if _is_category(each)]

    def batches(self, columns: dict[str, int]) -> Iterator[Batch]:
        start, decimal = 0, self._decimal
        for frame in self._frames(columns):
            frame = pl.DataFrame([_readable(column) for column in frame])
            if start == 0 and self._decimal is None:
                text = (column for column in frame.head(_SAMPLED_ROWS) if column.dtype == pl.String)
                cells = (cell for column in text for cell in column.to_list() if cell)
                decimal = decimal_mark(cells, None, self._usual_decimal)
            yield Batch(frame, np.arange(start, start + len(frame)), [self._origin], decimal)
            start += len(frame)

    def _frames(self, columns: dict[str, int]) -> Iterator[pl.DataFrame]:
        data, size = self._data, max(self._workspace.budget.part_bytes // (8 * len(columns)), 1)
        if isinstance(data, pl.LazyFrame):
            data = data.select(pl.nth(index).alias(name) for name, index in columns.items())
            if self._is_file:
                yield from frames_of(data, self._workspace)
                return
            yield pl.DataFrame(schema=data.collect_schema())  # There may be no other batch.
            yield from data.collect_batches(chunk_size=size)
        elif isinstance(data, np.ndarray):
            for start in range(0, max(len(data), 1), size):
                rows = on_loan(data[start : start + size])
                yield pl.DataFrame([_series(name, rows[:, i]) for name, i in columns.items()])
        else:
            yield pl.DataFrame([_series(name, data[index]) for name, index in columns.items()])


def _named(data: Any) -> tuple[list[str] | None, Any]:
    """The columns' names, and either a lazy frame, a matrix or a list of columns."""
    if isinstance(data, pl.LazyFrame):
        return data.collect_schema().names(), data
    if hasattr(data, "iloc"):
        data = data.to_frame().T if data.ndim == 1 else data
        return list(map(str, data.columns)), [column for _, column in data.items()]
    if isinstance(data, Mapping):
        columns = {str(name): _at_least_a_list(cells) for name, cells in data.items()}
        if len({len(cells) for cells in columns.values()}) > 1:
            lengths = ", ".join(f"{name!r} has {len(cells):,}" for name, cells in columns.items())
            raise ValueError(f"The columns differ in their number of rows: {lengths}.")
        return list(columns), list(columns.values())
    is_records = isinstance(data, list) and data and isinstance(data[0], Mapping)
    if is_records or hasattr(data, "__arrow_c_stream__"):
        frame = pl.DataFrame(data, strict=False, infer_schema_length=None)
        return frame.columns, frame.get_columns()
    array = np.asanyarray(data, object if isinstance(data, list | tuple) else None)
    if array.dtype.names:
        return list(array.dtype.names), [array[name] for name in array.dtype.names]
    if array.ndim != 2:
        raise ValueError(f"A table must have rows and columns, but this has shape {array.shape}.")
    return None, array


def _type_of(cells: Any) -> Any:
    return getattr(cells, "dtype", None)


def _is_category(dtype: Any) -> bool:
    return isinstance(dtype, pl.Categorical | pl.Enum) or getattr(dtype, "name", "") == "category"


def _at_least_a_list(cells: Any) -> Any:
    return cells if hasattr(cells, "__len__") and not isinstance(cells, str) else [cells]


def _series(name: str, cells: Any) -> pl.Series:
    if isinstance(cells, pl.Series):
        return cells.alias(name)
    if np.ma.is_masked(cells):
        return _series(name, cells.data).set(pl.Series(cells.mask), None)
    if isinstance(dtype := _type_of(cells), np.dtype) and dtype.kind != "O":
        array = np.asarray(cells)
        if array.dtype.kind in "mM":  # Polars has no unit as long as a second.
            array = array.astype(f"{array.dtype.kind}8[us]")
        return pl.Series(name, array.astype(array.dtype.newbyteorder("="), copy=False))
    try:
        if hasattr(cells, "factorize"):  # Polars would need PyArrow to take pandas' own types.
            codes, distinct = cells.factorize()
            return _series(name, [*distinct.tolist(), None])[codes]
        values = [None if str(cell) in ("nan", "NaT", "<NA>") else cell for cell in cells]
    except TypeError:  # Lists and dicts cannot be hashed.
        return pl.Series(name, list(cells), pl.Object)
    with suppress(TypeError, ValueError, OverflowError):
        if (column := pl.Series(name, values)).dtype != pl.Object:
            return column
    # Several types, as in a spreadsheet, or one that Polars lacks, such as an interval.
    return pl.Series(name, [None if cell is None else str(cell) for cell in values])


def _readable(column: pl.Series) -> pl.Series:
    if column.dtype.is_nested() or column.dtype == pl.Object:
        raise ValueError(
            f"Column {column.name!r} holds lists or other objects, and not numbers, text or dates. "
            "Leave it out with drop."
        )
    return as_text(column) if column.dtype in (pl.Binary, pl.Null) else column
