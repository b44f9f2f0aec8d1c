"""What is said of a model, section by section."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from jaxlogreg.models.effects import Effects
from jaxlogreg.models.estimates import Estimates, coefficient_tables, with_odds
from jaxlogreg.models.summary import MOST_LINES, Summary, grids, in_figures, shortened
from jaxlogreg.text import Grid, Section

if TYPE_CHECKING:
    from jaxlogreg.models.model import Model

_FEW_CLUSTERS = 30


def summary(model: "Model", confidence: float) -> Summary:
    sections = [
        *about_columns(model),
        *about_validation(model),
        *about_outcome(model),
        *about_coefficients(model, confidence),
    ]
    return Summary.of(sections, partial(_every_figure, model, confidence))


def _every_figure(model: "Model", confidence: float) -> list[Estimates]:
    return [*map(with_odds, coefficient_tables(model, confidence))]


def about_columns(model: "Model", most: int = MOST_LINES) -> list[Section]:
    if model.encoder is None:
        return []
    choices = list(model.encoder.choices.items())
    if len(choices) <= most:
        return [Grid([("column", "treated as"), *choices], n_left=2)]
    others = [(name, choice) for name, choice in choices if choice != "number"]
    rest = f"The other {len(choices) - len(others):,} columns are numbers."
    return [Grid([("column", "treated as"), *others], n_left=2), [rest]]


def about_validation(model: "Model") -> list[Section]:
    if model.validation is None:
        return []
    rows = [
        (f"{alpha:.3g}", f"{loss:.6f}", "<" if alpha == model.alpha else "")
        for alpha, loss in zip(*model.validation, strict=True)
    ]
    return [Grid([("alpha", "cross-validated log loss", ""), *rows])]


def about_outcome(model: "Model") -> list[Section]:
    method = " by Firth's method" if model.is_firth else ""
    fitted = f"Fitted on {model.n_rows:,} rows{method}. {model.message}"
    classes = f"Positive class: {model.positive!r}"
    if model.is_multinomial:
        reference = model.classes.tolist()[model.reference_class]
        classes = f"{len(model.classes)} classes, each compared with {reference!r}"
    return [[*model.notes, f"{fitted} Passes over the data: {model.passes}.", classes]]


def about_coefficients(model: "Model", confidence: float, most: int | None = None) -> list[Section]:
    tables = shortened(coefficient_tables(model, confidence), most)
    hidden = () if model.inference is None else ("standardized",)  # It would not fit the line.
    sections = grids([*map(with_odds, tables)], confidence, hidden)
    return [*sections, *_statistics(model), [*_about_penalty(model), *about_errors(model)]]


def _statistics(model: "Model") -> list[Section]:
    if (found := model.statistics) is None or "aic" not in found:
        return []
    rows = [
        ("log-likelihood", f"{found['log_likelihood']:,.4f}"),
        ("of the null model", f"{found['null_log_likelihood']:,.4f}"),
        ("AIC", f"{found['aic']:,.4f}"),
        ("BIC", f"{found['bic']:,.4f}"),
        ("pseudo R-squared (McFadden)", f"{found['pseudo_r_squared']:.4f}"),
    ]
    if "lr_statistic" in found:
        test = f"{'penalised ' * model.is_firth}likelihood-ratio test"
        rows[2:2] = [
            (f"{test}, on {found['lr_df']:,} df", f"{found['lr_statistic']:,.4f}"),
            ("its p", in_figures("p_value", found["lr_p_value"])),
        ]
    return [Grid(rows, has_header=False)]


def _about_penalty(model: "Model") -> list[str]:
    notes, weights = [], model.params.weights
    if model.alpha > 0:
        mix = f", l1_ratio = {model.l1_ratio:g}" if model.l1_ratio else ""
        notes.append(
            f"All are shrunk towards no effect by the penalty (alpha = {model.alpha:g}{mix})."
        )
    if model.alpha > 0 and model.l1_ratio:
        notes.append(f"It keeps {np.count_nonzero(weights):,} of {weights.size:,} weights.")
    if model.encoder is not None and model.inference is None:
        notes.append("A standardised size is the coefficient times the term's deviation.")
    if model.encoder is not None and model.encoder.categories:
        notes.append("A level is compared with the one of its column that is not listed.")
    return notes


def about_errors(model: "Model") -> list[str]:
    """What kind of standard errors there are; or why there are none, and how to get them."""
    inference, caveats = model.inference, [model.caveat] if model.caveat else []
    if inference is None and model.alpha > 0:
        return [
            "A penalised fit has no standard errors or p-values. For those, fit with --alpha 0, "
            "or with --firth if there are two classes."
        ]
    if inference is None:
        return caveats or [
            "Standard errors need the optimum: a converged fit by the default solver, at one "
            "alpha of 0, with inference on."
        ]
    if model.is_profiled:
        return [
            "Intervals and p-values are from the profile of the penalised likelihood.",
            *caveats,
        ]
    if (count := inference.n_clusters) is not None:
        doubt = " With so few, they are likely to be too small." * (count < _FEW_CLUSTERS)
        return [f"Standard errors are clustered, in {count:,} clusters.{doubt}", *caveats]
    if inference.likelihood is None:
        return ["Standard errors are robust: class weights leave no likelihood to test.", *caveats]
    return ["Standard errors are robust (HC0)."] * (inference.kind == "robust") + caveats


def effects_summary(model: "Model", effects: Effects) -> Summary:
    notes = [] if model.is_profiled else about_errors(model)
    return Summary.of([*about_effects(model, effects), notes], lambda: effects.tables)


def about_effects(model: "Model", effects: Effects, most: int | None = None) -> list[Section]:
    weight = "" if effects.weight == effects.n_rows else f" of total weight {effects.weight:,.6g}"
    notes = [
        f"An effect is the mean change in the probability, over {effects.n_rows:,} rows{weight}.",
        "It is for one more unit of a number, as a derivative; or for a level in place of its "
        "reference.",
    ]
    notes += ["These intervals and p-values are Wald's, and not profiled."] * model.is_profiled
    return [*grids(shortened(effects.tables, most), effects.confidence), notes]
