"""Opens one file, in the format that its first bytes show."""

import csv
import gzip
import io
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from jaxlogreg.inputs.columns import by_column
from jaxlogreg.options import ReadOptions
from jaxlogreg.resources.workspace import Workspace
from jaxlogreg.suggestions import nearest
from jaxlogreg.tables.batch import Expected
from jaxlogreg.tables.decoding import utf8_blocks
from jaxlogreg.tables.delimited import DelimitedText
from jaxlogreg.tables.frames import TypedFrame

Part = DelimitedText | TypedFrame

_ZIP, _OLD_EXCEL = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_TEXT_GROWTH = 3  # Cells take that many times the bytes of their text.
_BROKEN = (pl.exceptions.PolarsError, OSError, EOFError, zlib.error, zipfile.BadZipFile)


def open_file(path: Path, options: ReadOptions, expected: Expected, workspace: Workspace) -> Part:
    with path.open("rb") as file:
        start = file.read(10)
    typed = partial(
        TypedFrame, path.name, options=options, expected=expected, workspace=workspace, is_file=True
    )
    with naming_faults(path.name, ValueError):
        if start.startswith(b"PAR1"):
            return typed(pl.scan_parquet(path, glob=False))
        if start.startswith(b"ARROW1"):
            return typed(pl.scan_ipc(path, glob=False))
        if start.startswith(b"\x93NUMPY"):
            return typed(np.load(path, mmap_mode="r"))
        if start.startswith(_ZIP) and _holds_arrays(path):
            return typed(_npz_columns(path))
        if start.startswith((_ZIP, _OLD_EXCEL)):
            return _sheet(path, options, expected)
        if start.startswith((b"\xfd7zXZ", b"\x28\xb5\x2f\xfd")) or start[4:] == b"1AY&SY":
            raise ValueError("of the kinds of compression, only gzip is read. Unpack it first")
        is_gzip, size = start.startswith(b"\x1f\x8b"), workspace.budget.part_bytes // _TEXT_GROWTH
        blocks = partial(_text_blocks, path, is_gzip, options.encoding, size)
        return DelimitedText(path.name, blocks, options, expected)


@contextmanager
def naming_faults(label: str, *also: type[Exception]) -> Iterator[None]:
    """Turn a library's complaint about a file into one line that names the file."""
    faults: tuple[type[Exception], ...] = (*_BROKEN, *also)
    try:
        yield
    except UnicodeError as error:
        raise ValueError(
            f"Cannot read {label} as text: {error}. Name its encoding, as in --encoding cp850."
        ) from error
    except faults as error:
        reason = str(error).partition("\n")[0].rstrip(".")
        raise ValueError(f"Cannot read {label}: {reason}.") from error


def _text_blocks(path: Path, is_gzip: bool, encoding: str | None, size: int) -> Iterator[bytes]:
    with gzip.open(path) if is_gzip else path.open("rb") as file:
        yield from utf8_blocks(file, encoding, size)


def _holds_arrays(path: Path) -> bool:
    with zipfile.ZipFile(path) as archive:
        return all(name.endswith(".npy") for name in archive.namelist())


def _npz_columns(path: Path) -> dict[str, np.ndarray]:
    """A vector is a column of the same name. The columns of a matrix X are x0, x1 and so on."""
    columns = {}
    with np.load(path) as arrays:
        for name, array in arrays.items():
            if array.ndim == 1 or (array.shape[1:] == (1,) and name != "X"):
                columns[name] = array.reshape(-1)
            elif array.ndim == 2:
                columns |= {
                    f"{name.lower()}{i}": column for i, column in enumerate(by_column(array))
                }
            else:
                raise ValueError(f"its array {name!r} has shape {array.shape}, which is no table")
    return columns


def _sheet(path: Path, options: ReadOptions, expected: Expected) -> DelimitedText:
    """A sheet has titles and stray words as text does, so it is read as text."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        names = book.sheet_names
        if options.sheet is not None and options.sheet not in names:
            raise ValueError(f"it has no sheet {options.sheet!r}. {nearest(options.sheet, names)}")
        wanted = [options.sheet] if options.sheet else names
        sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in wanted)
        sheet = max(sheets, key=lambda sheet: sheet.height * sheet.width)
    except CalamineError as error:
        raise ValueError(f"it is no spreadsheet that can be opened ({error})") from error
    text = io.StringIO()
    text.write("\n" * (sheet.start or (0, 0))[0])  # So that a line's number is its row's.
    csv.writer(text).writerows(
        [int(cell) if isinstance(cell, float) and cell.is_integer() else cell for cell in row]
        for row in sheet.to_python()
    )
    label = path.name if len(names) == 1 else f"{path.name}, sheet {sheet.name!r}"
    options = replace(options, separator=",")
    return DelimitedText(label, lambda: iter([text.getvalue().encode()]), options, expected)
