import os
import resource
from contextlib import nullcontext

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn import metrics
from sklearn.datasets import dump_svmlight_file

import jaxlogreg as jl
from jaxlogreg.benchmark import problems, sparse_problems
from jaxlogreg.benchmark.suite import Case
from jaxlogreg.training import train
from tests.oracle import assert_optimal, gaps, make_data, sklearn_fit
from tests.scale.cases import (
    OPTIONS,
    assert_at_the_minimum,
    assert_same_model,
    in_batches,
    sorted_classes,
)

X, Y = sorted_classes(600, 2)


def mapped(path, array):
    np.save(path, array)
    return np.load(path, mmap_mode="r")


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_every_option_gives_the_fit_in_memory(options, n_classes, streamed):
    X, y = sorted_classes(600, n_classes)
    weights, offset = np.arange(600) % 3, X[:, 0] / 3 if n_classes == 2 else X[:, :3] / 3
    expected = jl.fit(X, y, sample_weight=weights, offset=offset, **options)
    streamed(20_000)
    assert_same_model(jl.fit(in_batches(X, y, weights, offset), **options), expected)


@pytest.mark.parametrize("source", ["function", "sparse", "map", "map by columns", "npy"])
def test_every_source_gives_scikit_learns_fit(source, streamed, tmp_path):
    streamed()
    labels = np.array(["no", "yes"], object)[Y]
    if source == "npy":
        mapped(tmp_path / "a.npy", np.column_stack([X, Y]))
        model = jl.fit(tmp_path / "a.npy", target=-1, standardize=False)
    elif source.startswith("map"):
        order = "C" if source == "map" else "F"
        model = jl.fit(mapped(tmp_path / "X.npy", np.asarray(X, order=order)), labels)
    else:
        model = jl.fit(in_batches(sp.csr_array(X) if source == "sparse" else X, labels))
    assert_allclose(model.params.weights, sklearn_fit(X, Y).coef_[0], atol=1e-9)


@pytest.mark.parametrize("kind", ["correlated", "rare and sorted", "heavy tails", "dummies"])
def test_a_large_fit_takes_few_passes(kind, streamed, tmp_path):
    X, y = problems.generate(Case(kind, 300_000, 12), seed=0)
    streamed(4 << 20)
    model = jl.fit(mapped(tmp_path / "X.npy", X), mapped(tmp_path / "y.npy", y), alpha=0.5)
    assert_optimal(model, X, y, 0.5)
    assert model.passes <= 10


@pytest.mark.parametrize("options", [{}, {"l1_ratio": 1}], ids=str)
@pytest.mark.parametrize("kind", ["text", "clicks"])
def test_wide_sparse_batches(kind, options, streamed):
    X, y = sparse_problems.generate(Case(kind, 22_000, 30_000, entries=8), seed=0)
    streamed(1 << 20)
    assert_at_the_minimum(jl.fit(in_batches(X, y, size=900), **options), X, y, **options)


def test_weighted_rare_rows_are_sampled_from_every_part(streamed):
    X, y = make_data(60_000, bias=-4)
    weights = np.random.default_rng(0).lognormal(0, 2, len(y))
    streamed(500_000)
    assert_at_the_minimum(jl.fit(in_batches(X, y, weights, size=999)), X, y, weights)


def test_one_late_row_refutes_separation(streamed):
    X, y = make_data(30_000)
    X[:, 0] = (y == 1) & (np.arange(len(y)) % 7 == 0)
    streamed(300_000)
    with pytest.raises(jl.NoOptimumError, match="'x0'"):
        jl.fit(in_batches(X, y, size=1000), alpha=0)
    X[np.flatnonzero(y == 0)[-1], 0] = 1
    assert_optimal(jl.fit(in_batches(X, y, size=1000), alpha=0), X, y, 0)


def test_minibatches_mix_rows_that_are_sorted_by_class(streamed, monkeypatch):
    X, y = sorted_classes(40_000, 2)
    streamed(300_000)
    monkeypatch.setattr("jaxlogreg.solvers.minibatches._BUFFER_BYTES", 200_000)
    options = {"optimizer": "sgd", "steps": 600, "batch_size": 256}
    assert gaps(jl.fit(in_batches(X, y, size=1000), **options), X, y)[0] < 2e-3


def test_a_function_may_reuse_its_buffers_and_is_called_once(streamed):
    calls = []

    def batches():
        calls.append(1)
        some, labels = np.empty((50, 5)), np.empty(50)
        yield X[:0], Y[:0]
        for some[:], labels[:] in in_batches(X, Y, size=50)():
            yield some, labels

    assert_same_model(jl.fit(batches), expected := jl.fit(X, Y))
    streamed()
    assert_same_model(jl.fit(batches), expected)
    assert len(calls) == 2


def test_proportions_may_start_late(streamed):
    shares, counts = np.where(np.arange(600) < 500, Y, 0.25), np.full(600, 4)
    expected = jl.fit(X, shares, sample_weight=counts)
    streamed()
    assert_same_model(jl.fit(in_batches(X, shares, counts)), expected)


def test_batches_may_be_lists():
    assert_same_model(jl.fit(lambda: map(list, in_batches(X, Y)())), jl.fit(X, Y))


def test_a_column_index_that_the_budget_cannot_hold(tmp_path, monkeypatch):
    monkeypatch.setattr("jaxlogreg.resources.budget.Budget.room", 10**8)
    (tmp_path / "0.svm").touch()
    (tmp_path / "1.svm").write_text("1 1000000:1\n0 2:1\n")
    assert "x1000000 " in (text := jl.fit(tmp_path / "*.svm").summary())
    assert "of 1,000,001 terms" in text
    (tmp_path / "2.svm").write_text("1 100000000:1\n")
    with pytest.raises(ValueError, match="100,000,000 weights would take"):
        jl.fit(tmp_path / "*.svm")


def test_a_model_takes_batches():
    model = jl.fit(X, Y)
    p = model.predict_proba(X)
    assert_allclose(model.predict_proba(in_batches(X)), p)
    assert model.evaluate(in_batches(X, Y)).roc_auc == pytest.approx(metrics.roc_auc_score(Y, p))
    with pytest.raises(ValueError, match="come with the batches"):
        model.evaluate(in_batches(X, Y), sample_weight=np.ones(600))


@pytest.mark.parametrize("zero_based", [True, False])
def test_svmlight_files(zero_based, streamed, tmp_path):
    late = X * (np.arange(600)[:, None] >= [500, 0, 0, 0, 550])  # The first and the last column.
    dump_svmlight_file(late, Y, path := str(tmp_path / "a.svm"), zero_based=zero_based)
    expected = train(path, {"holdout": 0.2}, None)
    streamed()
    found = train(path, {"holdout": 0.2}, None)
    assert_same_model(found.model, expected.model)
    assert found.scores.at().log_loss == pytest.approx(expected.scores.at().log_loss)
    assert_allclose(jl.fit(path).params.weights, sklearn_fit(late, Y).coef_[0], atol=1e-9)


@pytest.mark.parametrize(
    ("last", "message"),
    [
        ((X[:9, :4], Y[:9]), "batch 1: The number of columns has changed from 5 to 4"),
        ((X[:9], Y[:8]), "batch 1: X has 9 rows, but y has 8"),
        ((X[:2], [1, None]), "batch 1: The target has no label in row 1"),
        ((X[:2], ["a", "b"]), "from numbers to text"),
        ((X[:2], [0, 1], [1, 1]), "presence of weights"),
        ((X[:2] * [[1], [np.nan]], [0, 1]), "NaN in row 601, column 0"),
        ((X[:2], [0.5, 1.5]), "continuous"),
        (X[:2], "Yield X and y"),
    ],
)
def test_bad_batches(last, message, streamed):
    streamed()
    with pytest.raises(ValueError, match=message):
        jl.fit(lambda: [(X, Y), last])


def test_bad_sources_and_options():
    with pytest.raises(ValueError, match="no rows"):
        jl.fit(list)
    with pytest.raises(ValueError, match="Give the function"):
        jl.fit(in_batches(X, Y)())
    for memory, message in [("lots", "a size such as"), ("100MB", "at least 500 MB")]:
        with pytest.raises(ValueError, match=message):
            jl.fit(X, Y, memory=memory)


def open_files(folder):
    links = (os.path.realpath(each) for each in os.scandir("/proc/self/fd"))
    return [link for link in links if link.startswith(str(folder))]


@pytest.mark.skipif(not os.access("/proc/self/fd", os.R_OK), reason="needs Linux")
@pytest.mark.parametrize("ending", [None, KeyboardInterrupt, RuntimeError])
def test_the_cache_has_no_name_and_does_not_outlive_the_fit(ending, streamed, tmp_path):
    def batches():
        yield from in_batches(X, Y)()
        assert open_files(tmp_path)
        assert not [*tmp_path.iterdir()]
        if ending:
            raise ending

    streamed()
    with pytest.raises(ending) if ending else nullcontext():
        jl.fit(batches, cache_dir=tmp_path)
    assert not open_files(tmp_path)


def test_a_full_disk(streamed, tmp_path):
    streamed()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, limits[1]))
    try:
        with pytest.raises(ValueError, match=r"disk is full.*--cache-dir"):
            jl.fit(in_batches(X, Y), cache_dir=tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
