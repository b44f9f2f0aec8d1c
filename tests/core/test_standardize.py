import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxlogreg as jl
from tests.oracle import make_data


def test_matches_the_population_formulas_and_leaves_its_input():
    X = make_data()[0] * 7 + 3
    before = X.copy()
    Z, mean, scale = jl.standardize(X)
    assert_allclose(mean, X.mean(axis=0))
    assert_allclose(scale, X.std(axis=0))
    assert_allclose(Z, (X - X.mean(axis=0)) / X.std(axis=0), atol=1e-12)
    assert_array_equal(X, before)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_constant_column_gives_zeros(dtype):
    Z, mean, scale = jl.standardize(np.full((1001, 1), 0.1, dtype))
    assert Z.dtype == dtype
    assert not Z.any()
    assert (mean, scale) == (dtype(0.1), 1)


@pytest.mark.parametrize("unit", [1e200, 1e-200])
def test_extreme_units(unit):
    X = make_data()[0]
    assert_allclose(jl.standardize(X * unit)[0], jl.standardize(X)[0], atol=1e-12)


def test_float32_times_keep_their_digits():
    X = (1.7e9 + 1e4 * make_data(100_000)[0]).astype(np.float32)
    exact = X.astype(np.float64)
    assert_allclose(jl.standardize(X)[0], (exact - exact.mean(0)) / exact.std(0), atol=1e-5)


def test_runs_under_jit():
    X = make_data()[0]
    assert_allclose(jax.jit(jl.standardize)(X)[0], jl.standardize(X)[0], atol=1e-5)


def test_nan_is_named():
    with pytest.raises(ValueError, match="NaN in row 1, column 0"):
        jl.standardize([[1.0], [np.nan]])
