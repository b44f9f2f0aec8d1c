import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

import jaxlogreg as jl
from tests.oracle import make_classes, sklearn_fit

ESTIMATORS = [
    jl.LogisticRegression(),
    jl.LogisticRegression(l1_ratio=1),
    jl.LogisticRegressionCV(alphas=3, cv=3),
]
X, Y = make_classes(300, 4, 3)


@parametrize_with_checks(ESTIMATORS)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_within_other_estimators(estimator):
    check_dataframe_column_names_consistency(type(estimator).__name__, estimator)
    frame = pd.DataFrame(X, columns=list("abcd"))
    pipeline = make_pipeline(StandardScaler().set_output(transform="pandas"), clone(estimator))
    calibrated = pickle.loads(pickle.dumps(CalibratedClassifierCV(pipeline, cv=3).fit(frame, Y)))
    assert calibrated.score(frame, Y) == pytest.approx(sklearn_fit(X, Y).score(X, Y), abs=0.04)
    assert pipeline.fit(frame, Y)[-1].feature_names_in_.tolist() == list("abcd")


@pytest.mark.parametrize(
    ("arguments", "alpha", "l1_ratio"),
    [
        ({"C": 0.1}, 10, 0),
        ({"C": np.inf}, 0, 0),
        ({"penalty": None, "C": 3}, 0, 0),
        ({"penalty": "l1", "C": 0.1, "solver": "liblinear", "dual": False}, 10, 1),
        ({"penalty": "l2", "l1_ratio": None, "n_jobs": -1, "verbose": 1}, 1, 0),
        ({"penalty": "elasticnet", "l1_ratio": 0.5, "solver": "saga", "max_iter": 1e4}, 1, 0.5),
        ({"tol": 1e-4, "max_iter": 5, "random_state": np.random.RandomState(0)}, 1, 0),
    ],
)
def test_existing_arguments(arguments, alpha, l1_ratio):
    estimator = pickle.loads(pickle.dumps(clone(jl.LogisticRegression(**arguments))))
    expected = jl.fit(X, Y, alpha=alpha, l1_ratio=l1_ratio).params.weights.T
    assert_allclose(estimator.fit(X, Y).coef_, expected, atol=1e-9)


@pytest.mark.parametrize(
    ("estimator", "words"),
    [
        (jl.LogisticRegression(alpha=1.0, C=2), "alpha or C"),
        (jl.LogisticRegression(alpha=np.float64(1), C=2), "alpha or C"),
        (jl.LogisticRegression("l1"), "penalty='l1'"),
        (jl.LogisticRegression(C=0), "above 0"),
        (jl.LogisticRegression(penalty="lasso"), "'l1'"),
        (jl.LogisticRegression(multi_class="ovr"), "OneVsRestClassifier"),
        (jl.LogisticRegressionCV(alphas=[1], Cs=[1]), "alphas or Cs"),
    ],
)
def test_refusals_say_what_to_write(estimator, words):
    with pytest.raises(ValueError, match=words):
        estimator.fit(X, Y)


def test_a_grid_over_c():
    search = GridSearchCV(jl.LogisticRegression(), {"C": [1e-6, 1.0]}).fit(X, Y)
    assert search.best_params_ == {"C": 1.0}


def test_classes_are_in_numpys_order():
    labels = np.array(["b", "C", "a"])[Y]
    ours, peer = jl.LogisticRegression().fit(X, labels), sklearn_fit(X, labels)
    assert ours.classes_.tolist() == peer.classes_.tolist()
    assert_allclose(ours.predict_log_proba(X), peer.predict_log_proba(X), atol=1e-9)


def test_a_fit_imports_neither_scikit_learn_nor_polars():
    code = (
        "import sys, jaxlogreg as jl; jl.fit([[1], [2], [3]], [0, 1, 2]).predict([[1]]);"
        "assert not {'sklearn', 'polars'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
