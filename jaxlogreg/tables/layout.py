"""Chooses the reader's options from a text file's first lines."""

import csv
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from jaxlogreg.options import ReadOptions
from jaxlogreg.tables.batch import Expected
from jaxlogreg.tables.cells import decimal_mark
from jaxlogreg.tables.header import is_comment, named_header, names_in, wordy_header
from jaxlogreg.tables.records import DIALECTS, Dialect, Record, filled_width, usual_width

_RECORDS = 200


class Layout(NamedTuple):
    dialect: Dialect
    header: list[str] | None  # A column with no name has "".
    width: int
    spare: int  # Empty fields after the last column, as left by a separator that ends each line.
    first_line: int  # Of the rows, counting from 0.
    n_titles: int  # Lines above the table that are not empty.
    decimal: str | None


def choose_layout(lines: Sequence[str], options: ReadOptions, expected: Expected) -> Layout:
    dialect, records = _evenest(lines, options.separator, expected)
    if options.header is None:
        header = named_header(records, expected.names)
        header = header or (wordy_header(records) if expected.has_header else None)
    else:
        header = _first_records(dialect, lines, options.header - 1)[0] if options.header else None

    if header is None:
        width = usual_width(records)
        top = first_line = next((r for r in records if not is_comment(r, width)), records[0]).start
    else:
        top, first_line = header.start, header.end
    rows = [record for record in records if record.start >= first_line]
    names, n_fields = header and names_in(header, rows), usual_width(rows)
    width = max(map(filled_width, [names or [], *(row.cells[:n_fields] for row in rows)]))
    if names is not None:
        width = min(width, len(names))  # A longer line is ragged.
    elif n_fields in expected.widths:
        width = n_fields
    cells = (cell for row in rows for cell in row.cells)
    return Layout(
        dialect,
        names and names[:width],
        width,
        max(n_fields - width, 0),
        first_line,
        sum(record.start < top for record in records),
        options.decimal or decimal_mark(cells, dialect.separator, expected.decimal),
    )


def _evenest(
    lines: Sequence[str], separator: str | None, expected: Expected
) -> tuple[Dialect, list[Record]]:
    """The dialect that shows the header, and splits most lines into the same number of fields."""

    def merit(dialect: Dialect) -> tuple[bool, int]:
        records = readings[dialect]
        width, header = usual_width(records), named_header(records, expected.names)
        shows_header = header is not None and (len(header.cells) > 1 or width == 1)
        return shows_header, sum(len(record.cells) == width > 1 for record in records)

    dialects = [each for each in DIALECTS if separator in (None, each.separator)]
    readings = {
        each: _first_records(each, lines) for each in dialects or [Dialect(separator or "")]
    }
    best = max(readings, key=merit)
    if not readings[best]:
        raise ValueError("it is empty")
    return best, readings[best]


def _first_records(dialect: Dialect, lines: Sequence[str], start: int = 0) -> list[Record]:
    records: list[Record] = []
    with suppress(csv.Error):  # A wrong dialect may see a quote that never ends.
        records.extend(islice(dialect.records([""] * start + [*lines[start:]]), _RECORDS))
    if start and not records:
        raise ValueError(f"it has no header in line {start + 1}")
    return records
