"""Reads delimited text in batches of text cells, and loses no row or line number on the way."""

import csv
import io
from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
import polars as pl

from jaxlogreg.options import ReadOptions
from jaxlogreg.tables.batch import Batch, Expected
from jaxlogreg.tables.layout import choose_layout
from jaxlogreg.tables.records import SPACES
from jaxlogreg.text import counted

_HEAD_LINES = 400
_LONGEST_CELL = 10_000  # Lines. A quote that stays open for longer is a stray one.


class _Rows(NamedTuple):
    """Of one piece of text, whose lines count from 0."""

    frame: pl.DataFrame
    starts: np.ndarray
    ends: np.ndarray
    n_lines: int


class DelimitedText:
    """Polars reads the text. Only where that shows something amiss is `csv` asked for details."""

    def __init__(
        self,
        label: str,
        blocks: Callable[[], Iterator[bytes]],
        options: ReadOptions,
        expected: Expected,
    ) -> None:
        """Each call of `blocks` gives the whole text again, in UTF-8."""
        self.label, self._blocks = label, blocks
        head = list(islice(_lines(next(blocks(), b"")), _HEAD_LINES))
        if any("\0" in line for line in head):
            raise UnicodeError("it holds NUL bytes, as binary files and UTF-16 without a BOM do")
        self._layout = choose_layout(head, options, expected)
        self._n_head_bytes = len("".join(head[: self._layout.first_line]).encode())
        self.header, self.width = self._layout.header, self._layout.width
        self.declared_categories: list[int] = []
        self.n_empty_rows = 0  # Lines of nothing but separators. Blank lines are not counted.
        self.n_doubtful_titles = 0 if self.header else self._layout.n_titles  # Each may be a row.
        self.doubt: str | None = None

    @property
    def notes(self) -> list[str]:
        notes = []
        if n_titles := self._layout.n_titles:
            notes.append(f"Skipped {counted(n_titles, 'line')} above the table in {self.label}.")
        if self.header is None:
            notes.append(f"There is no header in {self.label}, so columns go by position.")
        return notes

    def batches(self, columns: dict[str, int]) -> Iterator[Batch]:
        pieces, line = _whole_records(self._blocks()), self._layout.first_line + 1
        self.n_empty_rows = 0
        for piece in chain([next(pieces)[self._n_head_bytes :]], pieces):
            rows = self._by_polars(piece) or self._by_csv(piece, line)
            if rows.n_lines > len(rows.frame):
                self._account_for_lines(piece, rows, line)
            chosen = [rows.frame.to_series(index).alias(name) for name, index in columns.items()]
            origins = [("line ", f" of {self.label}")]
            yield Batch(pl.DataFrame(chosen), line + rows.starts, origins, self._layout.decimal)
            line += rows.n_lines

    def _by_polars(self, piece: bytes) -> _Rows | None:
        """None, unless every line is in order."""
        dialect, n_fields = self._layout.dialect, self.width + self._layout.spare
        separator, has_quotes = dialect.separator, b'"' in piece
        if has_quotes and f'{separator} "'.encode() in piece:
            return None
        if dialect == SPACES and (b"  " in piece or b"\n " in b"\n" + piece):
            return None
        try:
            frame = pl.read_csv(
                piece, has_header=False, separator=separator, schema=_text(n_fields)
            )
        except pl.exceptions.PolarsError:
            return None
        if any(column.count() for column in frame.get_columns()[self.width :]):
            return None
        lengths = np.ones(len(frame), int)
        if has_quotes and (n_lines := _count(piece, "\n") + (piece[-1:] != b"\n")) != len(frame):
            lengths += _within_cells(frame, "\n")
            if lengths.sum() != n_lines:
                return None
        rows = _Rows(frame, (ends := lengths.cumsum()) - lengths, ends, int(lengths.sum()))

        # Polars pads a short line with nulls, so only counting separators can show one.
        unfinished = frame.to_series(self.width - 1).str.strip_chars().fill_null("") == ""
        if not unfinished.any():
            return rows
        blank = pl.all().str.strip_chars().fill_null("") == ""
        is_empty = frame.filter(unfinished).select(pl.all_horizontal(blank)).to_series()
        empty = unfinished.arg_true().filter(is_empty).to_numpy()
        lines = piece.split(b"\n") if len(empty) else []
        expected = (len(frame) - len(empty)) * (n_fields - 1)
        expected += sum(lines[start].count(separator.encode()) for start in rows.starts[empty])
        expected += _within_cells(frame, separator).sum() if has_quotes else 0
        if _count(piece, separator) != expected:
            return None
        kept = np.delete(np.arange(len(frame)), empty)
        return _Rows(frame[kept], rows.starts[kept], ends[kept], rows.n_lines) if lines else rows

    def _by_csv(self, piece: bytes, first_line: int) -> _Rows:
        dialect, width, lines = self._layout.dialect, self.width, list(_lines(piece))
        rows, spans, line = [], [], first_line
        try:
            for cells, start, end in dialect.records(lines):
                line = first_line + start
                if end > start + 1:  # A stray quote would swallow the rows after it.
                    list(dialect.records(lines[start:end], strict=True))
                if len(cells) < width or "".join(cells[width:]).strip():
                    raise ValueError(
                        f"Line {line} of {self.label} has {len(cells)} "
                        f"{'field' if len(cells) == 1 else 'fields'}, but the table has {width} "
                        f"columns, separated by {dialect.separator!r}. Correct or remove that line."
                    )
                rows.append(cells[:width])
                spans.append((start, end))
                line = first_line + end
        except csv.Error as error:
            raise ValueError(
                f"Line {line} of {self.label} opens a quote that is not closed properly: {error}."
            ) from error
        frame = pl.DataFrame(rows, _text(width), orient="row").select(pl.all().replace("", None))
        starts, ends = np.array(spans, int).reshape(-1, 2).T
        return _Rows(frame, starts, ends, len(lines))

    def _account_for_lines(self, piece: bytes, rows: _Rows, first_line: int) -> None:
        """Lines that start no row are empty, or else lie within a quoted cell."""
        lines, separator = piece.splitlines(), self._layout.dialect.separator.encode()
        gaps = np.column_stack([np.append(0, rows.ends), np.append(rows.starts, len(lines))])
        for start, end in gaps[gaps[:, 1] > gaps[:, 0]]:
            self.n_empty_rows += sum(bool(line.strip()) for line in lines[start:end])
        for start, end in np.column_stack([rows.starts, rows.ends])[rows.ends > rows.starts + 1]:
            if all(line.count(separator) == self.width - 1 > 1 for line in lines[start:end]):
                self.doubt = self.doubt or (
                    f"Lines {first_line + start} to {first_line + end - 1} of {self.label} are "
                    "quoted as one row, though each has the fields of a row. If the quotes are "
                    "stray, remove them."
                )


def _whole_records(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """The same text, cut only at line ends that are outside quotes."""
    text = next(blocks, b"")
    for block in blocks:
        end = _last_record_end(text)
        if end:
            yield text[:end]
        text = text[end:] + block
    yield text


def _last_record_end(text: bytes) -> int:
    last = end = text.rfind(b"\n") + 1
    n_quotes = _count(text[:end], '"') if b'"' in text else 0
    for _ in range(_LONGEST_CELL):
        if n_quotes % 2 == 0:
            return end
        start = text.rfind(b"\n", 0, end - 1) + 1
        n_quotes, end = n_quotes - text.count(b'"', start, end), start
    return last


def _text(width: int) -> dict[str, type[pl.String]]:
    return dict.fromkeys(map(str, range(width)), pl.String)


def _within_cells(frame: pl.DataFrame, character: str) -> np.ndarray:
    counts = pl.sum_horizontal(pl.all().str.count_matches(character, literal=True))
    return frame.select(counts).to_series().to_numpy()


def _lines(text: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(text), "utf-8", newline="")


def _count(text: bytes, character: str) -> int:
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord(character)))
