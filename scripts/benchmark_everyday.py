"""Times the jobs around a fit, each beside what a user would otherwise run. The worst come first.

python scripts/benchmark_everyday.py [--only WORD] [--seed N] [--repeats N]

It needs the `bench` extra. The peer of a job is the fastest of its alternatives.
"""

import argparse
import pickle
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median

import jax
import joblib
import numpy as np
import optax
import pandas as pd
import polars as pl
import scipy.sparse
import statsmodels.api as sm
from benchmark_tables import write_table
from sklearn import metrics
from sklearn.compose import make_column_transformer
from sklearn.datasets import dump_svmlight_file, load_svmlight_file
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import jaxlogreg as jl
from jaxlogreg.benchmark import problems
from jaxlogreg.benchmark.suite import Case
from jaxlogreg.text import counted

Work = Callable[[], object]
Job = tuple[str, Work, dict[str, Work]]
SOLVERS = ("newton-cholesky", "lbfgs")
LEAST_SECONDS = 0.05  # A shorter job is called many times for each timing.


def sklearn_fits(X: object, y: object) -> dict[str, Work]:
    """At their default tolerance, which is looser than ours."""
    return {s: partial(LogisticRegression(solver=s, max_iter=1000).fit, X, y) for s in SOLVERS}


def pipeline(frame: pd.DataFrame, solver: str = "newton-cholesky") -> Pipeline:
    numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    encoder = make_column_transformer(
        (numbers, list(frame.select_dtypes("number"))),
        remainder=OneHotEncoder(handle_unknown="ignore"),
    )
    return make_pipeline(encoder, LogisticRegression(solver=solver, max_iter=1000))


def fit_pipeline(table: pd.DataFrame, solver: str = "newton-cholesky") -> Pipeline:
    return pipeline(features := table.drop(columns="y"), solver).fit(features, table["y"])


def mixed_table(folder: Path, n_rows: int, seed: int) -> pd.DataFrame:
    write_table(folder / "table.csv", n_rows, seed)
    return pd.read_csv(folder / "table.csv", engine="pyarrow").drop(columns=["id", "day"])


def starting(folder: Path, seed: int) -> Iterator[Job]:
    def python(*arguments: object) -> Work:
        command = [sys.executable, *map(str, arguments)]
        return partial(subprocess.run, command, check=True, capture_output=True)

    data = "[[1.0], [2.0], [3.0], [4.0]], [0, 1, 0, 1]"
    peer = {
        "scikit-learn": python(
            "-c", f"import sklearn.linear_model as m; m.LogisticRegression().fit({data})"
        )
    }
    yield "import, and `fit` four rows", python("-c", f"import jaxlogreg as m; m.fit({data})"), peer
    ours = python("-c", f"import jaxlogreg as m; m.LogisticRegression().fit({data})")
    yield "import the estimator, and fit four rows", ours, peer
    table = mixed_table(folder, 1000, seed)
    table.to_csv(rows := folder / "new.csv", index=False)
    jl.fit(table, target="y").save(model := folder / "model.npz")
    (other := folder / "model.pkl").write_bytes(pickle.dumps(fit_pipeline(table)))
    script = (
        f"import pickle, pandas; rows = pandas.read_csv({str(rows)!r}); "
        f"p = pickle.load(open({str(other)!r}, 'rb')).predict_proba(rows); "
        "print(pandas.DataFrame(p).to_csv())"
    )
    ours = python("-m", "jaxlogreg", "predict", model, rows)
    yield "`jaxlogreg predict`, 1,000 rows", ours, {"pipeline": python("-c", script)}


def predicting(folder: Path, seed: int) -> Iterator[Job]:
    for classes, n_rows in ((2, 10_000_000), (5, 2_000_000)):
        X, y = problems.generate(Case("independent", n_rows, 20, classes=classes), seed)
        kinds = {
            "one row": X[:1].astype(float),
            "1,000 rows": X[:1000].astype(float),
            f"{n_rows:,} x 20, float32": X,
            "2,000,000 x 20, float64": X[:2_000_000].astype(float),
            "2,000,000 x 20, Fortran": np.asfortranarray(X[:2_000_000], float),
        }
        for name, rows in kinds.items():
            some = X[:5000].astype(rows.dtype), y[:5000]
            peer = {"scikit-learn": partial(LogisticRegression().fit(*some).predict_proba, rows)}
            for ours in (jl.fit(*some), jl.LogisticRegression().fit(*some)):
                title = f"`{type(ours).__name__}.predict_proba`, {classes} classes, {name}"
                yield title, partial(ours.predict_proba, rows), peer
    params, row = jl.Params(jax.numpy.ones(20), jax.numpy.ones(())), X[:1]
    peer = {
        "scikit-learn": partial(LogisticRegression().fit(X[:999], y[:999] > 2).predict_proba, row)
    }
    yield (
        "`jl.predict_proba`, one row",
        lambda: jl.predict_proba(params, row).block_until_ready(),
        peer,
    )
    frame = pd.DataFrame(X[:1_000_000].astype(float)).add_prefix("x")
    sparse = scipy.sparse.random_array((500_000, 20_000), density=0.002, rng=seed).tocsr()
    for name, rows in {"a frame": frame, "a sparse matrix": sparse}.items():
        ours, peer = (
            m().fit(rows[:999], y[:999] > 2) for m in (jl.LogisticRegression, LogisticRegression)
        )
        for some in (rows[:1], rows):
            title = f"`LogisticRegression.predict`, {counted(some.shape[0], 'row')} of {name}"
            yield title, partial(ours.predict, some), {"scikit-learn": partial(peer.predict, some)}
    table = mixed_table(folder, 1_000_000, seed)
    model, peer = jl.fit(table[:20_000], target="y"), fit_pipeline(table[:20_000])
    for rows in (table[:1], table):
        title = f"`Model.predict_proba`, {counted(len(rows), 'row')} of a mixed frame"
        yield (
            title,
            partial(model.predict_proba, rows),
            {"pipeline": partial(peer.predict_proba, rows)},
        )


def scoring(_: Path, seed: int) -> Iterator[Job]:
    rng = np.random.default_rng(seed)

    def by_sklearn(y: np.ndarray, p: np.ndarray, **weights: object) -> object:
        is_binary = p.ndim == 1
        return [
            metrics.precision_recall_fscore_support(
                y, p > 0.5 if is_binary else p.argmax(1), **weights
            ),
            metrics.roc_auc_score(y, p, multi_class="ovr", **weights),
            metrics.log_loss(y, p, **weights),
        ]

    for n_rows in (1000, 1_000_000):
        p, several = rng.random(n_rows), rng.dirichlet(np.ones(5), n_rows)
        cases = {
            "": ((rng.random(n_rows) < p).astype(int), p, {}),
            ", weighted": ((rng.random(n_rows) < p).astype(int), p, {"sample_weight": p + 1}),
            ", 5 classes": (rng.integers(0, 5, n_rows), several, {}),
        }
        for name, (y, q, weights) in cases.items():
            peer = {"scikit-learn, 5 metrics": partial(by_sklearn, y, q, **weights)}
            yield f"`evaluate`, {n_rows:,} rows{name}", partial(jl.evaluate, y, q, **weights), peer
    X = rng.standard_normal((1_000_000, 50))
    yield (
        "`standardize`, 1,000,000 x 50",
        partial(jl.standardize, X),
        {"StandardScaler": partial(StandardScaler().fit_transform, X)},
    )


def small_fits(_: Path, seed: int) -> Iterator[Job]:
    sizes = np.random.default_rng(seed).integers(1000, 6000, 20)

    def looped(fit: Callable[..., object], X: np.ndarray, y: np.ndarray) -> Work:
        return lambda: [fit(X[:size], y[:size]) for size in sizes]

    for kind, columns, classes in (
        ("correlated", 20, 2),
        ("independent", 5, 2),
        ("raw units", 60, 2),
        ("correlated", 20, 4),
    ):
        X, y = problems.generate(Case(kind, 6000, columns, "float64", classes=classes), seed)
        peers = {s: looped(LogisticRegression(solver=s, max_iter=1000).fit, X, y) for s in SOLVERS}
        title = f"20 fits of 1,000 to 6,000 x {columns}, {kind}, {classes} classes"
        yield f"`fit`: {title}", looped(jl.fit, X, y), peers
        yield f"estimator: {title}", looped(jl.LogisticRegression().fit, X, y), peers
    X, y = problems.generate(Case("correlated", 6000, 20, "float64"), seed)
    lasso = LogisticRegression(l1_ratio=1, solver="liblinear").fit
    yield (
        "`fit`: 20 such lassos",
        looped(partial(jl.fit, l1_ratio=1), X, y),
        {"liblinear": looped(lasso, X, y)},
    )
    peer = {
        "statsmodels": looped(lambda X, y: sm.Logit(y, X).fit(disp=0).bse, sm.add_constant(X), y)
    }
    yield (
        "`fit`: 20 such, with errors",
        looped(lambda *d: jl.fit(*d, alpha=0).standard_errors, X, y),
        peer,
    )


def frames(folder: Path, seed: int) -> Iterator[Job]:
    X, y = problems.generate(Case("correlated", 1_000_000, 40, "float64"), seed)
    numbers = pd.DataFrame(X).add_prefix("x")
    kinds = {
        "a pandas frame": numbers,
        "a Polars frame": pl.from_pandas(numbers),
        "a pandas frame of mixed numbers": numbers.astype({"x0": "float32", "x1": int, "x2": bool}),
    }
    for name, frame in kinds.items():
        yield (
            f"estimator, 1,000,000 x 40, {name}",
            partial(jl.LogisticRegression().fit, frame, y),
            sklearn_fits(frame, y),
        )
    yield (
        "`fit(target=)`, the pandas frame",
        partial(jl.fit, numbers.assign(y=y), target="y"),
        sklearn_fits(numbers, y),
    )
    table = mixed_table(folder, 500_000, seed)
    for rows in (table[:1000], table[:20_000], table):
        peers = {f"pipeline, {solver}": partial(fit_pipeline, rows, solver) for solver in SOLVERS}
        yield (
            f"`fit(target=)`, {len(rows):,} rows of a mixed frame",
            partial(jl.fit, rows, target="y"),
            peers,
        )


def errors(_: Path, seed: int) -> Iterator[Job]:
    X, y = problems.generate(Case("correlated", 1_000_000, 50, "float64"), seed)
    logit, groups = partial(sm.Logit, y, sm.add_constant(X)), np.arange(len(y)) % 50_000
    kinds = {
        "standard": ({}, {}),
        "robust": ({"robust": True}, {"cov_type": "HC0"}),
        "clustered": ({"cluster": groups}, {"cov_type": "cluster", "cov_kwds": {"groups": groups}}),
    }
    for name, (own, theirs) in kinds.items():
        yield (
            f"{name} errors, 1,000,000 x 50",
            lambda own=own: jl.fit(X, y, alpha=0, **own).standard_errors,
            {"statsmodels": lambda theirs=theirs: logit().fit(disp=0, **theirs).bse},
        )


def optimizers(_: Path, seed: int) -> Iterator[Job]:
    X, y = problems.generate(Case("independent", 1_000_000, 50), seed)
    adam, rng = optax.adam(0.01), np.random.default_rng(seed)

    def loss(params: tuple, X: np.ndarray, y: np.ndarray) -> jax.Array:
        return optax.sigmoid_binary_cross_entropy(X @ params[0] + params[1], y).mean()

    @jax.jit
    def step(params: tuple, state: object, X: np.ndarray, y: np.ndarray) -> tuple:
        updates, state = adam.update(jax.grad(loss)(params, X, y), state)
        return optax.apply_updates(params, updates), state

    def by_hand(n_rows: int, steps: int, size: int) -> object:
        params, order = (np.zeros(50, np.float32), np.float32(0)), rng.permutation(n_rows)
        state, whole = adam.init(params), size == n_rows and jax.device_put((X[:size], y[:size]))
        for index in range(steps):
            rows = order[index * size % (n_rows - size + 1) :][:size]
            params, state = step(params, state, *(whole or (X[rows], y[rows])))
        return jax.block_until_ready(params)

    for n_rows, steps, size in (
        (10**6, 4000, 256),
        (10**6, 500, 4096),
        (10**6, 20, 10**6),
        (2000, 500, 2000),
    ):
        ours = partial(jl.fit, X[:n_rows], y[:n_rows], optimizer=adam, steps=steps, batch_size=size)
        title = f"Adam, {steps:,} steps on {size:,} of {n_rows:,} rows"
        yield title, ours, {"a jitted optax loop": partial(by_hand, n_rows, steps, size)}
    data = jax.device_put((X, y))
    params, plain = jl.Params(jax.numpy.zeros(50), jax.numpy.zeros(())), jax.jit(jax.grad(loss))
    yield (
        "`jl.grad`, 1,000,000 x 50",
        lambda: jax.block_until_ready(jl.grad(params, *data)),
        {"jax.grad of optax's loss": lambda: jax.block_until_ready(plain(params, *data))},
    )


def files(folder: Path, seed: int) -> Iterator[Job]:
    table, path = mixed_table(folder, 200_000, seed), folder / "data"
    formats = {
        "CSV": (
            table,
            partial(pd.DataFrame.to_csv, index=False),
            partial(pd.read_csv, engine="pyarrow"),
        ),
        "gzipped CSV": (
            table,
            partial(pd.DataFrame.to_csv, index=False, compression="gzip"),
            partial(pd.read_csv, engine="pyarrow", compression="gzip"),
        ),
        "Parquet": (table, pd.DataFrame.to_parquet, pd.read_parquet),
        "Feather": (table, pd.DataFrame.to_feather, pd.read_feather),
        "Excel": (
            table[:20_000],
            lambda rows, path: (
                pl.from_pandas(rows).write_excel(path.with_suffix(".xlsx"))
                and path.with_suffix(".xlsx").rename(path)
            ),
            partial(pd.read_excel, engine="calamine"),
        ),
    }
    for name, (rows, write, read) in formats.items():
        write(rows, path)
        peer = {"pandas and a pipeline": lambda read=read: fit_pipeline(read(path))}
        yield f"read and fit, {len(rows):,} rows of {name}", partial(jl.fit, path, target="y"), peer

    X, y = problems.generate(Case("correlated", 500_000, 40), seed)
    np.savez(archive := folder / "data.npz", X=X, y=y)
    peer = {"NumPy and scikit-learn": lambda: sklearn_fits(**np.load(archive))[SOLVERS[0]]()}
    yield "read and fit, 500,000 rows of npz", partial(jl.fit, archive, target="y"), peer
    dump_svmlight_file(X[:200_000] * (X[:200_000] > 1), y[:200_000], str(path), zero_based=False)
    peers = {s: lambda s=s: sklearn_fits(*load_svmlight_file(str(path)))[s]() for s in SOLVERS}
    yield "read and fit, 200,000 rows of svmlight", partial(jl.fit, path), peers

    wide = scipy.sparse.random_array((5000, 1_000_000), density=3e-4, rng=seed).tocsr()
    pairs = {
        "a table's model": (jl.fit(table[:20_000], target="y"), fit_pipeline(table[:20_000])),
        "1,000,000 weights": (jl.fit(wide, y[:5000]), LogisticRegression().fit(wide, y[:5000])),
    }
    for name, (model, other) in pairs.items():
        yield (
            f"save and load {name}",
            lambda model=model: (model.save(path), jl.load(path)),
            {
                "joblib": lambda other=other: (
                    joblib.dump(other, folder / "peer"),
                    joblib.load(folder / "peer"),
                )
            },
        )


def seconds(work: Work) -> float:
    time.sleep(0.05)
    start, calls = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < LEAST_SECONDS:
        work()
        calls += 1
    return elapsed / calls


def race(job: Job, repeats: int) -> tuple[float, str]:
    title, ours, peers = job
    for work in (ours, *peers.values()) if len(peers) == 1 else [ours]:
        work()
    name = (
        min(peers, key=lambda each: seconds(peers[each])) if len(peers) > 1 else next(iter(peers))
    )
    pairs = [(seconds(ours), seconds(peers[name])) for _ in range(repeats)]
    own, theirs = (1000 * median(each) for each in zip(*pairs, strict=True))
    ratio = median(peer / ours for ours, peer in pairs)
    shown = [f"{each:,.{2 * (each < 10)}f}" for each in (own, theirs)]
    return ratio, f"| {title} | {shown[0]} | {name} | {shown[1]} | {ratio:.1f} |"


def main() -> None:
    groups = starting, predicting, scoring, small_fits, frames, errors, optimizers, files
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--only", nargs="+", choices=[each.__name__ for each in groups])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--repeats", type=int, default=3)
    options, results = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        for group in (
            each for each in groups if each.__name__ in (options.only or [each.__name__])
        ):
            for job in group(Path(folder), options.seed):
                results.append(race(job, options.repeats))
                print(results[-1][1], file=sys.stderr, flush=True)
    print("| job | ours, ms | peer | peer, ms | ratio |", "|---" * 5 + "|", sep="\n")
    print(*(line for _, line in sorted(results)), sep="\n")


if __name__ == "__main__":
    main()
