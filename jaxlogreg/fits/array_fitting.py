"""Fits numbers as they are: chooses the solver, and if asked the strength of the penalty."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from jaxlogreg.core.logistic import Params
from jaxlogreg.data.cost_model import Workload
from jaxlogreg.errors import warn
from jaxlogreg.fits.checkpoints import Checkpoints
from jaxlogreg.fits.cross_validation import choose_alpha, count_models
from jaxlogreg.fits.dataset import Dataset
from jaxlogreg.fits.fingerprints import fingerprint
from jaxlogreg.inference import covariance
from jaxlogreg.inference.result import Inference
from jaxlogreg.inputs.features import refuse_repeats
from jaxlogreg.inputs.labels import about_measure, class_position
from jaxlogreg.inputs.weights import class_factors
from jaxlogreg.models.estimates import INTERCEPT
from jaxlogreg.models.model import Model
from jaxlogreg.models.model_file import as_model
from jaxlogreg.options import FitOptions
from jaxlogreg.solvers import few_pass
from jaxlogreg.solvers.outcome import Solution, Validation
from jaxlogreg.solvers.path import solve_path
from jaxlogreg.solvers.problem import Problem

_DEFAULT_STEPS = 1000


class _Fit(NamedTuple):
    solution: Solution
    alpha: float
    validation: Validation | None = None
    inference: Inference | None = None
    caveat: str | None = None


def fit_as_given(
    dataset: Dataset, options: FitOptions, path: Sequence[float] | None, checkpoints: Checkpoints
) -> list[Model]:
    if doubt := about_measure(dataset.classes):
        warn(doubt)
    init = starting_params(options, dataset.names, dataset.rows.n_columns, dataset.rows.n_classes)
    return fit_dataset(dataset, options, init, path, checkpoints)


def fit_dataset(
    dataset: Dataset,
    options: FitOptions,
    init: Params | None,
    path: Sequence[float] | None = None,
    checkpoints: Checkpoints | None = None,
) -> list[Model]:
    """One model, or one for each alpha of `path`. How they end is left for the caller to report."""
    refuse_repeats([INTERCEPT, *(dataset.names or ())])
    work = partial(_fit_placed, options, init, path, checkpoints or Checkpoints())
    model_count = count_models(options) if path is None else len(path)
    step_count = 0 if options.optimizer is None else _get_step_count(options)
    return dataset.on_devices(options, work, Workload(model_count, step_count, options.batch_size))


def _get_step_count(options: FitOptions) -> int:
    return _DEFAULT_STEPS if options.steps is None else options.steps


def _fit_placed(
    options: FitOptions,
    init: Params | None,
    path: Sequence[float] | None,
    checkpoints: Checkpoints,
    dataset: Dataset,
) -> list[Model]:
    reference_class = class_position(options.reference_class, dataset.classes)
    weighted = dataset.class_weighted(options.class_weight)
    checkpoints.belong_to(partial(fingerprint, weighted, options, init))
    if path is not None:
        with weighted.posed(options, 1.0) as problem:
            (solutions,) = solve_path(
                problem, path, None, options.tol, options.max_passes, options.seed
            )
        fits = list(map(_Fit, solutions, path))
    else:
        validation, alpha, lack = None, options.alpha, _why_no_inference(dataset, options)
        if isinstance(alpha, str):
            validation, init = choose_alpha(weighted, options, checkpoints)
            alpha = validation.best_alpha
        infers = options.infers and lack is None
        if infers and not options.firth:
            options = replace(options, tol=min(options.tol or 1, covariance.tol_for(dataset.rows)))
        with weighted.posed(options, alpha) as problem:
            solution, inference = _solved(problem, options, init, checkpoints), None
            if infers and solution.outcome.converged:
                request = _request(dataset, options)
                solution, inference = covariance.infer(problem, solution, request)
        fits = [_Fit(solution, alpha, validation, inference, lack)]
    return [
        Model(
            fit.solution.params,
            dataset.classes,
            None if dataset.names is None else tuple(dataset.names),
            fit.solution.outcome,
            float(fit.alpha),
            dataset.rows.n_rows,
            l1_ratio=float(options.l1_ratio),
            has_offset=dataset.rows.extent.has_offsets,
            validation=fit.validation,
            is_firth=options.firth,
            inference=fit.inference,
            caveat=fit.caveat,
            reference_class=reference_class,
        )
        for fit in fits
    ]


def _why_no_inference(dataset: Dataset, options: FitOptions) -> str | None:
    """If it is wanted by default and is out of reach. What was asked for is refused."""
    rows = dataset.rows
    if options.firth and rows.n_classes:
        raise ValueError(f"Firth's method is for two classes, and there are {rows.n_classes}.")
    is_wanted = options.infers or options.firth
    lack = covariance.obstacle(rows, options.fit_intercept) if is_wanted else None
    if lack and (options.insists_on_inference or options.firth or rows.extent.has_clusters):
        raise ValueError(lack)
    return lack


def _request(dataset: Dataset, options: FitOptions) -> covariance.Request:
    totals, factors = dataset.rows.class_totals, None
    if options.class_weight is not None:
        factors = class_factors(dataset.classes, totals, options.class_weight)
    size = float(totals.sum())
    return covariance.Request(options.robust, options.confidence, size, factors, dataset.units)


def _solved(
    problem: Problem, options: FitOptions, init: Params | None, checkpoints: Checkpoints
) -> Solution:
    resumed, watcher = checkpoints.recalled("fit"), partial(checkpoints.offer, "fit")
    settings = options.tol, options.max_passes, options.seed
    if options.optimizer is None:
        return few_pass.solve(problem, resumed or init, *settings, watcher)
    from jaxlogreg.solvers import optax_run, optimizers  # optax is a tenth of the time to start.

    plan = optax_run.OptaxPlan(
        optimizers.as_optimizer(options.optimizer, options.learning_rate),
        _get_step_count(options),
        options.batch_size,
        options.tol,
        options.patience,
    )
    optimum = few_pass.solve(problem, None, *settings)
    return optax_run.run(problem, plan, init, optimum, options.seed, resumed, watcher)


def starting_params(
    options: FitOptions, names: Sequence[str] | None, n_columns: int, n_classes: int | None
) -> Params | None:
    """A model's weights are matched by name where both sides have names. New terms start at 0."""
    if (init := as_model(options.init)) is None:
        return None
    if isinstance(init, Model) and init.columns is not None and names is not None:
        known, zero = (
            dict(zip(init.terms, init.params.weights, strict=True)),
            0 * init.params.weights[0],
        )
        init = Params(np.array([known.get(name, zero) for name in names]), init.params.bias)
    given = init.params if isinstance(init, Model) else init
    weights, bias = given if isinstance(given, Params) else Params(given)
    if np.asarray(weights).dtype == object:
        raise ValueError(f"init must be Params, a Model or an array of weights, not {init!r}.")
    weights, classes = np.asarray(weights, np.float64), (n_classes,) if n_classes else ()
    if weights.shape != (n_columns, *classes):
        raise ValueError(
            f"init has weights of shape {weights.shape}, but {n_columns} columns and "
            f"{n_classes or 2} classes call for {(n_columns, *classes)}."
        )
    if bias is not None and not options.fit_intercept:
        raise ValueError("init has an intercept, but fit_intercept is False.")
    bias = np.zeros(classes) if bias is None else np.asarray(bias, np.float64).reshape(classes)
    if not np.isfinite(np.append(weights, bias)).all():
        raise ValueError("init holds NaN or infinity.")
    return Params(weights, bias[()] if options.fit_intercept else None)
