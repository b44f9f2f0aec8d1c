"""Each outcome of implementation="auto". The CPU stands in for the GPU, and XLA for the kernel."""

import logging
from types import SimpleNamespace

import jax
import numpy as np
import pytest

import jaxlogreg as jl
from jaxlogreg.data.kernels import binary, selection
from jaxlogreg.resources import devices
from tests.oracle import assert_optimal, make_data
from tests.programs import requires_kernel

X, Y = make_data(600, 7)


def clear_caches():
    selection._submit_trial.cache_clear()
    selection._log_unsupported.cache_clear()
    selection.compute_packed_sums.clear_cache()
    jl.compute_loss_and_grad.clear_cache()


@pytest.fixture
def gpu(as_accelerator, monkeypatch, caplog):
    """A simulated GPU, whose attributes a test may change."""
    state = SimpleNamespace(capability=9.0, seconds=[1.0, 2.0], trial_count=0)
    state.kernel = binary.compute_partial_sums

    def measure_seconds(*functions, measure=selection._measure_seconds):
        assert min(measure(*functions)) > 0
        state.trial_count += 1
        return state.seconds

    if jax.__version_info__ >= (0, 11):
        monkeypatch.setattr(
            "jaxlogreg.data.kernels.gpu.compute_partial_sums",
            lambda data, params, _: state.kernel(data, params),
        )
    monkeypatch.setattr(devices, "get_compute_capability", lambda _: state.capability)
    monkeypatch.setattr(devices, "choose_device", lambda _: jax.devices()[0])
    monkeypatch.setattr(selection, "_measure_seconds", measure_seconds)
    monkeypatch.setattr(selection, "_TRIAL_BYTES", 100_000)
    caplog.set_level(logging.INFO, "jaxlogreg.data.kernels")
    clear_caches()
    yield state
    clear_caches()


def fit_twice(programs, **options):
    """Return the implementations that two fits of different row counts used."""
    for row_count in (600, 500):
        data = X[:row_count], Y[:row_count]
        assert_optimal(jl.fit(*data, **options), *data)
    return {call.name for call in programs.calls} & {"xla", "pallas"}


@requires_kernel
def test_a_correct_and_faster_kernel_is_used_after_one_trial(gpu, programs, caplog):
    assert fit_twice(programs) == {"pallas"}
    assert gpu.trial_count == 1
    (message,) = caplog.messages
    assert "Using the Pallas kernel for 7 float64 columns" in message
    assert "0.50 times as long" in message
    jl.fit(X[:, :6], Y)
    assert gpu.trial_count == 2


@requires_kernel
def test_a_slower_kernel_is_used_only_on_request(gpu, programs, caplog):
    gpu.seconds = [3.0, 2.0]
    assert fit_twice(programs) == {"xla"}
    assert "XLA pass" in caplog.text
    assert "1.50 times as long" in caplog.text
    programs.calls.clear()
    assert fit_twice(programs, implementation="pallas") == {"pallas"}


def raise_compiler_error(*_):
    raise NotImplementedError("Unsupported layout\nwith a long listing")


def ignore_input(name):
    return lambda data, params: binary.compute_partial_sums(data._replace(**{name: None}), params)


def return_nan(data, params):
    return jax.tree.map(lambda leaf: np.nan * leaf, binary.compute_partial_sums(data, params))


def skip_last_row(data, params):
    weights = data.sample_weight.at[-1].set(0)
    return binary.compute_partial_sums(data._replace(sample_weight=weights), params)


@requires_kernel
@pytest.mark.parametrize(
    ("kernel", "reason"),
    [
        (
            raise_compiler_error,
            "failed to compile or run .NotImplementedError: Unsupported layout.",
        ),
        (ignore_input("offsets"), "differs from XLA by"),
        (ignore_input("center"), "differs from XLA by"),
        (skip_last_row, "differs from XLA by"),
        (return_nan, "differs from XLA by nan"),
    ],
)
def test_a_faulty_kernel_is_never_used(kernel, reason, gpu, programs, caplog):
    gpu.kernel = kernel
    assert fit_twice(programs) == {"xla"}
    (record,) = caplog.records
    assert record.levelno == logging.WARNING
    with pytest.raises(ValueError, match=reason) as error:
        jl.fit(X, Y, implementation="pallas")
    assert str(error.value).partition(": ")[2] in record.getMessage()


@requires_kernel
@pytest.mark.parametrize(("kernel", "expected"), [(skip_last_row, "xla"), (None, "pallas")])
def test_a_float32_trial_of_a_million_rows_detects_one_wrong_row(
    kernel, expected, gpu, monkeypatch
):
    monkeypatch.setattr(selection, "_TRIAL_BYTES", 20_000_000)
    gpu.kernel = kernel or gpu.kernel
    config = selection.KernelConfig(jax.devices()[0], 2, np.dtype("float32"), np.dtype("float32"))
    assert selection.select_implementation("auto", config, 10) == expected


@requires_kernel
def test_an_older_gpu_uses_xla(gpu, programs, caplog):
    gpu.capability, gpu.kernel = 8.6, raise_compiler_error
    assert fit_twice(programs) == {"xla"}
    (message,) = caplog.messages
    assert "compute capability 9.0 or later, and this one has 8.6" in message


def test_jax_0_10_uses_xla(gpu, programs, caplog, monkeypatch):
    monkeypatch.setattr(jax, "__version_info__", min(jax.__version_info__, (0, 10, 2)))
    assert fit_twice(programs) == {"xla"}
    (message,) = caplog.messages
    assert "needs JAX 0.11 or later" in message
    with pytest.raises(ValueError, match=r"'interpret' is unavailable.*JAX 0\.11"):
        jl.fit(X, Y, implementation="interpret")


@requires_kernel
@pytest.mark.parametrize(
    ("column_count", "storage_dtype", "row_count", "reason"),
    [
        (3073, "float32", 10, "up to 3,072 columns"),
        (5, "int8", 10, "reads only bfloat16"),
        (5, "float32", 2**31, "rows"),
    ],
)
def test_unsupported_data_uses_xla(column_count, storage_dtype, row_count, reason, gpu, caplog):
    dtypes = np.dtype(storage_dtype), np.dtype("float32")
    config = selection.KernelConfig(jax.devices()[0], column_count, *dtypes)
    assert selection.select_implementation("auto", config, row_count) == "xla"
    assert reason in caplog.text
    assert gpu.trial_count == 0


@requires_kernel
def test_a_column_major_array_uses_xla(gpu, programs, caplog, double):
    features = jax.dlpack.from_dlpack(np.from_dlpack(jax.device_put(X.T.copy()) + 0).T)
    assert_optimal(jl.fit(features, Y), X, Y)
    assert "pallas" not in {call.name for call in programs.calls}
    assert "row-major copy" in caplog.text


@requires_kernel
def test_gradcheck_reports_a_faulty_kernel_beside_the_others(gpu, run, caplog):
    gpu.kernel = ignore_input("center")
    status, out, _ = run("gradcheck")
    assert (status, "differs from XLA" in caplog.text) == (1, True)
    verdicts = {
        "kernel" in line: line.endswith("ok") for line in out.splitlines() if " vs " in line
    }
    assert verdicts == {False: True, True: False}


def test_requesting_xla_runs_no_trial(gpu, programs, caplog):
    assert fit_twice(programs, implementation="xla") == {"xla"}
    assert (gpu.trial_count, caplog.messages) == (0, [])


def test_invalid_requests_are_named():
    with pytest.raises(ValueError, match="implementation must be one of auto, pallas"):
        jl.fit(X, Y, implementation="triton")
    with pytest.raises(ValueError, match="needs a GPU, and the device is the CPU"):
        jl.fit(X, Y, implementation="pallas", device="cpu")


@pytest.mark.gpu
def test_a_real_gpu_passes_the_trial(programs):
    device = jax.devices("gpu")[0]
    if devices.get_compute_capability(device) < 9:
        pytest.skip("the GPU is older than an H100")
    assert fit_twice(programs, device=device) == {"pallas"}
