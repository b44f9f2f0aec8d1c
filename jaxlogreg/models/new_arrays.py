"""New data as rows for a model. Arrays are checked here, and the rest is left to `NewData`."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxlogreg.files import is_batched, names_files
from jaxlogreg.inputs.features import as_features, check_lengths, column_names
from jaxlogreg.inputs.labels import known_labels, n_classes_of
from jaxlogreg.inputs.weights import row_offsets, row_weights
from jaxlogreg.rows.block import Block
from jaxlogreg.rows.host import as_block
from jaxlogreg.rows.placement import rows_of
from jaxlogreg.rows.source import Foldable

if TYPE_CHECKING:
    from jaxlogreg.models.model import Model


def is_array_for(model: "Model", data: Any, reading: Mapping[str, Any]) -> bool:
    return model.encoder is None and not (reading or names_files(data) or is_batched(data))


def rows_for(
    model: "Model",
    data: Any,
    y: Any = None,
    *,
    is_labelled: bool = True,
    target: Any = None,
    sample_weight: Any = None,
    offset: Any = None,
    **reading: Any,
) -> Foldable:
    """With their weights. Without labels, they are those that training would take."""
    if is_array_for(model, data, reading) and (y is not None or not is_labelled):
        return rows_of(
            block_for(model, data, y, sample_weight, offset), n_classes_of(model.classes)
        )
    from jaxlogreg.models.new_data import NewData  # Arrays need no Polars.

    if y is not None or offset is not None or not isinstance(sample_weight, str | int | None):
        raise ValueError(
            "Labels, weights and offsets must be columns of a table, or come with the batches."
        )
    columns = {"target": target, "weight": sample_weight, "is_as_trained": not is_labelled}
    return NewData(model, data, reading, is_labelled=is_labelled, is_weighted=True, **columns)


def block_for(
    model: "Model", X: Any, y: Any = None, weights: Any = None, offset: Any = None
) -> Block:
    features = _features(model, X)
    n_rows = features.shape[0]
    labels = np.zeros(n_rows, bool)
    if y is not None:
        labels = known_labels(y, model.classes, may_be_shares=weights is not None).values
        check_lengths(features, labels)
    offsets = offsets_for(model, offset, n_rows)
    return as_block(features, labels, row_weights(weights, n_rows, are_all=False), offsets)


def offsets_for(model: "Model", offset: Any, n_rows: int) -> np.ndarray | None:
    """From `offset=`, which a model needs if it was fitted on arrays with one."""
    if model.has_offset and model.encoder is None and offset is None:
        raise ValueError("The model was fitted with an offset, so give offset=, if only 0.")
    if model.has_offset and model.encoder is not None and offset is not None:
        raise ValueError(f"The offset is the column {model.encoder.offset!r}, so give no other.")
    return row_offsets(offset, n_rows, n_classes_of(model.classes))


def _features(model: "Model", data: Any) -> Any:
    given = column_names(data)
    if model.columns is not None and given is not None and given != model.columns:
        if missing := [name for name in model.columns if name not in given]:
            raise ValueError(f"The data lacks these of the model's columns: {missing}.")
        labels = dict(zip(given, data.columns, strict=True))
        data = data[[labels[name] for name in model.columns]]
    features = as_features(data)
    if features.shape[1] != (expected := len(model.params.weights)):
        raise ValueError(f"X has {features.shape[1]} columns, but the model has {expected}.")
    return features
