"""Fits that every source of rows must get right."""

import numpy as np
import scipy.sparse as sp
from numpy.testing import assert_allclose

import jaxlogreg as jl
from tests.oracle import Objective, make_classes

OPTIONS = [
    {},
    {"alpha": 0},
    {"l1_ratio": 1, "alpha": 20, "class_weight": "balanced"},
    {"fit_intercept": False, "l1_ratio": 0.5},
    {"alpha": "auto", "alphas": [1, 100], "cv": 3},
    {"optimizer": "adam", "steps": 20},
    {"optimizer": "adam", "steps": 20, "batch_size": 100},
    {"optimizer": "lbfgs", "steps": 5},
]


def sorted_classes(n_rows, n_classes, n_columns=5):
    """Sorted, so that most parts lack a class."""
    X, y = make_classes(n_rows, n_columns, n_classes)
    order = np.argsort(y, kind="stable")
    return X[order], y[order]


def in_batches(*arrays, size=70):
    def batches():
        for start in range(0, arrays[0].shape[0], size):
            yield tuple(each[start : start + size] for each in arrays)

    return batches


def assert_same_model(found, expected, atol=1e-9):
    assert (found.n_rows, found.alpha, found.converged) == (
        expected.n_rows,
        expected.alpha,
        expected.converged,
    )
    assert found.classes.tolist() == expected.classes.tolist()
    assert_allclose(found.params.weights, expected.params.weights, atol=atol)
    if expected.validation is not None:
        assert_allclose(found.validation.log_losses, expected.validation.log_losses, rtol=1e-6)


def assert_at_the_minimum(model, X, y, weights=None, **options):
    """The minimum is a tight fit's, once NumPy has confirmed its optimality conditions."""
    tight = jl.fit(X, y, sample_weight=weights, tol=1e-14, **options)
    objective = Objective(model, X if sp.issparse(X) else np.asarray(X), y, weights)
    assert objective.violation(tight.params) < 1e-5
    assert model.converged
    gap = objective.value(model.params) - objective.value(tight.params)
    assert gap < min(1e-6 * objective.value(tight.params), 0.01)
