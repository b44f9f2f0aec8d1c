"""Plots of a model alone."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from jaxlogreg.drawing import literal, panels, panels_in_pairs
from jaxlogreg.models.estimates import checked_confidence, coefficient_tables
from jaxlogreg.models.model import Model
from jaxlogreg.tables.terms import deviations

_MOST_CLASSES, _MOST_STEPS = 9, 2000


def coefficients(
    model: Model, confidence: float | None = None, most: int = 30, standardized: bool = True
) -> Figure:
    """The `most` largest, with any intervals. A table's are `standardized`, to compare."""
    if most < 1:
        raise ValueError(f"most must be at least 1, not {most}.")
    confidence = checked_confidence(model, confidence)
    tables = [each.largest(most) for each in coefficient_tables(model, confidence)[:_MOST_CLASSES]]
    factors, name = np.ones(len(model.params.weights)), "coefficient"
    if standardized and model.encoder is not None:
        factors, name = deviations(model.encoder), "coefficient times the term's deviation"
    width, height = 7.5 if len(tables) == 1 else 5.2, 1.3 + 0.21 * len(tables[0].indices)
    figure, axes = panels_in_pairs(len(tables), size=(width, height))
    for panel, table in zip(axes, tables, strict=True):
        rows = np.flatnonzero(table.indices >= 0)
        shown = {k: v[rows] * factors[table.indices[rows]] for k, v in table.figures.items()}
        order, places = np.argsort(np.abs(shown["coefficient"])), np.arange(len(rows))
        panel.axvline(0, color="0.3", linewidth=1)
        if "low" in shown:
            panel.hlines(places, shown["low"][order], shown["high"][order], linewidth=2)
        panel.plot(shown["coefficient"][order], places, "o", markersize=5)
        panel.set_yticks(places, map(literal, table.names_of(table.indices[rows][order])))
        interval = f", with its {100 * confidence:g}% interval" * ("low" in shown)
        titles = [] if table.label is None else [f"class {literal(table.label)}"]
        if table.n_omitted:
            titles.append(f"the {len(rows)} largest of {len(rows) + table.n_omitted:,} terms")
        panel.set(xlabel=name + interval, title=": ".join(titles), ylim=(-0.7, len(rows) - 0.3))
    if (n_tables := len(model.classes) - 1) > _MOST_CLASSES:
        figure.suptitle(f"The first {_MOST_CLASSES} of {n_tables} classes")
    return figure


def convergence(model: Model) -> Figure:
    """The objective at each step, and its height above the lowest that the fit saw."""
    figure, (level, height) = panels(1, 2, size=(4.6, 3.2))
    losses = model.loss_history
    steps = np.unique(np.linspace(0, len(losses) - 1, _MOST_STEPS).astype(int))
    marker, gaps = "o" if len(steps) < 50 else "", losses[steps] - np.nanmin(losses)
    level.plot(steps, losses[steps], marker=marker)
    level.set(xlabel="step", ylabel="objective")
    level.ticklabel_format(axis="y", useOffset=False)
    height.plot(steps[gaps > 0], gaps[gaps > 0], marker=marker)
    height.set(xlabel="step", ylabel="above the lowest", yscale="log" if gaps.any() else "linear")
    for panel in (level, height):
        panel.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure
