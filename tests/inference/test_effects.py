import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy.special import expit, softmax

import jaxlogreg as jl
from tests.inference.cases import design, make_table, peer_fit
from tests.oracle import make_classes
from tests.tables.sample import FRAME


@pytest.mark.parametrize("n_classes", [2, 3])
def test_numbers_agree_with_statsmodels(n_classes):
    X, y = make_classes(500, 3, n_classes)
    found = jl.fit(X, y, alpha=0).marginal_effects(X).to_pandas()
    peer = peer_fit(np.column_stack([np.ones(500), X]), y).get_margeff()
    assert_allclose(found["effect"], peer.margeff.ravel("F"), rtol=1e-7)
    assert_allclose(found["standard_error"], peer.margeff_se.ravel("F"), rtol=5e-7)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_level_is_put_in_place_of_its_reference(n_classes, streamed):
    table = make_table(400, n_classes).assign(w=lambda t: 1 + t["site"] % 2).drop(columns="site")
    rows = table.loc[table.index.repeat(table["w"])]
    peer = peer_fit(design(rows), rows["y"])

    def effect(flat):
        terms = flat.reshape(n_classes - 1, -1).T
        logits = [design(rows.assign(plan=plan)).to_numpy() @ terms for plan in ("pro", "plus")]
        means = [softmax(np.column_stack([0 * z[:, 0], z]), 1).mean(axis=0) for z in logits]
        return (means[0] - means[1])[n_classes == 2 :]

    flat, steps = np.ravel(peer.params, "F"), np.diag(1e-4 * np.ravel(peer.bse, "F"))
    slopes = np.array([(effect(flat + s) - effect(flat - s)) / 2 / s.sum() for s in steps])
    errors = np.sqrt(np.diag(slopes.T @ np.asarray(peer.cov_params()) @ slopes))
    model = jl.fit(table, target="y", sample_weight="w", alpha=0, reference="plan=plus")
    streamed()
    found = model.marginal_effects(table.drop(columns="y")).to_pandas().reset_index()
    found = found[found["term"] == "plan=pro"]
    assert_allclose(found["effect"], effect(flat), rtol=1e-7)
    assert_allclose(found["standard_error"], errors, rtol=1e-6)


def test_a_penalised_model_has_effects_without_errors():
    X, y = make_classes(200, 3, 2)
    model = jl.fit(X, y, alpha=5)
    p, found = model.predict_proba(X), model.marginal_effects(sp.csr_array(X)).to_polars()
    assert found.columns == ["term", "effect"]
    assert_allclose(found["effect"], np.mean(p * (1 - p)) * model.params.weights)


def test_a_tables_contributions_add_up_to_its_logit_from_the_mean():
    model = jl.fit(FRAME, target="churn")
    found = model.contributions(FRAME, 99).to_pandas()
    values, logits = found.filter(like="contribution_").to_numpy(), model.decision_function(FRAME)
    assert_allclose(values.sum(axis=1), logits - logits.mean(), atol=1e-9)
    assert (np.diff(np.abs(values), axis=1) <= 0).all()
    terms = found.filter(like="term_").to_numpy()
    of_age = (FRAME["age"] - FRAME["age"].mean()) * model.coefficients["age"]
    assert_allclose(values[terms == "age"], of_age)
    assert ((terms == "income=(missing)").any(axis=1) == FRAME["income"].isna()).all()
    assert ((terms == "city=Paris").any(axis=1) == (FRAME["city"] == "Paris")).all()
    with pytest.warns(jl.DataWarning, match="unseen"):
        assert "city=(unseen)" in model.contributions(FRAME[:1].assign(city="Oslo"), 99).row(0)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_an_arrays_contributions_are_its_products(n_classes):
    X, y = make_classes(100, 4, n_classes)
    X[np.abs(X) < 0.8] = 0
    model = jl.fit(X, y)
    dense, sparse = (model.contributions(each, 2).to_pandas() for each in (X, sp.csr_array(X)))
    products = X * (
        model.params.weights if n_classes == 2 else model.params.weights.T[model.predict(X)]
    )
    largest = np.abs(products).argmax(axis=1)
    assert_allclose(dense["contribution_1"], products[np.arange(100), largest], atol=1e-12)
    assert dense["term_1"].tolist() == [f"x{index}" for index in largest]
    is_full = np.count_nonzero(X, axis=1) >= 2
    pd.testing.assert_frame_equal(sparse[is_full], dense[is_full])
    assert sparse["term_2"][~is_full].isna().all()
    if n_classes == 2:
        assert_allclose(dense["probability"], expit(products.sum(axis=1) + model.params.bias))
