"""An encoded table's terms: their units, and their reference levels."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxlogreg.core.logistic import Params
from jaxlogreg.rows.scaling import Scaling
from jaxlogreg.suggestions import nearest

if TYPE_CHECKING:  # A model that was fitted on arrays needs no Polars.
    from jaxlogreg.tables.category import Category
    from jaxlogreg.tables.encoder import Encoder


def standard_units(encoder: Encoder, centred: bool) -> Scaling:
    """Numbers get mean 0 and deviation 1. Levels and marks of missing values stay 0 or 1."""
    units = Scaling.identity(max(span.stop for span in encoder.spans.values()))
    for number in encoder.numbers:
        index = encoder.spans[number.name].start
        units.centre[index] = (number.mean or 0) * centred
        units.factor[index] = 1 / number.deviation
    return units


def deviations(encoder: Encoder) -> np.ndarray:
    """Each term's standard deviation in the training rows."""
    found = 1 / standard_units(encoder, centred=False).factor
    for number in encoder.numbers:
        share = number.missing_share
        found[encoder.spans[number.name]][1:] = np.sqrt(share * (1 - share))
    for category in encoder.categories:
        shares = np.array(category.counts) / sum(category.counts)
        found[encoder.spans[category.name]] = np.sqrt(shares * (1 - shares))
    return found


def references(
    encoder: Encoder,
    has_intercept: bool,
    chosen: Mapping[str, str],
    lasso: np.ndarray | None = None,
) -> dict[str, int]:
    """From each category to the position of its reference level.

    Unless one is `chosen`, it is the first; or the first whose `lasso` weights are 0, so that all
    such stay 0.
    """

    def position(category: Category) -> int:
        if category.name in chosen:
            return category.levels.index(chosen[category.name])
        if lasso is None:
            return 0
        return int(
            lasso[encoder.spans[category.name]].reshape(len(category.levels), -1).any(1).argmin()
        )

    return {each.name: position(each) for each in _with_references(encoder, has_intercept)}


def chosen_levels(encoder: Encoder, has_intercept: bool, terms: Sequence[Any]) -> dict[str, str]:
    """From a user's `column=level`, in any letter case, to the column's name and the level's."""
    found = {}
    for term in map(str, terms):
        named = [
            c for c in encoder.categories if term.casefold().startswith(f"{c.name}=".casefold())
        ]
        if not named:
            every = [category.name for category in encoder.categories]
            advice = nearest(term.partition("=")[0], every) if every else "There is none."
            raise ValueError(f"The reference {term!r} is not category=level. {advice}")
        category = max(named, key=lambda each: (len(each.name), term.startswith(each.name)))
        if category not in _with_references(encoder, has_intercept):
            raise ValueError(f"With no intercept, {category.name!r} has no reference level.")
        found[category.name] = category.level_like(term[len(category.name) + 1 :])
    return found


def reported(encoder: Encoder, references: Mapping[str, int]) -> np.ndarray:
    """The terms that are not reference levels, in the order of the table's columns."""
    spans = [encoder.spans[column.name] for column in encoder.columns]
    every = np.concatenate([np.arange(span.start, span.stop) for span in spans])
    hidden = [encoder.spans[name].start + position for name, position in references.items()]
    return every[~np.isin(every, hidden)]


def against(encoder: Encoder, params: Params, references: Mapping[str, int]) -> Params:
    """With a weight of 0 for each reference level. `params` may have further axes."""
    return _shifted(encoder, params, lambda name, weights: weights[references[name]].copy())


def centred_levels(encoder: Encoder, params: Params) -> Params:
    """With each category's weights summing to 0, so that an unseen level is an average one."""
    return _shifted(encoder, params, lambda _, weights: weights.mean(axis=0))


def _with_references(encoder: Encoder, has_intercept: bool) -> list[Category]:
    """With no intercept, the first category stands in for one."""
    return encoder.categories if has_intercept else encoder.categories[1:]


def _shifted(
    encoder: Encoder, params: Params, origin: Callable[[str, np.ndarray], np.ndarray]
) -> Params:
    weights, moved = params.weights.copy(), np.zeros(params.weights.shape[1:])
    for category in _with_references(encoder, params.bias is not None):
        own = weights[encoder.spans[category.name]]
        own -= (shift := origin(category.name, own))
        moved += shift
    if params.bias is not None:
        return Params(weights, params.bias + moved)
    for category in encoder.categories[:1]:
        weights[encoder.spans[category.name]] += moved
    return Params(weights)
