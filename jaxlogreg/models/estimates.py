"""A model's coefficients as they are reported: against its references, with their uncertainty."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxlogreg.core.logistic import Params
from jaxlogreg.inputs.features import unnamed_term
from jaxlogreg.options import check_confidence
from jaxlogreg.tables import terms

if TYPE_CHECKING:
    from jaxlogreg.models.model import Model

INTERCEPT = "(intercept)"


@dataclass(frozen=True)
class Estimates:
    """Some figures for each of some terms, for one class or for the only logit."""

    label: Any  # None with two classes.
    indices: np.ndarray  # Of the terms. The intercept's is -1.
    figures: dict[str, np.ndarray]
    names_of: Callable[[np.ndarray], list[str]]
    n_omitted: int = 0

    @property
    def terms(self) -> list[str]:
        return self.names_of(self.indices)

    def by_term(self, *names: str, intercept: bool = True) -> dict[str, Any]:
        """One figure, or a tuple of several."""
        columns = [self.figures[name].tolist() for name in names]
        values = columns[0] if len(names) == 1 else zip(*columns, strict=True)
        pairs = zip(self.terms, values, strict=True)
        return {term: value for term, value in pairs if intercept or term != INTERCEPT}

    def largest(self, count: int) -> "Estimates":
        """Any intercept, and that many other terms, in their order."""
        sizes = np.abs(self.figures.get("standardized", next(iter(self.figures.values()))))
        count += int(self.indices[0] < 0)
        if count >= len(sizes):
            return self
        sizes[0] = np.inf if self.indices[0] < 0 else sizes[0]
        kept = np.sort(np.argpartition(sizes, -count)[-count:])
        figures = {name: values[kept] for name, values in self.figures.items()}
        n_omitted = self.n_omitted + len(sizes) - count
        return replace(self, indices=self.indices[kept], figures=figures, n_omitted=n_omitted)


def coefficient_tables(model: "Model", confidence: float | None = None) -> list[Estimates]:
    """One for each class but the reference class. With no `confidence` they have no errors."""
    indices, inference = reported_terms(model), confidence and model.inference
    labels = [None] if not model.is_multinomial else model.classes.tolist()
    labels = [
        label for k, label in enumerate(labels) if label is None or k != model.reference_class
    ]
    roots = _reported(model, inference.root, indices) if inference else None
    deviations = model.encoder and np.append(terms.deviations(model.encoder), np.nan)[indices]
    tables = []
    for k, values in enumerate(_reported(model, model.params, indices)):
        figures = {"coefficient": values}
        if inference and roots and confidence:
            figures |= uncertainty(values, roots[k], confidence)
            if inference.profile is not None:
                low, high, p_values = _picked(inference.profile, indices).T
                figures |= {"low": low, "high": high, "p_value": p_values}
        if deviations is not None:
            figures["standardized"] = values * deviations
        tables.append(Estimates(labels[k], indices, figures, namer(model)))
    return tables


def with_odds(table: Estimates) -> Estimates:
    names = {"coefficient": "odds_ratio", "low": "odds_low", "high": "odds_high"}
    with np.errstate(over="ignore"):
        odds = {
            new: np.where(table.indices < 0, np.nan, np.exp(table.figures[old]))
            for old, new in names.items()
            if old in table.figures
        }
    return replace(table, figures=table.figures | odds)


def uncertainty(values: np.ndarray, root: np.ndarray, confidence: float) -> dict[str, np.ndarray]:
    """Wald's tests and intervals. They are NaN for a column that never varies."""
    from scipy.special import erfc  # Slow to import.

    sizes = np.abs(root).max(axis=1, keepdims=True)  # The squares may be out of range.
    with np.errstate(invalid="ignore"):
        errors = sizes[:, 0] * np.linalg.norm(root / sizes, axis=1)
    z, reach = values / errors, NormalDist().inv_cdf((1 + confidence) / 2) * errors
    tests = {"standard_error": errors, "z": z, "p_value": erfc(np.abs(z) / np.sqrt(2))}
    return tests | {"low": values - reach, "high": values + reach}


def checked_confidence(model: "Model", confidence: float | None) -> float:
    own = 0.95 if model.inference is None else model.inference.confidence
    if confidence is None:
        return own
    check_confidence(confidence)
    if model.is_profiled and confidence != own:
        raise ValueError(
            f"Profile intervals come from the rows, and this model's are at {own:g}. For others, "
            f"fit it again with confidence={confidence:g}."
        )
    return float(confidence)


def reference_levels(model: "Model") -> dict[str, int]:
    if model.encoder is None:
        return {}
    lasso = model.params.weights if model.l1_ratio and model.alpha else None
    return terms.references(model.encoder, model.params.bias is not None, model.references, lasso)


def reported_terms(model: "Model") -> np.ndarray:
    has_intercept = model.params.bias is not None
    if model.encoder is None:
        return np.arange(-has_intercept, len(model.params.weights), dtype=np.int32)
    others = terms.reported(model.encoder, reference_levels(model))
    return np.append(-1, others) if has_intercept else others


def namer(model: "Model") -> Callable[[np.ndarray], list[str]]:
    """A wide model's unnamed terms get names only as they are asked for."""
    first, names = model.first_index or 0, None if model.columns is None else model.terms
    return lambda indices: [
        INTERCEPT if index < 0 else names[index] if names else unnamed_term(first + index)
        for index in indices.tolist()
    ]


def _reported(model: "Model", params: Params, indices: np.ndarray) -> list[np.ndarray]:
    """For each class but the reference class. `params` may have a further axis."""
    if model.encoder is not None:
        params = terms.against(model.encoder, params, reference_levels(model))
    values, reference = _picked(params, indices), model.reference_class
    if not model.is_multinomial:
        return [values]
    return [values[:, k] - values[:, reference] for k in range(values.shape[1]) if k != reference]


def _picked(params: Params, indices: np.ndarray) -> np.ndarray:
    values = params.weights[indices]
    if params.bias is not None:
        values[0] = params.bias
    return values
