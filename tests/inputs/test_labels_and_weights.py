import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn import metrics

import jaxlogreg as jl
from jaxlogreg.benchmark.peers import sklearn_estimator
from tests.oracle import make_classes, make_data, sklearn_fit

X, Y = make_classes(400, 4, 3)
MODEL = jl.fit(X, Y)
BINARY = make_data(400, 4)[1]


@pytest.mark.parametrize(
    "labels", [[-1, 0, 7], [1.0, 2.0, 3.0], ["2", "10", "11"], ["ant", "Bee", "cat"]]
)
@pytest.mark.parametrize("container", [np.array, list, pd.Series, pd.Categorical])
def test_any_labels_give_the_same_fit(labels, container):
    model = jl.fit(X, container([labels[each] for each in Y]))
    assert model.classes.tolist() == labels
    assert_allclose(model.predict_proba(X), sklearn_fit(X, Y).predict_proba(X), atol=1e-9)
    assert_array_equal(model.predict(X), np.array(labels)[MODEL.predict(X)])


def test_coefficients_are_against_the_first_class():
    peer = sklearn_fit(X, Y)
    assert list(MODEL.coefficients) == [1, 2]
    assert MODEL.coefficients[2]["x1"] == pytest.approx(peer.coef_[2, 1] - peer.coef_[0, 1])
    assert "class 2" in MODEL.summary()


@pytest.mark.parametrize("is_weighted", [False, True])
def test_metrics_per_class_and_averaged(is_weighted):
    weights = {"sample_weight": np.random.default_rng(0).random(400) if is_weighted else None}
    p, predicted = MODEL.predict_proba(X), MODEL.predict(X)
    found = jl.evaluate(Y, p, **weights)
    by_class = metrics.precision_recall_fscore_support(Y, predicted, average=None, **weights)
    assert_allclose(
        [[c.precision, c.recall, c.f1, c.support] for c in found.per_class.values()],
        np.transpose(by_class),
    )
    assert_allclose(found.confusion, metrics.confusion_matrix(Y, predicted, **weights))
    for ours, average in [(found, "macro"), (found.weighted, "weighted")]:
        assert ours.f1 == pytest.approx(metrics.f1_score(Y, predicted, average=average, **weights))
        auc = metrics.roc_auc_score(Y, p, multi_class="ovr", average=average, **weights)
        assert ours.roc_auc == pytest.approx(auc)
    assert found.log_loss == pytest.approx(metrics.log_loss(Y, p, **weights))
    assert found.brier == pytest.approx(metrics.brier_score_loss(Y, p, **weights))


def test_test_rows_may_lack_a_class_but_not_bring_one():
    assert MODEL.evaluate(X[Y > 0], Y[Y > 0]).per_class[0].support == 0
    with pytest.raises(ValueError, match="label 3 is not one of the model's"):
        MODEL.evaluate(X, Y + 1)
    with pytest.raises(ValueError, match="label 2 is not one of the model's"):
        jl.fit(X, BINARY).evaluate(X, BINARY + 1)


@pytest.mark.parametrize("given", [{"2": 3, "10": 0.5}, {2: 3, 10: 0.5}, "2=3, 10=0.5"])
def test_class_weights_keyed_by_text_that_looks_like_numbers(given):
    model = jl.fit(X, np.array(["1", "2", "10"])[Y], class_weight=given)
    peer = sklearn_estimator(1, class_weight={1: 3, 2: 0.5}, solver="newton-cholesky", tol=1e-14)
    assert_allclose(model.params.weights.T, peer.fit(X, Y).coef_, atol=1e-9)


def test_a_class_of_weight_zero_is_as_if_removed():
    model = jl.fit(X, Y, sample_weight=Y != 1)
    assert model.classes.tolist() == [0, 2]
    assert_allclose(model.params.weights, sklearn_fit(X[Y != 1], Y[Y != 1]).coef_[0])


def test_an_offset_is_a_column_with_a_weight_of_one():
    full = jl.fit(X, BINARY, alpha=0)
    offset = X[:, 0] * full.params.weights[0]
    model = jl.fit(X[:, 1:], BINARY, alpha=0, offset=offset)
    assert_allclose(model.predict_proba(X[:, 1:], offset=offset), expit(full.decision_function(X)))
    with pytest.raises(ValueError, match="give offset="):
        model.predict(X[:, 1:])


@pytest.mark.parametrize(
    ("y", "options", "words"),
    [
        (np.arange(400), {}, "400 classes in 400 rows"),
        (expit(X[:, 0]), {}, "continuous.*sample_weight"),
        (Y, {"positive": 2}, "positive is for two classes"),
        (Y, {"sample_weight": -np.ones(400)}, "negative in row 0"),
        (Y, {"sample_weight": np.where(Y == 2, np.nan, 1)}, "NaN or infinite in row"),
        (Y, {"sample_weight": np.ones(3)}, r"shape \(3,\)"),
        (Y, {"sample_weight": Y == 0}, "only one class"),
        (Y, {"offset": np.ones(400)}, r"call for \(400, 3\)"),
        (Y, {"class_weight": {5: 2}}, "names 5"),
        (Y, {"class_weight": {1: -2}}, "above 0"),
        (Y, {"class_weight": "even"}, "'balanced'"),
        (Y, {"l1_ratio": 1.5}, "at most 1"),
        (Y, {"l1_ratio": 1, "optimizer": "adam"}, "L2 penalty"),
        (Y, {"alpha": "best"}, "finite number"),
        (Y, {"alphas": [1, 2]}, "alpha='auto'"),
        (np.append(BINARY[1:], 2), {"alpha": "auto"}, "no row of class 2"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input(y, options, words):
    with pytest.raises(ValueError, match=words):
        jl.fit(X, y, **options)


def test_there_is_no_threshold_for_more_classes():
    with pytest.raises(ValueError, match="two classes"):
        MODEL.predict(X, threshold=0.3)


def test_many_numbers_are_doubted_unless_they_count_the_classes():
    numbers = np.arange(400) % 60
    assert len(jl.fit(X, numbers).classes) == 60
    with pytest.warns(jl.DataWarning, match="60 different numbers from 100 to 159"):
        jl.fit(X, numbers + 100)
    table = {"x": X[:, 0], "price": numbers + 100}
    with pytest.raises(ValueError, match=r"looks like a measure.*--categorical"):
        jl.fit(table, target="price")
    assert len(jl.fit(table, target="price", categorical=["price"]).classes) == 60


def test_identifiers_are_not_counted_from_a_sample():
    ids = np.arange(150_000)
    with pytest.raises(ValueError, match="has over 1,000 classes"):
        jl.fit({"x": ids % 7, "id": ids}, target="id")
