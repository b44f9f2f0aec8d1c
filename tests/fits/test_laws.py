"""Seeded properties that every fit must have."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxlogreg as jl
from jaxlogreg.fits.dataset import Dataset
from jaxlogreg.options import FitOptions
from jaxlogreg.solvers import few_pass
from tests.oracle import make_classes

pytestmark = pytest.mark.parametrize("seed", range(12))


def draw(seed):
    rng = np.random.default_rng(seed)
    X, y = make_classes(250, int(rng.integers(1, 9)), int(rng.choice([2, 3, 5])), seed, signal=0.7)
    options = {
        "alpha": float(rng.choice([0.1, 5])),
        "l1_ratio": float(rng.choice([0, 0.5, 1])),
        "fit_intercept": bool(rng.integers(2)),
        "class_weight": [None, "balanced", {1: 3}][rng.integers(3)],
    }
    return rng, X, y, options


def test_a_weight_equals_repeats(seed):
    rng, X, y, options = draw(seed)
    counts = rng.integers(0, 4, len(y))
    weighted = jl.fit(X, y, sample_weight=counts, **options)
    repeated = jl.fit(X.repeat(counts, axis=0), y.repeat(counts), **options)
    assert_allclose(weighted.params.weights, repeated.params.weights, atol=1e-9)
    assert weighted.loss_history[-1] == pytest.approx(repeated.loss_history[-1])
    first = vars(weighted.evaluate(X, y, sample_weight=counts))
    second = vars(repeated.evaluate(X.repeat(counts, axis=0), y.repeat(counts)))
    for name in ("log_loss", "brier", "roc_auc", "average_precision", "f1", "accuracy"):
        assert first[name] == pytest.approx(second[name])


def test_the_order_of_rows_and_columns_does_not_matter(seed):
    rng, X, y, options = draw(seed)
    rows, columns = rng.permutation(len(y)), rng.permutation(X.shape[1])
    shuffled = jl.fit(X[rows][:, columns], y[rows], **options)
    assert_allclose(
        shuffled.params.weights, jl.fit(X, y, **options).params.weights[columns], atol=1e-9
    )


def test_with_no_penalty_units_do_not_matter(seed):
    rng, X, y, options = draw(seed)
    options |= {"alpha": 0, "fit_intercept": True}
    other = (X + rng.uniform(-99, 99, X.shape[1])) * 10 ** rng.uniform(-50, 50, X.shape[1])
    expected = jl.fit(X, y, **options).predict_proba(X)
    assert_allclose(jl.fit(other, y, **options).predict_proba(other), expected, atol=1e-9)


def test_a_multinomial_of_two_classes_agrees_with_the_binary_fit(seed):
    """Its two columns of weights are -w/2 and w/2, which halves the L2 penalty."""
    _, X, y, options = draw(seed)
    y, alpha, l1_ratio = y % 2, options["alpha"], options["l1_ratio"]
    settings = FitOptions(l1_ratio=l1_ratio)
    with Dataset.of_arrays(X, y, settings).posed(settings, alpha) as problem:
        both = replace(problem, rows=replace(problem.rows, labels=y, n_classes=2))
        weights, _ = few_pass.solve(both, None, None, 2000, 0).params
    binary_alpha = alpha * (l1_ratio + (1 - l1_ratio) / 2)
    binary = jl.fit(X, y, alpha=binary_alpha, l1_ratio=alpha * l1_ratio / binary_alpha)
    assert_allclose(weights[:, 1] - weights[:, 0], binary.params.weights, atol=1e-9)


def test_proportions_equal_their_rows(seed):
    rng, X, _, options = draw(seed)
    trials = rng.integers(1, 6, len(X))
    hits = rng.binomial(trials, 1 / (1 + np.exp(-X[:, 0])))
    options["alpha"] *= seed % 2
    grouped = jl.fit(X, hits / trials, sample_weight=trials, **options)
    rows = np.vstack([X.repeat(hits, axis=0), X.repeat(trials - hits, axis=0)])
    single = jl.fit(rows, np.arange(len(rows)) < hits.sum(), **options)
    assert_allclose(grouped.predict_proba(X), single.predict_proba(X), atol=1e-9)


def test_a_warm_start_stops_at_once(seed):
    _, X, y, options = draw(seed)
    model = jl.fit(X, y, **options)
    again = jl.fit(X, y, init=model, **options)
    assert len(again.loss_history) <= 3
    assert_allclose(again.params.weights, model.params.weights, atol=1e-9)


def test_a_path_is_its_fits(seed):
    _, X, y, options = draw(seed)
    del options["alpha"]
    alphas = [1, 100, 0, 0.01]
    for alpha, model in zip(alphas, jl.fit_path(X, y, alphas=alphas, **options), strict=True):
        alone = jl.fit(X, y, alpha=alpha, **options)
        assert model.alpha == alpha
        assert_allclose(model.predict_proba(X), alone.predict_proba(X), atol=1e-9)
