"""What `jaxlogreg train` is timed against: the same job with pandas and scikit-learn.

python scripts/train_with_sklearn.py DATA.csv MODEL.pkl SOLVER
"""

import json
import pickle
import sys
from pathlib import Path

import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler


def main(data: str, model_file: str, solver: str) -> None:
    frame = pd.read_csv(data, engine="pyarrow", parse_dates=["day"]).drop(columns="id")
    y = (frame.pop("y") == "yes").to_numpy()
    frame["day"] = frame["day"].astype("int64")
    numbers = list(frame.select_dtypes("number"))
    levels = {}
    for name in frame.columns.difference(numbers):  # OneHotEncoder is much faster on integers.
        frame[name], levels[name] = frame[name].factorize()
    encoder = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), numbers),
        (MissingIndicator(), numbers),
        remainder=OneHotEncoder(handle_unknown="ignore"),
    )
    X = encoder.fit_transform(frame)
    model = LogisticRegression(solver=solver, max_iter=1000).fit(X, y)
    Path(model_file).write_bytes(pickle.dumps((levels, encoder, model)))
    probabilities = model.predict_proba(X)[:, 1]
    metrics = {"log_loss": log_loss(y, probabilities), "roc_auc": roc_auc_score(y, probabilities)}
    print(json.dumps({"metrics": metrics}))


if __name__ == "__main__":
    main(*sys.argv[1:])
