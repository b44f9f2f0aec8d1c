"""Fits that need no subsample are solved to rounding level, whatever the columns' units."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.datasets import load_breast_cancer
from sklearn.preprocessing import PolynomialFeatures

import jaxlogreg as jl
from tests.oracle import coefficients, gaps, labels_for, make_data, sklearn_fit


@pytest.mark.parametrize("alpha", [0, 1e-3, 1, 1e4])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_agrees_with_scikit_learn(alpha, fit_intercept):
    X, y = make_data()
    X += 2
    model = jl.fit(X, y, alpha=alpha, fit_intercept=fit_intercept)
    peer = sklearn_fit(X, y, alpha, fit_intercept)
    assert model.converged
    assert_allclose(model.params.weights, peer.coef_[0], rtol=1e-10)
    assert_allclose(model.predict_proba(X), peer.predict_proba(X)[:, 1], rtol=1e-10)
    assert (model.params.bias is None) is not fit_intercept


def test_breast_cancer_in_raw_units():
    X, y = load_breast_cancer(return_X_y=True)
    assert_allclose(jl.fit(X, y).params.weights, sklearn_fit(X, y).coef_[0], rtol=1e-8)


def test_published_fit_in_raw_units(real_file):
    published = json.loads(real_file("published/expected.json").read_text())[0]
    frame = pd.read_csv(real_file(f"published/{published['file']}"), skipinitialspace=True)
    frame["famhist=Present"] = frame["famhist"].str.strip() == "Present"
    X = frame[[term for term in published["coefficients"] if term != "(intercept)"]]
    found = jl.fit(X, frame[published["target"]], alpha=0).coefficients
    assert found == pytest.approx(published["coefficients"], abs=1e-3)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("mean", "deviation"), [(10, 1e-2), (1.7e9, 1e5)])
def test_a_column_far_from_zero(dtype, mean, deviation):
    X, y = make_data()
    X[:, 0] = mean + deviation * X[:, 0]
    X = X.astype(dtype)
    centred = X - X.mean(axis=0, dtype=np.float64)
    expected = sklearn_fit(centred, y, tol=1e-10).predict_proba(centred)[:, 1]
    assert_allclose(jl.fit(X, y).predict_proba(X), expected, atol=1e-9)


@pytest.mark.parametrize("unit", [1e100, 1e-200, 1e250])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_extreme_units(unit, fit_intercept):
    X, y = make_data()
    extreme = X * [unit, 1, 1, 1, 1]
    expected = sklearn_fit(X, y, 0, fit_intercept).predict_proba(X)[:, 1]
    unpenalised = jl.fit(extreme, y, alpha=0, fit_intercept=fit_intercept)
    assert_allclose(unpenalised.predict_proba(extreme), expected, atol=1e-10)
    penalised = jl.fit(extreme, y, fit_intercept=fit_intercept)
    assert penalised.converged
    assert np.isfinite(coefficients(penalised)).all()


@pytest.mark.parametrize("size", [1e6, 1e12, 1e30])
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("alpha", [0, 1])
def test_one_outlier_does_not_pass_for_convergence(size, sign, alpha):
    X, y = make_data()
    rest = sklearn_fit(X[1:], y[1:], alpha)
    X[0, 1], y[0] = size * sign, rest.coef_[0, 1] > 0
    # On its own side the outlier costs nothing. On the wrong side it pins the weight to zero.
    kept = [0, 1, 2, 3, 4] if sign > 0 else [0, 2, 3, 4]
    expected = sklearn_fit(X[1:, kept], y[1:], alpha).predict_proba(X[1:, kept])[:, 1]
    assert_allclose(jl.fit(X, y, alpha=alpha).predict_proba(X[1:]), expected, atol=1e-4)


@pytest.mark.parametrize("alpha", [0, 1])
def test_a_constant_column_gets_no_weight(alpha):
    X, y = make_data()
    model = jl.fit(np.column_stack([X, np.full(len(X), 3.3)]), y, alpha=alpha)
    assert model.params.weights[-1] == 0
    assert_allclose(model.params.weights[:-1], sklearn_fit(X, y, alpha).coef_[0], rtol=1e-10)


def test_a_column_of_ones_serves_as_the_intercept():
    X, y = make_data()
    model = jl.fit(np.column_stack([X, np.ones(len(X))]), y, alpha=0, fit_intercept=False)
    assert_allclose(model.params.weights[-1], sklearn_fit(X, y, 0).intercept_[0], rtol=1e-10)


@pytest.mark.parametrize("unit", [1, 1e5, 1e9])
def test_equal_columns_share_their_weight(unit):
    X, y = make_data()
    X = np.column_stack([X, X[:, 0]]) * [unit, 1, 1, 1, 1, unit]
    model = jl.fit(X, y)
    assert model.converged
    assert_allclose(model.params.weights[0], model.params.weights[-1], rtol=1e-3)
    assert gaps(model, X, y)[0] < 1e-12


@pytest.mark.parametrize(("n_rows", "n_columns"), [(20, 100), (60, 1000), (250, 900)])
@pytest.mark.parametrize("raw_units", [False, True])
def test_more_columns_than_rows(n_rows, n_columns, raw_units):
    X, y = make_data(n_rows, n_columns)
    X *= np.geomspace(0.01, 100, n_columns) if raw_units else 1
    model = jl.fit(X, y)
    expected = sklearn_fit(X, y, tol=1e-13).coef_[0]
    assert model.converged
    assert_allclose(model.params.weights, expected, atol=1e-9 * abs(expected).max())


@pytest.mark.parametrize("n_rows", [150, 490])
@pytest.mark.parametrize("padding", [0, 2200])
def test_more_columns_than_rows_in_wild_units(n_rows, padding):
    X, y = load_breast_cancer(return_X_y=True)
    X, y = PolynomialFeatures(2, include_bias=False).fit_transform(X[:n_rows]), y[:n_rows]
    model = jl.fit(np.pad(X, [(0, 0), (0, padding)]), y)
    assert model.converged
    unpadded = jl.Params(model.params.weights[: X.shape[1]], model.params.bias)
    assert gaps(replace(model, params=unpadded), X, y)[0] < 1e-8


@pytest.mark.parametrize("seed", range(6))
def test_powers_of_a_year(seed):
    rng = np.random.default_rng(seed)
    years = rng.integers(1990, 2011, 3000)
    y = labels_for(np.cos((years - 2000) / 2))
    X = np.vander(years.astype(float), 5, increasing=True)[:, 1:]
    centred = np.vander((years - 2000) / 10, 5, increasing=True)[:, 1:]
    expected = sklearn_fit(centred, y, 0).predict_proba(centred)[:, 1]
    assert_allclose(jl.fit(X, y, alpha=1e-30).predict_proba(X), expected, atol=1e-4)


def test_separable_rows_under_a_tiny_penalty():
    X, y = np.arange(1.0, 5)[:, None], np.array([0, 0, 1, 1])
    model = jl.fit(X, y, alpha=1e-12)
    weight = model.params.weights[0]
    assert_allclose(expit(-weight / 2) + 3 * expit(-1.5 * weight), 1e-12 * weight, rtol=1e-8)


def test_an_optimal_start_stops_at_once():
    X, y = make_data()
    cold = jl.fit(X, y)
    warm = jl.fit(X, y, init=cold)
    assert warm.converged
    assert len(warm.loss_history) == 2
    assert_allclose(coefficients(warm), coefficients(cold), rtol=1e-12)


def test_a_hopeless_start_is_harmless():
    X, y = make_data()
    model = jl.fit(X, y, init=jl.Params(np.full(5, 1e6), -1e6))
    assert_allclose(model.params.weights, sklearn_fit(X, y).coef_[0], rtol=1e-10)


def test_a_gradient_of_exactly_zero():
    model = jl.fit([[1.0], [-1.0], [1.0], [-1.0]], [0, 0, 1, 1], alpha=0)
    assert model.converged
    assert not coefficients(model).any()


def test_the_limit_on_passes_is_reported():
    with pytest.warns(jl.ConvergenceWarning, match="Raise max_passes"):
        assert not jl.fit(*make_data(), max_passes=3).converged


def test_small_fits_compile_nothing(compilations):
    jl.fit(*make_data(1234, 17))
    assert not compilations


@pytest.mark.parametrize("seed", range(40))
def test_random_awkward_problems(seed):
    rng = np.random.default_rng(seed)
    n_rows, n_columns = rng.integers(30, 600), rng.integers(1, 25)
    X, y = make_data(n_rows, n_columns, seed, signal=rng.choice([0.1, 2, 30]))
    X = np.sinh(X * rng.choice([0.1, 1, 3], n_columns)) * (
        rng.random(X.shape) < rng.random(n_columns)
    )
    X = (X + rng.choice([0, 100], n_columns)) * 10 ** rng.uniform(-4, 4, n_columns)
    alpha, fit_intercept = 10 ** rng.uniform(-3, 2), bool(rng.integers(2))
    model = jl.fit(X, y, alpha=alpha, fit_intercept=fit_intercept)
    assert model.converged
    assert gaps(model, X, y, alpha)[0] < 1e-10
