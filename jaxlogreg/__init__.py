"""Logistic regression on JAX and optax."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jaxlogreg import plots as plots
    from jaxlogreg.analysis.class_metrics import MulticlassMetrics as MulticlassMetrics
    from jaxlogreg.analysis.gradient_check import GradientCheck as GradientCheck
    from jaxlogreg.analysis.gradient_check import check_gradient as check_gradient
    from jaxlogreg.analysis.metrics import Metrics as Metrics
    from jaxlogreg.analysis.metrics import Scores as Scores
    from jaxlogreg.analysis.metrics import evaluate as evaluate
    from jaxlogreg.core.logistic import Params as Params
    from jaxlogreg.core.logistic import analytic_grad as analytic_grad
    from jaxlogreg.core.logistic import grad as grad
    from jaxlogreg.core.logistic import loss as loss
    from jaxlogreg.core.logistic import predict as predict
    from jaxlogreg.core.logistic import predict_proba as predict_proba
    from jaxlogreg.core.logistic import sigmoid as sigmoid
    from jaxlogreg.core.standardize import standardize as standardize
    from jaxlogreg.data.kernels.loss_and_grad import compute_loss_and_grad as compute_loss_and_grad
    from jaxlogreg.errors import ConvergenceWarning as ConvergenceWarning
    from jaxlogreg.errors import DataWarning as DataWarning
    from jaxlogreg.errors import NoOptimumError as NoOptimumError
    from jaxlogreg.estimators.plain import LogisticRegression as LogisticRegression
    from jaxlogreg.estimators.validated import LogisticRegressionCV as LogisticRegressionCV
    from jaxlogreg.fits.fitting import fit as fit
    from jaxlogreg.fits.fitting import fit_path as fit_path
    from jaxlogreg.models.model import Model as Model
    from jaxlogreg.models.model_file import load as load
    from jaxlogreg.plots.report import write_report as write_report
    from jaxlogreg.solvers.update import update as update

# Each is imported on first use: `--help` then needs no JAX, and `fit` no scikit-learn.
_NAMES = {
    "analysis.class_metrics": "MulticlassMetrics",
    "analysis.gradient_check": "GradientCheck check_gradient",
    "analysis.metrics": "Metrics Scores evaluate",
    "core.logistic": "Params analytic_grad grad loss predict predict_proba sigmoid",
    "core.standardize": "standardize",
    "data.kernels.loss_and_grad": "compute_loss_and_grad",
    "errors": "ConvergenceWarning DataWarning NoOptimumError",
    "estimators.plain": "LogisticRegression",
    "estimators.validated": "LogisticRegressionCV",
    "fits.fitting": "fit fit_path",
    "models.model": "Model",
    "models.model_file": "load",
    "plots.report": "write_report",
    "solvers.update": "update",
}
_MODULES = {name: module for module, names in _NAMES.items() for name in names.split()}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name == "plots":
        return import_module(f"{__name__}.plots")
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "plots"]
