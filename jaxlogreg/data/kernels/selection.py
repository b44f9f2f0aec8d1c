"""Selects the implementation of the binary pass, by a trial of the kernel on the device."""

import logging
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxlogreg.data.kernels.binary import BinaryData
from jaxlogreg.data.kernels.dispatch import compute_packed_sums
from jaxlogreg.data.kernels.tiling import get_max_column_count
from jaxlogreg.resources import devices
from jaxlogreg.resources.threads import in_background

_MIN_JAX_VERSION = (0, 11)
_MIN_COMPUTE_CAPABILITY = 9.0
_MAX_ROW_COUNT = 2**31 - 2**16  # The kernel's row indices are int32, and overshoot by one step.
_MAX_INTERPRETED_ROW_COUNT = 10_000  # For gradient checks. The interpreter then takes seconds.
_STORAGE_DTYPES = ("bfloat16", "float16", "float32", "float64")
_TRIAL_BYTES = 512 << 20  # Far more than any GPU's cache, and slower to read than to launch.
_TRIAL_MEMORY_FRACTION = 1 / 8  # Of the device's free memory.
_TAIL_ROW_COUNT = 128  # In the largest tile.
_TOLERANCE_ULPS = 256  # For each sum, in the dtype of the arithmetic.
_ROUND_COUNT, _CALL_COUNT = 3, 4
_trial_lock = threading.Lock()
_log = logging.getLogger(__name__)


class KernelConfig(NamedTuple):
    """The parameters that determine the kernel's tiling and speed."""

    device: jax.Device
    column_count: int
    storage_dtype: np.dtype
    dtype: np.dtype  # Of the arithmetic.
    is_row_major: bool = True

    def __str__(self) -> str:
        return (
            f"{self.column_count:,} {self.storage_dtype} columns with {self.dtype} arithmetic "
            f"on {self.device.device_kind}"
        )


class TrialResult(NamedTuple):
    is_correct: bool
    is_faster: bool
    reason: str


def select_implementation(requested: str, config: KernelConfig, row_count: int) -> str:
    """Resolve "auto" to "pallas" or "xla". Raise ValueError if a requested kernel cannot run."""
    if requested == "xla":
        return requested
    reason = find_unsupported_reason(config, row_count)
    if requested == "interpret" and reason is None:
        return requested
    if reason is None:
        result = _start_trial(config).result()
        if result.is_faster or (result.is_correct and requested == "pallas"):
            return "pallas"
        reason = result.reason
    elif requested == "auto":
        _log_unsupported(config, reason)
    if requested == "auto":
        return "xla"
    raise ValueError(f"implementation={requested!r} is unavailable for {config}: {reason}.")


def select_checkable_implementation(config: KernelConfig, row_count: int) -> str | None:
    """Return the implementation in which a gradient check can run the kernel, if there is one."""
    if find_unsupported_reason(config, row_count) is not None:
        return None
    if devices.get_compute_capability(config.device) >= _MIN_COMPUTE_CAPABILITY:
        return "pallas"
    return "interpret" if row_count <= _MAX_INTERPRETED_ROW_COUNT else None


def find_unsupported_reason(config: KernelConfig, row_count: int = 0) -> str | None:
    """Return why the kernel runs on no device and in no interpreter, or None if it does."""
    if jax.__version_info__ < _MIN_JAX_VERSION:
        return f"the kernel needs JAX 0.11 or later, and this is {jax.__version__}"
    if config.storage_dtype.name not in _STORAGE_DTYPES:
        return f"the kernel reads only {', '.join(_STORAGE_DTYPES)}"
    if not config.is_row_major:
        return "the kernel would need a row-major copy of X"
    if config.column_count > (max_column_count := get_max_column_count(config.dtype)):
        return f"the kernel takes up to {max_column_count:,} columns"
    if row_count > _MAX_ROW_COUNT:
        return f"the kernel takes up to {_MAX_ROW_COUNT:,} rows"
    return None


def prepare_kernel(requested: str, config: KernelConfig) -> None:
    """Start the trial that `select_implementation` will wait for, if it needs one."""
    if requested in ("auto", "pallas") and find_unsupported_reason(config) is None:
        _start_trial(config)


def _start_trial(config: KernelConfig) -> Future[TrialResult]:
    """Start the trial for `config`, unless this process has started it before."""
    with _trial_lock:
        return _submit_trial(config)


@cache
def _submit_trial(config: KernelConfig) -> Future[TrialResult]:
    # A separate thread is also outside any trace that the caller is in.
    return in_background(partial(_run_trial, config))


@cache
def _log_unsupported(config: KernelConfig, reason: str) -> None:
    _log.info("Using the XLA pass for %s: %s.", config, reason)


def _run_trial(config: KernelConfig) -> TrialResult:
    level = logging.INFO
    if (capability := devices.get_compute_capability(config.device)) < _MIN_COMPUTE_CAPABILITY:
        reason = f"the kernel needs an NVIDIA GPU of compute capability {_MIN_COMPUTE_CAPABILITY}"
        actual = f", and this one has {capability}" if capability else ""
        result = TrialResult(False, False, f"{reason} or later{actual}")
    else:
        try:
            result = _compare_with_xla(config)
        except Exception as error:  # Pallas and the compilers raise many types.
            summary = str(error).strip().partition("\n")[0]
            reason = f"the kernel failed to compile or run ({type(error).__name__}: {summary})"
            result = TrialResult(False, False, reason)
        level = logging.INFO if result.is_correct else logging.WARNING
    name = "Pallas kernel" if result.is_faster else "XLA pass"
    _log.log(level, "Using the %s for %s: %s.", name, config, result.reason)
    return result


def _compare_with_xla(config: KernelConfig) -> TrialResult:
    byte_count = min(_TRIAL_BYTES, _TRIAL_MEMORY_FRACTION * devices.free_bytes(config.device))
    row_bytes = (config.column_count + 3) * config.storage_dtype.itemsize
    row_count = int(byte_count // row_bytes) | 1  # An odd count exercises the last, partial tile.
    generate = jax.jit(partial(_generate_inputs, config, row_count))
    with jax.enable_x64(True), jax.default_device(config.device), ThreadPoolExecutor() as pool:
        shapes = generate.eval_shape()
        futures = [pool.submit(_lower_pass(shapes, name).compile) for name in ("pallas", "xla")]
        inputs = generate()
        kernel, xla = (partial(future.result(), *inputs) for future in futures)
        error = _compute_relative_error(jax.device_get(kernel()), jax.device_get(xla()))
        if not error <= _TOLERANCE_ULPS * np.finfo(config.dtype).eps:
            return TrialResult(False, False, f"the kernel differs from XLA by {error:.1e}")
        kernel_seconds, xla_seconds = _measure_seconds(kernel, xla)
    reason = f"the kernel matches XLA, and takes {kernel_seconds / xla_seconds:.2f} times as long"
    return TrialResult(True, kernel_seconds < xla_seconds, reason)


def _lower_pass(shapes: Any, implementation: str) -> jax.stages.Lowered:
    return compute_packed_sums.lower(*shapes, implementation)


def _generate_inputs(config: KernelConfig, row_count: int) -> tuple[BinaryData, jax.Array]:
    """Generate rows that use every input of the kernel, whatever the caller's data holds."""
    column_count, dtype = config.column_count, config.dtype

    def generate_uniform(seed: int, *shape: int) -> jax.Array:
        # An integer hash compiles several times faster than jax.random.
        bits = jnp.arange(math.prod(shape), dtype=np.uint32) + np.uint32(seed << 28)
        for multiplier in (0x9E3779B1, 0x85EBCA77):
            bits = (bits ^ (bits >> 15)) * np.uint32(multiplier)
        return ((bits >> 8).astype(dtype) / 2**24).reshape(shape)

    # The last rows get half of the weight, so that an error in one of them exceeds the tolerance.
    is_in_tail = jnp.arange(row_count) >= row_count - _TAIL_ROW_COUNT
    emphasis = jnp.where(is_in_tail, max(row_count // _TAIL_ROW_COUNT, 1), 1).astype(dtype)
    data = BinaryData(
        features=(4 * generate_uniform(0, row_count, column_count)).astype(config.storage_dtype),
        labels=generate_uniform(4, row_count) < 0.3,
        sample_weight=emphasis * (0.5 + generate_uniform(5, row_count)),
        offsets=generate_uniform(6, row_count),
        center=1 + generate_uniform(7, column_count),
    )
    return data, (generate_uniform(8, column_count + 1) - 0.5) * (4 / math.sqrt(column_count))


def _compute_relative_error(actual: np.ndarray, expected: np.ndarray) -> float:
    """Compare packed sums. Gradients may cancel, so the loss sets the minimum scale."""
    loss = expected[-3]
    return float(np.max(np.abs(actual - expected) / np.maximum(np.abs(expected), loss)))


def _measure_seconds(*functions: Callable[[], jax.Array]) -> list[float]:
    """Return each function's best time in alternating rounds, as other work may share the GPU."""

    def measure_round(function: Callable[[], jax.Array]) -> float:
        start = time.perf_counter()
        jax.block_until_ready([function() for _ in range(_CALL_COUNT)])
        return time.perf_counter() - start

    return np.min([[*map(measure_round, functions)] for _ in range(_ROUND_COUNT)], axis=0).tolist()
