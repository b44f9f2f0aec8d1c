"""Tells a header from the titles above it and the rows below it."""

import re
from collections.abc import Sequence

from jaxlogreg.tables.cells import VALUE
from jaxlogreg.tables.records import Record, filled_width, usual_width

_WORD = re.compile(r"(?!(na|nan|null|none|n/a)\s*$).*[^\W\d].*", re.IGNORECASE | re.DOTALL)
_LAST_HEADER = 40  # Records. Searching no further bounds the time for very wide files.
_VOTING_ROWS = 30


def named_header(records: Sequence[Record], names: Sequence[str]) -> Record | None:
    """The first of the fullest records that hold the most of these names."""
    wanted = {name.casefold() for name in names if len(names) > 1 or not VALUE.fullmatch(name)}
    if not records or not wanted:
        return None

    def found(record: Record) -> set[str]:
        return wanted.intersection(_name(cell).casefold() for cell in record.cells)

    header = max(records[:_LAST_HEADER], key=lambda record: (len(found(record)), record.n_filled))
    if len(hits := found(header)) != 1:
        return header if hits else None
    # A lone name may be just a value, such as a label, if its column repeats it.
    index = [_name(cell).casefold() for cell in header.cells].index(hit := hits.pop())
    repeats = any(r.cells[index:][:1] == [header.cells[index]] for r in records if r is not header)
    is_first = all(r.n_filled < header.n_filled for r in records if r.start < header.start)
    is_name = not VALUE.fullmatch(hit) and (
        not repeats or (is_first and not _count(VALUE, header.cells))
    )
    return header if is_name else None


def wordy_header(records: Sequence[Record]) -> Record | None:
    """The last record, above the first row of values, that has words where the rows do not."""
    width = usual_width(records)
    full = [record.cells for record in records if len(record.cells) == width]
    columns = list(zip(*full, strict=True))
    lower = [column[len(full) // 2 :][-_VOTING_ROWS:] for column in columns]
    is_numeric = [_count(VALUE, cells) > _count(_WORD, cells) for cells in lower]
    header = None
    for record in records:
        cells, n_filled = record.cells, record.n_filled
        if n_filled > 2 and [*filter(None, cells)] == [*map(str, range(n_filled))]:
            return record  # pandas names columns 0, 1, 2 and so on.
        if is_comment(record, width):
            continue
        numeric = [cell for cell, flag in zip(cells, is_numeric, strict=False) if flag]
        n_fitting = _count(VALUE, numeric) + sum(
            not flag and cell != "" and column.count(cell) > 1
            for cell, column, flag in zip(cells, columns, is_numeric, strict=False)
        )
        n_words = _count(_WORD, numeric)
        is_row = n_fitting and n_words <= n_fitting and (not numeric or n_words < len(numeric))
        if is_row or (header and not numeric):
            break
        header = record
    return header


def is_comment(record: Record, width: int) -> bool:
    """Whether it is a title or a remark, in a table of that width."""
    if len(record.cells) != width and record.cells[0].startswith("#"):
        return True
    return width > 1 and record.n_filled == 1 and _count(_WORD, record.cells) == 1


def names_in(header: Record, rows: Sequence[Record]) -> list[str]:
    names = [_name(cell) for cell in header.cells]
    width = max((filled_width(row.cells) for row in rows), default=0)
    if names[0] == "#" and len(names) == width + 1:  # As NumPy writes a header.
        return names[1:]
    numbers = [str(number + 1) for number in range(len(rows))]
    if usual_width(rows) == width == len(names) + 1 and [row.cells[0] for row in rows] == numbers:
        return ["", *names]  # R gives its column of row numbers no field in the header.
    return names


def _count(pattern: re.Pattern[str], cells: Sequence[str]) -> int:
    return sum(pattern.fullmatch(cell) is not None for cell in cells)


def _name(cell: str) -> str:
    name = cell.strip().removeprefix("# ")
    return name[1:-1] if len(name) > 2 and name[0] == name[-1] == "'" else name
