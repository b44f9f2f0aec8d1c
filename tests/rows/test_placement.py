"""Where data on the host is fitted. One CPU device stands in for the GPU."""

import logging

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, softmax

import jaxlogreg as jl
from jaxlogreg.data import cost_model
from jaxlogreg.data.cost_model import DataProfile, Workload, estimate_seconds
from jaxlogreg.resources import devices
from tests.oracle import Objective, assert_optimal, make_classes, make_data, sklearn_fit
from tests.programs import requires_kernel
from tests.scale.cases import OPTIONS, assert_same_model, in_batches

X, Y = make_data(600)


@pytest.fixture
def gpu(monkeypatch, caplog):
    device = jax.devices("cpu")[1]
    monkeypatch.setattr(devices, "is_host", lambda other: other != device)
    monkeypatch.setattr(devices, "choose_device", lambda _: device)
    caplog.set_level(logging.INFO, "jaxlogreg.rows.placement")
    return device


def create_profile(row_count, column_count, logit_count=1):
    return DataProfile(row_count, column_count, 0, 4 * row_count * column_count, 4, logit_count)


@pytest.mark.parametrize(
    ("profile", "workload", "core_count", "is_streamed", "expected"),
    [
        (create_profile(1_000_000, 100), Workload(), 2, False, "cpu"),
        (create_profile(20_000_000, 128), Workload(), 16, False, "cpu"),
        (create_profile(100_000_000, 128), Workload(), 2, False, "gpu"),
        (create_profile(100_000_000, 128), Workload(), 2, True, "cpu"),
        (create_profile(20_000_000, 128), Workload(model_count=85), 16, False, "gpu"),
        (create_profile(2_000_000, 768, 100), Workload(), 16, False, "gpu"),
        (create_profile(4_000_000, 128), Workload(step_count=1000), 16, False, "gpu"),
        (create_profile(4_000_000, 128), Workload(1, 1000, batch_size=256), 16, False, "cpu"),
        (create_profile(1000, 10), Workload(step_count=100_000), 2, False, "cpu"),
    ],
)
def test_a_gpu_must_repay_compiling_and_copying(
    profile, workload, core_count, is_streamed, expected
):
    estimate = estimate_seconds(profile, workload, core_count, True, is_streamed)
    assert ("gpu" if estimate.gpu_seconds < estimate.cpu_seconds else "cpu") == expected


def test_small_data_stays_on_the_host_unless_a_device_is_named(gpu, programs, caplog):
    jl.fit(X, Y)
    assert not programs.calls
    assert caplog.messages[0].startswith("Fitting on the CPU: an estimated")
    jl.fit(X, Y, device="gpu")
    assert {device for call in programs.calls for device in call.features.devices()} == {gpu}


def test_the_workload_decides_for_the_same_data(gpu, programs, caplog, monkeypatch):
    monkeypatch.setattr(cost_model, "_MAX_EFFECTIVE_CORES", 1)
    monkeypatch.setattr(cost_model, "_CORE_BYTES_PER_SECOND", 2e5)  # One fit then takes 4 s.
    jl.fit(X, Y)
    assert not programs.calls
    jl.fit_path(X, Y, alphas=np.arange(1, 12))
    assert programs.calls
    assert [message[:18] for message in caplog.messages] == [
        "Fitting on the CPU",
        "Fitting on the GPU",
    ]


@pytest.fixture
def no_cpu_backend(gpu, monkeypatch):
    """JAX as it is under JAX_PLATFORMS=cuda."""

    def list_devices(backend=None):
        if backend == "cpu":
            raise RuntimeError("Unknown backend cpu")
        return [gpu]

    monkeypatch.setattr(jax, "local_devices", list_devices)
    monkeypatch.setattr(devices, "choose_devices", lambda *_: [gpu])  # Its platform is "cpu".


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_every_option_works_without_a_cpu_backend(options, request):
    expected = jl.fit(X, Y, **options)
    request.getfixturevalue("no_cpu_backend")
    assert_same_model(jl.fit(X, Y, **options), expected)


def test_large_and_streamed_data_work_without_a_cpu_backend(no_cpu_backend, streamed, compilations):
    X, y = make_data(100_000, 10)
    assert_optimal(model := jl.fit(X, y), X, y)
    assert_allclose(model.predict_proba(X), sklearn_fit(X, y).predict_proba(X)[:, 1], atol=1e-3)
    assert not compilations
    assert_optimal(jl.fit(X, y, device="gpu"), X, y)
    streamed(1_000_000)
    assert_optimal(jl.fit(in_batches(X, y, size=30_000)), X, y)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_half_precision_storage_is_computed_in_float32(dtype, gpu, programs):
    X, y = make_data(50_000)
    stored = jax.device_put(X.astype(jax.numpy.dtype(dtype)), gpu)
    assert_optimal(jl.fit(stored, y), np.asarray(stored).astype(np.float64), y)
    full_calls = [call for call in programs.calls if len(call.features) == len(X)]
    assert {call.args[1].dtype.name for call in full_calls if call.name == "xla"} == {"float32"}


@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize(
    ("dtype", "scale", "shift"),
    [("float32", 1e3, 1.7e9), ("float32", 1e-33, 0), ("float32", 1e36, 0), ("float64", 1e-200, 0)],
)
def test_extreme_units_give_the_hosts_probabilities(dtype, scale, shift, class_count, gpu):
    X, y = make_classes(50_000, 3, class_count)
    X = np.column_stack([X[:, 0] * scale + shift, X[:, 1:], np.full(len(X), 7)]).astype(dtype)
    options = {"alpha": 0, "inference": False}
    model, expected = jl.fit(X, y, device=gpu, **options), jl.fit(jax.device_get(X), y, **options)
    assert (model.converged, np.abs(model.params.weights[-1]).max()) == (True, 0)
    resident = jax.device_put(X, gpu) if dtype == "float32" else X
    assert_allclose(model.predict_proba(resident), expected.predict_proba(X), atol=2e-3)


def test_an_offset_may_mask_the_first_class(gpu):
    X, y = make_classes(50_000, 3, 3)
    offsets = np.zeros((len(X), 3))
    offsets[(y > 0) & (np.arange(len(X)) % 2 == 0), 0] = -1e9
    model = jl.fit(X.astype(np.float32), y, offset=offsets, device=gpu)
    objective = Objective(model, X, y, offset=offsets)
    assert objective.violation(model.params) < 1e-4
    assert_allclose(len(X) * model.loss_history[-1], objective.value(model.params), rtol=1e-6)


@pytest.mark.parametrize("class_count", [2, 3])
def test_predictions_in_blocks_match_the_hosts(class_count, as_accelerator, double):
    X, y = make_classes(40_001, 5, class_count)
    offsets = np.array(X[:, :3] if class_count == 3 else X[:, 0])
    model = jl.fit(X[:500], y[:500], offset=offsets[:500])
    z = X @ model.params.weights + model.params.bias + offsets
    expected = softmax(z, axis=1) if class_count == 3 else expit(z)
    assert_allclose(model.predict_proba(jax.device_put(X), offset=offsets), expected, rtol=1e-12)
    X[-1, 2] = np.inf
    with pytest.raises(ValueError, match="infinity in row 40000, column 2"):
        model.predict_proba(jax.device_put(X), offset=offsets)


@requires_kernel
@pytest.mark.parametrize(
    "options",
    [{"sample_weight": 1 + X[:, 0] ** 2, "offset": X[:, 1]}, {"optimizer": "lbfgs", "steps": 5}],
    ids=["weights", "line search"],
)
def test_the_interpreter_runs_a_fit_on_the_cpu(options, programs):
    actual = jl.fit(X, Y, implementation="interpret", **options)
    assert "interpret" in {call.name for call in programs.calls}
    assert_same_model(actual, jl.fit(X, Y, **options))


@pytest.mark.parametrize(
    "implementation",
    [
        pytest.param("interpret", marks=requires_kernel),
        pytest.param("pallas", marks=pytest.mark.gpu),
    ],
)
@pytest.mark.parametrize(
    ("name", "target", "draws_sample"),
    [("higgs.train.gz", "0", False), ("give-me-some-credit.csv.gz", "SeriousDlqin2yrs", True)],
)
def test_train_reaches_the_cpu_optimum_through_the_kernel(
    name, target, draws_sample, implementation, real_file, run, programs, tmp_path
):
    def train(*flags):
        command = "train", real_file(f"tables/{name}"), "--target", target, *flags
        assert run(*command, "--model", tmp_path / "model.npz")[0] == 0
        return jl.load(tmp_path / "model.npz")

    expected, actual = train("--device", "cpu"), train("--implementation", implementation)
    assert actual.converged
    assert_allclose(actual.loss_history[-1], expected.loss_history[-1], rtol=1e-6)
    probabilities = [
        model.predict_proba(real_file(f"tables/{name}")) for model in (actual, expected)
    ]
    assert np.abs(np.subtract(*probabilities)).mean() < 1e-4
    assert "xla" not in {call.name for call in programs.calls}
    row_counts = {len(call.features) for call in programs.calls if call.name == implementation}
    assert (actual.n_rows in row_counts, len(row_counts) > 1) == (True, draws_sample)
