"""With no penalty, a missing or ambiguous optimum is named, and nothing else is."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linprog

import jaxlogreg as jl
from tests.oracle import assert_optimal, labels_for, make_data, sklearn_fit

SIZES = [300, 100_000]


def refusal(X, y, **options):
    with pytest.raises(jl.NoOptimumError) as caught:
        jl.fit(X, y, alpha=0, **options)
    assert not caught.value.model.converged
    assert np.isfinite(caught.value.model.params.weights).all()
    return caught.value


@pytest.mark.parametrize("last", [4, 4e12])
def test_complete_separation(last):
    X, y = [[1], [2], [3], [last]], [0, 0, 1, 1]
    error = refusal(X, y)
    assert ": complete separation by column 'x0'" in str(error)
    assert "alpha > 0" in str(error)
    assert_array_equal(error.model.predict(X), y)


def test_a_tie_on_the_boundary_is_quasi_complete():
    assert "quasi-complete" in str(refusal([[1], [2], [2], [3]], [0, 0, 1, 1]))


@pytest.mark.parametrize("n_rows", SIZES)
def test_separation_by_a_thin_margin(n_rows):
    X, _ = make_data(n_rows)
    assert "separation" in str(refusal(X, X[:, 0] > X[:, 1]))


@pytest.mark.parametrize("n_rows", SIZES)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("count", [1, 40])
def test_a_level_that_holds_one_class(n_rows, dtype, count):
    X, y = make_data(n_rows)
    X[:, 2] = 0
    X[np.flatnonzero(y)[-count:], 2] = 1
    assert "quasi-complete separation by column 'x2'." in str(refusal(X.astype(dtype), y))


@pytest.mark.parametrize("n_rows", SIZES)
def test_a_reference_level_that_holds_one_class(n_rows):
    X, y = make_data(n_rows)
    X[:, :2] = np.eye(2)[np.arange(n_rows) % 2]
    X[np.flatnonzero(y)[:5], :2] = 0
    assert "separation by columns 'x0' and 'x1'." in str(refusal(X, y))


def test_endometrial(real_file):
    frame = pd.read_csv(real_file("published/endometrial.csv"))
    assert "quasi-complete separation by column 'NV'." in str(refusal(frame, None, target="HG"))


@pytest.mark.parametrize("n_rows", SIZES)
def test_one_overlapping_row_is_enough_for_an_optimum(n_rows):
    X, y = make_data(n_rows)
    X[:, 2] = 0
    X[[*np.flatnonzero(y)[-40:], np.argmin(y)], 2] = 1
    assert_optimal(jl.fit(X, y, alpha=0), X, y, alpha=0)


@pytest.mark.parametrize(("n_rows", "slope"), [(2000, 40), (100_000, 1000)])
def test_large_finite_coefficients_raise_no_alarm(n_rows, slope):
    X, _ = make_data(n_rows)
    y = labels_for(slope * X[:, 0])
    assert_optimal(jl.fit(X, y, alpha=0), X, y, alpha=0)


@pytest.mark.parametrize("n_rows", SIZES)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_collinear_columns_are_named(n_rows, dtype):
    X, y = make_data(n_rows)
    X[:, 3] = 1e5 * X[:, 1] - 3e4 * X[:, 4]
    frame = pd.DataFrame(X.astype(dtype), columns=list("abcde"))
    error = refusal(frame, y)
    assert "columns 'b', 'd' and 'e' are collinear" in str(error)
    kept = X[:, [0, 1, 2, 4]]
    expected = sklearn_fit(kept, y, 0).predict_proba(kept)[:, 1]
    assert_allclose(error.model.predict_proba(frame), expected, atol=5e-3)


@pytest.mark.parametrize("n_rows", SIZES)
def test_all_the_levels_of_a_category(n_rows):
    X, y = make_data(n_rows)
    X[:, :3] = np.eye(3)[np.arange(n_rows) % 3]
    assert "'x0', 'x1', 'x2' and the intercept are collinear" in str(refusal(X, y))
    assert jl.fit(X, y, alpha=0, fit_intercept=False).converged


def test_columns_that_differ_in_two_rows_are_not_collinear():
    X, y = make_data(100_000)
    X[:, 1] = X[:, 0]
    X[[np.argmax(y), np.argmin(y)], 1] += 1
    assert_optimal(jl.fit(X, y, alpha=0), X, y, alpha=0)


def test_more_columns_than_rows():
    assert "separation" in str(refusal(*make_data(10, 40)))


@pytest.mark.parametrize("seed", range(60))
def test_separation_agrees_with_a_linear_programme(seed):
    rng = np.random.default_rng(seed)
    n_columns = rng.integers(1, 7)
    X = rng.integers(-1, 3, (rng.integers(8, 40), n_columns)) * (rng.random(n_columns) + 0.5)
    X *= rng.random(X.shape) < rng.uniform(0.15, 1, n_columns)
    y = labels_for(X.sum(axis=1), seed)
    y[:2] = 0, 1
    signed = np.column_stack([X, np.ones(len(X))]) * (2 * y - 1)[:, None]
    best = linprog(-signed.sum(axis=0), A_ub=-signed, b_ub=np.zeros(len(X)), bounds=(-1, 1))
    try:
        message = jl.fit(X, y, alpha=0).message
    except jl.NoOptimumError as error:
        message = str(error)
    assert ("separation" in message) == (-best.fun > 1e-6)


@pytest.mark.parametrize("n_rows", [300, 30_000])
def test_complete_separation_names_only_the_columns_that_it_needs(n_rows):
    X = np.random.default_rng(0).standard_normal((n_rows, 8))
    cases = [
        (X[:, 3] > 0.5, "column 'x3'"),
        (X[:, 1] > 2 * X[:, 6], "columns 'x1' and 'x6'"),
        (np.digitize(X[:, 2], [-1, 1]), "column 'x2'"),
    ]
    for y, columns in cases:
        with pytest.raises(jl.NoOptimumError, match=rf": complete separation by {columns}\."):
            jl.fit(X, y, alpha=0)


def test_removing_the_suggested_columns_is_enough():
    X, y = make_data(500, 4)
    X = np.column_stack([X, X[:, 0] - X[:, 1], 1 - X[:, 2], 1000 * X[:, 0]])
    spare = re.findall(r"'x(\d)'", str(refusal(X, y)).partition("for example")[2])
    assert len(spare) == 3
    assert jl.fit(np.delete(X, [*map(int, spare)], axis=1), y, alpha=0).converged
