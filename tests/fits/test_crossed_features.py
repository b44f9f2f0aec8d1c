"""Any source, with any penalty, classes, weights and precision, meets the optimality conditions."""

import os

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import jaxlogreg as jl
from tests.oracle import Objective, make_classes
from tests.scale.cases import in_batches

SOURCES = ["dense", "sparse", "table", "stream", "streamed table", "devices"]
DRAWS = int(os.environ.get("JAXLOGREG_DRAWS", 60))


def draw(seed):
    rng = np.random.default_rng([seed, 9])
    n_rows, n_classes = rng.choice([400, 400, 400, 24_000]), rng.choice([2, 2, 3, 5])
    X, y = make_classes(n_rows, rng.integers(2, 9), n_classes, seed, signal=1.0)
    codes = np.digitize(X[:, 0], [-0.6, 0.6]) * (rng.random(n_rows) < 0.5)
    X = (X[:, 1:] + rng.uniform(-3, 3, X.shape[1] - 1)) * 10 ** rng.uniform(-2, 3, X.shape[1] - 1)
    X = (X * (rng.random(X.shape) < 0.8)).astype(rng.choice(["float32", "float64"]))
    weights = [None, rng.integers(0, 4, n_rows), rng.lognormal(0, 1, n_rows)][rng.integers(3)]
    alpha, l1_ratio = [(0, 0), (1, 0), (30, 0), (5, 0.5), (5, 1)][rng.integers(5)]
    options = {"alpha": alpha, "l1_ratio": l1_ratio, "fit_intercept": rng.random() < 0.7}
    return (
        X,
        codes,
        y,
        weights,
        options | {"class_weight": {1: 2.5} if rng.random() < 0.3 else None},
    )


@pytest.mark.parametrize("seed", range(DRAWS))
def test_the_optimality_conditions_hold(seed, streamed):
    source, (X, codes, y, weights, options) = SOURCES[seed % len(SOURCES)], draw(seed)
    if "stream" in source:
        streamed(X.nbytes // 2)
    if "table" in source:  # Its terms are the numbers, and then every level.
        table = pd.DataFrame(X).add_prefix("x").assign(c=np.array([*"abc"])[codes], y=y)
        table = table if weights is None else table.assign(w=weights)
        roles = {"target": "y", "sample_weight": None if weights is None else "w"}
        model = jl.fit(table, **roles, standardize=False, **options)
        X = np.hstack([X, np.eye(3)[codes]])
    elif source == "stream":
        arrays = (X, y) if weights is None else (X, y, weights)
        model = jl.fit(in_batches(*arrays, size=len(y) // 7), **options)
    else:
        options |= {"devices": 3} if source == "devices" else {}
        given = sp.csr_array(X) if source == "sparse" else X
        model = jl.fit(given, y, sample_weight=weights, **options)

    own = np.ones(len(y)) if weights is None else weights
    objective = Objective(
        model, X, y, own * np.where(y == 1, 2.5 if options["class_weight"] else 1, 1)
    )
    assert model.converged
    # A tenth of a standard error leaves a gradient of 0.1 / sqrt(n), relatively.
    assert objective.violation(model.params) < (1e-9 if len(y) < 20_000 else 0.1 / np.sqrt(len(y)))
