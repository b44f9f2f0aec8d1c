"""A table with a category, and what statsmodels makes of it."""

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

from tests.oracle import make_classes


def make_table(n_rows=500, n_classes=2, seed=0):
    X, y = make_classes(n_rows, 3, n_classes, seed, signal=1.0)
    rng = np.random.default_rng(seed)
    plan = np.array(["basic", "plus", "pro"])[np.digitize(X[:, 2], [-0.5, 0.5])]
    columns = {"age": 40 + 10 * X[:, 0], "plan": plan, "income": 5e4 + 1e4 * X[:, 1], "y": y}
    return pd.DataFrame(columns | {"site": rng.integers(0, 40, n_rows)})


def design(table, reference="basic"):
    levels = {f"plan={each}": table["plan"] == each for each in ("basic", "plus", "pro")}
    del levels[f"plan={reference}"]
    columns = {"(intercept)": 1, "age": table["age"], **levels, "income": table["income"]}
    return pd.DataFrame(columns).astype(float)


def peer_fit(X, y, **options):
    from statsmodels.discrete.discrete_model import Logit, MNLogit

    offset = {"offset": options.pop("offset")} if "offset" in options else {}
    model = MNLogit(y, X) if y.max() > 1 else Logit(y, X, **offset)
    return model.fit(disp=0, tol=1e-12, maxiter=100, **options)


def assert_agrees(model, peer, order=slice(None)):
    """To six digits, and more."""
    frame = model.summary().to_pandas()
    low, high = np.asarray(peer.conf_int()).reshape(-1, 2).T
    expected = {"coefficient": peer.params, "standard_error": peer.bse, "z": peer.tvalues}
    expected = {name: np.ravel(values, "F") for name, values in expected.items()}
    for name, values in (expected | {"low": low, "high": high}).items():
        assert_allclose(frame[name], values[order], rtol=5e-7, atol=1e-12, err_msg=name)
    p_values = np.ravel(peer.pvalues, "F")[order]
    assert_allclose(
        np.log(frame["p_value"] + 1e-300), np.log(p_values + 1e-300), rtol=2e-6, atol=1e-6
    )
