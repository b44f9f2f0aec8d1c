import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import get_scorer
from sklearn.model_selection import GroupKFold, KFold, PredefinedSplit, StratifiedKFold

import jaxlogreg as jl
from jaxlogreg.rows.host import HostRows
from tests.oracle import Objective, make_classes, sklearn_fit

ALPHAS = [1000, 30, 0.01]


@pytest.mark.parametrize(
    ("n_classes", "scoring"),
    [(2, "neg_log_loss"), (2, "roc_auc"), (2, "f1"), (3, "neg_log_loss"), (3, "accuracy")],
)
def test_scores_and_refit_are_scikit_learns(n_classes, scoring):
    X, y = make_classes(200, 25, n_classes)
    search = jl.LogisticRegressionCV(alphas=ALPHAS, cv=4, scoring=scoring).fit(X, y)
    expected = np.array(
        [
            [get_scorer(scoring)(sklearn_fit(X[a], y[a], alpha), X[b], y[b]) for alpha in ALPHAS]
            for a, b in StratifiedKFold(4).split(X, y)
        ]
    )
    assert_allclose(search.scores_[:, 0], expected, atol=1e-7)
    assert search.alpha_ == ALPHAS[expected.mean(axis=0).argmax()] == pytest.approx(1 / search.C_)
    refitted = sklearn_fit(X, y, search.alpha_)
    assert_allclose(search.coef_, refitted.coef_, atol=1e-8)
    scorer = get_scorer("accuracy" if scoring == "neg_log_loss" else scoring)
    assert search.score(X, y) == pytest.approx(scorer(refitted, X, y))


def test_a_grid_of_l1_ratios_with_cs_and_groups():
    X, y = make_classes(200, 400, 2)
    groups = np.arange(200) // 10
    search = jl.LogisticRegressionCV(Cs=[0.1, 1], l1_ratios=[0, 1], cv=GroupKFold(3))
    search.fit(X, y, groups=groups)
    assert search.coefs_paths_.shape == (3, 2, 2, 1, 401)
    rows = list(GroupKFold(3).split(X, y, groups))[2][0]
    expected = jl.fit(X[rows], y[rows], alpha=10, l1_ratio=1).params.weights
    assert_allclose(search.coefs_paths_[2, 1, 0, 0, :-1], expected, atol=1e-9)


def test_weights_equal_repeats_in_the_scores():
    X, y = make_classes(200, 5, 3)
    counts, folds = np.random.default_rng(0).integers(0, 4, 200), np.arange(200) % 3
    weighted = jl.LogisticRegressionCV(
        alphas=ALPHAS, cv=PredefinedSplit(folds), class_weight="balanced"
    )
    repeated = jl.LogisticRegressionCV(
        alphas=ALPHAS, cv=PredefinedSplit(folds.repeat(counts)), class_weight="balanced"
    )
    weighted.fit(X, y, counts)
    assert_allclose(weighted.scores_, repeated.fit(X.repeat(counts, 0), y.repeat(counts)).scores_)


def test_a_class_that_a_fold_lacks():
    X, y = make_classes(200, 3, 2)
    y[[0, 199]] = 2
    assert np.isfinite(jl.LogisticRegressionCV(alphas=ALPHAS, cv=KFold(4)).fit(X, y).scores_).all()
    y[199] = 0
    with pytest.raises(ValueError, match="no row of class 2"):
        jl.LogisticRegressionCV(alphas=ALPHAS, cv=KFold(4)).fit(X, y)


@pytest.mark.parametrize(
    ("n_classes", "l1_ratio", "dtype"),
    [(2, 0, np.float32), (2, 1, np.float64), (3, 0, np.float64), (4, 0.3, np.float64)],
)
def test_large_folds_share_passes_and_each_reaches_its_optimum(
    n_classes, l1_ratio, dtype, monkeypatch
):
    X, y = make_classes(60_000, 10, n_classes)
    X, passes, original = X.astype(dtype), [], HostRows._pass

    def counting(rows, *args, **keywords):
        passes.append(rows.n_rows == len(y))
        return original(rows, *args, **keywords)

    with monkeypatch.context() as patch:
        patch.setattr(HostRows, "_pass", counting)
        search = jl.LogisticRegressionCV(l1_ratios=[l1_ratio]).fit(X, y)
    assert sum(passes) < 25
    for (rows, _), (fits,) in zip(StratifiedKFold(5).split(X, y), search.coefs_paths_, strict=True):
        for alpha, fit in [*zip(search.alphas_, fits, strict=True)][::3]:
            best = jl.fit(X[rows], y[rows], alpha=alpha, l1_ratio=l1_ratio, tol=1e-12)
            objective, terms = Objective(best, X[rows], y[rows]), fit.T.squeeze()
            gap = objective.value(jl.Params(terms[:-1], terms[-1])) - objective.value(best.params)
            assert gap < 0.01


def test_a_fold_learns_nothing_from_a_column_that_only_its_held_out_rows_have():
    X, y = make_classes(60_000, 5, 2)
    X = np.column_stack([X, (np.arange(60_000) < 20) & (y == 1)])
    search = jl.LogisticRegressionCV(alphas=[1, 1e-4], cv=KFold(3)).fit(X, y)
    rare = search.coefs_paths_[:, 0, :, 0, -2]
    assert np.abs(rare[0]).max() < 1e-3
    assert rare[1:].min() > 0.5


def test_folds_may_be_masks_and_attributes_may_have_the_older_shapes():
    X, y = make_classes(200, 5, 2)
    mask = np.arange(200) < 150
    by_rows = jl.LogisticRegressionCV(Cs=4, cv=[(np.arange(150), np.arange(150, 200))]).fit(X, y)
    older = jl.LogisticRegressionCV(Cs=4, cv=[(mask, ~mask)], use_legacy_attributes=True).fit(X, y)
    assert_allclose(older.scores_[1], by_rows.scores_[:, 0])
    assert (older.C_[0], older.coefs_paths_[1].shape) == (by_rows.C_, (1, 4, 6))


def test_alpha_auto_follows_the_units_past_its_first_grid():
    X, y = make_classes(200, 25, 2)
    plain, tiny = (jl.fit(X * unit, y, alpha="auto") for unit in (1, 1e-5))
    assert tiny.alpha == pytest.approx(plain.alpha * 1e-10)
