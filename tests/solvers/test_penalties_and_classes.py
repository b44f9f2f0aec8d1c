"""Penalties, classes, weights and offsets in every combination, against the KKT conditions."""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxlogreg as jl
from jaxlogreg.benchmark.peers import sklearn_estimator
from jaxlogreg.fits.dataset import Dataset
from jaxlogreg.options import FitOptions
from jaxlogreg.rows.scaling import Scaling
from jaxlogreg.solvers import curvature_forms
from jaxlogreg.solvers.driver import drive
from jaxlogreg.solvers.full_curvature import FullCurvature
from jaxlogreg.solvers.outcome import Stop
from jaxlogreg.solvers.quasi_newton import Accuracy, QuasiNewton, State
from jaxlogreg.solvers.steps import Step
from tests.oracle import Objective, make_classes, sklearn_fit


def extras(y, seed):
    """Skewed weights with zeros among them, and offsets."""
    rng = np.random.default_rng(seed)
    weights = rng.lognormal(0, 1.5, len(y)) * (rng.random(len(y)) < 0.9)
    return weights, rng.normal(1, 0.5, (len(y), y.max() + 1) if y.max() > 1 else len(y))


def assert_near_the_optimum(X, y, weights=None, offset=None, **options):
    """The promise for a large fit, measured from a tight one that the KKT conditions vouch for."""
    options |= {"sample_weight": weights, "offset": offset}
    model, tight = jl.fit(X, y, **options), jl.fit(X, y, tol=1e-15, **options)
    objective = Objective(model, X, y, weights, 0 if offset is None else offset)
    minimum = objective.value(tight.params)
    assert model.converged
    assert objective.violation(tight.params) < 1e-7
    assert objective.value(model.params) - minimum < min(1e-6 * minimum, 0.01)
    return model


@pytest.mark.parametrize(
    ("n_classes", "l1_ratio", "fit_intercept", "is_plain"),
    list(product([2, 3, 4], [0, 0.5, 1], [True, False], [True, False])),
)
def test_small_fits_are_exact(n_classes, l1_ratio, fit_intercept, is_plain):
    X, y = make_classes(300, 12, n_classes, seed=n_classes)
    X = (X + 2) * 10.0 ** np.arange(-2, 4).repeat(2)
    weights, offset = (None, None) if is_plain else extras(y, 0)
    options = {"alpha": 3, "l1_ratio": l1_ratio, "fit_intercept": fit_intercept}
    model = jl.fit(X, y, sample_weight=weights, offset=offset, **options)
    assert model.converged
    assert (
        Objective(model, X, y, weights, 0 if is_plain else offset).violation(model.params) < 1e-10
    )
    assert (model.params.weights == 0).any() == (l1_ratio > 0)


@pytest.mark.parametrize(
    ("n_classes", "l1_ratio", "dtype", "is_plain"),
    [
        (5, 0, np.float32, True),
        (3, 0, np.float64, False),
        (2, 0, np.float32, False),
        (2, 1, np.float32, True),
        (2, 0.5, np.float64, False),
        (4, 1, np.float32, False),
    ],
)
def test_large_fits_take_few_passes(n_classes, l1_ratio, dtype, is_plain):
    X, y = make_classes(100_000, 15, n_classes)
    weights, offset = (None, None) if is_plain else extras(y, 1)
    model = assert_near_the_optimum(
        X.astype(dtype), y, weights, offset, alpha=300, l1_ratio=l1_ratio
    )
    assert model.passes <= 9


def test_a_rare_class_in_sorted_rows():
    X, y = make_classes(100_000, 8, 3)
    y[np.argsort(X[:, 0] + np.random.default_rng(0).standard_normal(len(y)))[:12]] = 3
    assert assert_near_the_optimum(X[np.argsort(y)], np.sort(y)).passes <= 14


@pytest.mark.parametrize(
    ("shape", "n_classes", "l1_ratio"),
    [((80, 4000), 2, 1), ((80, 4000), 2, 0.1), ((150, 500), 3, 1), ((500, 300), 10, 0),
     ((40, 2600), 3, 0), ((2000, 4), 60, 0), ((1000, 3), 45, 1)],
)  # fmt: skip
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_wide_data_and_many_classes(shape, n_classes, l1_ratio, fit_intercept):
    X, y = make_classes(*shape, n_classes, signal=1)
    y = np.unique(y, return_inverse=True)[1]
    assert_near_the_optimum(X, y, alpha=2, l1_ratio=l1_ratio, fit_intercept=fit_intercept)


def test_a_support_too_large_for_a_dense_hessian(monkeypatch):
    monkeypatch.setattr(curvature_forms, "_DENSE_LASSO", 20)
    X, y = make_classes(200, 400, 2)
    model = jl.fit(X, y, l1_ratio=0.5)
    assert np.count_nonzero(model.params.weights) > 50
    assert Objective(model, X, y).violation(model.params) < 1e-9


def test_the_lasso_takes_equal_columns_and_keeps_none_when_strong():
    X, y = make_classes(300, 4, 2)
    twice = jl.fit(np.hstack([X, X]), y, l1_ratio=1)
    assert_allclose(
        twice.params.weights.reshape(2, 4).sum(0), jl.fit(X, y, l1_ratio=1).params.weights
    )
    assert not jl.fit(X, y, l1_ratio=1, alpha=1e4).params.weights.any()


@pytest.mark.parametrize(("n_classes", "l1_ratio"), [(2, 1), (2, 0.4), (3, 1), (4, 0.4)])
def test_agrees_with_saga(n_classes, l1_ratio):
    X, y = make_classes(300, 10, n_classes)
    settings = {"solver": "saga", "tol": 1e-11, "max_iter": 100_000, "random_state": 0}
    peer = sklearn_estimator(8, l1_ratio=l1_ratio, **settings).fit(X, y)
    ours = jl.LogisticRegression(8, l1_ratio).fit(X, y)
    assert_array_equal(ours.coef_ == 0, peer.coef_ == 0)
    assert_allclose(ours.coef_, peer.coef_, atol=1e-7)
    assert_allclose(ours.intercept_, peer.intercept_, atol=1e-7)


def test_unpenalised_classes():
    X, y = make_classes(400, 4, 4)
    expected = sklearn_fit(X, y, alpha=0).predict_proba(X)
    assert_allclose(jl.fit(X, y, alpha=0).predict_proba(X), expected, atol=1e-8)
    with pytest.raises(jl.NoOptimumError, match="columns 'x0' and 'x4' are collinear"):
        jl.fit(np.column_stack([X, X[:, 0]]), y, alpha=0)


@pytest.mark.parametrize("n_rows", [400, 30_000])
def test_separation_of_one_class_is_found_and_a_single_exception_clears_it(n_rows):
    X, y = make_classes(n_rows, 3, 3)
    flag = (y == 1) & (np.arange(n_rows) % 4 == 0)
    with pytest.raises(jl.NoOptimumError, match="quasi-complete separation by column 'x3'"):
        jl.fit(np.column_stack([X, flag]), y, alpha=0)
    exceptions = [np.flatnonzero(y == label)[-1] for label in (0, 2)]
    flag[exceptions] = True
    assert jl.fit(np.column_stack([X, flag]), y, alpha=0).converged
    weights = ~np.isin(np.arange(n_rows), exceptions)
    with pytest.raises(jl.NoOptimumError, match="separation"):
        jl.fit(np.column_stack([X, flag]), y, alpha=0, sample_weight=weights)


def test_an_optimizer_takes_classes_weights_and_offsets():
    X, y = make_classes(300, 4, 3)
    weights, offset = extras(y, 0)
    options = {"sample_weight": weights, "offset": offset}
    model = jl.fit(X, y, optimizer="adam", learning_rate=0.05, steps=1500, **options)
    assert model.converged
    assert Objective(model, X, y, weights, offset).violation(model.params) < 1e-3


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_the_accelerator_path(l1_ratio, as_accelerator):
    X, y = make_classes(30_000, 5, 3)
    assert_near_the_optimum(X, y, *extras(y, 0), l1_ratio=l1_ratio)
    for model in jl.fit_path(X, y, alphas=[1, 1000], l1_ratio=l1_ratio):
        assert Objective(model, X, y).violation(model.params) < 1e-4


def test_covertype_higgs_and_adult_agree_with_scikit_learn(real_file):
    cover = pd.read_csv(real_file("tables/covertype.csv.gz"), index_col=0).to_numpy(float)
    X, y = cover[:, :-1], cover[:, -1].astype(int) - 1
    peer = sklearn_fit(X, y, tol=1e-12)
    assert_allclose(jl.fit(X, y).predict_proba(X), peer.predict_proba(X), atol=1e-6)

    higgs = pd.read_csv(real_file("tables/higgs.train.gz"), sep="\t", header=None).to_numpy()
    X, y = higgs[:, 1:], higgs[:, 0]
    peer = sklearn_estimator(20, l1_ratio=0.7, solver="saga", tol=1e-10, max_iter=9999).fit(X, y)
    assert_allclose(jl.LogisticRegression(20, 0.7).fit(X, y).coef_, peer.coef_, atol=1e-6)

    adult = pd.read_csv(real_file("tables/adult.data.gz"), header=None)
    X, y = pd.get_dummies(adult.iloc[:, :-1]).to_numpy(float), (adult[14] == " >50K").to_numpy(int)
    assert_near_the_optimum(X, y, l1_ratio=1)


def test_steps_that_stall_near_the_goal_get_a_new_hessian():
    """As when rounding error holds the estimated gap just short of convincing."""

    class Stalled:
        def planned(self, point):
            return Step(-1e-12 * point.gradient, 1e-3, lambda _: self)

    X, y = make_classes(300, 4, 2)
    with Dataset.of_arrays(X, y, FitOptions()).posed(FitOptions(), 1.0) as problem:
        objective = problem.objective(Scaling.identity(4))
        point = objective.at(np.zeros(5))
        exact = FullCurvature.at(objective, point.theta)
        stalled = replace(exact, form=exact.form._replace(steps=Stalled(), renewal_cost=3))
        end, stop, _ = drive(QuasiNewton(Accuracy(0.005), 1000), State(point, stalled, gap=1e-3))
    assert stop is Stop.CONVERGED
    assert_allclose(end.theta[:-1], sklearn_fit(X, y).coef_[0], atol=0.02)
