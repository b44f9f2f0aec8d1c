import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics

import jaxlogreg as jl
from tests.oracle import sklearn_fit
from tests.tables.sample import FRAME, design

RNG = np.random.default_rng(0)
PLANS = np.array(["basic", "max", "plus"])[(FRAME["age"] + RNG.integers(0, 90, 200)) // 50 % 3]
TRAIN = ("train", "data.csv", "--target", "churn", "--model", "model.npz")


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_three_classes_from_file_to_predictions(run):
    FRAME.assign(churn=PLANS).to_csv("data.csv", index=False)
    assert "class 'plus'" in run(*TRAIN)[1]
    X = design(FRAME, FRAME)
    peer = sklearn_fit(X, PLANS)
    found = pd.read_csv(io.StringIO(run("predict", "model.npz", "data.csv")[1]))
    assert_allclose(
        found[[f"probability={c}" for c in peer.classes_]], peer.predict_proba(X), atol=1e-9
    )
    assert_allclose(found["probability"], peer.predict_proba(X).max(axis=1), atol=1e-9)
    assert found["prediction"].tolist() == peer.predict(X).tolist()
    scored = json.loads(run("evaluate", "model.npz", "data.csv", "--json")[1])["metrics"]
    assert scored["f1"] == pytest.approx(metrics.f1_score(PLANS, peer.predict(X), average="macro"))
    assert "weighted mean" in run("evaluate", "model.npz", "data.csv")[1]
    assert run("gradcheck", "data.csv", "--target", "churn")[1].count("passed") == 2


@pytest.mark.parametrize("target", [FRAME["churn"], PLANS], ids=["two", "three"])
def test_a_column_of_weights_equals_repeats(run, target):
    counts, frame = RNG.integers(0, 4, 200), FRAME.assign(churn=target).drop(columns="id")
    options = ("--class-weight", "balanced", "--l1-ratio", "0.5", "--json")
    frame.assign(n=counts).to_csv("data.csv", index=False)
    weighted = json.loads(run(*TRAIN, "--sample-weight", "n", *options)[1])
    scored = json.loads(run("evaluate", "model.npz", "data.csv", "--json")[1])
    frame.loc[frame.index.repeat(counts)].to_csv("data.csv", index=False)
    repeated = json.loads(run(*TRAIN, *options)[1])
    for key in ("coefficients", "standardized_coefficients"):
        assert_allclose(
            pd.json_normalize(weighted[key]), pd.json_normalize(repeated[key]), atol=1e-7
        )
    for each in (weighted, scored):
        assert each["metrics"]["roc_auc"] == pytest.approx(repeated["metrics"]["roc_auc"])


def test_proportions_and_an_offset(run):
    trials, offset = RNG.integers(1, 9, 200), RNG.normal(0, 1, 200)
    shares = RNG.binomial(trials, 0.3) / trials
    frame = FRAME[["age"]].assign(churn=shares, n=trials, base=offset)
    frame.to_csv("data.csv", index=False)
    assert run(*TRAIN, "--sample-weight", "n", "--offset", "base", "--alpha", "0")[0] == 0
    expected = jl.fit(frame[["age"]], shares, sample_weight=trials, offset=offset, alpha=0)
    found = jl.load("model.npz").predict_proba(frame[["base", "age"]])
    assert_allclose(found, expected.predict_proba(frame[["age"]], offset=offset))


def test_alpha_auto_from_toml(run):
    noise = pd.DataFrame(RNG.standard_normal((200, 40))).add_prefix("noise")
    FRAME.join(noise).to_csv("data.csv", index=False)
    Path("run.toml").write_text('alpha = "auto"\nl1_ratio = 1\ncv = 4\nclass_weight = {yes = 2}\n')
    result = json.loads(run(*TRAIN, "--config", "run.toml", "--json")[1])
    model = jl.load("model.npz")
    assert 1 <= result["alpha"] == model.alpha == model.validation.best_alpha <= 32
    assert "cross-validated" in model.summary()
    again = jl.fit("data.csv", target="churn", alpha=model.alpha, l1_ratio=1, class_weight="yes=2")
    assert again.coefficients == pytest.approx(model.coefficients, abs=1e-7)
    assert sum(value == 0 for value in model.coefficients.values()) > 20


def test_a_warm_start_from_a_file_with_other_levels(run):
    FRAME[FRAME["city"] != "Paris"].to_csv("data.csv", index=False)
    run(*TRAIN)
    model = jl.fit(FRAME, target="churn", init="model.npz")
    assert model.coefficients == pytest.approx(jl.fit(FRAME, target="churn").coefficients)


def test_a_very_rare_class_must_be_vouched_for(run):
    FRAME.assign(churn=FRAME["churn"].mask(FRAME.index == 5, "maybe")).to_csv("data.csv")
    assert "'maybe' in line 7" in run(*TRAIN)[2]
    assert "3 classes" in run(*TRAIN, "--categorical", "churn")[1]


def test_the_lasso_reports_the_levels_that_it_removed_as_zero():
    frame = FRAME[["city", "churn"]].replace({"Paris": "Aachen"})
    frame["churn"] = (frame["city"] == "Aachen") ^ (np.arange(200) % 5 == 0)
    found = jl.fit(frame, target="churn", l1_ratio=1, alpha=8).coefficients
    assert [term for term, value in found.items() if value] == ["(intercept)", "city=Aachen"]
