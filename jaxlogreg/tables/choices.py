"""Decides what each column holds, from all its rows, and learns how to encode it."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from operator import and_
from typing import NamedTuple, TypeVar

import numpy as np
import polars as pl

from jaxlogreg.resources.budget import check_room
from jaxlogreg.resources.threads import for_each
from jaxlogreg.tables import dates
from jaxlogreg.tables.batch import THREADED_ROWS, Batch
from jaxlogreg.tables.category import Category
from jaxlogreg.tables.cell_counts import CellCounts
from jaxlogreg.tables.cells import (
    MISSING,
    Parsed,
    as_text,
    has_words,
    is_date,
    parse_numbers,
)
from jaxlogreg.tables.distinct import Distinct
from jaxlogreg.tables.gathered import Gathered
from jaxlogreg.tables.identifiers import identifiers, sounds_like_one
from jaxlogreg.tables.moments import Moments
from jaxlogreg.tables.numeric import DATE_ORDERS, Date, Number, read_days, read_numbers
from jaxlogreg.text import counted, some

T = TypeVar("T")
_NEARLY_ALL = 0.95  # Text with this share of distinct values names rows, and describes none.
_FEW_NUMBERS = 12  # As in 0, 1, 2, 3+.
_FEW_WORDS = 5  # So few different words among many numbers are strays.
_TYPO_ROWS = 2
_CODE_SHARE = 0.2  # Whole numbers beside this many words are codes, as tickets are.
_SAMPLED_CELLS = 1000
_LEVEL_BYTES = 600  # As a distinct cell, as a level, as a term and in the solver.
_LEAST_CELLS = 5000  # That are kept of each column at first. They are enough to tell its kind.


class ColumnOptions(NamedTuple):
    """What the user has said of one column."""

    kind: str | None  # "numeric", "categorical", "dates" or "hashed".
    is_wanted: bool  # It was asked for by name, so it is never left out as an identifier.
    has_name: bool
    na_values: tuple[str, ...]
    day_first: bool | None
    bins: int | None  # Into which its cells have been hashed.


class Choice(NamedTuple):
    description: str
    column: Number | Category | None = None  # None leaves the column out.


Asked = Mapping[str, ColumnOptions]
_EMPTY = Choice("left out: it has no values")


def choose(rows: Gathered, asked: Asked) -> tuple[dict[str, Choice], Gathered]:
    """Also gives the rows, with plain numbers in each column of numbers or dates."""
    kinds = {name: each.kind or _kind_of_type(rows.types[name]) for name, each in asked.items()}
    rest = [name for name, kind in kinds.items() if kind not in ("numeric", "dates")]
    most = max(rows.workspace.budget.room / _LEVEL_BYTES / max(len(rest), 1), _LEAST_CELLS)
    counts = count_cells(rows, rest, most)
    unknown = [name for name in rest if kinds[name] is None]
    found = _for_each(lambda n: _kind_of_cells(counts[n], rows.decimal, asked[n]), unknown, counts)
    kinds |= zip(unknown, found, strict=True)

    def of_kind(*wanted: str) -> Asked:
        return {name: each for name, each in asked.items() if kinds[name] in wanted}

    choices = _categories(rows, of_kind("categorical", "hashed"), counts)
    numbers, rows = _numbers(rows, of_kind("numeric"))
    kinds |= {name: "dates" for name in of_kind("numeric") if name not in numbers}
    days, rows = _dates(rows, of_kind("dates"))
    choices |= numbers | days
    return {name: choices[name] for name in asked}, rows


def count_cells(rows: Gathered, names: Sequence[str], most: float) -> dict[str, CellCounts]:
    def of(batch: Batch, name: str) -> CellCounts:
        return CellCounts.of(batch.frame[name], rows.weights_in(batch))

    found = rows.surveyed(names, of, partial(CellCounts.merged, most=most))
    return {name: counts.settled(most) for name, counts in found.items()}


def _for_each(
    work: Callable[[str], T], names: Sequence[str], counts: Mapping[str, CellCounts]
) -> list[T]:
    return for_each(work, names, all(len(counts[name].cells) < THREADED_ROWS for name in names))


def _kind_of_type(dtype: pl.DataType) -> str | None:
    if is_date(dtype):
        return "dates"
    return "numeric" if dtype.is_numeric() else None


def _kind_of_cells(counts: CellCounts, decimal: str | None, asked: ColumnOptions) -> str:
    text = counts.text
    sample = (
        text
        if len(text) <= _SAMPLED_CELLS
        else text.filter(text.hash() < 2.0**64 * _SAMPLED_CELLS / len(text))
    )
    if dates.share_like_dates(sample) >= 0.5:
        return "dates"
    if sample is text and has_words(text, asked.na_values).all():
        return "categorical"
    is_possible = sample is text or parse_numbers(sample, decimal, asked.na_values).values.count()
    if is_possible and _are_measurements(
        parse_numbers(text, decimal, asked.na_values), counts.rows
    ):
        return "numeric"
    return "categorical"


def _are_measurements(parsed: Parsed, counts: np.ndarray) -> bool:
    """Whether distinct cells are numbers, in which case any words among them are faults."""
    numbers = parsed.values.drop_nulls()
    n_words, word_rows = len(parsed.strays), counts[parsed.strays].sum()
    number_rows = counts[parsed.values.is_not_null().to_numpy()].sum()
    if len(numbers) <= _FEW_NUMBERS:
        return bool(word_rows <= _TYPO_ROWS and word_rows < number_rows)
    share = _CODE_SHARE if (numbers == numbers.floor()).all() else 1
    return bool(
        n_words <= max(_FEW_WORDS, share * len(numbers)) or word_rows <= share * number_rows
    )


def _numbers(rows: Gathered, asked: Asked) -> tuple[dict[str, Choice], Gathered]:
    """Columns that turn out to be dates get no choice."""

    def read(batch: Batch, name: str) -> np.ndarray:
        return read_numbers(batch, name, asked[name].na_values, asked[name].kind == "numeric")

    rows = rows.rewritten([name for name in asked if not rows.types[name].is_numeric()], read)
    moments = _moments(rows, [*asked])
    suspects = {
        name: moments[name].n_present
        for name, each in asked.items()
        if moments[name].n_present and not each.is_wanted
        if not each.has_name or sounds_like_one(name)
    }
    choices = dict.fromkeys(identifiers(rows, suspects), Choice("left out: an identifier"))
    choices |= {name: _EMPTY for name in asked if not moments[name].n_present}
    in_range = [
        name
        for name, each in moments.items()
        if name not in choices and asked[name].kind is None
        if each.low >= 19000101 and each.high <= 20991231
    ]
    are_dates = rows.surveyed(in_range, _are_compact_dates, and_)
    for name, each in moments.items():
        if name not in choices and not are_dates.get(name):
            number = Number.learnt(name, each, words_are_missing=asked[name].kind == "numeric")
            choices[name] = Choice("number" + _filling(each), number)
    return choices, rows


def _are_compact_dates(batch: Batch, name: str) -> bool:
    """As 20240131. Other numbers of that size would soon show a 13th month or a 32nd day."""
    return dates.parse_dates(as_text(batch.frame[name].unique()), None, ())[0].is_clean


def _dates(rows: Gathered, asked: Asked) -> tuple[dict[str, Choice], Gathered]:
    def evidence(batch: Batch, name: str) -> tuple[bool | None, np.ndarray]:
        text = Distinct.of(batch.frame[name]).text
        return dates.shown_order(text, asked[name].na_values), dates.sides_of_the_century_mark(text)

    orders = {name: each.day_first for name, each in asked.items()}
    written = [name for name in asked if rows.types[name] == pl.String]
    found = rows.surveyed(
        written, evidence, lambda a, b: (b[0] if a[0] is None else a[0], a[1] | b[1])
    )
    for name, (order, sides) in found.items():
        dates.check_centuries(name, sides)
        orders[name] = order if orders[name] is None else orders[name]
    rows = rows.rewritten(
        [*asked], lambda batch, name: read_days(batch, name, asked[name].na_values, orders[name])
    )
    return {
        name: Choice(
            f"date{DATE_ORDERS[orders[name]]}, as days since 1970{_filling(each)}",
            Date.learnt(name, each, day_first=orders[name]),
        )
        if each.n_present
        else _EMPTY
        for name, each in _moments(rows, [*asked]).items()
    }, rows


def _moments(rows: Gathered, names: Sequence[str]) -> dict[str, Moments]:
    def of(batch: Batch, name: str) -> Moments:
        return Moments.of(read_numbers(batch, name, ()), rows.weights_in(batch))

    return rows.surveyed(names, of, Moments.merged)


def _filling(moments: Moments) -> str:
    n_missing = moments.n_missing
    return f"; {n_missing:,} missing, filled with the mean and marked" if n_missing else ""


def _categories(rows: Gathered, asked: Asked, counts: dict[str, CellCounts]) -> dict[str, Choice]:
    def clean(counts: dict[str, CellCounts]) -> dict[str, CellCounts]:
        found = _for_each(lambda n: counts[n].cleaned(asked[n].na_values), [*counts], counts)
        return dict(zip(counts, found, strict=True))

    counts = clean({name: counts[name] for name in asked})
    choices = {name: out for name in asked if (out := _left_out(counts[name], asked[name]))}
    used = [name for name in asked if name not in choices]
    n_levels = {name: len(counts[name].cells) / counts[name].share for name in used}
    if used:
        largest, room = max(used, key=n_levels.__getitem__), rows.workspace.budget.room
        n_large = sum(count > _LEAST_CELLS for count in n_levels.values())
        bins = int(room / _LEVEL_BYTES / (n_large + 1))
        what = f"Column {largest!r} has about {n_levels[largest]:,.0f} levels. All the levels"
        advice = f"list the columns with many in --hashed, with --hash-bins {bins}"
        check_room(what, _LEVEL_BYTES * sum(n_levels.values()), room, advice)
    counts |= clean(count_cells(rows, [name for name in used if counts[name].share < 1], math.inf))
    found = _for_each(lambda name: _category(name, counts[name], asked[name]), used, counts)
    return choices | dict(zip(used, found, strict=True))


def _left_out(counts: CellCounts, asked: ColumnOptions) -> Choice | None:
    if (n_rows := counts.n_rows - counts.n_missing) == 0:
        return _EMPTY
    n_cells = min(round(counts.text.count() / counts.share), n_rows)
    if asked.is_wanted or n_cells <= _FEW_WORDS or n_cells < _NEARLY_ALL * n_rows:
        return None
    about = "about " * (counts.share < 1)
    return Choice(f"left out: text with {about}{n_cells:,} distinct values in {n_rows:,} rows")


def _category(name: str, counts: CellCounts, asked: ColumnOptions) -> Choice:
    category = Category.learnt(name, counts)
    levels = [level for level in category.levels if level != MISSING]
    remarks = [f"category of {counted(len(levels), 'level')} ({some(levels, 3)})"]
    if asked.bins is not None:
        category = replace(category, bins=asked.bins)
        remarks = [f"category, hashed into {len(levels):,} of {asked.bins:,} bins"]
    n_numbers = pl.Series(levels).cast(pl.Float64, strict=False).count()
    if asked.kind is None and 2 * n_numbers > len(levels):
        remarks.append(f"{n_numbers:,} of them are numbers")
    if category.has_missing:
        remarks.append(f"{counts.n_missing:,} missing, as a further level")
    return Choice("; ".join(remarks), category)
