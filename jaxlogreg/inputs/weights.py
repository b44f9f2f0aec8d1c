"""Checks row weights and offsets, and folds class weights into the rows' own."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxlogreg.core.arrays import Array, jit_on_device
from jaxlogreg.inputs.labels import position_of
from jaxlogreg.resources.foreign import on_host

NO_WEIGHT = "Every weight is zero, which leaves no rows."


def row_weights(given: Any, n_rows: int, are_all: bool = True) -> np.ndarray | None:
    """Unless these `are_all` the rows, every weight may be zero."""
    if given is None:
        return None
    weights = _per_row("sample_weight", given, (n_rows,))
    if (weights < 0).any():
        row = int((weights < 0).argmax())
        raise ValueError(f"sample_weight is negative in row {row}, counting from 0.")
    if are_all and not weights.any():
        raise ValueError(NO_WEIGHT)
    return weights


def row_offsets(given: Any, n_rows: int, n_classes: int | None) -> np.ndarray | None:
    shape = (n_rows,) if n_classes is None else (n_rows, n_classes)
    return None if given is None else _per_row("offset", given, shape)


@jit_on_device
def with_class_weights(labels: Array, factors: Array) -> tuple[Array, Array]:
    """The rows' labels, and the factor on each row's weight."""
    if labels.dtype.kind != "f":
        return labels, factors[labels.astype(np.intp)]
    positive = labels * factors[1]  # A proportion is some rows of each class.
    by_row = positive + (1 - labels) * factors[0]
    return positive / by_row, by_row


def class_factors(labels: np.ndarray, totals: np.ndarray, class_weight: Any) -> np.ndarray:
    """For classes with these labels and total weights."""
    if class_weight == "balanced":
        return totals.mean() / totals
    if isinstance(class_weight, str) and "=" in class_weight:
        class_weight = dict(pair.rpartition("=")[::2] for pair in class_weight.split(","))
    if not isinstance(class_weight, Mapping):
        raise ValueError(
            "class_weight must be 'balanced', a dict from label to weight, or text such as "
            f"'yes=5,no=1', not {class_weight!r}."
        )
    classes = labels.tolist()
    positions = {label: position_of(label, classes) for label in class_weight}
    factors, covers_all = np.ones(len(classes)), len({*positions.values()} - {None}) == len(classes)
    for label, position in positions.items():
        if position is not None:
            factors[position] = _factor(label, class_weight[label])
        elif not covers_all:  # Otherwise it is a class that only these rows lack.
            raise ValueError(f"class_weight names {label!r}, which is not one of {classes}.")
    return factors


def _factor(label: Any, given: Any) -> float:
    try:
        if 0 < float(given) < np.inf:
            return float(given)
    except (TypeError, ValueError):
        pass
    raise ValueError(f"The weight of class {label!r} must be a number above 0, not {given!r}.")


def _per_row(name: str, given: Any, shape: tuple[int, ...]) -> np.ndarray:
    try:
        values = np.ma.asarray(on_host(given), np.float64).filled(np.nan)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be numbers, or with target= a column: {error}") from error
    if values.ndim and values.shape != shape:
        raise ValueError(f"{name} has shape {values.shape}, but the rows call for {shape}.")
    values = np.full(shape, values) if values.ndim == 0 else values
    if not np.isfinite(values).all():
        row = int(np.argwhere(~np.isfinite(values))[0, 0])
        raise ValueError(f"{name} is NaN or infinite in row {row}, counting from 0.")
    return values
