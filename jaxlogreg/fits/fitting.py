"""`fit` and `fit_path`: from a user's data and options to models."""

from collections.abc import Mapping, Sequence
from typing import Any

from jaxlogreg.errors import ConvergenceWarning, NoOptimumError, warn
from jaxlogreg.fits.runs import fitted
from jaxlogreg.models.model import Model
from jaxlogreg.options import (
    FitOptions,
    ReadOptions,
    ScaleOptions,
    TableOptions,
    checked_alphas,
    names_of,
    refuse_unknown,
)
from jaxlogreg.solvers.outcome import Stop

# An optimizer that only ran out of steps did what it was asked to, and gets no warning.
_WARNED = (Stop.PASS_LIMIT, Stop.NO_PROGRESS, Stop.DIVERGED, Stop.RATE_TOO_SMALL)


def fit(X: Any, y: Any = None, **options: Any) -> Model:
    """Fit a logistic regression, which is multinomial for three or more classes.

    It minimises, as scikit-learn does with `C = 1/alpha`,

        mean cross-entropy + alpha / n * (l1_ratio * |w|_1 + (1 - l1_ratio) * |w|^2 / 2)

    `X` is any matrix of numbers, dense or sparse, taken as it is. `y` has labels of any type. With
    `target=` in place of `y`, `X` is a file or a data frame, whose columns are encoded. `X` may
    also be a function that yields batches of either. The options are the fields of `FitOptions`,
    `TableOptions`, `ReadOptions` and `ScaleOptions` in `jaxlogreg.options`.

    >>> model = fit([[1.0], [2.0], [3.0], [4.0]], ["no", "yes", "no", "yes"])
    >>> model.converged, model.predict([[0.0], [5.0]]).tolist()
    (True, ['no', 'yes'])
    """
    return _models(X, y, options, None)[0]


def fit_path(X: Any, y: Any = None, *, alphas: Sequence[float], **options: Any) -> list[Model]:
    """`fit` at each of `alphas`, in their order. The fits share their passes over the data.

    >>> X, y = [[1.0], [2.0], [3.0], [4.0]], [0, 1, 0, 1]
    >>> [bool(each.params.weights[0]) for each in fit_path(X, y, alphas=[2, 0.5], l1_ratio=1)]
    [False, True]
    """
    if misplaced := {"alpha", "init", "optimizer", "checkpoint", "firth"}.intersection(options):
        raise ValueError(f"fit_path takes no {min(misplaced)}.")
    return _models(X, y, options, checked_alphas(alphas))


def _models(
    X: Any, y: Any, options: Mapping[str, Any], path: Sequence[float] | None
) -> list[Model]:
    refuse_unknown(options, names_of(FitOptions, TableOptions, ReadOptions, ScaleOptions))
    with fitted(X, y, options, path) as run:
        models = run.models
    for model in models:
        report(model, options)
    return models


def report(model: Model, options: Mapping[str, Any]) -> None:
    """Raise or warn, if the way in which a fit ended calls for it."""
    if options.get("optimizer") is None and model.outcome.stop in (Stop.SEPARATED, Stop.COLLINEAR):
        raise NoOptimumError(model.message, model)
    if model.outcome.stop in _WARNED:
        warn(model.message, category=ConvergenceWarning)
