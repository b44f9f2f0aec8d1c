"""What tells one fit from another, for a checkpoint and between processes."""

import zlib
from collections.abc import Mapping
from numbers import Real
from typing import Any

import jax
import numpy as np

from jaxlogreg.core.logistic import Params
from jaxlogreg.fits.dataset import Dataset
from jaxlogreg.options import FitOptions, ReadOptions, TableOptions, ValidationOptions
from jaxlogreg.solvers import computations
from jaxlogreg.solvers.few_pass import units_for

_OF_THE_MACHINE = ("device", "devices", "implementation", "test")
_TRIAL_STEPS = 5


def described(settings: Mapping[str, Any]) -> dict[str, str]:
    """Each option that bears on the model, as text. The fingerprint answers for any objects."""
    groups = FitOptions, TableOptions, ReadOptions, ValidationOptions
    values = {k: v for group in groups for k, v in vars(group.from_mapping(settings)).items()}
    return {name: _text(value) for name, value in values.items() if name not in _OF_THE_MACHINE}


def _text(value: Any) -> str:
    if isinstance(value, list | tuple) and all(isinstance(each, str) for each in value):
        return repr([*value])
    if isinstance(value, Mapping):
        return repr(sorted(map(str, value.items())))
    if isinstance(value, Real) and not isinstance(value, bool):
        return repr(float(value))
    return repr(value) if isinstance(value, str | bool | None) else "given"


def fingerprint(dataset: Dataset, options: FitOptions, init: Params | None) -> list[np.ndarray]:
    """Numbers that any change to the rows, the start or the optimizer would change.

    They include the loss and the gradient at a fixed point, which take one pass.
    """
    with dataset.posed(options, 1.0) as problem:
        rng = np.random.default_rng(0)
        scaling = units_for(problem, rng)
        objective = problem.objective(scaling, rows=problem.rows.in_double().scaled(scaling))
        theta = rng.standard_normal(objective.size) / np.sqrt(problem.rows.row_size + 1)
        loss, gradient, _ = objective.rows.sum(
            computations.loss_and_gradient, objective.params(theta), hot=True
        )
        words = repr((dataset.names, dataset.classes.tolist(), options.alphas)).encode()
        numbers = [
            zlib.crc32(words),
            problem.rows.n_rows,
            problem.unit_weight,
            loss.sum(),
            *scaling,
        ]
        numbers += [np.append(*gradient), *jax.tree.leaves(init), *_trial_steps(options)]
    return [np.asarray(each, np.float64) for each in numbers]


def _trial_steps(options: FitOptions) -> list[Any]:
    """An optax optimizer is a pair of functions, which can be told apart only by what they do."""
    if options.optimizer is None:
        return []
    from jaxlogreg.solvers.optimizers import as_optimizer  # The default solver needs no optax.
    from jaxlogreg.solvers.update import update

    optimizer = as_optimizer(options.optimizer, options.learning_rate)
    X, y, params = np.array([[1.0], [2.0]]), np.array([1.0, 0.0]), Params(np.ones(1), np.ones(()))
    state = optimizer.init(params)
    for _ in range(_TRIAL_STEPS):
        params, state, _ = update(params, state, X, y, optimizer, implementation="xla")
    return [np.append(*params)]
