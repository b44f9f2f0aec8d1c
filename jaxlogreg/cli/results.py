"""A model and its effects, as JSON and as text."""

from typing import Any

from jaxlogreg.models.descriptions import about_effects
from jaxlogreg.models.effects import Effects
from jaxlogreg.models.model import Model
from jaxlogreg.text import as_text


def described(model: Model, confidence: float, effects: Effects | None) -> dict[str, Any]:
    found = {
        "n_rows": model.n_rows,
        "columns": model.encoder and model.encoder.choices,
        "notes": model.notes,
        "converged": model.converged,
        "message": model.message,
        "passes": model.passes,
        "classes": model.classes.tolist(),
        "positive": model.positive,
        "alpha": model.alpha,
        "l1_ratio": model.l1_ratio,
        "firth": model.is_firth,
        "validation": model.validation and model.validation._asdict(),
        "shrunk": model.alpha > 0,
        "coefficients": model.coefficients,
        "odds_ratios": model.odds_ratios,
        "standardized_coefficients": model.encoder and model.standardized_coefficients,
        "standard_errors": model.standard_errors,
        "p_values": model.p_values,
        "confidence": model.inference and confidence,
        "confidence_intervals": model.inference and model.confidence_intervals(confidence),
        "statistics": model.statistics,
        "caveat": model.caveat,
        "loss_history": model.loss_history.tolist(),
    }
    if effects is None:
        return found
    by_class = {
        each.label: {name: each.by_term(name) for name in each.figures} for each in effects.tables
    }
    return found | {"marginal_effects": by_class if model.is_multinomial else by_class[None]}


def print_model(model: Model, confidence: float, effects: Effects | None) -> None:
    print(model.summary(confidence))
    if effects is not None:
        print("\nAverage marginal effects:", as_text(about_effects(model, effects)), sep="\n")
