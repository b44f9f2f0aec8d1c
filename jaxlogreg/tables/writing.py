"""Writes batches of a table as CSV or Parquet."""

import gzip
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path
from typing import IO, Any

import polars as pl
from polars.io.plugins import register_io_source

from jaxlogreg.tables.cells import as_text, is_text
from jaxlogreg.text import printable

Writer = Callable[[Iterator[pl.DataFrame], IO[bytes]], None]

_GROUP_CELLS, _LEAST_GROUP_ROWS = 1 << 20, 4096  # Several row groups are held as they are written.
_FORMULA = r"^([\t\r]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20])"
_NUMBER = r"^\s*[+-](\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?\s*$"


def writer_for(path: str) -> Writer:
    suffix = Path(path).suffix.lower()
    if suffix in (".xlsx", ".xls", ".npy", ".npz", ".json", ".tsv"):
        raise ValueError(f"The output can be CSV, gzipped CSV or Parquet, and not {suffix}.")
    return {".parquet": _write_parquet, ".pq": _write_parquet, ".gz": _write_gzip}.get(
        suffix, write_csv
    )


def write_csv(frames: Iterator[pl.DataFrame], file: IO[bytes] | gzip.GzipFile) -> None:
    """Text stays text: a spreadsheet will not run it, and a terminal will not act on it."""
    for index, frame in enumerate(frames):
        names = _inert(pl.Series(frame.columns), file.isatty())
        cells = [_inert(column, file.isatty()) for column in frame]
        safe = pl.DataFrame(dict(zip(names, cells, strict=True)))
        file.write(safe.write_csv(include_header=index == 0).encode())
    file.flush()


def _inert(column: pl.Series, is_terminal: bool) -> pl.Series:
    if not is_text(column):
        return as_text(column) if isinstance(column.dtype, pl.Boolean | pl.Duration) else column
    text = as_text(column)
    if (is_formula := text.str.contains(_FORMULA) & ~text.str.contains(_NUMBER)).any():
        text = ("'" + text).zip_with(is_formula.fill_null(False), text)
    return text.map_elements(printable, pl.String) if is_terminal else text


def _write_gzip(frames: Iterator[pl.DataFrame], file: IO[bytes]) -> None:
    with gzip.GzipFile("", "wb", 6, file) as packed:
        write_csv(frames, packed)


def _write_parquet(frames: Iterator[pl.DataFrame], file: IO[bytes]) -> None:
    first, errors = next(frames), []
    schema = first.schema

    def source(*_: Any) -> Iterator[pl.DataFrame]:
        try:
            for frame in chain([first], frames):
                if len(frame) and frame.schema != schema:
                    raise ValueError("A kept column's type differs between the files. Write CSV.")
                yield frame.cast(schema)
        except ValueError as error:  # Polars would wrap it in an error of its own.
            errors.append(error)

    n_rows = max(_GROUP_CELLS // len(schema), _LEAST_GROUP_ROWS)
    register_io_source(source, schema=schema).sink_parquet(file, row_group_size=n_rows)
    if errors:
        raise errors[0]
