"""Fits an encoded table, and gives the coefficients in the columns' own units."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from jaxlogreg.analysis.leaks import warn_of_giveaways
from jaxlogreg.core.logistic import Params
from jaxlogreg.fits.array_fitting import fit_dataset, starting_params
from jaxlogreg.fits.checkpoints import Checkpoints
from jaxlogreg.fits.dataset import Dataset
from jaxlogreg.inputs.labels import n_classes_of
from jaxlogreg.models.model import Model
from jaxlogreg.options import FitOptions
from jaxlogreg.rows.held import HeldRows
from jaxlogreg.rows.scaling import Scaling
from jaxlogreg.solvers.few_pass import widened
from jaxlogreg.solvers.outcome import Outcome, Stop, about_separation
from jaxlogreg.tables import terms
from jaxlogreg.tables.gaps import has_gaps
from jaxlogreg.tables.table import Table
from jaxlogreg.text import some

_NAMED = 5
_FILLED = "Missing values were filled and marked, which can bias the estimates and their errors."


def fit_table(
    table: Table, options: FitOptions, path: Sequence[float] | None, checkpoints: Checkpoints
) -> list[Model]:
    """One model, or one for each alpha of `path`. How they end is left for the caller to report."""
    warn_of_giveaways(table)
    has_levels = table.rows.is_sparse
    if has_levels and 0 in (path or options.alphas or ()):
        raise ValueError("A table with categories takes only alphas above 0 in a list of them.")
    may_diverge = path is None and options.is_unpenalised and not options.firth
    if may_diverge and has_levels and (separating := _levels_that_lack_a_class(table)):
        penalised = replace(options, alpha=1.0, inference=False, robust=False, cluster=None)
        (model,) = _fitted(table, penalised, None, checkpoints)
        return [replace(model, outcome=_separated(model, separating))]
    return _fitted(table, options, path, checkpoints)


def _fitted(
    table: Table, options: FitOptions, path: Sequence[float] | None, checkpoints: Checkpoints
) -> list[Model]:
    encoder, rows = table.encoder, table.rows
    names = np.array(encoder.terms, object)
    units = Scaling.identity(len(names))
    if table.is_standardized:  # With no intercept, centring would bring one in.
        units = terms.standard_units(encoder, centred=options.fit_intercept)

    chosen = terms.chosen_levels(encoder, options.fit_intercept, table.references)
    # A penalty treats all levels alike. Without one, each category has a level too many.
    is_free = np.ones(len(names), bool)
    init = starting_params(options, [*names], len(names), rows.n_classes)
    if path is None and options.alpha == 0 and rows.is_sparse:
        references = terms.references(encoder, options.fit_intercept, chosen)
        is_free = np.isin(np.arange(len(names)), terms.reported(encoder, references))
        rows = rows.with_columns(is_free)
        init = init and terms.against(encoder, init, references)
    free_units = Scaling(units.centre[is_free], units.factor[is_free])
    init = init and free_units.from_original(Params(init.weights[is_free], init.bias))

    def in_own_units(model: Model) -> Model:
        params, inference = units.to_original(widened(model.params, is_free)), model.inference
        if inference is not None:
            profile = inference.profile and widened(inference.profile, is_free)
            inference = replace(inference, root=widened(inference.root, is_free), profile=profile)
        is_filled = inference is not None and any(map(has_gaps, encoder.columns))
        return replace(
            model,
            params=params if is_free.all() else terms.centred_levels(encoder, params),
            columns=tuple(column.name for column in encoder.columns),
            encoder=encoder,
            notes=tuple(table.notes),
            inference=inference,
            caveat=_FILLED if is_filled else model.caveat,
            references=chosen,
        )

    dataset = Dataset(rows, table.classes, [*names[is_free]], free_units)
    return [*map(in_own_units, fit_dataset(dataset, options, init, path, checkpoints))]


def _levels_that_lack_a_class(table: Table) -> list[str]:
    """Counting finds this commonest kind of separation at once, and names a reference level too."""
    n_levels = table.rows.extent.n_sparse

    def counts(part: HeldRows) -> np.ndarray:
        y, codes = part.labels, part.arrays.sparse.codes
        classes = (
            (y < 1, y > 0) if part.n_classes is None else (y == k for k in range(part.n_classes))
        )
        return np.array([np.bincount(codes[rows].ravel(), minlength=n_levels) for rows in classes])

    names = table.encoder.terms[-n_levels:]
    return [names[index] for index in np.flatnonzero(table.rows.folded(counts).min(axis=0) == 0)]


def _separated(model: Model, levels: list[str]) -> Outcome:
    listed = some([*map(repr, levels)], _NAMED)
    columns = f"the level {listed}" if len(levels) == 1 else f"the levels {listed}"
    message = about_separation(n_classes_of(model.classes), "quasi-complete", columns)
    return replace(model.outcome, stop=Stop.SEPARATED, message=message)
