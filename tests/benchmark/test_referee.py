from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import log_loss

from jaxlogreg.benchmark import problems, sparse_problems
from jaxlogreg.benchmark.contest import contestant, judge
from jaxlogreg.benchmark.peers import candidates, fastest_peers
from jaxlogreg.benchmark.problems import KINDS
from jaxlogreg.benchmark.referee import Referee
from jaxlogreg.benchmark.suite import BenchOptions, Case
from jaxlogreg.cli.arguments import COMMANDS
from jaxlogreg.cli.config import read_config
from tests.oracle import make_data, sklearn_fit


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_the_referee_finds_scikit_learns_minimum_from_afar(fit_intercept):
    X, y = make_data()
    X += 3
    peer = sklearn_fit(X, y, 2.0, fit_intercept)
    expected = log_loss(y, peer.predict_proba(X), normalize=False) + (peer.coef_**2).sum()
    found = Referee(X, y, 2.0, fit_intercept).minimum(np.ones(5 + fit_intercept))
    assert found == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("settings", [{}, {"classes": 3}, {"l1_ratio": 0.5}, {"folds": 2}], ids=str)
def test_the_chosen_peer_reaches_the_answer_and_a_worse_one_does_not(settings, monkeypatch):
    monkeypatch.setattr("jaxlogreg.benchmark.peers.find_spec", lambda _: None)
    case = Case("correlated", 500, 3, "float64", **settings)
    X, y = problems.generate(case, seed=0)
    ours = contestant(case)(X, y).coefficients
    gap = judge(case, X, y, ours)
    assert abs(gap(ours)) < 1e-12
    assert gap(1.01 * ours) > 1e-6
    assert gap(fastest_peers(candidates(X, y, case), X, y, gap, most=60)[0].fit(X, y)[0]) <= 1e-6
    assert fastest_peers(candidates(X, y, case), X[:40], y[:40], lambda _: 1.0, most=60) == []


@pytest.mark.parametrize("path", sorted((Path(__file__).parents[2] / "configs").glob("bench_*")))
def test_the_suites_are_valid(path):
    sweeps = BenchOptions.from_mapping(read_config(path, COMMANDS["bench"])).sweeps
    cases = [case for sweep in sweeps for case in sweep.cases]
    assert cases
    assert all(case.kind in KINDS | sparse_problems.KINDS for case in cases)
