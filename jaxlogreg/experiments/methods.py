"""Six ways to the gradient, and three to a Hessian-vector product, each against the reference."""

from collections.abc import Iterator

import numpy as np

from jaxlogreg.analysis.yardstick import SAFETY, Yardstick, flat
from jaxlogreg.core.family import family
from jaxlogreg.experiments.derivatives import GRADIENTS, PRODUCTS, VALUE
from jaxlogreg.experiments.kernel import create_kernel_gradients
from jaxlogreg.experiments.plan import Plan
from jaxlogreg.experiments.trials import Record, Trial, settings_of
from jaxlogreg.resources.devices import choose_device


def methods(plan: Plan, seed: int) -> Iterator[Record]:
    """Errors are relative to the columns' mean sizes. Differences are always taken in float64."""
    for setting in settings_of(plan):
        trial = Trial.of(setting, seed)
        device = choose_device(setting.device)
        functions = GRADIENTS | create_kernel_gradients(
            device, trial.params, setting.rows, setting.dtype
        )
        gradients = {name: trial.bound(each)(trial.params) for name, each in functions.items()}
        with trial.as_solved() as (objective, scaling):
            point = objective.at(objective.theta(scaling.from_original(trial.params)))
            gradients["the solver's pass"] = trial.from_solver(point.gradient, objective, scaling)
        yardstick = Yardstick(trial.bound(VALUE, "float64"), trial.params, trial.X, trial.y)
        reference = yardstick.computed("reference", trial.gradient(), np.float64)
        estimates = [yardstick.computed(*each, setting.dtype) for each in gradients.items()]
        for estimate in [*estimates, yardstick.differences()]:
            found = yardstick.compared(estimate, reference)
            yield _record(trial, estimate.name, found.error, found.tolerance)


def hessian(plan: Plan, seed: int) -> Iterator[Record]:
    """Errors are relative to the largest product that rows of such sizes could give."""
    for setting in settings_of(plan):
        trial = Trial.of(setting, seed)
        ends = trial.params, trial.direction
        products = {name: trial.bound(each)(*ends) for name, each in PRODUCTS.items()}
        with trial.as_solved() as (objective, scaling):
            theta, along = (objective.theta(scaling.from_original(each)) for each in ends)
            product = objective.loss_hessian_product(theta, along[:, None])[:, 0]
            product += objective.penalty * along
            products["the solver's product"] = trial.from_solver(product, objective, scaling)
        reference, (unit, tolerance) = flat(trial.hessian_product()), _product_sizes(trial)
        for name, found in products.items():
            yield _record(trial, name, np.abs(flat(found) - reference).max() / unit, tolerance)


def _product_sizes(trial: Trial) -> tuple[float, float]:
    """A row's curvature is off by one rounding, and by itself times its logit's rounding."""
    sizes, z = np.column_stack([np.abs(trial.X), np.ones(len(trial.X))]), trial.logits
    reach, moves = (
        sizes @ np.abs(flat(each)).reshape(sizes.shape[1], -1).max(axis=1)
        for each in (trial.params, trial.direction)
    )
    curvatures = family(z, trial.y).curvature(z).reshape(len(z), -1).max(axis=1)
    unit = (moves @ sizes).max() / len(z)
    noise = ((1 + curvatures * (reach + np.sqrt(len(z)))) * moves @ sizes).max() / len(z)
    return unit, SAFETY * float(np.finfo(trial.setting.dtype).eps) * noise / unit


def _record(trial: Trial, method: str, error: float, tolerance: float) -> Record:
    figures = {"error": float(error), "tolerance": float(tolerance), "ok": bool(error <= tolerance)}
    return trial.setting._asdict() | {"method": method} | figures
