"""What cells hold: nothing, text, or a number in one of its spellings."""

import math
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

import numpy as np
import polars as pl

MISSING = "(missing)"
_NO_VALUE = ["", "?", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "\\n", MISSING]
# Each of these could be a category's level, but none could be a number or a date.
NO_NUMBER = ["none", "-", "--", "\u2013", "\u2014", ".", "n.a.", "#div/0!", "#value!", "#num!"]
OTHER_MARK = {".": ",", ",": "."}
_GROUPED = r"^[+-]?[1-9]\d{0,2}((,\d{2,3})*,\d{3}|([ \u00a0\u202f'\u2019]\d{3})+)(\.\d*)?$"
VALUE = re.compile(r"[\s(+$€£\u2212-]*\.?\d[\d\s.,:/%$€)eETZ+-]*")  # A number or a date.
_PLAIN_NUMBERS = {
    *(pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64),
    *(pl.Float32, pl.Float64),
}
_STRIPPED = pl.first().str.strip_chars()
_FOLDED = _STRIPPED.str.normalize("NFC").str.to_uppercase().str.to_lowercase()
_KEY = _FOLDED.str.replace(r"^([+-]?\d+)(\.0+|,0)$", "${1}")
_FEW_CELLS = 300
_WORDY = r"[a-df-zA-DF-Z]"  # No number has such a letter, but for infinity and NaN.
_VOTING_CELLS = 5000
_ONE_GROUP = r"^\D*[1-9]\d{0,2}[.,]\d{3}\D*$"


def as_text(column: pl.Series) -> pl.Series:
    """Cells of any type as people spell them: 2.0 is `2`, and a boolean is `True`."""
    if column.dtype == pl.Boolean:
        return column.cast(pl.String).str.to_titlecase()
    if column.dtype.is_float():
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if isinstance(column.dtype, pl.Duration | pl.Time):
        return column.dt.to_string()
    return column.cast(pl.String)


def is_text(column: pl.Series) -> bool:
    return isinstance(column.dtype, pl.String | pl.Categorical | pl.Enum)


def is_plain_number(dtype: pl.DataType) -> bool:
    """Whether NumPy has the same type."""
    return dtype in _PLAIN_NUMBERS


def is_date(dtype: pl.DataType) -> bool:
    return isinstance(dtype, pl.Date | pl.Datetime)


def keys(text: pl.Series) -> pl.Series:
    """Equal for cells that differ only in letter case, surrounding spaces or a final `.0`."""
    return evaluated(text, _KEY)


def cleaned(text: pl.Series, na_values: Sequence[str]) -> pl.Series:
    """Without surrounding spaces, and with null for each way of saying that there is no value."""
    markers = _markers(tuple(na_values))
    if len(text) <= _FEW_CELLS:
        return evaluated(text, markers.removed)
    rows = _true_rows(evaluated(text := text.str.strip_chars(), markers.may_be))  # Keys are slow.
    return text.scatter(rows[evaluated(text[rows], markers.is_one).to_numpy()], None)


def evaluated(cells: pl.Series, expression: pl.Expr) -> pl.Series:
    """Of `pl.first()`. On a few cells, a chain of a Series' own methods takes a query for each."""
    return cells.to_frame().select_seq(expression).to_series().alias(cells.name)


class _Markers(NamedTuple):
    """Expressions of a cell, about the ways of saying that there is no value."""

    is_one: pl.Expr
    may_be: pl.Expr  # It is short enough.
    removed: pl.Expr
    is_other_word: pl.Expr


@lru_cache(maxsize=16)
def _markers(na_values: tuple[str, ...]) -> _Markers:
    markers = _NO_VALUE + keys(pl.Series(na_values, dtype=pl.String)).to_list()
    # Only the key of a number can be much shorter than its cell.
    longest = math.inf if re.search(r"\d", "".join(markers)) else max(map(len, markers)) + 4
    cell, is_one = pl.first(), _KEY.is_in(markers)
    is_word = cell.str.contains(_WORDY) & ~cell.str.contains("(?i)inf|nan") & ~is_one
    removed = pl.when(is_one).then(None).otherwise(_STRIPPED)
    return _Markers(is_one, cell.str.len_chars() <= longest, removed, is_word.fill_null(False))


class Parsed(NamedTuple):
    values: pl.Series  # Float64, and null where a cell is missing or stray.
    strays: np.ndarray  # The cells that are neither a value nor missing.
    doubtful: np.ndarray = np.empty(0, int)  # The cells that could be read in two ways.

    @property
    def is_clean(self) -> bool:
        return len(self.strays) == 0 and len(self.doubtful) == 0


def decimal_mark(cells: Iterable[str], separator: str | None, usual: str | None) -> str | None:
    """The mark that more of a table's cells need, or else `usual`. None if that leaves a doubt."""
    marked = (cell for cell in cells if ("," in cell or "." in cell) and VALUE.fullmatch(cell))
    text = pl.Series(list(islice(marked, _VOTING_CELLS)), dtype=pl.String)
    by_point, by_comma = (len(text) and len(parse_with_mark(text, mark).strays) for mark in ".,")
    if by_point != by_comma:
        return "." if by_point < by_comma else ","
    if separator == ",":
        return "."
    return usual or (None if separator == ";" or text.str.contains(",").any() else ".")


def has_words(text: pl.Series, na_values: Sequence[str]) -> np.ndarray:
    """A quick test for cells that are sure to be neither a number nor missing."""
    return evaluated(text, _markers((*NO_NUMBER, *na_values)).is_other_word).to_numpy()


def parse_numbers(text: pl.Series, decimal: str | None, na_values: Sequence[str] = ()) -> Parsed:
    """Read with the table's `decimal` mark. A column may have the other, if no cell is in doubt."""
    parsed = parse_with_mark(text, decimal or ".", na_values)
    if (decimal and not len(parsed.strays)) or not text.str.contains("[.,]").any():
        return parsed
    other = parse_with_mark(text, OTHER_MARK[decimal or "."], na_values)
    doubtful = _true_rows(text.str.contains(_ONE_GROUP))
    if decimal is not None:
        return parsed if len(other.strays) or len(doubtful) else other
    if len(parsed.strays) == len(other.strays):
        return parsed._replace(doubtful=doubtful)
    return min(parsed, other, key=lambda each: len(each.strays))


def parse_with_mark(text: pl.Series, mark: str, na_values: Sequence[str] = ()) -> Parsed:
    """Each step takes only the cells that the cheaper ones have left."""
    pointed = text if mark == "." else text.str.replace_many(OTHER_MARK)
    values = pointed.cast(pl.Float64, strict=False)
    rest = np.empty(0, int)
    if values.null_count() > text.null_count():
        rest = _true_rows(values.is_null() & text.is_not_null())
        for step in (_padded, _formatted):
            if len(rest) and (found := step(pointed[rest])).count():
                values, rest = values.scatter(rest, found), rest[found.is_null().to_numpy()]
        rest = rest[cleaned(text[rest], [*NO_NUMBER, *na_values]).is_not_null().to_numpy()]
    return Parsed(without_markers(values, na_values), rest)


def without_markers(values: pl.Series, na_values: Sequence[str]) -> pl.Series:
    """With null for NaN, and for any number that stands for a missing value, such as -999."""
    values = values.fill_nan(None) if values.is_nan().any() else values
    if not na_values:
        return values
    markers = pl.Series(na_values).cast(pl.Float64, strict=False).drop_nulls()
    return values.set(values.is_in(markers.to_list()).fill_null(False), None)


def _padded(text: pl.Series) -> pl.Series:
    return text.str.strip_chars().cast(pl.Float64, strict=False)


def _formatted(text: pl.Series) -> pl.Series:
    """Numbers as spreadsheets show them: $1,200.50, (30), 12 %."""
    bare = pl.first().str.replace_all(r"\s*[\p{Sc}%]\s*", "").str.strip_chars()
    bare = bare.str.replace(r"^\((.+)\)$|^\u2212(.+)|^([^-]+)-$", "-${1}${2}${3}")
    ungrouped = bare.str.replace_all(r"[^\d.+-]", "")
    plain = pl.when(bare.str.contains(_GROUPED)).then(ungrouped).otherwise(bare)
    unit = pl.when(pl.first().str.contains(r"%[\s)]*$")).then(100).otherwise(1)
    return text.to_frame().select(plain.cast(pl.Float64, strict=False) / unit).to_series()


def _true_rows(mask: pl.Series) -> np.ndarray:
    return mask.arg_true().to_numpy()
