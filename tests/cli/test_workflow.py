"""From a file to a model, to predictions and metrics."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics

import jaxlogreg as jl
from jaxlogreg.cli import progress
from jaxlogreg.inputs.splitting import held_out
from jaxlogreg.tables import decoding
from tests.tables.sample import EXPECTED, FRAME, expected_probabilities, make_frame

IS_YES = (FRAME["churn"] == "yes").to_numpy()
TRAIN = ("train", "data.csv", "--target", "churn")


@pytest.fixture(autouse=True)
def _trained(tmp_path, monkeypatch, run):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(decoding, "_BLOCK_BYTES", 4000)
    FRAME.to_csv("data.csv", index=False)
    assert run(*TRAIN, "--model", "model.npz")[0] == 0


def test_train_says_what_it_did(run):
    _, out, err = run(*TRAIN)
    assert err == ""
    for words in ("an identifier", "category of 4", "odds ratio", "shrunk", "200 training rows"):
        assert words in out
    assert "shrunk" not in run(*TRAIN, "--alpha", "0")[1]


def test_progress_goes_to_standard_error(run, monkeypatch):
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    _, out, err = run(*TRAIN, "--json")
    assert "Read 200 rows" in err
    assert "Fitting: pass" in err
    assert json.loads(out)["metrics"]["log_loss"] == pytest.approx(
        metrics.log_loss(IS_YES, EXPECTED)
    )


def test_nothing_is_learnt_from_held_out_rows(run):
    result = json.loads(run(*TRAIN, "--holdout", "0.25", "--seed", "3", "--json")[1])
    held, other = (held_out(IS_YES, 0, np.bincount(IS_YES), 0.25, seed) for seed in (3, 4))
    assert [held[IS_YES].mean(), held[~IS_YES].mean()] == pytest.approx([0.25, 0.25], abs=0.006)
    assert (held != other).any()
    expected = metrics.log_loss(IS_YES[held], expected_probabilities(FRAME[~held], FRAME[held]))
    assert (result["n_rows"], result["metrics_from"]) == ((~held).sum(), "held-out rows")
    assert result["metrics"]["log_loss"] == pytest.approx(expected)


def test_a_test_file(run):
    test = make_frame(80, seed=1)
    test.assign(churn=test["churn"].str.upper()).to_parquet("test.parquet")
    result = json.loads(run(*TRAIN, "--test", "test.parquet", "--json")[1])
    expected = metrics.roc_auc_score(test["churn"], expected_probabilities(FRAME, test))
    assert (result["metrics_from"], result["n_rows"]) == ("test rows", 200)
    assert result["metrics"]["roc_auc"] == pytest.approx(expected)


@pytest.mark.parametrize("output", [None, "out.csv", "out.csv.gz", "out.parquet"])
def test_predict(run, output):
    ids = [f"{row:05}" for row in range(len(FRAME))]
    FRAME.assign(id=ids).iloc[:, -2::-1].to_csv("new.csv", index=False)
    to = ["--output", output] if output else []
    status, out, err = run("predict", "model.npz", "new.csv", "--keep", "id", *to)
    if output == "out.parquet":
        found = pd.read_parquet(output)
    else:
        found = pd.read_csv(output or io.StringIO(out), dtype={"id": str})
    assert (status, err, list(found)) == (0, "", ["id", "probability", "prediction"])
    assert found["id"].tolist() == ids
    assert_allclose(found["probability"], EXPECTED, atol=1e-9)
    assert found["prediction"].tolist() == np.where(EXPECTED >= 0.5, "yes", "no").tolist()


def test_unseen_levels_are_counted(run):
    FRAME.assign(city="Oslo").to_csv("new.csv", index=False)
    assert "In 200 rows, column 'city'" in run("predict", "model.npz", "new.csv")[2]


@pytest.mark.parametrize("output", ["out.csv", "out.parquet"])
def test_a_late_fault_leaves_the_old_output(run, output):
    Path(output).write_text("old")
    Path("new.csv").write_text(
        Path("data.csv").read_text() + "1,old,1,Paris,1,True,2020-01-01,no\n"
    )
    status, _, err = run("predict", "model.npz", "new.csv", "--output", output)
    assert (status, Path(output).read_text()) == (1, "old")
    assert "'old' in line 202" in err


def test_text_stays_text(run):
    cells = ["=1+1", "@x", "+a", "-2+3", "-1", "+1.5", "<=50K"]
    FRAME[:7].assign(**{"=note": cells}).to_csv("new.csv", index=False)
    out = run("predict", "model.npz", "new.csv", "--keep", "=note")[1]
    found = [line.partition(",")[0] for line in out.splitlines()]
    assert found == ["'=note", "'=1+1", "'@x", "'+a", "'-2+3", "-1", "+1.5", "<=50K"]
    FRAME.replace("Paris", "\x1b[2J[bold]").to_csv("data.csv", index=False)
    out = run(*TRAIN)[1]
    assert "\x1b" not in out
    assert r"\x1b[2J[bold]" in out


def test_a_model_of_arrays_predicts_on_files(run):
    model = jl.fit(FRAME[["age", "balance"]], IS_YES)
    model.save("arrays.npz")
    found = pd.read_csv(io.StringIO(run("predict", "arrays.npz", "data.csv")[1]))
    assert_allclose(found["probability"], model.predict_proba(FRAME))


def test_evaluate(run):
    found = json.loads(run("evaluate", "model.npz", "data.csv", "--threshold", "0.4", "--json")[1])
    counts = [f"{a}_{b}s" for a, b in [("true", "negative"), ("false", "positive")]]
    confusion = metrics.confusion_matrix(IS_YES, EXPECTED >= 0.4)
    assert [found["metrics"][key] for key in counts] == confusion[0].tolist()
    for each in found["thresholds"]:
        recall = metrics.recall_score(IS_YES, each["threshold"] <= EXPECTED)
        assert each["recall"] == pytest.approx(recall)
    assert "Brier" in run("evaluate", "model.npz", "data.csv")[1]


def test_a_chosen_threshold_is_stored_only_on_request(run):
    command = ("evaluate", "model.npz", "data.csv", "--min-recall", "0.95")
    run(*command)
    assert jl.load("model.npz").threshold == 0.5
    run(*command, "--save-threshold")
    predicted = pd.read_csv(io.StringIO(run("predict", "model.npz", "data.csv")[1]))["prediction"]
    assert 0.95 <= metrics.recall_score(IS_YES, predicted == "yes") < 0.97


def test_a_run_written_as_toml_repeats(run):
    Path("runs").mkdir()
    flags = ("--drop", "age", "--holdout", "0.2", "--no-standardize", "--json")
    first = run(*TRAIN, *flags, "--save-config", "runs/a.toml")
    assert first[0] == 0
    assert run("train", "--config", "runs/a.toml") == first
    other = run("train", "--config", "runs/a.toml", "--no-json", "--test", "data.csv")
    assert "On the 200 test rows" in other[1]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((*TRAIN, "--model", "data.csv"), "would be overwritten"),
        ((*TRAIN, "--model", "absent/model.npz"), "no folder"),
        ((*TRAIN, "--holdout", "20"), "between 0 and 1"),
        ((*TRAIN, "--numeric", "age", "--categorical", "age"), "both"),
        (("predict", "model.npz", "d*.csv", "--output", "data.csv"), "would be overwritten"),
        (("predict", "data.csv", "model.npz"), "not a jaxlogreg model"),
        (("predict", "model.npz", "data.csv", "--keep", "idd"), "Did you mean 'id'"),
        (
            ("evaluate", "model.npz", "data.csv", "--target", "city"),
            "not one of the model's labels",
        ),
        (("evaluate", "model.npz", "data.csv", "--best-f1", "--threshold", "0"), "only one"),
        (("evaluate", "model.npz", "data.csv", "--save-threshold"), "which threshold"),
    ],
)
def test_errors(run, arguments, words):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    status, out, err = run(*arguments)
    assert (status, out) == (1, "")
    assert words in err
    assert before == {path: path.read_bytes() for path in Path().iterdir()}
