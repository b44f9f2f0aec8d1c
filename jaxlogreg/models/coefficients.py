"""Parameters in scikit-learn's layout: a row for each logit, with any intercept at its end."""

import numpy as np

from jaxlogreg.core.logistic import Params


def as_coefficients(params: Params) -> np.ndarray:
    weights = np.atleast_2d(params.weights.T)
    return weights if params.bias is None else np.column_stack([weights, np.ravel(params.bias)])


def as_params(coefficients: np.ndarray, has_intercept: bool) -> Params:
    terms = coefficients[0] if len(coefficients) == 1 else coefficients.T
    return Params(terms[:-1], terms[-1]) if has_intercept else Params(terms)
