"""Seeded data, and answers that do not come from the code under test."""

import numpy as np
from scipy.special import expit, log_softmax

from jaxlogreg.benchmark.peers import sklearn_estimator
from jaxlogreg.benchmark.referee import Referee


def labels_for(z, seed=0):
    return (np.random.default_rng([seed, 1]).random(len(z)) < expit(z)).astype(int)


def make_data(n_rows=500, n_columns=5, seed=0, signal=1.5, bias=0.3):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, n_columns))
    X[:, 1:] += 0.5 * X[:, :1]
    z = X @ rng.standard_normal(n_columns)
    return X, labels_for(signal * z / z.std() + bias, seed)


def sklearn_fit(X, y, alpha=1.0, fit_intercept=True, tol=1e-14):
    peer = sklearn_estimator(alpha, fit_intercept=fit_intercept, solver="newton-cholesky", tol=tol)
    return peer.fit(X, y)


def coefficients(model):
    weights, bias = model.params
    return weights if bias is None else np.append(weights, bias)


def gaps(model, X, y, alpha=1.0):
    """How far the model is above the minimum: relatively, and in units of log-likelihood."""
    referee = Referee(np.asarray(X), np.asarray(y), alpha, model.params.bias is not None)
    minimum = referee.minimum(coefficients(model))
    gap = referee.value(coefficients(model)) - minimum
    return gap / minimum, gap


def assert_optimal(model, X, y, alpha=1.0):
    """The promise for a large fit. A gap of 0.01 is 0.14 standard errors in the worst direction."""
    relative, absolute = gaps(model, X, y, alpha)
    assert model.converged, model.message
    assert relative < 1e-6
    assert absolute < 0.01


def make_classes(n_rows=600, n_columns=5, n_classes=4, seed=0, signal=1.5):
    X, _ = make_data(n_rows, n_columns, seed)
    rng = np.random.default_rng([seed, 2])
    z = X @ (rng.standard_normal((n_columns, n_classes)) * (rng.random((n_columns, 1)) < 0.7))
    z = signal * z / (z.std() or 1) + rng.normal(0, 0.5, n_classes)
    return X, (z + rng.gumbel(size=z.shape)).argmax(axis=1)


class Objective:
    """The summed objective of a model's own alpha and l1_ratio. y is positions, or proportions."""

    def __init__(self, model, X, y, weights=None, offset=0.0):
        self.X, self.offset = X.astype(float), offset
        self.weights = np.ones(len(y)) if weights is None else weights
        self.l1, self.l2 = model.alpha * model.l1_ratio, model.alpha * (1 - model.l1_ratio)
        n_classes = len(model.classes)
        self.Y = np.eye(n_classes)[y] if n_classes > 2 else np.column_stack([1 - y, y])

    def log_probabilities(self, params):
        z = self.X @ params.weights + (0 if params.bias is None else params.bias) + self.offset
        return log_softmax(z if z.ndim == 2 else np.column_stack([0 * z, z]), axis=1)

    def value(self, params):
        loss = -self.weights @ (self.Y * self.log_probabilities(params)).sum(axis=1)
        return (
            loss + self.l1 * np.abs(params.weights).sum() + self.l2 * (params.weights**2).sum() / 2
        )

    def violation(self, params):
        """How far the KKT conditions are from holding, relative to each column's size."""
        residuals = self.weights[:, None] * (np.exp(self.log_probabilities(params)) - self.Y)
        residuals = residuals if params.weights.ndim == 2 else residuals[:, 1]
        w = params.weights
        gradient = self.X.T @ residuals + self.l2 * w
        excess = np.where(
            w == 0, np.abs(gradient) - self.l1, np.abs(gradient + self.l1 * np.sign(w))
        )
        sizes = self.weights @ abs(self.X) + 1e-300
        of_bias = (
            0 if params.bias is None else np.abs(residuals.sum(axis=0)).max() / self.weights.sum()
        )
        return max((excess.T / sizes).max(), of_bias)
