import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import expit, log_expit
from scipy.stats import chi2

import jaxlogreg as jl
from tests.inference.cases import design, make_table
from tests.oracle import make_data
from tests.scale.cases import in_batches


class Penalised:
    """Minus the penalised log-likelihood, for SciPy."""

    def __init__(self, Z, y, offset=0.0):
        self.Z, self.y, self.offset = Z, y, offset

    def __call__(self, beta):
        z = self.Z @ beta + self.offset
        p = expit(z)
        information = self.Z.T @ (self.Z * (p * expit(-z))[:, None])
        leverages = p * (1 - p) * (self.Z @ np.linalg.inv(information) * self.Z).sum(axis=1)
        value = -log_expit((2 * self.y - 1) * z).sum() - np.linalg.slogdet(information)[1] / 2
        return value, self.Z.T @ (p - self.y + leverages * (p - 0.5))

    def deviance(self, best, held, values):
        """With the terms `held` at `values`."""
        free = np.setdiff1d(np.arange(len(best)), held)

        def of_free(some):
            beta = np.empty(len(best))
            beta[held], beta[free] = values, some
            value, gradient = self(beta)
            return value, gradient[free]

        # Far out there may be several minima.
        starts = [best[free] * scale for scale in ([1, 2, 4] if len(self.y) < 50 else [1])]
        lowest = min(minimize(of_free, each, jac=True, tol=1e-9).fun for each in starts)
        return 2 * (lowest - self(best)[0])


def assert_is_firths(model, Z, y, offset=0.0, terms=None, rtol=1e-5):
    frame, penalised = model.summary().to_pandas(), Penalised(Z, y, offset)
    best, p = frame["coefficient"].to_numpy(), expit(Z @ frame["coefficient"] + offset)
    covariance = np.linalg.inv(Z.T @ (Z * (p * (1 - p))[:, None]))
    assert_allclose(frame["standard_error"], np.sqrt(covariance.diagonal()), rtol=1e-7)
    assert np.abs(covariance @ penalised(best)[1] / frame["standard_error"]).max() < 1e-6
    for term in terms or range(len(best)):
        row = frame.iloc[term]
        ends = [penalised.deviance(best, [term], row[end]) for end in ("low", "high")]
        assert row["low"] < row["coefficient"] < row["high"]
        assert_allclose(ends, chi2.ppf(model.inference.confidence, 1), rtol=rtol)
        if row["p_value"] > 1e-30:
            at_zero = penalised.deviance(best, [term], 0)
            assert_allclose(chi2.isf(row["p_value"], 1), at_zero, rtol=rtol, atol=1e-7)
    return penalised, best


@pytest.mark.parametrize("seed", range(6))
def test_separated_data_gets_finite_estimates_and_profile_intervals(seed):
    X, y = make_data(12 + 8 * seed, 1 + seed % 3, seed)
    y = (X[:, 0] > 0).astype(int) if seed % 2 else np.where(X[:, 0] > 0.7, 1, y)
    X[:, 0] = X[:, 0] if seed % 2 else X[:, 0] > 0.7
    with pytest.raises(jl.NoOptimumError, match="Firth"):
        jl.fit(X, y, alpha=0)
    model, Z = jl.fit(X, y, firth=True, confidence=0.9), np.column_stack([np.ones(len(y)), X])
    penalised, best = assert_is_firths(model, Z, y)
    null = penalised.deviance(best, np.arange(1, len(best)), 0)
    assert model.statistics["lr_statistic"] == pytest.approx(null, rel=1e-7)


def test_a_two_by_two_table_gains_a_half_in_each_cell():
    model = jl.fit([[0], [0], [1], [1]], [0, 1, 0, 1], sample_weight=[9, 4, 0, 6], firth=True)
    assert model.odds_ratios["x0"] == pytest.approx(6.5 / 0.5 / (4.5 / 9.5), rel=1e-7)
    X, y = np.repeat([0, 0, 1], [9, 4, 6])[:, None], np.repeat([0, 1], [9, 10])
    repeated = jl.fit(X, y, firth=True)
    assert_allclose(model.confidence_intervals()["x0"], repeated.confidence_intervals()["x0"], 1e-6)
    assert model.statistics == pytest.approx(repeated.statistics)


def test_a_table_with_a_pure_level_an_offset_and_a_chosen_reference(tmp_path):
    table = make_table(80).assign(income=lambda t: t["income"] / 1e4, site=lambda t: t["site"] / 40)
    table.loc[table["plan"] == "plus", "y"] = 1
    model = jl.fit(table, target="y", firth=True, offset="site", reference={"plan": "pro"})
    model.save(tmp_path / "model")
    assert jl.load(tmp_path / "model").summary() == model.summary()
    Z, y, offset = design(table, "pro").to_numpy(), table["y"].to_numpy(), table["site"].to_numpy()
    penalised, best = assert_is_firths(model, Z, y, offset)
    null = penalised.deviance(best, np.arange(1, 5), 0)
    assert model.statistics["lr_statistic"] == pytest.approx(null, rel=1e-7)
    for change in (lambda: model.summary(0.5), lambda: model.with_reference("plan=basic")):
        with pytest.raises(ValueError, match=r"fit (it )?again"):
            change()


def test_large_data_with_a_rare_column_that_separates(streamed):
    X, y = make_data(40_000, 10)
    X[:, 0] = 0
    X[np.flatnonzero(y)[:4], 0] = 1
    streamed(1 << 20)
    model = jl.fit(in_batches(X, y, size=10_000), firth=True)
    assert_is_firths(model, np.column_stack([np.ones(len(y)), X]), y, terms=[1, 2], rtol=2e-3)


def test_what_firth_cannot_do():
    X, y = make_data(60, 2)
    with pytest.raises(ValueError, match="two classes"):
        jl.fit(X, np.arange(60) % 3, firth=True)
    with pytest.raises(jl.NoOptimumError, match="'x0' and 'x2' are collinear"):
        jl.fit(np.column_stack([X, X[:, 0]]), y, firth=True)
    constant = jl.fit(np.column_stack([X, np.ones(60)]), y, firth=True).coefficients
    assert constant == pytest.approx(jl.fit(X, y, firth=True).coefficients | {"x2": 0})
