import tracemalloc
import zlib

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from scipy.special import expit, log_expit

import jaxlogreg as jl
from jaxlogreg.benchmark.peers import sklearn_estimator
from tests.oracle import labels_for, sklearn_fit
from tests.tables.sample import EXPECTED, FRAME, design, expected_probabilities, make_frame

MODEL = jl.fit(FRAME, target="churn")


def choice(cells, name="x", **options):
    frame = FRAME[["age", "churn"]].assign(**{name: cells})
    return jl.fit(frame, target="churn", **options).encoder.choices[name]


def test_coefficients_are_in_own_units_and_against_the_first_level():
    X = design(FRAME, FRAME)
    peer = dict(zip(X.columns, sklearn_fit(X, FRAME["churn"]).coef_[0], strict=True))
    found = MODEL.coefficients
    assert list(found) == [
        *("(intercept)", "age", "income", "income=(missing)", "city=New York", "city=Paris"),
        *("city=São Paulo", "city=(missing)", "balance", "member=True", "joined"),
    ]
    paris = peer["city=Paris"] - peer["city=Köln"]
    assert found["age"] == pytest.approx(peer["age"] / FRAME["age"].std(ddof=0))
    assert found["city=Paris"] == pytest.approx(paris)
    assert MODEL.odds_ratios["city=Paris"] == pytest.approx(np.exp(paris))
    sizes = MODEL.standardized_coefficients
    assert sizes["age"] == pytest.approx(peer["age"])
    assert sizes["city=Paris"] == pytest.approx(paris * X["city=Paris"].std(ddof=0))


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("alpha", [0, 1])
def test_the_reported_coefficients_give_the_probabilities(alpha, fit_intercept):
    model = jl.fit(
        FRAME,
        target="churn",
        alpha=alpha,
        fit_intercept=fit_intercept,
        missing="fill",
    )
    X = design(FRAME, FRAME, centred=fit_intercept)
    raw = X.assign(
        **FRAME[["age", "balance"]],
        income=FRAME["income"].fillna(FRAME["income"].mean()),
        joined=(FRAME["joined"] - pd.Timestamp(0)).dt.days,
        **{"(intercept)": 1},
    )
    terms = [term for term in model.coefficients if term != "(intercept)"]
    X = X if alpha else X[terms]
    expected = sklearn_fit(X, FRAME["churn"], alpha, fit_intercept).predict_proba(X)[:, 1]
    assert_allclose(model.predict_proba(FRAME), expected, atol=1e-8)
    by_hand = sum(raw[term] * value for term, value in model.coefficients.items())
    assert_allclose(expit(by_hand), expected, atol=1e-8)
    again = jl.fit(
        FRAME, target="churn", alpha=alpha, fit_intercept=fit_intercept, init=model, missing="fill"
    )
    assert len(again.loss_history) <= 2


def test_renaming_levels_changes_no_prediction():
    renamed = FRAME.replace({"city": {"Köln": "Zürich"}})
    assert_allclose(jl.fit(renamed, target="churn").predict_proba(renamed), EXPECTED, atol=1e-9)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_units_do_not_matter(unit):
    scaled = FRAME.assign(income=FRAME["income"] * unit)
    assert_allclose(jl.fit(scaled, target="churn").predict_proba(scaled), EXPECTED, atol=1e-9)


def test_new_rows():
    new = make_frame(30, seed=1)
    new.loc[:4, "city"], new.loc[7, "balance"] = "Oslo", np.nan
    with pytest.warns(jl.DataWarning) as caught:
        found = MODEL.predict_proba(new.iloc[:, ::-1].assign(extra="x").drop(columns="id"))
    assert_allclose(found, expected_probabilities(FRAME, new), atol=1e-9)
    assert ["5 rows, column 'city'" in str(each.message) for each in caught] == [True, False]
    for row in (new[9:10], new.iloc[9], new.iloc[9].to_dict()):
        assert MODEL.predict_proba(row) == pytest.approx(found[9:10])
    assert MODEL.predict_proba(new[:0]).shape == (0,)
    with pytest.raises(ValueError, match="missing from the data: 'age'"):
        MODEL.predict_proba(new.drop(columns="age"))


RNG = np.random.default_rng(1)
DISTINCT, FEW = RNG.permutation(200), RNG.integers(0, 4, 200)


@pytest.mark.parametrize(
    ("name", "cells", "options", "start"),
    [
        *((name, DISTINCT, {}, "left out") for name in ("ID", "userId", "row.names", "Unnamed: 0")),
        *((name, DISTINCT, {}, "number") for name in ("price", "amount_paid", "num_visits")),
        ("id", DISTINCT + 0.5, {}, "number"),
        ("id", FEW, {}, "number"),
        ("id", DISTINCT + 2**60, {}, "left out"),
        ("id", DISTINCT, {"numeric": ["id"]}, "number"),
        ("id", DISTINCT, {"features": ["id"]}, "number"),
        ("x", [f"n{i}" for i in DISTINCT], {}, "left out"),
        ("x", [f"n{i}" for i in DISTINCT], {"categorical": ["x"]}, "category of 200"),
        ("x", [f"n{i // 2}" for i in DISTINCT], {}, "category of 100"),
        ("x", np.array(["0", "1", "2", "3+"])[FEW], {}, "category of 4"),
        ("x", np.array(["0", "1", "2", "3+"])[FEW], {"numeric": ["x"]}, "number; "),
        ("x", np.array(["None", "Low", "High", "High"])[FEW], {}, "category of 3"),
        ("x", FEW * 1.0, {"categorical": ["x"]}, "category of 4 levels (0, 1, 2"),
        ("x", FEW * 5, {"categorical": ["x"]}, "category of 4 levels (0, 5, 10"),
        ("x", np.where(FEW, DISTINCT, -999), {"na_values": [-999]}, "number; "),
        (
            "x",
            np.where(FEW, DISTINCT.astype(str), "Refused"),
            {"na_values": ["refused"]},
            "number;",
        ),
        ("x", pd.to_timedelta(FEW, "h"), {}, "number"),
        ("x", [f"1.{i}.0" for i in FEW], {}, "category"),
        ("x", [f"1{i}ABC10" for i in FEW], {}, "category"),
        ("x", pd.cut(DISTINCT, 3), {}, "category of 3"),
        ("x", pd.Categorical(FEW), {}, "category of 4"),
        ("__index_level_0__", DISTINCT, {}, "left out"),
        ("x", np.nan, {}, "left out"),
        ("x", FEW, {"drop": ["x"]}, "left out"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_choices(name, cells, options, start):
    assert choice(cells, name, **options).startswith(start)


@pytest.mark.parametrize(
    "cells",
    [
        np.where(FEW, "refused", DISTINCT.astype(str)),
        [f"{i} refused" if i < 30 else str(i) for i in DISTINCT],
        [f"{i} refused" if i < 9 else str(i % 20) for i in DISTINCT],
    ],
)
def test_words_among_many_numbers_are_refused(cells):
    with pytest.raises(ValueError, match=r"refused' in row \d+"):
        choice(cells)


def test_a_column_of_lists_is_refused():
    with pytest.raises(ValueError, match="'x' holds lists"):
        choice([[i] for i in FEW])


def test_a_constant_column_with_gaps_has_no_coefficient():
    model = jl.fit(FRAME.assign(x=np.where(FEW, 0.1, np.nan)), target="churn")
    assert model.coefficients["x"] == 0


IS_YES = (FRAME["churn"] == "yes").to_numpy()


@pytest.mark.parametrize(
    "cells",
    [
        DISTINCT - 1000.5 * IS_YES,
        np.where(IS_YES, 1, 2 * (FEW % 2)),
        np.where(IS_YES, "left", np.array(["stays", "new"])[FEW % 2]),
        np.where(IS_YES, DISTINCT, np.nan),
    ],
    ids=["number", "code", "category", "being missing"],
)
def test_a_column_that_gives_the_target_away(cells):
    with pytest.warns(jl.DataWarning, match="'x' gives the target away"):
        choice(cells)


@pytest.mark.parametrize(
    ("texts", "classes"),
    [("0 1", [0, 1]), ("0.0 1.0", [0.0, 1.0]), ("01 02", ["01", "02"]), ("no YES", ["no", "YES"])],
)
def test_labels_keep_their_spelling(texts, classes, tmp_path):
    first, second = texts.split()
    (tmp_path / "data.csv").write_text(f'"a;b",y\n1,{first}\n2,{second}\n')
    model = jl.fit(tmp_path / "data.csv", target="y")
    assert repr(model.predict([[1], [2]]).tolist()) == repr(classes)


def test_a_level_of_one_class_is_separation():
    frame = FRAME.assign(city=FRAME["city"].mask(IS_YES & (FEW == 0), "Aachen"))
    with pytest.raises(jl.NoOptimumError, match="separation by the level 'city=Aachen'"):
        jl.fit(frame, target="churn", alpha=0, missing="fill")


def test_an_optimizer_runs_on_codes():
    model = jl.fit(FRAME, target="churn", optimizer="adam", steps=2000, batch_size=100)
    assert_allclose(model.predict_proba(FRAME), EXPECTED, atol=0.03)


@pytest.mark.parametrize(("n_rows", "sizes"), [(150_000, (3, 40, 300)), (60_000, (5, 20_000))])
def test_many_rows_and_levels_reach_the_optimum_with_no_one_hot_matrix(n_rows, sizes):
    rng = np.random.default_rng(0)
    x = rng.standard_normal(n_rows)
    codes = [
        np.unique((size * rng.random(n_rows) ** 3).astype(int), return_inverse=True)[1]
        for size in sizes
    ]
    y = labels_for(x + sum(rng.normal(0, 0.5, code.max() + 1)[code] for code in codes))
    frame = pd.DataFrame({f"c{i}": code for i, code in enumerate(codes)}).assign(x=x, y=y)
    tracemalloc.start()
    model = jl.fit(frame, target="y", categorical=list(frame.columns[:-2]))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()

    hot = [scipy.sparse.csr_array((np.ones(n_rows), (np.arange(n_rows), code))) for code in codes]
    X = scipy.sparse.hstack([((x - x.mean()) / x.std())[:, None], *hot], "csr")
    peer = sklearn_estimator(1.0, solver="newton-cg", tol=1e-10).fit(X, y)
    weights = model.params.weights * np.append(x.std(), np.ones(X.shape[1] - 1))

    def objective(logits, weights):
        return -log_expit((2 * y - 1) * logits).sum() + weights @ weights / 2

    minimum = objective(peer.decision_function(X), peer.coef_[0])
    assert objective(model.decision_function(frame), weights) == pytest.approx(minimum, abs=0.01)
    assert peak < X.shape[0] * X.shape[1] * 8 / 4


def test_hashing_bounds_the_levels(tmp_path):
    frame = FRAME[["age", "churn"]].assign(user=[f"User {row // 2}" for row in range(200)])
    jl.fit(frame, target="churn", hashed=["user"], hash_bins=8).save(tmp_path / "model.npz")
    model = jl.load(tmp_path / "model.npz")
    bins = frame.assign(user=[zlib.crc32(user.lower().encode()) % 8 for user in frame["user"]])
    expected = jl.fit(bins, target="churn", categorical=["user"]).predict_proba(bins)
    assert len(model.terms) == 9
    assert_allclose(model.predict_proba(frame), expected)
