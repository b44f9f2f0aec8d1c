"""Finds columns of numbers that only name their rows."""

import re
from collections.abc import Mapping

import numpy as np
import polars as pl

from jaxlogreg.tables.batch import Batch
from jaxlogreg.tables.gathered import Gathered

_TRIAL_CELLS = 1000
_COMPARED = 1 << 18  # Of more values than this, those with a low hash are compared across batches.
_NAME = re.compile(
    r"(^|.* )(id|key|guid|uuid|index|idx|row|no|nr|num|number)$|(id|unnamed|row|index level) .*"
    r"|(row|user|customer|cust|client|record|order|patient|member|account)(id|names?|num|number)$|#"
)


def sounds_like_one(name: str) -> bool:
    words = re.sub(r"[^\w#]+|_|(?<=[a-z])(?=[A-Z])", " ", name).strip().casefold()
    return _NAME.fullmatch(words) is not None


def identifiers(rows: Gathered, counts: Mapping[str, int]) -> list[str]:
    """Those of the columns, which have these counts of values, that are distinct whole numbers."""

    def sampled(batch: Batch, name: str) -> list[np.ndarray] | None:
        values = batch.frame[name].cast(pl.Float64).fill_nan(None).drop_nulls()
        if not (
            _are_distinct(values.head(_TRIAL_CELLS).to_numpy()) and _are_distinct(values.to_numpy())
        ):
            return None
        return [values.filter(values.hash() <= 2.0**64 * _COMPARED / counts[name]).to_numpy()]

    found: dict[str, list[np.ndarray] | None] = rows.surveyed(
        [*counts], sampled, lambda first, second: first and second and first + second
    )
    return [name for name, each in found.items() if each and _are_distinct(np.concatenate(each))]


def _are_distinct(values: np.ndarray) -> bool:
    if len(values) == 0 or (values != np.floor(values)).any():
        return len(values) == 0
    ordered = np.sort(values)
    # Past 2^53, up to this many neighbouring identifiers are rounded to the same number.
    run = int(min(np.spacing(np.abs(ordered[[0, -1]]).max()) * 1.5, len(ordered))) or 1
    return bool((ordered[run:] > ordered[:-run]).all())
