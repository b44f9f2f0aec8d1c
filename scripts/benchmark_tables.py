"""Times `jaxlogreg train` as a whole process, beside the same job in pandas and scikit-learn.

python scripts/benchmark_tables.py [--rows 1000 3000000] [--seed N] [--repeats N]

It needs the `bench` extra, and a system with `os.wait4`.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median
from typing import NamedTuple

PEER = Path(__file__).with_name("train_with_sklearn.py")
SOLVERS = ("lbfgs", "newton-cg", "newton-cholesky")
LEVELS = (2, 3, 5, 8, 12, 20, 50, 200)


class Run(NamedTuple):
    seconds: float
    megabytes: float
    log_loss: float


def write_table(path: Path, n_rows: int, seed: int) -> None:
    """An id, ten numbers of which two have gaps, eight skewed categories, a date and a label."""
    import numpy as np
    import polars as pl

    rng, z = np.random.default_rng(seed), np.full(n_rows, -1.0)
    columns = {"id": pl.Series(np.arange(n_rows))}
    for index in range(10):
        x = rng.standard_normal(n_rows)
        z += rng.normal(0, 0.3) * x
        values = np.round(x * 10 ** (index % 4) + 50, 3) if index % 3 else (x * 20).astype(int)
        gaps = np.flatnonzero(rng.random(n_rows) < (0.05 if index in (2, 5) else 0))
        columns[f"n{index}"] = pl.Series(values).scatter(gaps, None)
    for index, size in enumerate(LEVELS):
        shares = 1 / np.arange(1, size + 1)
        codes = rng.choice(size, n_rows, p=shares / shares.sum())
        z += rng.normal(0, 0.4, size)[codes]
        columns[f"c{index}"] = pl.Series([f"level {code}" for code in range(size)])[codes]
    columns["day"] = pl.Series(rng.integers(18000, 20000, n_rows, np.int32)).cast(pl.Date)
    columns["y"] = pl.Series(["no", "yes"])[(rng.logistic(z) > 0).astype(int)]
    pl.DataFrame(columns).write_csv(path)


def run(*arguments: object) -> Run:
    start = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, *map(str, arguments)], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as process:
        output = process.stdout.read()
        *_, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    return Run(seconds, usage.ru_maxrss / 1024, json.loads(output)["metrics"]["log_loss"])


def race(folder: Path, n_rows: int, seed: int, repeats: int) -> str:
    data = folder / "data.csv"
    with ProcessPoolExecutor(1) as other:  # A child's peak memory starts at its parent's.
        other.submit(write_table, data, n_rows, seed).result()
    peers = {solver: (PEER, data, folder / "model.pkl", solver) for solver in SOLVERS}
    solver = min(peers, key=lambda solver: run(*peers[solver]).seconds)
    command = ("-m", "jaxlogreg", "train", data, "--target", "y", "--json")
    pairs = [
        (run(*command, "--model", folder / "model.npz"), run(*peers[solver]))
        for _ in range(repeats)
    ]
    ours, peer = (Run(*map(median, zip(*runs, strict=True))) for runs in zip(*pairs, strict=True))
    ratio = median(theirs.seconds / own.seconds for own, theirs in pairs)
    return (
        f"| {n_rows:,} | {ours.seconds:.2f} | {solver} | {peer.seconds:.2f} | {ratio:.1f} "
        f"| {ours.megabytes:,.0f} | {peer.megabytes:,.0f} | {ours.log_loss - peer.log_loss:+.0e} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rows", type=int, nargs="+", default=[1000, 100_000, 3_000_000])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # They hold BLAS to older kernels.
        os.environ.pop(name, None)
    print("| rows | ours, s | solver | peer, s | ratio | ours, MB | peer, MB | log loss gap |")
    print("|---" * 8 + "|")
    with tempfile.TemporaryDirectory() as folder:
        for n_rows in options.rows:
            print(race(Path(folder), n_rows, options.seed, options.repeats), flush=True)


if __name__ == "__main__":
    main()
