"""The peers of scripts/benchmark_large.py. Prints the weights and then the intercept, as JSON.

python scripts/train_with_large_peers.py GLOB sgd|lbfgs|newton ITERATIONS
"""

import json
import sys
from pathlib import Path

import numpy as np


def with_dask(files: list[str], solver: str, iterations: int) -> np.ndarray:
    """It holds all the data in memory."""
    import dask.dataframe as dd
    from dask_ml.linear_model import LogisticRegression

    frame = dd.read_parquet(files).persist()
    X, y = (each.to_dask_array(lengths=True) for each in (frame.drop(columns="y"), frame["y"]))
    peer = LogisticRegression(solver=solver, max_iter=iterations, tol=1e-12)
    peer.fit(X.persist(), y.persist())
    return np.append(peer.coef_, peer.intercept_)


def with_sgd(files: list[str], epochs: int) -> np.ndarray:
    """Averaged, at a constant rate, which gets far closer than its default schedule does."""
    import pyarrow.parquet as pq
    from sklearn.linear_model import SGDClassifier

    peer = SGDClassifier("log_loss", alpha=1e-12, learning_rate="constant", eta0=1e-3, average=True)
    for file in files * epochs:
        for batch in pq.ParquetFile(file).iter_batches():
            *columns, y = (column.to_numpy() for column in batch.columns)
            peer.partial_fit(np.column_stack(columns), y, classes=[0, 1])
    return np.append(peer.coef_, peer.intercept_)


if __name__ == "__main__":
    pattern, solver, count = sys.argv[1:]
    files = sorted(map(str, Path(pattern).parent.glob(Path(pattern).name)))
    fit = with_sgd(files, int(count)) if solver == "sgd" else with_dask(files, solver, int(count))
    print(json.dumps(fit.tolist()))
