"""The path that a GPU takes, on JAX's CPU device and on any GPU that is there."""

import re
import threading

import jax
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import jaxlogreg as jl
from jaxlogreg.benchmark import problems
from jaxlogreg.benchmark.suite import Case
from jaxlogreg.resources import devices
from jaxlogreg.rows import highest
from jaxlogreg.rows.host import HostRows
from tests.oracle import assert_optimal, make_classes, make_data
from tests.scale.cases import assert_at_the_minimum, assert_same_model

PLATFORMS = ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)]


@pytest.fixture(params=PLATFORMS)
def device(request):
    if request.param == "cpu":
        request.getfixturevalue("as_accelerator")
    return jax.devices(request.param)[0]


@pytest.fixture
def traffic(monkeypatch):
    """The bytes that are sent and fetched, and the most rows that the host sums."""
    found = {"device_put": 0, "device_get": 0, "host": 0}

    def counting(name, kind):
        original = getattr(jax, name)

        def transfer(tree, *rest, **options):
            found[name] += sum(x.nbytes for x in jax.tree.leaves(tree) if isinstance(x, kind))
            return original(tree, *rest, **options)

        monkeypatch.setattr(jax, name, transfer)

    def on_host(rows, *arguments, original=HostRows._pass, **options):
        found["host"] = max(found["host"], rows.n_rows)
        return original(rows, *arguments, **options)

    counting("device_put", np.ndarray)
    counting("device_get", jax.Array)
    monkeypatch.setattr(HostRows, "_pass", on_host)
    return found


def assert_fit_for_a_gpu(programs):
    """Each distinct pass lowers for CUDA, at full precision, with nothing to ask of the host."""
    for call in programs.list_distinct_calls():
        with jax.enable_x64(True):
            text = call.function.trace(*call.args).lower(lowering_platforms=("cuda",)).as_text()
        assert all("HIGHEST" in line for line in re.findall(r".*dot_general.*", text))
        assert not re.search("callback|infeed|outfeed", text)
    assert programs.calls


@pytest.mark.parametrize(
    ("case", "options"),
    [
        (Case("heavy tails", 150_000, 40), {}),
        (Case("raw units", 150_000, 40), {"alpha": 0}),
        (Case("correlated", 150_000, 40, classes=3), {"l1_ratio": 1, "alpha": 100}),
    ],
    ids=["outliers", "no penalty", "classes"],
)
def test_the_data_stays_put(case, options, device, traffic, programs):
    X, y = problems.generate(case, seed=0)
    there = jax.device_put((X, y.astype(np.int8)), device)
    traffic["device_put"] = 0
    with jax.transfer_guard("disallow"):
        model = jl.fit(*there, **options)
    assert traffic["device_put"] + traffic["device_get"] < X.nbytes / 8
    assert traffic["host"] <= 2000
    assert_fit_for_a_gpu(programs)
    assert_at_the_minimum(model, X, y, **{"device": None, **options})


@pytest.mark.parametrize(
    "options",
    [
        {"alpha": "auto", "alphas": [1, 100], "cv": 2, "class_weight": "balanced"},
        {"optimizer": "adam", "steps": 20},
        {"optimizer": "adam", "steps": 20, "batch_size": 100, "patience": 50},
    ],
    ids=str,
)
def test_other_fits_make_no_hidden_transfer(options, device, programs, monkeypatch):
    X, y = make_data(600)
    with jax.transfer_guard("disallow"):
        model = jl.fit(X, y, device=device, **options)
    assert_fit_for_a_gpu(programs)
    monkeypatch.undo()
    assert_same_model(model, jl.fit(X, y, device="cpu", **options))


def test_tables_and_sparse_matrices_lower_for_cuda(device, programs):
    X, y = make_data(300, 3)
    with jax.transfer_guard("disallow"):
        jl.fit(sp.csr_array(X), y, device=device)
        jl.fit({"x": X[:, 0], "c": [*"abc"] * 100, "y": y}, target="y", device=device)
    assert_fit_for_a_gpu(programs)


def test_the_draw_on_a_device_is_in_proportion_to_the_scores(device, double):
    scores = np.append(np.repeat([0.0, 1.0, 3.0], 20_000), [1e9, np.inf, np.nan])
    found = highest.Highest.of(4000, 10, jax.device_put(scores, device), seed=1)
    assert (np.diff(found.indices) > 0).all()
    assert_allclose(np.bincount((found.indices - 10) // 20_000), [0, 1000, 3000, 3], rtol=0.08)
    assert_allclose(found.bar, 80_000 / 4000, rtol=0.05)


def test_blocks_and_samples_shrink_with_the_devices_memory(as_accelerator, programs, monkeypatch):
    X, y = make_classes(60_000, 6, 3)
    monkeypatch.setattr(devices, "free_bytes", lambda _: 2 * X.nbytes)
    assert_at_the_minimum(jl.fit(X, y), X, y)
    block_rows = [call.block_row_count for call in programs.calls]
    assert max(block_rows) * X[0].nbytes < X.nbytes / 16


def test_a_part_is_sent_while_another_is_summed(as_accelerator, programs, monkeypatch):
    X, y = make_data(4096)
    put, sent, overlaps, lock = jax.device_put, threading.Event(), [], threading.Lock()

    def sending(tree, *rest):
        if isinstance(tree, np.ndarray) and tree.ndim == 2:
            assert np.shares_memory(tree, X)  # Not even copied on the host.
            sends.append(tree)
            if len(sends) > 1:
                sent.set()
        return put(tree, *rest)

    def summing(_):
        with lock:  # One device sums one part at a time.
            overlaps.append(sent.wait(20))

    sends = []
    monkeypatch.setattr(devices, "free_bytes", lambda _: X.nbytes)
    monkeypatch.setattr(jax, "device_put", sending)
    programs.before_call = summing
    assert_optimal(jl.fit(X, y), X, y)
    assert overlaps[0]


@pytest.mark.parametrize("error", [jax.errors.JaxRuntimeError, ValueError])
@pytest.mark.parametrize("is_there", [False, True])
def test_running_out_of_memory_leads_to_streaming(
    error, is_there, as_accelerator, programs, monkeypatch, caplog
):
    X, y = make_data(4096)
    limit = 1024

    def short_of_memory(call):
        if len(call.features) > limit:
            raise error("RESOURCE_EXHAUSTED: Out of memory while trying to allocate 1 bytes.")

    programs.before_call = short_of_memory
    with jax.enable_x64(True):
        given = jax.device_put(X) if is_there else X
    assert_optimal(jl.fit(given, y), X, y)
    assert "sent to it in parts" in caplog.text
    limit = 0
    with pytest.raises(ValueError, match=r"out of memory.*--device cpu"):
        jl.LogisticRegressionCV().fit(given, y)


@pytest.mark.gpu
@pytest.mark.parametrize("kind", problems.KINDS)
@pytest.mark.parametrize("n_rows", [5000, 2_000_000])
def test_on_a_gpu(kind, n_rows):
    X, y = problems.generate(Case(kind, n_rows, 32), seed=0)
    on_gpu = jax.device_put(X, jax.devices("gpu")[0])
    with jax.transfer_guard("disallow"):
        model = jl.fit(on_gpu, y)
    assert_optimal(model, X, y)
    assert_optimal(jl.fit(X, y, device="cpu"), X, y)
    assert_allclose(model.predict_proba(on_gpu), model.predict_proba(X), atol=1e-12)


@pytest.mark.gpu
def test_a_gpu_that_is_really_full():
    X, y = problems.generate(Case("correlated", 2_000_000, 128), seed=0)
    gpu = jax.devices("gpu")[0]
    on_gpu, ballast = jax.device_put(X, gpu), []
    for size in (1 << 30, 16 << 20):
        while devices.free_bytes(gpu) > size + (200 << 20):
            ballast.append(jax.numpy.zeros(size, np.uint8, device=gpu))
    assert_optimal(jl.fit(X, y, device="gpu"), X, y)
    assert_optimal(jl.fit(on_gpu, y), X, y)
