"""Incomplete rows: finds them, and leaves them out."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from jaxlogreg.tables.batch import Batch
from jaxlogreg.tables.category import Category
from jaxlogreg.tables.cells import cleaned
from jaxlogreg.tables.distinct import Distinct
from jaxlogreg.tables.encoder import Column
from jaxlogreg.tables.gathered import Gathered
from jaxlogreg.text import some


def has_gaps(column: Column) -> bool:
    """In its training rows."""
    return column.has_missing if isinstance(column, Category) else column.missing_share > 0


def are_complete(batch: Batch, columns: Sequence[Column], na_values: Sequence[str]) -> np.ndarray:
    found = np.ones(batch.n_rows, bool)
    for column in columns:
        if isinstance(column, Category):
            distinct = Distinct.of(batch.frame[column.name])
            found &= cleaned(distinct.text, na_values).is_not_null().to_numpy()[distinct.of_row]
        else:
            found &= ~np.isnan(column.read(batch, na_values))
    return found


def count_incomplete(rows: Gathered, columns: Sequence[Column], na_values: Sequence[str]) -> int:
    batches = rows.batches([column.name for column in columns])
    return batches.folded(lambda batch: int((~are_complete(batch, columns, na_values)).sum()))


def complete_rows(rows: Gathered, columns: Sequence[Column], na_values: Sequence[str]) -> Gathered:
    test = partial(are_complete, columns=columns, na_values=na_values)
    return rows.where([column.name for column in columns], test)


def named(columns: Sequence[Column]) -> str:
    return some([repr(column.name) for column in columns], 5)
