"""Fits that use a subsample end within 1e-6 of the minimum, in few passes, whatever it missed."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxlogreg as jl
from jaxlogreg.benchmark import problems
from jaxlogreg.benchmark.suite import Case
from tests.oracle import assert_optimal, coefficients, gaps, labels_for, make_data, sklearn_fit

ROWS, COLUMNS = 200_000, 24


@pytest.mark.parametrize("kind", problems.KINDS)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_benchmark_problems(kind, dtype):
    X, y = problems.generate(Case(kind, ROWS, COLUMNS, dtype), seed=1)
    model = jl.fit(X, y)
    assert_optimal(model, X, y)
    assert model.passes <= 8


@pytest.mark.parametrize(
    ("alpha", "fit_intercept"), [(0, True), (0, False), (1e5, True), (1, False)]
)
def test_agrees_with_scikit_learn(alpha, fit_intercept):
    X, y = make_data(ROWS, COLUMNS)
    X += 3
    model = jl.fit(X.astype(np.float32), y, alpha=alpha, fit_intercept=fit_intercept)
    assert_optimal(model, X, y, alpha)
    assert_allclose(
        model.params.weights, sklearn_fit(X, y, alpha, fit_intercept).coef_[0], atol=1e-3
    )


def with_far_columns(X, y, rng):
    X[:, 0], X[:, 1] = 1.7e9 + 1e5 * X[:, 0], 10 + 0.01 * X[:, 1]
    return X, y


def with_a_nearly_empty_column(X, y, rng):
    X[:, 0] = 0
    X[[*rng.choice(np.flatnonzero(y), 4), np.argmin(y)], 0] = 7
    return X, y


def with_sentinels(X, y, rng):
    X[rng.choice(ROWS, 6), np.arange(6)] = [999, 99999, -1e6, 1e7, 999999999, -1e12]
    return X, y


def with_one_extreme_row(X, y, rng):
    X[rng.integers(ROWS)] *= 1e6
    return X, y


def with_cauchy_tails(X, y, rng):
    X /= rng.standard_normal(X.shape)
    return X, labels_for(X[:, :12].sum(axis=1) / 10)


def with_one_positive_in_ten_thousand_sorted(X, y, rng):
    y = labels_for(X[:, 0] - 9.7)
    return X[np.argsort(y)], np.sort(y)


def with_a_rare_reference_level(X, y, rng):
    X[:, :3] = np.eye(3)[rng.integers(3, size=ROWS)]
    X[[*rng.choice(np.flatnonzero(y), 30), np.argmin(y)], :3] = 0
    return X, y


def with_almost_separable_classes(X, y, rng):
    return X, labels_for(300 * X[:, 3])


def with_almost_equal_columns(X, y, rng):
    difference = X[:, 1].copy()
    X[:, :2] = 1e4 * X[:, :1]
    X[:, 1] += difference
    return X, labels_for(difference)


def with_periodic_rows(X, y, rng):
    X[:, :8] = np.eye(8)[np.arange(ROWS) % 8]
    return X, y


def with_no_signal(X, y, rng):
    return X, rng.permutation(y)


HARD = [value for name, value in list(globals().items()) if name.startswith("with_")]


@pytest.mark.parametrize("spoil", HARD)
@pytest.mark.parametrize(("dtype", "seed"), [(np.float32, 0), (np.float32, 1), (np.float64, 2)])
def test_hard_data(spoil, dtype, seed):
    X, y = spoil(*make_data(ROWS, COLUMNS, seed), np.random.default_rng(seed))
    X = X.astype(dtype)
    model = jl.fit(X, y, seed=seed)
    assert_optimal(model, X, y)
    assert model.passes <= 25


@pytest.mark.parametrize("unit", [1e-200, 1e100])
def test_a_nearly_empty_column_in_extreme_units(unit):
    X, y = with_a_nearly_empty_column(*make_data(ROWS, COLUMNS), np.random.default_rng(0))
    units = np.append(unit, np.ones(COLUMNS - 1))
    model = jl.fit(X * units, y, alpha=0)
    assert_allclose(model.params.weights * units, sklearn_fit(X, y, 0).coef_[0], atol=0.01)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("size", [1e6, 1e9])
def test_the_last_step_carries_no_outlier_across_the_boundary(seed, size):
    X, y = np.random.default_rng(0).standard_normal((20_001, 5)) / 1000, np.arange(20_001) < 3
    X[[10, 11, 12], [0, 1, 2]] = size
    assert_optimal(jl.fit(X, y, seed=seed), X, y)


@pytest.mark.parametrize("n_rows", [5000, 100_000])
def test_times_with_no_intercept(n_rows):
    Z, y = make_data(n_rows, 20, bias=-4)
    X = 1.7e9 + 1e3 * Z
    model = jl.fit(X, y, fit_intercept=False)
    # The penalty is the same after a rotation, and this one puts the offset in a single column.
    rotation = np.linalg.qr(np.column_stack([np.ones(20), np.eye(20)[:, 1:]]))[0]
    rotated = jl.Params(model.params.weights @ rotation)
    assert_optimal(replace(model, params=rotated), X @ rotation, y)


@pytest.mark.parametrize("seed", range(4))
def test_nearly_collinear_float32(seed):
    Z = np.random.default_rng(seed).standard_normal((60_000, 5))
    y = labels_for(Z @ [1, -1, 2, 0.5, 0] - 4, seed)
    X = (Z[:, :1] + 1e-5 * Z).astype(np.float32)
    assert_optimal(jl.fit(X, y, alpha=0), X, y, alpha=0)


def test_a_constant_column_costs_no_passes():
    X, y = make_data(ROWS, COLUMNS)
    X[:, 5] = 3.3
    model = jl.fit(X, y)
    assert model.params.weights[5] == 0
    assert model.passes <= 3


@pytest.mark.parametrize(("n_rows", "n_columns"), [(30_000, 400), (21_000, 3), (3000, 2510)])
def test_other_shapes(n_rows, n_columns):
    X, y = make_data(n_rows, n_columns)
    X = X.astype(np.float32)
    model = jl.fit(X, y, alpha=10)
    assert_optimal(model, X, y, alpha=10)


@pytest.mark.parametrize("has_twin", [False, True])
def test_uncorrelated_columns_take_few_passes_and_hide_no_twins(has_twin):
    X, y = problems.generate(Case("independent", 40_000, 300), seed=0)
    if has_twin:
        y = labels_for(X[:, 1] / 2)
        X[:, 1] = X[:, 0] + X[:, 1] / 30
    model = jl.fit(X, y)
    assert_optimal(model, X, y)
    assert model.passes <= (9 if has_twin else 5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_tol_tightens(dtype):
    X, y = make_data(ROWS, COLUMNS)
    X = X.astype(dtype)
    assert gaps(jl.fit(X, y, tol=1e-13), X, y)[0] < 1e-13
    exact = sklearn_fit(X.astype(np.float64), y).coef_[0]
    assert_allclose(jl.fit(X, y, tol=0).params.weights, exact, atol=1e-10)


def test_a_warm_start_takes_one_pass():
    X, y = make_data(ROWS, COLUMNS)
    cold = jl.fit(X, y)
    warm = jl.fit(X, y, init=cold)
    assert warm.passes == 1
    assert_optimal(warm, X, y)


def test_a_fit_is_reproducible_and_a_new_row_count_compiles_nothing(compilations):
    X, y = make_data(400_000, COLUMNS)
    assert_array_equal(coefficients(jl.fit(X, y)), coefficients(jl.fit(X, y)))
    compilations.clear()
    for n_rows in (90_001, 150_000, 333_333):
        jl.fit(X[-n_rows:], y[-n_rows:])
    assert not compilations


@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
@pytest.mark.parametrize("row", [0, 123_457, ROWS - 1])
@pytest.mark.parametrize("alpha", [0, 1])
def test_a_bad_value_is_found_wherever_it_is(value, word, row, alpha):
    X, y = make_data(ROWS, COLUMNS)
    X[row, 7] = value
    with pytest.raises(ValueError, match=f"{word} in row {row}, column 7"):
        jl.fit(X, y, alpha=alpha)


def test_adult_in_raw_units_with_every_dummy(real_file):
    case = Case(file="adult", header=False, dtype="float64")
    X, y = problems.read(case, real_file("tables/adult.data.gz"))
    assert X.shape == (32_561, 108)
    assert_optimal(jl.fit(X, y), X, y)
    assert_optimal(jl.fit(X.astype(np.float32), y), X, y)


def test_credit_data_with_extreme_outliers(real_file):
    case = Case(file="credit", target=1, skip=1)
    X, y = problems.read(case, real_file("tables/give-me-some-credit.csv.gz"))
    assert_optimal(jl.fit(X, y), X, y)


@pytest.mark.parametrize("kind", ["correlated", "heavy tails"])
def test_the_accelerator_path_on_the_cpu_device(kind, as_accelerator):
    X, y = problems.generate(Case(kind, 60_000, 10), seed=0)
    on_device = jax.device_put(X)
    assert_optimal(jl.fit(on_device, y, alpha=0), X, y, alpha=0)
    for batch_size in (None, 5000):
        model = jl.fit(
            on_device, y, optimizer="adam", learning_rate=0.05, steps=200, batch_size=batch_size
        )
        assert gaps(model, X, y)[0] < 0.02


def test_one_slow_step_does_not_renew_a_noisy_hessian():
    X, y = problems.generate(Case("correlated", 40_000, 700), 7)
    assert jl.fit(X, y).passes <= 10
