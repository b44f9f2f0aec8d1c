import json
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tests.oracle import make_data, sklearn_fit


@pytest.fixture
def table(tmp_path):
    X, y = make_data(200, 2)
    pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": y}).to_csv(tmp_path / "data.csv", index=False)
    return tmp_path / "data.csv"


@pytest.mark.parametrize("command", [[], ["train"], ["bench"]])
def test_help_imports_nothing_numerical(command):
    arguments = [sys.executable, "-X", "importtime", "-m", "jaxlogreg", *command, "--help"]
    done = subprocess.run(arguments, capture_output=True, text=True, check=True)
    assert "usage: jaxlogreg" in done.stdout
    assert not re.search(r"\| +(jax|numpy|polars)$", done.stderr, re.MULTILINE)


def test_demo(run):
    status, out, _ = run("demo")
    assert status == 0
    assert "Gradient check in float64: passed" in out
    assert "Largest coefficients" in out
    for name in ("precision", "recall", "F1"):
        assert float(re.search(rf"{name} +([\d.]+)", out)[1]) > 0.9


def test_gradcheck(run, table):
    assert run("gradcheck")[1].count("passed") == 2
    status, out, _ = run("gradcheck", table, "--target", "y", "--json")
    assert status == 0
    assert [check["dtype"] for check in json.loads(out)["checks"]] == ["float32", "float64"]


def test_gradcheck_fails_when_a_gradient_is_wrong(run, monkeypatch):
    from jaxlogreg.core import logistic

    monkeypatch.setattr(logistic, "analytic_grad", lambda params, X, y: params)
    assert run("gradcheck")[0] == 1


def test_train_on_skin_reaches_scikit_learns_optimum(run, real_file):
    path = real_file("tables/skin.txt.gz")
    status, out, _ = run("train", path, "--target", "SKIN", "--positive", "1", "--json")
    result, frame = json.loads(out), pd.read_csv(path, sep="\t")
    X = frame[["B", "G", "R"]].to_numpy()
    peer = sklearn_fit((X - X.mean(axis=0)) / X.std(axis=0), frame["SKIN"] == 1)
    assert (status, result["n_rows"], result["converged"]) == (0, 245_057, True)
    weights = np.array([result["coefficients"][name] for name in "BGR"])
    assert_allclose(weights * X.std(axis=0), peer.coef_[0], atol=1e-3)


def test_flags_override_the_config(run, table):
    config = table.with_name("run.toml")
    config.write_text('data = "data.csv"\ntarget = "y"\nalpha = 1e9\ndrop = ["b"]\njson = true\n')
    shrunk = json.loads(run("train", "--config", config)[1])["coefficients"]
    free = json.loads(run("train", "--config", config, "--alpha", "0")[1])["coefficients"]
    assert list(free) == ["(intercept)", "a"]
    assert abs(shrunk["a"]) < 1e-6 < abs(free["a"])


@pytest.mark.filterwarnings("default")
def test_a_warning_is_one_line_on_stderr(run, table):
    arguments = ("--optimizer", "gd", "--learning-rate", "1e-9", "--json")
    _, out, err = run("train", table, "--target", "y", *arguments)
    assert re.fullmatch("jaxlogreg: warning: .*too small.*\n", err)
    assert not json.loads(out)["converged"]


@pytest.mark.parametrize(
    ("arguments", "config", "words"),
    [
        (["--target", "yy"], "", "Did you mean 'y'"),
        ([], "", "--target"),
        (["--target", "a"], "", "200 classes|continuous"),
        (["--target", "y", "--device", "tpu"], "", "no tpu device"),
        (["--target", "y"], "alhpa = 1", "run.toml: .*Did you mean 'alpha'"),
        (["--target", "y"], "alpha = 'high'", "alpha must be a finite number"),
        (["--target", "y"], "alpha = ", "run.toml"),
    ],
)
def test_an_error_is_one_line(run, table, arguments, config, words):
    table.with_name("run.toml").write_text(config)
    status, out, err = run("train", table, "--config", table.with_name("run.toml"), *arguments)
    assert (status, out) == (1, "")
    assert re.fullmatch(f"jaxlogreg: error: .*({words}).*\n", err)
