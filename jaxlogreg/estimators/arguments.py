"""Translates the arguments that code written for scikit-learn passes."""

from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from jaxlogreg.options import FitOptions

DEFAULT_ALPHA = float("1")  # An object of its own, so that it can be told from a 1.0 that is given.
_L1_RATIOS = {"l1": 1.0, "l2": 0.0}
_NO_PENALTY = (None, "none")


def fit_options(estimator: Any, **own: Any) -> FitOptions:
    """`solver`, `dual`, `intercept_scaling`, `n_jobs` and `verbose` change no optimum here."""
    if estimator.multi_class not in ("auto", "multinomial", "deprecated"):
        raise ValueError(
            f"multi_class={estimator.multi_class!r} is not supported. For one against the rest, "
            "write sklearn.multiclass.OneVsRestClassifier(LogisticRegression())."
        )
    if not isinstance(estimator.max_iter, Real):
        raise ValueError(f"max_iter must be a number, not {estimator.max_iter!r}.")
    seed = estimator.random_state or 0
    return FitOptions(
        fit_intercept=estimator.fit_intercept,
        class_weight=estimator.class_weight,
        tol=estimator.tol,
        max_passes=int(np.clip(float(estimator.max_iter), FitOptions.max_passes, 1e9)),
        seed=int(seed)
        if isinstance(seed, Integral)
        else check_random_state(seed).randint(2**31 - 1),
        device=estimator.device,
        inference=False,
        **own,
    )


def alpha_from(alpha: Any, C: Any, penalty: Any) -> Any:
    if C is not None and alpha is not DEFAULT_ALPHA:
        raise ValueError(f"Give alpha or C, not both: alpha is 1/C. They are {alpha!r} and {C!r}.")
    if alpha in (*_L1_RATIOS, "elasticnet", *_NO_PENALTY):
        raise ValueError(f"The first argument is alpha. Write penalty={alpha!r}.")
    if isinstance(alpha, str):
        raise ValueError(
            f"alpha must be a number, not {alpha!r}. LogisticRegressionCV chooses one."
        )
    return 0.0 if penalty in _NO_PENALTY else alpha if C is None else inverse(C)


def inverse(C: Any) -> float:
    if not (isinstance(C, Real) and float(C) > 0):
        raise ValueError(f"C must be a number above 0, not {C!r}.")
    return 1 / float(C)


def l1_ratio_from(l1_ratio: Any, penalty: Any) -> Any:
    """As in scikit-learn, `penalty` wins."""
    if penalty == "elasticnet" and l1_ratio is None:
        raise ValueError("penalty='elasticnet' needs an l1_ratio, such as 0.5.")
    if penalty in ("auto", "deprecated", "elasticnet", *_NO_PENALTY):
        return 0.0 if l1_ratio is None else l1_ratio
    if penalty not in _L1_RATIOS:
        raise ValueError(f"penalty must be 'l1', 'l2', 'elasticnet' or None, not {penalty!r}.")
    return _L1_RATIOS[penalty]
