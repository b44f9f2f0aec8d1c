"""What `fit` takes, and what it refuses."""

import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxlogreg as jl
from tests.oracle import coefficients, make_data, sklearn_fit


def read_only(X, _):
    X = X.copy()
    X.flags.writeable = False
    return X


def memory_mapped(X, folder):
    np.save(folder / "X.npy", X)
    return np.load(folder / "X.npy", mmap_mode="r")


CONTAINERS = {
    "fortran": lambda X, _: np.asfortranarray(X),
    "strided": lambda X, _: np.repeat(X, 2, axis=0)[::2],
    "reversed": lambda X, _: X[::-1].copy()[::-1],
    "read-only": read_only,
    "memory-mapped": memory_mapped,
    "integer": lambda X, _: X.astype(np.int64),
    "boolean": lambda X, _: X.astype(bool),
    "float16": lambda X, _: X.astype(np.float16),
    "bfloat16": lambda X, _: jnp.asarray(X, jnp.bfloat16),
    "jax": lambda X, _: jnp.asarray(X),
    "lists": lambda X, _: X.tolist(),
    "pandas": lambda X, _: pd.DataFrame(X).astype({0: bool, 1: "Int64"}),
    "polars": lambda X, _: pl.DataFrame(X),
}


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize(("n_rows", "tolerance"), [(400, 1e-10), (140_000, 1e-3)])
def test_containers_give_the_same_fit(container, n_rows, tolerance, tmp_path):
    X, y = make_data(n_rows)
    X = (X > 0).astype(np.float64)
    given = CONTAINERS[container](X, tmp_path)
    model, peer = jl.fit(given, y), sklearn_fit(X, y)
    assert_allclose(model.params.weights, peer.coef_[0], atol=tolerance)
    assert_allclose(model.predict_proba(given), peer.predict_proba(X)[:, 1], atol=tolerance)
    assert_array_equal(np.asarray(given, np.float64), X)


@pytest.mark.parametrize(
    "classes",
    [
        (False, True),
        (-1, 1),
        (1, 2),
        (0.0, 1.0),
        ("1", "2"),
        ("9", "10"),
        ("no", "yes"),
        ("no", "Yes"),
    ],
)
@pytest.mark.parametrize("wrap", [np.array, list, pd.Series, pl.Series])
def test_labels_of_any_kind(classes, wrap):
    X, y = make_data()
    model, plain = jl.fit(X, wrap([classes[label] for label in y])), jl.fit(X, y)
    assert model.positive == classes[1]
    assert f"Positive class: {classes[1]!r}" in model.summary()
    assert_array_equal(coefficients(model), coefficients(plain))
    assert model.predict(X).tolist() == [classes[label] for label in plain.predict(X)]


@pytest.mark.parametrize("positive", [0, "0", 0.0, False])
def test_a_named_positive_class(positive):
    X, y = make_data()
    assert_allclose(coefficients(jl.fit(X, y, positive=positive)), -coefficients(jl.fit(X, y)))


X4 = np.arange(8.0).reshape(4, 2)


@pytest.mark.parametrize(
    ("X", "y", "words"),
    [
        (X4, [1, 1, 1, 1], "only one class, 1"),
        (X4[:0], [], "no rows"),
        (X4[:, :0], [0, 1, 0, 1], "no feature columns"),
        (X4, [0.1, 0.5, 0.7, 1.2], "looks continuous"),
        (X4, [0, 1, np.nan, 1], "no label in row 2"),
        (X4, [1, 1, np.inf, 1], "no label in row 2"),
        (X4, ["a", None, "a", None], "no label in row 1"),
        (X4, pd.array([True, False, None, True]), "no label in row 2"),
        (X4, ["a", np.nan, "a", np.nan], "no label in row 1"),
        (X4, np.ma.masked_array([0, 1, 0, 1], [0, 0, 1, 0]), "no label in row 2"),
        (pd.DataFrame(X4, columns=["a", "a"]), [0, 1, 0, 1], "More than one column is named 'a'"),
        (X4, [0, 1, 0], "X has 4 rows, but y has 3"),
        (X4, np.eye(4), "one label for each row"),
        (X4[:, 0], [0, 1, 0, 1], r"reshape\(-1, 1\)"),
        ([[1, 2], [3]], [0, 1], "rectangle of numbers"),
        ([["1", "a"], ["2", "b"]], [0, 1], "rectangle of numbers"),
        (X4 * 1j, [0, 1, 0, 1], "real numbers"),
        (np.where(X4 == 5, np.nan, X4), [0, 1, 0, 1], "NaN in row 2, column 1"),
        (np.ma.masked_equal(X4, 5), [0, 1, 0, 1], "NaN in row 2, column 1"),
        (pd.DataFrame({"a": [1, np.inf]}), [0, 1], r"infinity in row 1, column 0 \('a'\)"),
        (X4, None, "Give y"),
    ],
)
def test_bad_data_is_named(X, y, words):
    with pytest.raises(ValueError, match=words):
        jl.fit(X, y)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"alpha": -1}, "alpha must be at least 0"),
        ({"alpha": np.nan}, "alpha must be a finite number"),
        ({"alpha": "1"}, "alpha must be a finite number"),
        ({"alhpa": 1}, "Did you mean 'alpha'"),
        ({"fit_intercept": "no"}, "true or false"),
        ({"positive": "yes"}, "not one of the labels"),
        ({"device": "tpu"}, "no tpu device"),
        ({"init": object()}, "init must be Params"),
        ({"target": "y"}, "target is for a table"),
        ({"init": jl.Params(np.zeros(3))}, "but 2 columns"),
    ],
)
def test_bad_options_are_named(options, words):
    with pytest.raises(ValueError, match=words):
        jl.fit(X4, [0, 1, 0, 1], **options)


def test_prediction_matches_columns_by_name():
    X, y = make_data()
    frame = pd.DataFrame(X, columns=list("abcde"))
    model = jl.fit(frame, y)
    shuffled = frame[list("edcba")].assign(extra="text")
    assert_allclose(model.predict_proba(shuffled[:1]), model.predict_proba(X)[:1])
    with pytest.raises(ValueError, match=r"lacks .*\['c'\]"):
        model.predict(frame.drop(columns="c"))
    with pytest.raises(ValueError, match="X has 2 columns, but the model has 5"):
        model.predict(X4)
    with pytest.raises(ValueError, match="NaN in row 0, column 0"):
        model.predict(np.full((1, 5), np.nan))


def test_columns_named_by_numbers_are_matched_too():
    X, y = make_data()
    model = jl.fit(pd.DataFrame(X), y, alpha=jnp.ones(()))
    assert_allclose(model.predict_proba(pd.DataFrame(X)[[4, 3, 2, 1, 0]]), model.predict_proba(X))


def test_a_fit_changes_no_jax_setting():
    before = dict(jax.config.values)
    jl.fit(*make_data(150_000))
    assert jax.config.values == before
    assert jnp.zeros(1).dtype == np.float32


def test_a_fit_on_arrays_imports_neither_scikit_learn_nor_polars():
    program = (
        "import sys, jaxlogreg as jl; jl.fit([[0], [1]], [0, 1]);"
        "sys.exit(bool({'sklearn', 'polars', 'optax'} & set(sys.modules)))"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_warnings_name_the_callers_line():
    table = {"x": [1.0, 2.0, 3.0, 4.0, 5.0], "y": [0, 1, 0, 1, None]}
    with pytest.warns((jl.DataWarning, jl.ConvergenceWarning)) as caught:
        jl.fit(table, target="y", max_passes=1)
    assert [(each.category, each.filename) for each in caught] == [
        (jl.DataWarning, __file__),
        (jl.ConvergenceWarning, __file__),
    ]
