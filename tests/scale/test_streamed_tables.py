import logging
from dataclasses import asdict

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics

import jaxlogreg as jl
from jaxlogreg.resources.budget import Budget
from jaxlogreg.training import train
from tests.scale.cases import OPTIONS, assert_same_model
from tests.tables.sample import FRAME, assert_is_the_clean_model, make_frame

SORTED = make_frame(600).sort_values(["churn", "city", "joined"])


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_parts(frame, count=3):
    for index, rows in enumerate(np.array_split(np.arange(len(frame)), count)):
        part = frame.iloc[rows]
        (part.to_parquet if index % 2 else part.to_csv)(f"part{index}", index=False)


@pytest.mark.parametrize("source", ["files", "parquet", "function", "frame"])
def test_every_source_gives_the_model_of_pandas_and_scikit_learn(source, streamed, monkeypatch):
    frame = FRAME.sort_values(["churn", "city", "income"])
    write_parts(frame)
    frame.to_parquet("whole")
    monkeypatch.setattr("jaxlogreg.tables.slabs._WHOLE_SHARE", 0)
    monkeypatch.setattr("jaxlogreg.tables.slabs._SLAB_ROWS", 70)
    streamed()
    data = {
        "files": "part*",
        "parquet": "whole",
        "function": lambda: (frame[start : start + 30] for start in range(0, 200, 30)),
        "frame": frame,
    }
    assert_is_the_clean_model(jl.fit(data[source], target="churn"))


@pytest.mark.parametrize(
    "options",
    [
        *OPTIONS,
        {"holdout": 0.3, "best_f1": True},
        {"hashed": ["city"], "hash_bins": 3, "holdout": 0.2},
        {"sample_weight": "age", "offset": "balance"},
        {"target": "city", "drop": ["churn"]},
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore:Left out")
def test_every_option_gives_the_result_in_memory(options, streamed):
    write_parts(SORTED)
    options = {"target": "churn", "missing": "fill"} | options
    expected = train("part*", options, None)
    streamed(20_000)
    found = train("part*", options, None)
    assert_same_model(found.model, expected.model)
    assert found.model.encoder.choices == expected.model.encoder.choices
    assert found.model.threshold == pytest.approx(expected.model.threshold)
    for name in ("log_loss", "roc_auc", "f1", "brier"):
        assert asdict(found.scores.at())[name] == pytest.approx(asdict(expected.scores.at())[name])


@pytest.mark.parametrize("container", [dict, pl.DataFrame])
def test_a_function_may_reuse_its_buffers(container):
    frame = SORTED[["age", "balance", "member"]]

    def batches():
        buffers = {name: np.empty(50, dtype) for name, dtype in frame.dtypes.items()}
        for start in range(0, 600, 50):
            for name, buffer in buffers.items():
                buffer[:] = frame[name][start : start + 50]
            yield container(buffers)

    assert_same_model(jl.fit(batches, target="member"), jl.fit(frame, target="member"))


def test_what_only_the_last_rows_show_decides_a_column(streamed):
    late = np.arange(600) >= 590
    frame = SORTED[["age", "churn"]].assign(
        day=np.where(late, "25/01/2024", [f"0{1 + n % 9}/02/2024" for n in range(600)]),
        children=np.where(late, "3+", np.arange(600) % 3),
        key=np.where(late, np.arange(600) - 590, np.arange(600)),
        sparse=np.where(late, np.arange(600), np.nan),
    )
    frame.to_csv("a.csv", index=False)
    expected = jl.fit("a.csv", target="churn")
    streamed()
    found = jl.fit("a.csv", target="churn")
    assert_same_model(found, expected)
    choices = found.encoder.choices
    assert "day first" in choices["day"]
    assert choices["children"].startswith("category of 4 levels")
    assert (choices["key"], choices["sparse"][:19]) == ("number", "number; 590 missing")


@pytest.mark.parametrize("is_streamed", [False, True])
def test_types_that_differ_between_files_are_reconciled(is_streamed, streamed):
    frame = FRAME.assign(churn=FRAME["churn"] == "yes")
    frame[:70].astype({"age": "int8"}).to_parquet("a")
    frame[70:140].astype({"age": "float32", "member": int, "churn": int}).to_parquet("b")
    frame[140:].astype({"age": str, "joined": str, "city": "category"}).to_parquet("c")
    if is_streamed:
        streamed()
    assert_is_the_clean_model(jl.fit(["a", "b", "c"], target="churn"))


def test_a_fault_in_a_late_file_is_placed(streamed):
    frame = SORTED.astype({"balance": object})
    frame.iloc[-2, frame.columns.get_loc("balance")] = "unknown"
    frame[:400].to_csv("a.csv", index=False)
    frame[400:].to_csv("b.csv", index=False)
    streamed()
    with pytest.raises(ValueError, match=r"'balance' has 'unknown' in line 200 of b\.csv"):
        jl.fit("*.csv", target="churn")


def test_more_distinct_cells_than_fit(streamed, monkeypatch):
    rng, n_rows = np.random.default_rng(0), 60_000
    frame = pl.DataFrame(
        {
            "token": [f"t{n}" if n % 3 else "NA" for n in range(n_rows)],
            "user": [f"u{n}" for n in rng.integers(0, 7000, n_rows)],
            "page": [f"p{n}" for n in rng.integers(0, 25_000, n_rows)],
            "y": rng.random(n_rows) < 0.3,
        }
    )
    expected = jl.fit(frame, target="y", drop=["page"])
    streamed(1 << 20)
    monkeypatch.setattr(Budget, "room", 6_000_000)
    found = jl.fit(frame, target="y", drop=["page"])
    assert found.encoder.choices["token"].startswith("left out: text with about")
    assert found.encoder.columns == expected.encoder.columns
    with pytest.raises(ValueError, match=r"'page' has about 2\d,\d{3} levels.*--hashed"):
        jl.fit(frame, target="y")
    assert jl.fit(frame, target="y", hashed=["page"], hash_bins=1000).converged


@pytest.mark.parametrize("moment", ["Read", "Fitting"])
def test_a_file_that_changes_during_the_fit(moment, streamed, caplog, monkeypatch):
    def emit(record):
        if record.getMessage().startswith(moment):
            SORTED[:50].to_csv("part2", index=False)

    write_parts(SORTED)
    streamed()
    monkeypatch.setattr(caplog.handler, "emit", emit)
    with caplog.at_level(logging.INFO), pytest.raises(ValueError, match="part2' changed while"):
        jl.fit("part*", target="churn")


@pytest.mark.parametrize("spread", [3, 1e-6])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_ranking_metrics_from_a_histogram(spread, is_weighted, monkeypatch):
    monkeypatch.setattr("jaxlogreg.analysis.ranking._MOST_EXACT", 50_000)
    monkeypatch.setattr("jaxlogreg.analysis.ranking._MOST_BINS", 1 << 15)
    rng = np.random.default_rng(0)
    x = np.sort(rng.standard_normal(300_000))
    frame = pd.DataFrame({"x": x, "y": rng.logistic(2 * x - 3) > 0, "w": rng.random(len(x))})
    weights = frame["w"] if is_weighted else None
    model = jl.fit(x[::50, None], frame["y"][::50]).with_threshold(0.123456)
    model.params.weights[0] = spread
    p = model.predict_proba(x[:, None])

    def batches():
        for start in range(0, len(x), 20_000):
            some = frame[start : start + 20_000]
            yield some[["x"]], some["y"], some["w"] if is_weighted else None

    scores = model.scores(batches)
    found = model.metrics_of(scores)
    assert scores.rankings[0].lost_bits > 0
    for value, function in [
        (found.roc_auc, metrics.roc_auc_score),
        (found.average_precision, metrics.average_precision_score),
    ]:
        assert value == pytest.approx(function(frame["y"], p, sample_weight=weights), abs=1e-4)
    assert_allclose(found.log_loss, metrics.log_loss(frame["y"], p, sample_weight=weights))
    for threshold in (0.123456, 0.05, scores.best_threshold()):
        f1 = metrics.f1_score(frame["y"], p >= threshold, sample_weight=weights)
        assert scores.at(threshold).f1 == pytest.approx(f1, rel=1e-9)
