import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

import jaxlogreg as jl
from jaxlogreg.cli.main import main
from jaxlogreg.inputs import svmlight
from tests.oracle import make_data, sklearn_fit

X, Y = make_data(200, 6)
X *= np.random.default_rng(0).random(X.shape) < 0.5
PEER = sklearn_fit(X, Y)


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(svmlight, "_BATCH_BYTES", 2000)


@pytest.mark.parametrize("first", [0, 1])
def test_from_file_to_predictions(first, capsys):
    dump_svmlight_file(X, 2 * Y - 1, "train.txt", zero_based=first == 0, comment="A comment")
    assert main(["train", "train.txt", "--model", "model.npz", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["positive"] == 1
    assert result["coefficients"][f"x{first + 2}"] == pytest.approx(PEER.coef_[0, 2])

    narrower = X * [0, 1, 1, 1, 1, 0]
    dump_svmlight_file(narrower, 2 * Y - 1, "test.txt", zero_based=first == 0)
    assert main(["predict", "model.npz", "test.txt"]) == 0
    found = pd.read_csv(io.StringIO(capsys.readouterr().out))["probability"]
    assert_allclose(found, PEER.predict_proba(narrower)[:, 1])
    assert main(["evaluate", "model.npz", "test.txt", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["metrics"]["accuracy"] == PEER.score(narrower, Y)

    dump_svmlight_file(np.hstack([X, X]), Y, "wider.txt", zero_based=first == 0)
    with pytest.warns(jl.DataWarning, match="past the model's last"):
        assert_allclose(
            jl.load("model.npz").predict_proba("wider.txt"), PEER.predict_proba(X)[:, 1]
        )


def test_a_hold_out(capsys):
    dump_svmlight_file(X, Y, "train.txt")
    main(["train", "train.txt", "--holdout", "0.25", "--json"])
    result = json.loads(capsys.readouterr().out)
    assert (result["n_rows"], result["metrics_from"]) == (150, "held-out rows")


def test_the_first_index_is_not_guessed():
    dump_svmlight_file(X, Y, "zero.txt")
    dump_svmlight_file(X, Y, "one.txt", zero_based=False)
    for model in (jl.fit("one.txt"), jl.fit(X, Y)):
        with pytest.raises(ValueError, match="--first-index 0"):
            model.predict("zero.txt")
        assert_allclose(model.predict_proba("zero.txt", first_index=0), PEER.predict_proba(X)[:, 1])


@pytest.mark.parametrize(
    "line", ["1 2:x", "1 3", "yes 1:1", "1 3:1 2:1", "1 2:nan", "1 2000000000:1", f"1 {10**30}:1"]
)
def test_a_bad_line_is_named(line):
    dump_svmlight_file(X, Y, "train.txt")
    lines = Path("train.txt").read_text().splitlines()
    Path("train.txt").write_text("\n".join([*lines[:149], line, *lines[149:]]))
    with pytest.raises(ValueError, match=r"Line 150 of train\.txt"):
        jl.fit("train.txt")


@pytest.mark.parametrize("name", ["heart_scale", "a9a.txt.gz", "w8a.gz"])
def test_real_files(name, real_file):
    path = real_file(f"svmlight/{name}")
    X, y = load_svmlight_file(path)
    expected = sklearn_fit(X, y).predict_proba(X)[:, 1]
    assert_allclose(jl.fit(path, tol=1e-12).predict_proba(path), expected, atol=1e-5)


def test_short_files_are_recognised():
    dump_svmlight_file(X, Y, "train.txt")
    model, new = jl.fit("train.txt"), Path("new.txt")
    new.write_text("1\n0\n")
    assert_allclose(model.predict_proba(new), PEER.predict_proba(np.zeros((2, 6)))[:, 1])
    new.write_text("1:2 2:1\n")
    with pytest.raises(ValueError, match=r"Line 1 of new\.txt is not `label"):
        model.predict(new)
    new.write_text("1 1:2\n0 2:x 3\n")
    with pytest.raises(ValueError, match=r"Line 2 of new\.txt"):
        jl.fit(new)
    with pytest.raises(ValueError, match="standardize is for tables"):
        jl.fit("train.txt", standardize=True)


@pytest.mark.parametrize("ending", [b"\r\n", b"\r"])
def test_line_endings(ending):
    dump_svmlight_file(X, Y, "train.txt")
    Path("train.txt").write_bytes(Path("train.txt").read_bytes().replace(b"\n", ending))
    assert_allclose(jl.fit("train.txt").params.weights, PEER.coef_[0], atol=1e-10)
