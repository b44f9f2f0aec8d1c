import json

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy.special import expit

import jaxlogreg as jl
from tests.inference.cases import assert_agrees, design, make_table, peer_fit
from tests.oracle import make_classes, make_data
from tests.scale.cases import in_batches

TABLE = make_table()
FEATURES = {"target": "y", "features": ["age", "plan", "income"], "alpha": 0}
KINDS = ["classical", "robust", "clustered"]


def with_ones(X):
    return np.column_stack([np.ones(len(X)), X.astype(np.float64)])


def options_for(kind, column, groups):
    """Ours, and statsmodels'."""
    return {
        "classical": ({}, {}),
        "robust": ({"robust": True}, {"cov_type": "HC0"}),
        "clustered": ({"cluster": column}, {"cov_type": "cluster", "cov_kwds": {"groups": groups}}),
    }[kind]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("seed", range(2))
def test_tables_agree_with_statsmodels(kind, n_classes, seed):
    table = make_table(600, n_classes, seed)
    ours, theirs = options_for(kind, "site", table["site"].to_numpy())
    model, peer = jl.fit(table, **FEATURES, **ours), peer_fit(design(table), table["y"], **theirs)
    assert_agrees(model, peer)
    found, counts = model.statistics, np.bincount(table["y"])
    null = counts @ np.log(counts / 600)
    expected = {"log_likelihood": peer.llf, "aic": peer.aic, "bic": peer.bic}
    expected |= {"null_log_likelihood": null, "pseudo_r_squared": 1 - peer.llf / null}
    if kind != "clustered":
        expected |= {"lr_statistic": 2 * (peer.llf - null), "lr_df": peer.df_model}
        assert found["lr_p_value"] == pytest.approx(peer.llr_pvalue, rel=1e-3)
    assert {key: found[key] for key in expected} == pytest.approx(expected, rel=1e-9)
    assert (found["errors"], "lr_df" in found) == (kind, kind != "clustered")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("dtype", "n_classes"), [(np.float32, 2), (np.float64, 3)])
def test_large_fits_agree_with_statsmodels(kind, dtype, n_classes):
    X, y = make_classes(90_000 // (n_classes - 1), 6, n_classes)
    X, groups = (X * 7 + 20).astype(dtype), np.random.default_rng(0).integers(0, 9000, len(y))
    ours, theirs = options_for(kind, groups, groups)
    assert_agrees(jl.fit(X, y, alpha=0, **ours), peer_fit(with_ones(X), y, **theirs))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("source", ["sparse", "batches", "table", "devices", "accelerator"])
def test_every_source_gives_the_same_errors(kind, source, streamed, request, monkeypatch):
    X, y = design(TABLE).to_numpy()[:, 1:], TABLE["y"].to_numpy()
    groups = np.array([f"site {each}" for each in TABLE["site"]])
    ours, theirs = options_for(kind, "site" if source == "table" else groups, TABLE["site"].values)
    monkeypatch.setattr("jaxlogreg.inference.clusters._MOST_BYTES", 50_000)
    if source in ("batches", "table"):
        streamed()
    if source == "table":
        model = jl.fit(TABLE, **FEATURES, **ours)
    elif source == "batches":
        rest = (np.ones(500), np.zeros(500), ours.pop("cluster")) if kind == "clustered" else ()
        model = jl.fit(in_batches(X, y, *rest), alpha=0, **ours)
    else:
        if source == "accelerator":
            request.getfixturevalue("as_accelerator")
        ours |= {"devices": 3} if source == "devices" else {}
        model = jl.fit(sp.csr_array(X) if source == "sparse" else X, y, alpha=0, **ours)
    assert_agrees(model, peer_fit(with_ones(X), y, **theirs))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_weight_is_a_number_of_rows(kind, n_classes):
    X, y = make_classes(300, 3, n_classes)
    counts, groups = np.arange(300) % 4, np.arange(300) % 48  # Some clusters have no weight.
    ours, theirs = options_for(kind, groups, groups.repeat(counts))
    model = jl.fit(X, y, alpha=0, sample_weight=counts, **ours)
    peer = peer_fit(with_ones(X.repeat(counts, 0)), y.repeat(counts), **theirs)
    assert_agrees(model, peer)
    assert model.statistics["bic"] == pytest.approx(peer.bic)


def test_survey_weights_may_have_any_scale():
    X, y = make_data(400, 3)
    weights = np.random.default_rng(0).random(400)
    tiny, usual = (
        jl.fit(X, y, alpha=0, sample_weight=each, cluster=np.arange(400))
        for each in (weights / weights.sum(), weights / weights.mean())
    )
    assert tiny.standard_errors == pytest.approx(usual.standard_errors)


def test_an_offset_is_never_lost_or_counted_twice():
    model = jl.fit(TABLE.assign(site=TABLE["site"] / 40), **FEATURES, offset="site")
    for use in (model.predict_proba, model.contributions, model.marginal_effects):
        with pytest.raises(ValueError, match="offset"):
            use(TABLE, offset=np.ones(500))


def test_class_weights_give_robust_errors_only_and_proportions_are_their_rows():
    X, _ = make_data(100, 2)
    hits = np.random.default_rng(0).binomial(5, expit(X[:, 0]))
    model = jl.fit(X, hits / 5, alpha=0, sample_weight=5, class_weight={1: 3})
    Z, y = with_ones(X).repeat(5, 0), (np.arange(5) < hits[:, None]).ravel()
    p, factors = expit(Z @ [*model.coefficients.values()]), np.where(y, 3, 1)
    scores = Z * (factors * (p - y))[:, None]
    bread = np.linalg.inv(Z.T @ (Z * (factors * p * (1 - p))[:, None]))
    expected = np.sqrt(np.diag(bread @ scores.T @ scores @ bread))
    assert_allclose([*model.standard_errors.values()], expected, rtol=1e-8)
    assert model.statistics == {"errors": "robust", "n_observations": 500, "n_parameters": 3}
    assert "class weights" in model.summary()


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_column_of_ones_stands_for_the_intercept(n_classes):
    X, y = make_classes(300, 3, n_classes)
    model = jl.fit(with_ones(X), y, alpha=0, fit_intercept=False)
    assert_agrees(model, peer_fit(with_ones(X), y))
    assert model.statistics == pytest.approx(jl.fit(X, y, alpha=0).statistics)
    bare = jl.fit(X + 1, y, alpha=0, fit_intercept=False)
    assert_agrees(bare, peer_fit(X + 1, y))
    assert bare.statistics["null_log_likelihood"] == pytest.approx(-300 * np.log(n_classes))
    assert bare.statistics["lr_df"] == 3 * (n_classes - 1)


def test_the_null_model_keeps_the_offset():
    X, y = make_data(300, 3)
    model = jl.fit(X[:, 1:], y, alpha=0, offset=X[:, 0])
    assert_agrees(model, peer_fit(with_ones(X[:, 1:]), y, offset=X[:, 0]))
    null = peer_fit(np.ones(300), y, offset=X[:, 0])
    assert model.statistics["null_log_likelihood"] == pytest.approx(null.llf, rel=1e-10)


@pytest.mark.parametrize(("factor", "shift"), [(1e100, 0), (1e-200, 0), (1e3, 1.7e9)])
def test_errors_follow_a_columns_units_and_a_constant_has_none(factor, shift):
    X, y = make_data(300, 2)
    plain = jl.fit(X, y, alpha=0)
    model = jl.fit(np.column_stack([X * factor + shift, np.full(300, 7)]), y, alpha=0)
    assert model.standard_errors["x1"] * factor == pytest.approx(plain.standard_errors["x1"])
    assert np.isnan(model.standard_errors["x2"])
    assert model.statistics == pytest.approx(plain.statistics)


def test_the_reference_is_chosen_before_the_fit_or_after():
    table = make_table(600, 3)
    peer = peer_fit(design(table, "pro"), table["y"].map({2: 0, 0: 1, 1: 2}))
    before = jl.fit(table, **FEATURES, reference=["Plan=PRO"], reference_class="2")
    after = jl.fit(table, **FEATURES).with_reference({"plan": "pro"}, reference_class=2)
    for model in (before, after):
        assert_agrees(model, peer)
        assert [[*model.p_values[label]] for label in (0, 1)] == [[*peer.params.index]] * 2
    for levels, message in [("plan=prro", "Did you mean 'pro'"), ("age=3", "not category=level")]:
        with pytest.raises(ValueError, match=message):
            after.with_reference(levels)


def test_incomplete_rows_need_a_choice():
    table = TABLE.assign(plan=TABLE["plan"].mask(TABLE.index % 11 == 0))
    table.loc[::7, "age"] = np.nan
    table.loc[0, "plan"], complete = "only in a dropped row", table[1:].dropna()
    with pytest.raises(
        ValueError, match=r"111 rows with no value in 'age', 'plan'.*--missing drop"
    ):
        jl.fit(table, **FEATURES)
    dropped = jl.fit(table, **FEATURES, missing="drop")
    assert_agrees(dropped, peer_fit(design(complete), complete["y"]))
    assert (dropped.n_rows, "Left out 111 rows" in dropped.summary()) == (389, True)
    with pytest.warns(jl.DataWarning, match="Left out 111 rows"):
        assert dropped.marginal_effects(table) == dropped.marginal_effects(complete)
    filled = jl.fit(table[1:], **FEATURES, missing="fill")
    assert filled.standard_errors["age=(missing)"] > 0
    assert "can bias" in filled.summary()
    assert jl.fit(table[1:], **FEATURES, inference=False).coefficients == pytest.approx(
        filled.coefficients
    )
    with pytest.raises(ValueError, match="no row of class 1 is left"):
        jl.fit(table.assign(age=table["age"].mask(table["y"] == 1)), **FEATURES, missing="drop")


def test_a_fit_without_inference_says_how_to_get_it(monkeypatch):
    X, y = make_data(100, 3)
    model = jl.fit(X, y)
    assert (model.standard_errors, model.p_values, model.statistics) == (None, None, None)
    assert "--alpha 0" in model.summary()
    assert "p_value" not in model.summary().to_polars().columns
    with pytest.raises(ValueError, match="--alpha 0"):
        model.confidence_intervals()
    assert "default solver" in jl.fit(X, y, alpha=0, optimizer="adam").summary()
    monkeypatch.setattr("jaxlogreg.inference.covariance._MOST_WEIGHTS", 2)
    assert "up to 2 weights" in jl.fit(X, y, alpha=0).summary()
    with pytest.raises(ValueError, match="up to 2 weights"):
        jl.fit(X, y, alpha=0, robust=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"robust": True, "alpha": 1}, "need alpha=0"),
        ({"cluster": [1] * 100}, "two clusters"),
        ({"cluster": [1] * 99}, "shape"),
        ({"cluster": ["a"] * 99 + [None]}, "no label in row 99"),
        ({"confidence": 95}, "between 0 and 1"),
        ({"firth": True, "alpha": 2}, "no other penalty"),
        ({"reference_class": 1}, "three or more"),
    ],
)
def test_bad_requests(options, message):
    with pytest.raises(ValueError, match=message):
        jl.fit(*make_data(100, 3), **{"alpha": 0} | options)


@pytest.mark.parametrize("index", range(7))
def test_published_fits_from_their_files(index, real_file, run, tmp_path):
    fit = json.loads(real_file("published/expected.json").read_text())[index]
    path = real_file(f"published/{fit['file']}")
    if "derive" in fit:
        df = pd.read_csv(
            path,
            sep="\t" if "anes" in path.name else ",",
            quotechar="'" if "anes" in path.name else '"',
        )
        derived = {name: eval(text, {"df": df, "np": np}) for name, text in fit["derive"].items()}
        df.assign(**derived).to_csv(path := tmp_path / "derived.csv", index=False)
    flags = ["--firth"] if fit["method"] == "firth" else ["--alpha", 0]
    flags += ["--positive", fit["positive"]] if fit["positive"] else []
    flags += [f"--{key}={','.join(fit[key])}" for key in ("features", "categorical") if fit[key]]
    found = json.loads(run("train", path, "--target", fit["target"], *flags, "--json")[1])
    for key in ("coefficients", "standard_errors"):
        ours, theirs = (pd.json_normalize(each[key]).iloc[0].to_dict() for each in (found, fit))
        assert ours == pytest.approx(theirs, abs=10 ** -fit["decimals_published"])
