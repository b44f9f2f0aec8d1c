"""Lines of text as Python's `csv` splits them."""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple


class Record(NamedTuple):
    cells: list[str]
    start: int  # Its lines are start:end, counting from 0.
    end: int

    @property
    def n_filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)


class Dialect(NamedTuple):
    separator: str
    skips_spaces: bool = True  # After a separator. A run of spaces then separates only once.

    def records(self, lines: Iterable[str], strict: bool = False) -> Iterator[Record]:
        """The records that are not empty."""
        reader = csv.reader(
            lines, delimiter=self.separator, skipinitialspace=self.skips_spaces, strict=strict
        )
        start = 0
        for cells in reader:
            if self == SPACES and cells[-1:] == [""]:
                cells.pop()
            if "".join(cells).strip():
                yield Record(cells, start, reader.line_num)
            start = reader.line_num


SPACES = Dialect(" ")
# In order of how seldom each separator is part of a cell.
DIALECTS = (*map(Dialect, "\t;|,"), SPACES, Dialect(" ", skips_spaces=False))


def usual_width(records: Sequence[Record]) -> int:
    widths = Counter(len(record.cells) for record in reversed(records))
    return max(widths, key=widths.__getitem__, default=0)


def filled_width(cells: Sequence[str]) -> int:
    """Up to the last cell that is not empty."""
    return next((end for end in range(len(cells), 0, -1) if cells[end - 1].strip()), 0)
