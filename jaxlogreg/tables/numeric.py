"""Columns that become one number: numbers and dates."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl

from jaxlogreg.tables.batch import Batch
from jaxlogreg.tables.cells import (
    MISSING,
    as_text,
    is_date,
    is_plain_number,
    parse_numbers,
    without_markers,
)
from jaxlogreg.tables.dates import as_days, check_centuries, parse_dates, sides_of_the_century_mark
from jaxlogreg.tables.distinct import Distinct
from jaxlogreg.tables.moments import Moments

DATE_ORDERS = {True: " with the day first", False: " with the month first", None: ""}
_NUMBERS = {".": "number with a decimal point", ",": "number with a decimal comma", None: "number"}


@dataclass(frozen=True)
class Number:
    """A missing value is filled with `mean`. If training had any, a second term marks them."""

    name: str
    mean: float | None = None  # None refuses a missing value.
    deviation: float = 1.0  # Once filled.
    missing_share: float = 0.0
    words_are_missing: bool = False

    @classmethod
    def learnt(cls, name: str, moments: Moments, **settings: Any) -> Self:
        missing_share = moments.missing_weight / (moments.missing_weight + moments.weight)
        deviation = moments.deviation * math.sqrt(1 - missing_share)
        mean = min(max(moments.mean, moments.low), moments.high)
        return cls(name, mean, deviation or 1.0, missing_share, **settings)

    @property
    def terms(self) -> list[str]:
        return [self.name, f"{self.name}={MISSING}"] if self.missing_share else [self.name]

    def read(self, batch: Batch, na_values: Sequence[str]) -> np.ndarray:
        values = read_numbers(batch, self.name, na_values, self.words_are_missing)
        if self.mean is None and (is_missing := np.isnan(values)).any():
            problem = ", and a model that was fitted on arrays cannot fill it."
            raise batch.refusal(self.name, int(is_missing.argmax()), problem)
        return values

    def vectors(self, values: np.ndarray) -> tuple[list[np.ndarray], int]:
        """One for each term, and the number of missing values that no term marks."""
        is_missing = np.isnan(values)
        if n_missing := int(np.count_nonzero(is_missing)):
            values = np.where(is_missing, np.float64(self.mean), values)
        return ([values, is_missing], 0) if self.missing_share else ([values], n_missing)


@dataclass(frozen=True)
class Date(Number):
    """Days since 1970-01-01."""

    day_first: bool | None = None

    def read(self, batch: Batch, na_values: Sequence[str]) -> np.ndarray:
        return read_days(batch, self.name, na_values, self.day_first)


def typed_numbers(column: pl.Series, na_values: Sequence[str]) -> pl.Series | None:
    """Float64, if the column's own type is a number or a length of time. Those are in seconds."""
    if column.dtype == pl.Time:
        column = column.cast(pl.Int64) / 1e9
    elif isinstance(column.dtype, pl.Duration):
        column = column.dt.total_microseconds() / 1e6
    return (
        without_markers(column.cast(pl.Float64), na_values) if column.dtype.is_numeric() else None
    )


def read_numbers(
    batch: Batch, name: str, na_values: Sequence[str], words_are_missing: bool = False
) -> np.ndarray:
    """With NaN for no value. Plain numbers keep their type, and are not copied."""
    column = batch.frame[name]
    if column.dtype == pl.Boolean:
        return column.cast(pl.UInt8).to_numpy()
    is_plain = is_plain_number(column.dtype) and not na_values
    if (values := column if is_plain else typed_numbers(column, na_values)) is None:
        values, strays, doubtful = parse_numbers(as_text(column), batch.decimal, na_values)
        if len(strays) and not words_are_missing:
            raise batch.refusal(
                name, int(strays[0]), _stray_advice(strays, _NUMBERS[batch.decimal])
            )
        if len(doubtful):
            problem = ", which has either decimals or thousands. Give --decimal . or --decimal ,"
            raise batch.refusal(name, int(doubtful[0]), problem)
    if (is_infinite := np.isinf(numbers := values.to_numpy())).any():
        problem = ". Numbers must be finite: correct it, or give --na-values inf,-inf."
        raise batch.refusal(name, int(is_infinite.argmax()), problem)
    return numbers


def read_complete(batch: Batch, name: str) -> np.ndarray:
    """Weights or offsets."""
    values = read_numbers(batch, name, ())
    if (is_missing := np.isnan(values)).any():
        raise batch.refusal(name, int(is_missing.argmax()), ", where every row needs one.")
    return values.astype(np.float64, copy=False)


def read_weights(batch: Batch, name: str) -> np.ndarray:
    weights = read_complete(batch, name)
    if (weights < 0).any():
        raise batch.refusal(name, int((weights < 0).argmax()), ". A weight cannot be negative.")
    return weights


def read_days(
    batch: Batch, name: str, na_values: Sequence[str], day_first: bool | None
) -> np.ndarray:
    column = batch.frame[name]
    if is_date(column.dtype):
        return as_days(column).to_numpy()
    distinct = Distinct.of(column)
    check_centuries(name, sides_of_the_century_mark(distinct.text))
    parsed, day_first = parse_dates(distinct.text, day_first, na_values)
    values, strays, doubtful = distinct.spread(parsed)
    if len(strays):
        raise batch.refusal(
            name, int(strays[0]), _stray_advice(strays, f"date{DATE_ORDERS[day_first]}")
        )
    if len(doubtful):
        problem = (
            ", in which day and month could be either way. Give --day-first or --no-day-first."
        )
        raise batch.refusal(name, int(doubtful[0]), problem)
    return values.to_numpy()


def _stray_advice(strays: np.ndarray, kind: str) -> str:
    others = "is 1 more cell" if len(strays) == 2 else f"are {len(strays) - 1:,} more cells"
    more = f", nor {others}" if len(strays) > 1 else ""
    return (
        f", which is not a {kind}{more}. Correct it, or list it in --na-values if it means no "
        "value. If the column holds categories, train with it in --categorical."
    )
