import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import jaxlogreg as jl
from tests.oracle import make_data, sklearn_fit


@pytest.mark.parametrize("classes", [(0, 1), ("no", "yes"), ("no", "Yes"), ("9", "10")])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_behaves_like_scikit_learn(classes, fit_intercept):
    X, y = make_data()
    y = np.array(classes)[y]
    ours = jl.LogisticRegression(alpha=2, fit_intercept=fit_intercept).fit(X, y)
    peer = sklearn_fit(X, y, 2, fit_intercept)
    assert_array_equal(ours.classes_, peer.classes_)
    assert_allclose(ours.coef_, peer.coef_, rtol=1e-9)
    assert_allclose(ours.intercept_, peer.intercept_, rtol=1e-9)
    assert ours.n_iter_.shape == (1,)
    for method in ("decision_function", "predict_proba", "predict_log_proba"):
        assert_allclose(getattr(ours, method)(X), getattr(peer, method)(X), atol=1e-9)
    assert_array_equal(ours.predict(X), peer.predict(X))
    assert ours.score(X, y) == peer.score(X, y)


def test_log_probabilities_stay_finite():
    estimator = jl.LogisticRegression().fit([[-1.0], [1.0]], [0, 1])
    X = np.array([[-1000.0], [1000.0]]) / estimator.coef_
    assert_allclose(estimator.predict_log_proba(X), [[0, -1000], [-1000, 0]], atol=1e-9)


def test_works_in_a_grid_search_and_a_pickle():
    X, y = make_data()
    pipeline = make_pipeline(StandardScaler(), jl.LogisticRegression())
    grid = {"logisticregression__alpha": [1, 1e6]}
    search = GridSearchCV(pipeline, grid, scoring="neg_log_loss").fit(X, y)
    assert search.best_params_ == {"logisticregression__alpha": 1}
    assert_array_equal(pickle.loads(pickle.dumps(search)).predict_proba(X), search.predict_proba(X))


def test_checks_its_columns():
    X, y = make_data()
    frame = pd.DataFrame(X, columns=list("abcde"))
    with pytest.raises(NotFittedError):
        jl.LogisticRegression().predict(frame)
    with pytest.raises(ValueError, match="feature names should match"):
        jl.LogisticRegression().fit(frame, y).predict(frame[list("edcba")])


def test_warns_of_separation_and_still_predicts():
    X, y = [[1], [2], [3], [4]], [0, 0, 1, 1]
    with pytest.warns(ConvergenceWarning, match="separation"):
        assert jl.LogisticRegression(alpha=0).fit(X, y).score(X, y) == 1


def test_a_warm_start_saves_passes():
    X, y = make_data()
    y = np.array(["no", "Yes"])[y]
    estimator = jl.LogisticRegression(warm_start=True).fit(X, y)
    coef, passes = estimator.coef_, estimator.n_iter_
    assert estimator.fit(X, y).n_iter_ < passes
    assert_allclose(estimator.coef_, coef, rtol=1e-12)


def test_both_probabilities_keep_their_digits():
    estimator = jl.LogisticRegression().fit([[-1.0], [1.0]], [0, 1])
    X = np.array([[-300.0], [-40.0], [0.0], [0.5], [40.0], [300.0]])
    z = estimator.decision_function(X)
    assert_allclose(estimator.predict_proba(X), expit(np.column_stack([-z, z])), rtol=1e-13)
