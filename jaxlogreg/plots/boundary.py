"""The decision boundary, over a sample of the rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from jaxlogreg.core.family import probabilities
from jaxlogreg.core.logistic import Params
from jaxlogreg.drawing import literal, panels
from jaxlogreg.inputs.chance import uniforms
from jaxlogreg.inputs.splitting import strata
from jaxlogreg.models.estimates import namer
from jaxlogreg.models.model import Model
from jaxlogreg.models.new_arrays import rows_for
from jaxlogreg.rows.block import Block, joined
from jaxlogreg.rows.held import HeldRows
from jaxlogreg.rows.source import Foldable
from jaxlogreg.suggestions import nearest

_MOST_ROWS, _MOST_VALUES = 1500, 1 << 21
_GRID = 200
_MOST_NAMED = 10
_OUTLYING = 0.002  # The share of the rows on each side that may lie outside the plot.
Sample = tuple[np.ndarray, Block]  # Random keys, and the rows that have the lowest.


def decision_boundary(
    model: Model, data: Any, y: Any = None, features: Sequence[str] | None = None, **options: Any
) -> Figure:
    """Over two `features`: by default, the numbers that move the logits most.

    Any other terms are held at their means. With one feature, it is the probability's curve.
    """
    return boundary_over(model, sample_of(rows_for(model, data, y, **options)), features)


def sample_of(rows: Foldable) -> Block:
    keys, block = rows.folded(_sampled, _merged)
    return block.at(np.flatnonzero(keys < np.inf))


def boundary_over(model: Model, sample: Block, features: Sequence[str] | None) -> Figure:
    terms = _strongest(model, sample) if features is None else _named(model, features)
    axes = np.zeros((len(model.params.weights), len(terms)))
    axes[terms, range(len(terms))] = 1
    points = np.asarray(sample.logits(Params(axes)), np.float64)
    middle = np.mean(sample.shifted(sample.logits(model.params)), axis=0)
    ticks = [_ticks(values) for values in points.T]
    grid = np.stack(np.meshgrid(*ticks), -1).reshape(-1, len(terms))
    p = np.asarray(
        probabilities(middle + (grid - points.mean(axis=0)) @ model.params.weights[terms])
    )

    figure, (panel,) = panels(size=(7, 4.8))
    names, classes = namer(model)(terms), strata(sample.labels)
    if len(terms) == 1:
        for label, curve in enumerate(p.reshape(len(p), -1).T, start=not model.is_multinomial):
            panel.plot(ticks[0], curve, color=f"C{label}")
        points = np.column_stack([points, np.where(classes > 0, 1, 0) * (not model.is_multinomial)])
        panel.set_ylabel("probability")
        if not model.is_multinomial:
            panel.axhline(model.threshold, color="k", linestyle=":", linewidth=1)
    else:
        _shade(panel, model, ticks, p)
        panel.set(ylabel=literal(names[1]), ylim=ticks[1][[0, -1]])
    present, counts = np.unique(classes, return_counts=True)
    for rank, label in enumerate(present[np.argsort(-counts, kind="stable")]):  # The rare on top.
        name = literal(model.classes.tolist()[label], 24) if rank < _MOST_NAMED else None
        style = {"s": 12 if sample.n_rows > 200 else 30, "alpha": 0.7, "linewidths": 0}
        panel.scatter(*points[classes == label].T, color=f"C{label}", label=name, **style)
    panel.set(xlabel=literal(names[0]), xlim=ticks[0][[0, -1]])
    panel.legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize=9)
    if len(model.params.weights) > len(terms):
        panel.set_title("with the other terms at their means", fontsize=10)
    return figure


def _named(model: Model, features: Sequence[str]) -> np.ndarray:
    if isinstance(features, str) or not 1 <= len(set(features)) == len(features) <= 2:
        raise ValueError(f"A decision boundary takes a list of one or two terms, not {features!r}.")
    every = [*model.terms]
    for name in set(features) - set(every):
        raise ValueError(f"The model has no term named {name!r}. {nearest(str(name), every)}")
    return np.array([*map(every.index, features)])


def _strongest(model: Model, sample: Block) -> np.ndarray:
    """In the model's order. Levels are taken only if there is no number."""
    shares = np.full(sample.n_rows, 1 / sample.n_rows)
    centred = sample._replace(features=sample.features - sample.features.mean(axis=0))
    with np.errstate(over="ignore"):
        squares = centred.gram_diagonal(shares) - centred.transposed_product(shares).weights ** 2
    weights = model.params.weights
    sizes = np.ptp(weights, axis=1) if model.is_multinomial else np.abs(weights)
    terms, strengths = np.arange(len(weights)), sizes * np.sqrt(np.maximum(squares, 0))
    if model.encoder is not None and model.encoder.numbers:
        terms = np.array([model.encoder.spans[each.name].start for each in model.encoder.numbers])
    return np.sort(terms[np.argsort(-strengths[terms], kind="stable")[:2]])


def _shade(panel: Any, model: Model, ticks: Sequence[np.ndarray], p: np.ndarray) -> None:
    predicted = model.positions_for(p).reshape(_GRID, _GRID)
    colours = ListedColormap([f"C{label}" for label in range(len(model.classes))])
    extent = [*ticks[0][[0, -1]], *ticks[1][[0, -1]]]
    style = {"origin": "lower", "aspect": "auto", "alpha": 0.15, "interpolation": "none"}
    panel.imshow(predicted, colours, vmin=0, vmax=colours.N - 1, extent=extent, **style)
    if not model.is_multinomial and p.min() < model.threshold < p.max():
        panel.contour(*ticks, p.reshape(_GRID, _GRID), [model.threshold], colors="k")


def _ticks(values: np.ndarray) -> np.ndarray:
    low, high = np.quantile(values, [_OUTLYING, 1 - _OUTLYING])
    low, high = (values.min(), values.max()) if low == high else (low, high)
    margin = 0.06 * (high - low) or 0.5 * (abs(low) or 1)
    return np.linspace(low - margin, high + margin, _GRID)


def _sampled(part: HeldRows) -> Sample:
    keys = uniforms(0, part.first_row, part.n_rows)
    keys = keys if part.weights is None else np.where(part.weights > 0, keys, np.inf)
    rows = _lowest(keys, part.row_size)
    return keys[rows], part.in_double().picked(rows)


def _merged(first: Sample, second: Sample) -> Sample:
    keys, block = np.append(first[0], second[0]), joined([first[1], second[1]])
    rows = _lowest(keys, block.features.shape[1])
    return keys[rows], block.at(rows)


def _lowest(keys: np.ndarray, row_size: int) -> np.ndarray:
    count = min(_MOST_ROWS, max(_MOST_VALUES // max(row_size, 1), 50), len(keys))
    return np.sort(np.argpartition(keys, count - 1)[:count])
