"""Times a fit of data that is larger than its memory budget, beside Dask-ML and scikit-learn's SGD.

python scripts/benchmark_large.py FOLDER [--rows 15000000] [--memory 1GB] [--no-peers]

It writes Parquet files to FOLDER, of 400 bytes a row. It needs Linux, and for the peers
`pip install dask-ml "dask[dataframe]"` and memory for twice the data.
"""

import argparse
import json
import os
import socket
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

PEERS = Path(__file__).with_name("train_with_large_peers.py")
N_COLUMNS, N_FILES, SAME_ANSWER = 50, 20, 1e-6


class Run(NamedTuple):
    seconds: float
    megabytes: float
    terms: list[float]  # The weights, then the intercept.


def apart(function: Any, *args: Any) -> Any:
    """In another process, because a child's peak memory starts at its parent's."""
    with ProcessPoolExecutor(1, get_context("spawn")) as other:
        return other.submit(function, *args).result()


def write_files(folder: Path, n_rows: int, seed: int) -> None:
    """Correlated float64 columns, in row groups of PyArrow's usual size."""
    import numpy as np
    import polars as pl

    rng, size = np.random.default_rng(seed), n_rows // N_FILES
    truth = 1.5 * rng.standard_normal(N_COLUMNS) / N_COLUMNS**0.5
    loadings = rng.uniform(0.3, 1, (N_COLUMNS, 1))
    for index in range(N_FILES):
        X = rng.standard_normal((N_COLUMNS, size)) + loadings * rng.standard_normal(size)
        y = (rng.logistic(truth @ X - 0.5) > 0).astype(np.int64)
        frame = pl.DataFrame({f"x{j}": column for j, column in enumerate(X)} | {"y": y})
        frame.write_parquet(
            folder / f"{index:02}.parquet", compression="snappy", row_group_size=1 << 20
        )


def gaps(files: str, fits: list[list[float]]) -> list[float]:
    """Each fit's relative gap above the minimum, which Newton's step from the first one gives."""
    import numpy as np
    import polars as pl
    from scipy.special import expit

    terms, penalty = np.array(fits).T, np.append(np.ones(N_COLUMNS), 0)
    values, gradient, hessian = penalty @ terms**2 / 2, penalty * terms[:, 0], np.diag(penalty)
    for file in Path(files).parent.glob(Path(files).name):
        X = pl.read_parquet(file).to_numpy(writable=True)
        y, X[:, -1] = X[:, -1].copy(), 1
        z = X @ terms
        p = expit(z[:, 0])
        values += (np.logaddexp(0, z) - y[:, None] * z).sum(axis=0)
        gradient, hessian = gradient + (p - y) @ X, hessian + (X.T * (p * (1 - p))) @ X
    minimum = values[0] - gradient @ np.linalg.solve(hessian, gradient) / 2
    return (values / minimum - 1).tolist()


def pass_and_read(files: str, memory: str, is_cold: bool) -> list[float]:
    """Seconds for a pass over the cache, and for only reading it: from disk, or the page cache."""
    import numpy as np

    from jaxlogreg import Params
    from jaxlogreg.options import ScaleOptions
    from jaxlogreg.resources.workspace import Workspace
    from jaxlogreg.solvers.computations import loss_and_gradient
    from jaxlogreg.tables.table import load_table

    with Workspace.opened(ScaleOptions(memory=memory)) as workspace:
        rows = load_table(files, {"target": "y"}, workspace).rows
        file, buffer = workspace.cache._file, bytearray(8 << 20)
        params = Params(np.full(N_COLUMNS, 0.01), 0.0)

        def read() -> None:
            file.seek(0)
            while file.readinto(buffer):
                pass

        def seconds(work: Any) -> float:
            os.fsync(file.fileno())
            if is_cold:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            start = time.perf_counter()
            work()
            return time.perf_counter() - start

        works = lambda: rows.sum(loss_and_gradient, params, hot=True), read
        return np.median([[*map(seconds, works)] for _ in range(4)][1:], axis=0).tolist()


def read_seconds(files: str) -> float:
    import polars as pl

    start = time.perf_counter()
    for file in Path(files).parent.glob(Path(files).name):
        pl.read_parquet(file)
    return time.perf_counter() - start


def run(*arguments: object) -> Run:
    start, command = time.perf_counter(), [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        output = json.loads(process.stdout.read() or "[]")
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"This failed: {' '.join(command)}")
    if isinstance(output, dict):
        intercept, *weights = output["coefficients"].values()
        output = [*weights, intercept]
    return Run(time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6, output)


def ours(files: str, *flags: object) -> Run:
    return run(
        "-m", "jaxlogreg", "train", files, "--target", "y", "--no-standardize", "--json", *flags
    )


def on_two_processes(files: str) -> Run:
    with socket.create_server(("127.0.0.1", 0)) as server:
        flags = "--coordinator", f"127.0.0.1:{server.getsockname()[1]}", "--processes", 2
    with ThreadPoolExecutor(2) as threads:
        first, _ = threads.map(lambda rank: ours(files, *flags, "--process-id", rank), (0, 1))
    return first


def fastest_dask(files: str, optimum: Run) -> tuple[str, int]:
    """Its solver, and the fewest iterations that reach the answer."""
    found = {}
    for solver, counts in {"newton": range(2, 12), "lbfgs": range(8, 100)}.items():
        for count in counts:
            trial = run(PEERS, files, solver, count)
            if apart(gaps, files, [optimum.terms, trial.terms])[1] <= SAME_ANSWER:
                found[solver, count] = trial.seconds
                break
    return min(found, key=found.__getitem__)


def report(files: str, programs: dict[str, Any], repeats: int) -> Run:
    """The programs take turns. Gives the first one's run."""
    rounds = [[program() for program in programs.values()] for _ in range(repeats)]
    found = apart(gaps, files, [each.terms for each in rounds[0]])
    for name, runs, gap in zip(programs, zip(*rounds, strict=True), found, strict=True):
        seconds, peak = sorted(each.seconds for each in runs), max(each.megabytes for each in runs)
        spread = f"{median(seconds):.1f} ({seconds[0]:.1f} to {seconds[-1]:.1f})"
        print(f"| {name} | {spread} | {peak:,.0f} | {gap:.0e} |", flush=True)
    return rounds[0][0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=15_000_000)
    parser.add_argument("--memory", default="1GB")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--peers", action=argparse.BooleanOptionalAction, default=True)
    options = parser.parse_args()
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # They hold BLAS to older kernels.
        os.environ.pop(name, None)
    apart(write_files, options.folder, options.rows, options.seed)
    every, tenth = (str(options.folder / name) for name in ("??.parquet", "0[01].parquet"))
    budget = "--memory", options.memory

    print("| program | seconds | peak MB | gap |\n|---|---|---|---|")
    small = {
        "a tenth, streamed": lambda: ours(tenth, *budget),
        "a tenth, 1 device": lambda: ours(tenth, "--devices", 1),
        "a tenth, 2 devices": lambda: ours(tenth, "--devices", 2),
        "a tenth, 4 devices": lambda: ours(tenth, "--devices", 4),
        "a tenth, 2 processes": lambda: on_two_processes(tenth),
    }
    optimum = report(tenth, small, options.repeats)
    large = {"streamed": lambda: ours(every, *budget)}
    if options.peers:
        solver, count = fastest_dask(tenth, optimum)
        large[f"Dask-ML, {count} steps of {solver}"] = lambda: run(PEERS, every, solver, count)
        large["SGDClassifier, 1 epoch"] = lambda: run(PEERS, every, "sgd", 1)
    report(every, large, options.repeats)

    print("\n| from | a pass, s | only reading, s | ratio |\n|---|---|---|---|")
    cold, warm = (apart(pass_and_read, every, options.memory, each) for each in (True, False))
    rows = {
        "the disk": cold,
        "the page cache": warm,
        "Parquet": [warm[0], apart(read_seconds, every)],
    }
    for name, (passing, reading) in rows.items():
        print(f"| {name} | {passing:.2f} | {reading:.2f} | {passing / reading:.2f} |")


if __name__ == "__main__":
    main()
