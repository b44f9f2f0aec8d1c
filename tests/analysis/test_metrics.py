import numpy as np
import pytest
from sklearn import metrics

import jaxlogreg as jl


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("threshold", [0.3, 0.5])
def test_agrees_with_scikit_learn_despite_ties(seed, threshold):
    rng = np.random.default_rng(seed)
    probabilities = rng.random(300).round(1)
    y = rng.random(300) < 0.1 + 0.8 * probabilities
    found, predicted = jl.evaluate(y, probabilities, threshold), probabilities >= threshold
    counts = [
        found.true_negatives,
        found.false_positives,
        found.false_negatives,
        found.true_positives,
    ]
    assert counts == metrics.confusion_matrix(y, predicted).ravel().tolist()
    for name in ("precision", "recall", "f1", "accuracy"):
        assert getattr(found, name) == pytest.approx(
            getattr(metrics, f"{name}_score")(y, predicted)
        )
    assert found.roc_auc == pytest.approx(metrics.roc_auc_score(y, probabilities))
    assert found.log_loss == pytest.approx(metrics.log_loss(y, probabilities))


def test_undefined_scores():
    found = jl.evaluate([0, 0], [0.1, 0.2])
    assert (found.precision, found.recall, found.f1, found.accuracy) == (0, 0, 0, 1)
    assert np.isnan(found.roc_auc)
    assert jl.evaluate([1, 1], [0.9, 0.2]).recall == 0.5


def test_the_positive_class():
    y, probabilities = ["no", "Yes", "Yes"], [0.1, 0.9, 0.8]
    assert jl.evaluate(y, probabilities).roc_auc == 1
    assert jl.evaluate(y, probabilities, positive="no").roc_auc == 0
    assert jl.evaluate(y[1:], probabilities[1:], positive="Yes").recall == 1


@pytest.mark.parametrize(
    ("y", "probabilities", "words"),
    [
        ([0, 1], [0.5, 1.5], "row 1 has 1.5"),
        ([0, 1], [np.nan, 0.5], "row 0 has nan"),
        ([0, 1], np.eye(2), "column 1"),
        (["a", "a"], [0.5, 0.5], "which is positive"),
        ([], [], "no rows"),
    ],
)
def test_bad_input(y, probabilities, words):
    with pytest.raises(ValueError, match=words):
        jl.evaluate(y, probabilities)


def test_log_loss_keeps_tiny_probabilities():
    assert jl.evaluate([1, 0], [1e-30, 0.5]).log_loss == pytest.approx(-np.log(0.5e-30) / 2)
    model = jl.fit([[-1], [1]], [0, 1])
    assert model.evaluate([[900 / model.params.weights[0]]], [0]).log_loss == pytest.approx(900)


def test_one_class_matches_the_positive_label_as_two_do():
    assert jl.evaluate(["1", "1"], [0.9, 0.9], positive=1).true_positives == 2


@pytest.mark.parametrize("seed", range(5))
def test_ranking_metrics_and_thresholds_agree_with_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    probabilities = rng.random(300).round(seed + 1)  # With many ties, and with few.
    y = rng.random(300) < probabilities**2
    scores = jl.Scores.of(y, probabilities)
    found = scores.at(0.5)
    assert found.average_precision == pytest.approx(
        metrics.average_precision_score(y, probabilities)
    )
    assert found.brier == pytest.approx(metrics.brier_score_loss(y, probabilities))

    precision, recall, _ = metrics.precision_recall_curve(y, probabilities)
    f1 = 2 * precision * recall / np.maximum(precision + recall, 1e-300)
    assert scores.at(scores.best_threshold()).f1 == pytest.approx(f1.max())
    precise = scores.at(scores.best_threshold(min_precision=0.7))
    assert precise.precision >= 0.7
    assert precise.recall == pytest.approx(recall[precision >= 0.7].max())
    thorough = scores.at(scores.best_threshold(min_recall=0.9))
    assert thorough.recall >= 0.9
    assert thorough.precision == pytest.approx(precision[recall >= 0.9].max())


def test_a_precision_out_of_reach():
    with pytest.raises(ValueError, match=r"highest is 0\.5"):
        jl.Scores.of([1, 0], [0.2, 0.9]).best_threshold(min_precision=0.8)
