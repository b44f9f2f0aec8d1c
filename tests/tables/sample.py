"""A mixed table, and its model by way of pandas and scikit-learn."""

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

from tests.oracle import labels_for, sklearn_fit


def make_frame(n_rows=200, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "id": np.arange(n_rows) + 1,
            "age": rng.integers(18, 80, n_rows),
            "income": rng.lognormal(8, 1, n_rows).round(2),
            "city": rng.choice(["Köln", "New York", "Paris", "São Paulo"], n_rows),
            "balance": rng.normal(0, 2, n_rows).round(3),
            "member": rng.random(n_rows) < 0.5,
            "joined": pd.to_datetime(rng.integers(18000, 20000, n_rows), unit="D"),
        }
    )
    z = (frame["age"] - 50) / 20 + frame["balance"] / 2 + (frame["city"] == "Paris")
    frame.loc[rng.random(n_rows) < 0.1, "income"] = np.nan
    frame.loc[rng.random(n_rows) < 0.1, "city"] = None
    return frame.assign(churn=np.array(["no", "yes"])[labels_for(z.to_numpy(), seed)])


def design(frame, training, centred=True):
    """Dense columns for `frame`, with all that is learnt taken from `training`."""

    def numbers(rows):
        days = (rows["joined"] - pd.Timestamp(0)) / pd.Timedelta(days=1)
        return rows[["age", "income", "balance"]].assign(joined=days)

    mean = numbers(training).mean()
    scale = numbers(training).fillna(mean).std(ddof=0)
    columns = (numbers(frame).fillna(mean) - mean * centred) / scale
    columns["income=(missing)"] = frame["income"].isna()
    for name in ("city", "member"):
        for level in training[name].fillna("(missing)").unique():
            columns[f"{name}={level}"] = frame[name].fillna("(missing)") == level
    return columns.astype(float)


def expected_probabilities(training, frame=None, fit_intercept=True):
    X = design(training, training, fit_intercept)
    peer = sklearn_fit(X, training["churn"], fit_intercept=fit_intercept)
    return peer.predict_proba(X if frame is None else design(frame, training, fit_intercept))[:, 1]


FRAME = make_frame()
EXPECTED = expected_probabilities(FRAME)


def assert_is_the_clean_model(model, data=FRAME, **reading):
    assert model.n_rows == len(FRAME)
    assert_allclose(model.predict_proba(data, **reading), EXPECTED, atol=1e-9)
