"""A model's predictions for new data, as data frames."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from numbers import Integral
from typing import Any

import polars as pl

from jaxlogreg.core.family import probabilities
from jaxlogreg.models.contributions import contribution_columns
from jaxlogreg.models.model import Model
from jaxlogreg.models.new_data import NewData, refuse_lost_offset
from jaxlogreg.rows.block import Block
from jaxlogreg.rows.logits import block_outputs


def predictions(
    model: Model, data: Any, keep: Sequence[Any], n_contributions: int, reading: Mapping[str, Any]
) -> Iterator[pl.DataFrame]:
    if not callable(data):
        refuse_lost_offset(model)
    return NewData(model, data, reading, keep).results(partial(predicted, model, n_contributions))


def predicted(
    model: Model, n_contributions: int, block: Block, kept: dict[str, pl.Series]
) -> pl.DataFrame:
    """The `kept` columns, then `probability` and `prediction`, and then any contributions.

    With three or more classes, `probability` is the predicted one's, and each class's follows.
    """
    if not isinstance(n_contributions, Integral) or n_contributions < 0:
        raise ValueError(f"The number of contributions must be a count, not {n_contributions!r}.")
    labels = model.classes.tolist()
    p = block_outputs(model.params, block, model.columns, probabilities)
    positions = model.positions_for(p)
    columns: dict[str, Any] = {
        "probability": p.max(axis=1) if model.is_multinomial else p,
        "prediction": pl.Series(labels, strict=False)[positions],
    }
    if model.is_multinomial:
        columns |= {f"probability={label}": p[:, k] for k, label in enumerate(labels)}
    if n_contributions:
        columns |= contribution_columns(model, block, positions, n_contributions)
    if clashing := columns.keys() & kept.keys():
        raise ValueError(f"Column {min(clashing)!r} cannot be kept: the output has one so named.")
    return pl.DataFrame(kept | columns)
