"""Sparse input gives the dense fit, or where that is too large, meets the KKT conditions."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import jaxlogreg as jl
from jaxlogreg.benchmark import sparse_problems
from jaxlogreg.benchmark.suite import Case
from tests.oracle import Objective, make_classes, sklearn_fit

DENSE, Y = make_classes(300, 12, 3)
DENSE *= np.random.default_rng(0).random(DENSE.shape) < 0.3
DENSE[:5], DENSE[:, 4] = 0, 0


def untidy(X):
    """Each entry in two halves, in reverse order, with 64-bit indices."""
    X = sp.csr_array(X)
    order = np.concatenate([np.arange(*X.indptr[i : i + 2])[::-1] for i in range(X.shape[0])])
    parts = X.data[order].repeat(2) / 2, X.indices[order].repeat(2).astype(np.int64)
    return sp.csr_array((*parts, 2 * X.indptr.astype(np.int64)), X.shape)


@pytest.mark.parametrize(
    "container",
    [sp.csr_array, sp.csr_matrix, sp.csc_array, sp.csc_matrix, sp.coo_array, sp.lil_matrix, untidy],
)
def test_containers(container):
    X = container(DENSE)
    before = repr(vars(X.copy()).get("data"))
    model = jl.fit(X, Y == 1)
    assert_allclose(model.params.weights, sklearn_fit(DENSE, Y == 1).coef_[0], atol=1e-10)
    assert_allclose(model.predict_proba(X), model.predict_proba(DENSE))
    assert repr(X.data) == before


@pytest.mark.parametrize(
    "options",
    [
        {"alpha": 0},
        {"l1_ratio": 1, "class_weight": "balanced"},
        {"l1_ratio": 0.5, "fit_intercept": False, "sample_weight": np.arange(300) % 3},
        {"alpha": "auto", "alphas": [0.1, 10]},
        {"optimizer": "adam", "steps": 30},
        {"optimizer": "adam", "steps": 30, "batch_size": 64},
    ],
    ids=lambda options: " ".join(options),
)
@pytest.mark.parametrize("y", [Y, Y == 1], ids=["three", "two"])
def test_every_option_gives_the_dense_fit(options, y):
    found, expected = (jl.fit(X, y, **options) for X in (sp.csr_array(DENSE), DENSE))
    assert_allclose(found.params.weights, expected.params.weights, atol=1e-9)


def assert_near_the_optimum(X, y, weights=None, **options):
    options |= {"sample_weight": weights}
    model = jl.fit(X, y, **options)
    tight = jl.fit(X, y, tol=1e-15, init=model, **options)
    objective = Objective(model, X, y, weights)
    minimum = objective.value(tight.params)
    assert model.converged
    # Columns of one entry dominate this. All 20,000 at the bound would add 2e-5 to the gap.
    assert objective.violation(tight.params) < 1e-5
    assert objective.value(model.params) - minimum < min(1e-6 * minimum, 0.01)
    return model


@pytest.mark.parametrize("kind", ["text", "clicks"])
@pytest.mark.parametrize(
    "options",
    [{}, {"alpha": 0.05}, {"fit_intercept": False}, {"l1_ratio": 1}, {"l1_ratio": 0.3}],
    ids=str,
)
def test_wide_data(kind, options):
    X, y = sparse_problems.generate(Case(kind, 25_000, 20_000, entries=15), seed=0)
    assert_near_the_optimum(X, y, **options)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_one_hot_fields_after_other_columns_take_few_passes(fit_intercept, n_classes):
    X, y = sparse_problems.generate(Case("clicks", 60_000, 8000, entries=12), seed=0)
    numbers = np.random.default_rng(0).standard_normal((60_000, 2))
    X, y = sp.hstack([numbers, X], "csr"), y + (n_classes - 2) * (numbers.sum(axis=1) > 1) * (2 - y)
    model = assert_near_the_optimum(X, y, fit_intercept=fit_intercept)
    assert n_classes == 3 or model.passes < 40


def test_wide_data_with_classes_weights_and_raw_units():
    X, y = sparse_problems.generate(Case("text", 4000, 6000, entries=15), seed=0)
    rng = np.random.default_rng(0)
    raw = np.column_stack([rng.normal(5e4, 1e4, 4000), rng.normal(1e-3, 1e-3, 4000)])
    assert_near_the_optimum(sp.hstack([X, raw], "csr"), y + (raw[:, 0] > 6e4), rng.random(4000))


@pytest.mark.parametrize("kind", ["text", "clicks"])
@pytest.mark.parametrize(
    "options", [{}, {"alpha": 1e-3}, {"fit_intercept": False}, {"l1_ratio": 1}], ids=str
)
def test_narrow_data_with_rare_columns(kind, options):
    X, y = sparse_problems.generate(Case(kind, 30_000, 120, entries=12), seed=0)
    rare = sp.random_array((30_000, 20), density=2e-4, rng=0)
    assert_near_the_optimum(sp.hstack([X, rare], "csr"), y, **options)


@pytest.mark.parametrize(("columns", "alpha"), [(150, 30), (350, 30), (350, 1), (6000, 30)])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_lasso_along_nearly_flat_directions(columns, alpha, n_classes):
    """Between twin columns, and between classes, only the penalty has a slope."""
    X, y = sparse_problems.generate(Case("text", 22_000, columns, entries=15), seed=1)
    twins = X[:, :5] + sp.random_array((22_000, 5), density=2e-4, rng=0)
    z = np.random.default_rng(0).logistic(X[:, :20] @ np.linspace(-1, 1, 20))
    y = y + (n_classes - 2) * (z > 1)
    assert_near_the_optimum(sp.hstack([X, twins], "csr"), y, alpha=alpha, l1_ratio=1)


def test_columns_of_uneven_size_under_a_slight_penalty():
    X, y = sparse_problems.generate(Case("text", 22_000, 6000, entries=8), seed=135)
    X = sp.csr_array(X * sp.diags(np.random.default_rng(0).lognormal(size=6000)))
    twins = X[:, :5] + sp.random_array((22_000, 5), density=2e-4, rng=0)
    assert_near_the_optimum(sp.hstack([X, twins], "csr"), y, alpha=0.03)


def test_memory_follows_the_entries_however_uneven_the_rows():
    X, y = sparse_problems.generate(Case("text", 30_000, 50_000, entries=40), seed=0)
    X = sp.vstack([X, sp.csr_matrix(np.ones((1, 50_000)))], "csr")
    tracemalloc.start()
    jl.fit(X, np.append(y, 0))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 3 * (X.data.nbytes + X.indices.nbytes) + 60 * 8 * max(X.shape)


@pytest.mark.parametrize("platform", ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("columns", [30, 4000])
def test_the_accelerator_path(platform, columns, as_accelerator):
    X, y = sparse_problems.generate(Case("text", 41_000, columns, entries=5), seed=0)
    assert_near_the_optimum(X, y, device=platform)


def test_empty_columns_cost_next_to_nothing():
    X = sp.csr_array(DENSE)
    spread = sp.csr_array((X.data, X.indices * 800_000, X.indptr), (300, 10**7))
    weights = jl.fit(spread, Y == 1).params.weights
    assert_allclose(
        weights[: 12 * 800_000 : 800_000], sklearn_fit(DENSE, Y == 1).coef_[0], atol=1e-10
    )
    assert np.count_nonzero(weights) == 11


def test_bad_matrices():
    X = sp.csr_array(DENSE)
    X.data[X.indptr[7]] = np.nan
    with pytest.raises(ValueError, match=f"NaN in row 7, column {X.indices[X.indptr[7]]}"):
        jl.fit(X, Y)
    X.indices[3] = 99
    with pytest.raises(ValueError, match="indices"):
        jl.fit(X, Y)
    with pytest.raises(ValueError, match="limit"):
        jl.fit(sp.csr_array((300, 10**12)), Y)
    with pytest.raises(ValueError, match="Use a penalty"):
        jl.fit(sp.eye_array(300, 10**5), Y, alpha=0)


def test_tall_one_hot_data_takes_as_few_passes_as_dense_data():
    rng, n_rows = np.random.default_rng(0), 150_000
    codes = rng.integers(0, 6, (n_rows, 16)) + 6 * np.arange(16)
    X = sp.csr_array((np.ones(codes.size), codes.ravel(), 16 * np.arange(n_rows + 1)))
    y = (rng.logistic(X @ rng.normal(0, 0.3, 96)) > 0).astype(int)
    assert assert_near_the_optimum(X, y).passes <= 6
