"""Dates in their usual spellings, as days since 1970."""

from collections.abc import Sequence
from itertools import product

import numpy as np
import polars as pl

from jaxlogreg.tables.cells import NO_NUMBER, Parsed, cleaned, evaluated

_PLAIN = [
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d", "%d.%m.%Y", "%d.%m.%y"),
    *("%d %B %Y", "%d-%B-%Y", "%d-%B-%y", "%d %B %y", "%d%B%Y", "%B %d, %Y", "%B %d %Y"),
]
_DAY_FIRST = [f"%d{mark}%m{mark}{year}" for mark in "/-" for year in ("%Y", "%y")]
_MONTH_FIRST = [f"%m{mark}%d{mark}{year}" for mark in "/-" for year in ("%Y", "%y")]
_TIMES = [
    *("", " %H:%M", " %H:%M:%S%.f", "T%H:%M", "T%H:%M:%S%.f", " %I:%M %p", " %I:%M:%S %p"),
    *("T%H:%M:%S%.f%#z", " %H:%M:%S%.f%#z", " %H:%M:%S%.f UTC"),
]
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_SHAPE = (
    r"(?i)^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/]\d\d?[-/]\d\d(\d\d)?|\d\d?\.\d\d?\.\d{4}"
    rf"|\d\d\.\d\d\.\d\d|(19|20)\d{{6}}|\d\d?[- ]?{_MONTH}[- ]?\d\d(\d\d)?"
    rf"|{_MONTH} \d\d?,? \d{{4}})([ t]\d\d?:\d\d.*)?$"
)
_SHORT_YEAR = r"^\d\d?[-/. ]\w+[-/. ](\d\d)(?:$|[ T])"
_FIRST_SHORT_YEAR = 1940  # Two digits stand for one of the hundred years from here.
_TWO_WAYS = r"^\d\d?[-/]\d\d?[-/]"
_EARLIEST = -354_285  # The year 1000. An earlier one is a day or a two-digit year, misread.
_MOST_FAILURES = 3  # Cells that look like dates and are none, before the rest are given up.
_MICROSECONDS = 86_400e6


def share_like_dates(text: pl.Series) -> float:
    if not evaluated(text, pl.first().str.strip_chars().str.contains(_SHAPE).any()).item():
        return 0.0
    present = cleaned(text, NO_NUMBER).drop_nulls()
    return int(present.str.contains(_SHAPE).sum()) / max(len(present), 1)


def as_days(column: pl.Series) -> pl.Series:
    """From a column of dates or times. A time with a zone is taken in UTC."""
    return column.dt.epoch("us") / _MICROSECONDS


def parse_dates(
    text: pl.Series, day_first: bool | None, na_values: Sequence[str]
) -> tuple[Parsed, bool | None]:
    """The days, and whether the day came first. With `day_first` unknown, the cells decide."""
    text = cleaned(text, [*NO_NUMBER, *na_values])
    if day_first is not None or not text.str.contains(_TWO_WAYS).any():
        return _parsed(text, _MONTH_FIRST if day_first is False else _DAY_FIRST), day_first
    by_day, by_month = _parsed(text, _DAY_FIRST), _parsed(text, _MONTH_FIRST)
    if len(by_day.strays) == len(by_month.strays):
        differing = (by_day.values != by_month.values).arg_true().to_numpy()
        return by_day._replace(doubtful=differing), None
    return (by_day, True) if len(by_day.strays) < len(by_month.strays) else (by_month, False)


def shown_order(text: pl.Series, na_values: Sequence[str]) -> bool | None:
    """Whether the day comes first, if the cells show it."""
    return parse_dates(_year_last(text), None, na_values)[1]


def sides_of_the_century_mark(text: pl.Series) -> np.ndarray:
    """Whether some two-digit years are in the late thirties, and whether in the early forties."""
    after = _year_last(text).str.extract(_SHORT_YEAR).cast(pl.Int32) - _FIRST_SHORT_YEAR % 100
    return np.array([after.is_between(-4, -1).any(), after.is_between(0, 3).any()])


def _year_last(text: pl.Series) -> pl.Series:
    return text.filter(text.str.contains(r"^\s*[0-9]{1,2}[-/. ]")).str.strip_chars()


def check_centuries(name: str, sides: np.ndarray) -> None:
    if sides.all():
        raise ValueError(
            f"Column {name!r} has two-digit years on both sides of 40, so their centuries are "
            "unclear. Write the years in full."
        )


def _parsed(text: pl.Series, dates: list[str]) -> Parsed:
    """The first cell still unread picks the next format, so a column may mix several."""
    formats = [date + time for time, date in product(_TIMES, _PLAIN + dates)]
    days = pl.Series(dtype=pl.Float64).extend_constant(None, len(text))
    rest, failures = text.str.contains(_SHAPE).arg_true().to_numpy(), 0
    while len(rest) and failures < _MOST_FAILURES:
        first = text[rest[:1]]
        if fitting := next((each for each in formats if _days(first, each).count()), None):
            found = _days(text[rest], fitting)
            days, rest = days.scatter(rest, found), rest[found.is_null().to_numpy()]
        else:
            rest, failures = rest[1:], failures + 1
    return Parsed(days, np.flatnonzero((days.is_null() & text.is_not_null()).to_numpy()))


def _days(text: pl.Series, format: str) -> pl.Series:
    times = text.str.to_datetime(format, time_unit="us", strict=False)
    if "%y" in format:
        is_late = (times.dt.year() >= _FIRST_SHORT_YEAR + 100).fill_null(False)
        times = times.dt.offset_by("-100y").zip_with(is_late, times)
    days = as_days(times)
    return days.set((days < _EARLIEST).fill_null(False), None)
