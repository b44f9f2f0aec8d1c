"""The target column: its labels, and which rows have which."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from jaxlogreg.inputs.labels import (
    MOST_DISTINCT,
    Labels,
    about_measure,
    are_shares,
    check_classes,
    labels_for,
    meaning,
    share_classes,
)
from jaxlogreg.tables.batch import Batch
from jaxlogreg.tables.category import Category
from jaxlogreg.tables.cells import MISSING, cleaned, parse_numbers
from jaxlogreg.tables.choices import count_cells
from jaxlogreg.tables.distinct import Distinct
from jaxlogreg.tables.gathered import Gathered
from jaxlogreg.tables.numeric import read_numbers
from jaxlogreg.text import some

_NO_LABEL, _OTHER = -1, -2
# A third label may be a slip if it has so few rows, or such a share of the second class's.
_SLIP_ROWS, _SLIP_SHARE = 2, 1e-3
_LEAST_ROWS = 10  # With fewer in the second class, every label is rare.


class Labelled(NamedTuple):
    labels: Labels  # Of the rows that have one.
    has_label: np.ndarray


def learn_labels(
    rows: Gathered, name: str, positive: Any, na_values: Sequence[str], is_vouched_for: bool
) -> tuple[np.ndarray, Gathered, int]:
    """The classes, the rows that have a label, and how many have none.

    The target's column then holds the values of `Labels`. With weights, proportions will do.
    `is_vouched_for` allows classes that look like slips.
    """
    (counts,) = count_cells(replace(rows, weight=None), [name], MOST_DISTINCT).values()
    counts = counts._replace(cells=counts.cells.head(MOST_DISTINCT))
    if rows.weight is not None and _are_shares(counts.text, rows.decimal, na_values):
        classes = share_classes(positive)

        def read(batch: Batch, name: str) -> Any:
            return _read_shares(batch, name, na_values)

    else:
        category = Category.learnt(name, counts.cleaned(na_values))
        labels = _classes(rows, category, positive, is_vouched_for)
        if not is_vouched_for:
            if doubt := about_measure(labels.classes):
                raise ValueError(f"{doubt} If that is meant, list the target in --categorical.")
            _refuse_slip(rows, category, na_values)
        classes, values = labels.classes, pl.Series(labels.values).extend_constant(None, 1)

        def read(batch: Batch, name: str) -> Any:
            distinct = Distinct.of(batch.frame[name])
            return values[category.codes(distinct, na_values)][distinct.of_row]

    def has_label(batch: Batch) -> np.ndarray:
        column = batch.frame[name]
        return (
            column.is_not_nan().fill_null(False)
            if column.dtype.is_float()
            else column.is_not_null()
        ).to_numpy()

    rows = rows.rewritten([name], read)
    n_unlabelled = rows.batches([name]).folded(lambda batch: int((~has_label(batch)).sum()))
    return classes, rows.where([name], has_label) if n_unlabelled else rows, n_unlabelled


def _classes(rows: Gathered, category: Category, positive: Any, is_vouched_for: bool) -> Labels:
    """The label of each level, but for the level of no value."""
    spellings = pl.Series([level for level in category.levels if level != MISSING], dtype=pl.String)
    if len(spellings) == 0:
        raise ValueError(f"The target {category.name!r} has no values.")
    typed = _typed(spellings, rows.types[category.name])
    numbers = parse_numbers(spellings, rows.decimal).values
    is_measure = (
        not numbers.has_nulls() and (numbers != numbers.floor()).any() and not is_vouched_for
    )
    n_rows = int(sum(category.counts[: len(spellings)]))
    check_classes(numbers.to_list() if is_measure else typed.tolist(), n_rows)
    return labels_for(typed, positive)


def match_labels(
    batch: Batch, name: str, classes: np.ndarray, na_values: Sequence[str], is_weighted: bool
) -> Labelled:
    """For rows that a model is tested on, whose labels must be the model's."""
    distinct = Distinct.of(batch.frame[name])
    if is_weighted and len(classes) == 2 and _are_shares(distinct.text, batch.decimal, na_values):
        has_label = ~np.isnan(shares := _read_shares(batch, name, na_values))
        return Labelled(Labels(share_classes(classes[-1]), shares[has_label]), has_label)
    known = {meaning(label): index for index, label in enumerate(classes.tolist())}

    def position(cell: str | None) -> int:
        if cell is None:
            return _NO_LABEL
        # Files in C4.5's format, as at UCI, may end each row with a full stop.
        return known.get(meaning(cell), known.get(meaning(cell.removesuffix(".")), _OTHER))

    found = np.array([*map(position, cleaned(distinct.text, na_values))], np.int32)[distinct.of_row]
    if (found == _OTHER).any():
        problem = (
            f", which is not one of the model's labels: {some([*map(repr, classes.tolist())], 6)}."
        )
        raise batch.refusal(name, int((found == _OTHER).argmax()), problem)
    values = found[found != _NO_LABEL]
    return Labelled(
        Labels(classes, values if len(classes) > 2 else values == 1), found != _NO_LABEL
    )


def _are_shares(text: pl.Series, decimal: str | None, na_values: Sequence[str]) -> bool:
    parsed = parse_numbers(text, decimal, na_values)
    return not len(parsed.strays) and are_shares(parsed.values.fill_null(0).to_numpy())


def _read_shares(batch: Batch, name: str, na_values: Sequence[str]) -> np.ndarray:
    shares = read_numbers(batch, name, na_values).astype(np.float64)
    if (is_outside := (shares < 0) | (shares > 1)).any():
        raise batch.refusal(name, int(is_outside.argmax()), ", among proportions between 0 and 1.")
    return shares


def _typed(spellings: pl.Series, dtype: pl.DataType) -> np.ndarray:
    """The labels in the column's own type. Text is a number only if it would read back the same."""
    if dtype == pl.Boolean:
        return (spellings == "True").to_numpy()
    if dtype.is_integer() or dtype.is_float():
        return spellings.cast(dtype).to_numpy()
    for number in (pl.Int64, pl.Float64):
        values = spellings.cast(number, strict=False)
        if values.cast(pl.String).equals(spellings):
            return values.to_numpy()
    return np.array(spellings.to_list(), dtype=object)


def _refuse_slip(rows: Gathered, category: Category, na_values: Sequence[str]) -> None:
    """A mistyped label, or a header that is repeated, must not quietly become one more class."""
    counts = np.array(category.counts[:-1] if category.has_missing else category.counts)
    rarest, second = int(counts.argmin()), np.sort(counts)[-2]
    is_rare = second >= _LEAST_ROWS and counts[rarest] <= max(_SLIP_ROWS, _SLIP_SHARE * second)

    def refuse(batch: Batch) -> None:
        distinct = Distinct.of(batch.frame[category.name])
        is_slip = category.codes(distinct, na_values) == rarest
        for row in distinct.rows_with(np.flatnonzero(is_slip)):
            raise batch.refusal(
                category.name,
                int(row),
                f", a label that only {counts[rarest]:,} of {counts.sum():,} rows have. Correct "
                "it; or if it is a class of its own, list the target in --categorical.",
            )

    if len(counts) > 2 and is_rare:
        rows.batches([category.name]).each(refuse)
