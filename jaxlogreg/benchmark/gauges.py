"""Measures time, compilation, memory and bandwidth."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import Any

import jax
import numpy as np
import psutil

from jaxlogreg.resources import devices
from jaxlogreg.resources.brake import peak_bytes, resident_bytes
from jaxlogreg.resources.threads import own_threads, share_out

_REST = 0.15  # Seconds for the previous contestant's BLAS threads to stop spinning.
_STATUS, _CLEAR_PEAK = Path("/proc/self/status"), Path("/proc/self/clear_refs")
_PROBE_BYTES, _PROBE_BYTES_PER_CORE = 512 << 20, 16 << 20  # Far more than any cache holds.
_PROBES = 7


def seconds(work: Callable[[], Any], calls: int = 1, rests: bool = False) -> float:
    """The median of `calls` in a row."""
    time.sleep(_REST * rests)
    times = []
    for _ in range(calls):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return median(times)


@contextmanager
def compile_times() -> Iterator[list[float]]:
    """A list that gains the seconds of each lowering and compilation, on any thread."""
    found: list[float] = []

    def listen(event: str, duration: float, **_: Any) -> None:
        # Traces nest, so their durations cannot be added.
        if event.endswith(("backend_compile_duration", "to_mlir_module_duration")):
            found.append(duration)

    jax.monitoring.register_event_duration_secs_listener(listen)  # type: ignore[arg-type]
    try:
        yield found
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)  # type: ignore[arg-type]


def reset_peak_memory() -> int | None:
    """The resident size now, or None where the peak cannot be reset: anywhere but on Linux."""
    try:
        _CLEAR_PEAK.write_text("5")
    except OSError:
        return None
    return resident_bytes()


def peak_memory() -> int:
    """Linux's own count is the one that can be reset."""
    lines = _STATUS.read_text().splitlines() if _STATUS.exists() else []
    peaks = [int(line.split()[1]) * 1024 for line in lines if line.startswith("VmHWM")]
    return peaks[0] if peaks else peak_bytes()


def bandwidth(device: jax.Device) -> float:
    """Bytes a second, read and written together, at the best of a few tries."""
    if devices.is_host(device):
        return _host_bandwidth()
    size = int(min(2 * _PROBE_BYTES, devices.free_bytes(device) / 4)) // 4
    values, copy = jax.numpy.ones(size, np.float32, device=device), jax.jit(lambda x: x + 1)
    return 2 * values.nbytes / _best(lambda: copy(values).block_until_ready())


def measure_read_seconds(array: jax.Array) -> float:
    """Return the best time of a plain read of `array`, from the call to the result on the host."""
    with jax.enable_x64(True):
        return _best(lambda: jax.device_get(_sum_values(array)))


@jax.jit
def _sum_values(array: jax.Array) -> jax.Array:
    return array.sum()


def _host_bandwidth() -> float:
    """On every core, by reading or by copying, whichever moves more."""
    with own_threads() as threads:
        wanted = max(_PROBE_BYTES, threads * _PROBE_BYTES_PER_CORE)
        size = min(wanted, psutil.virtual_memory().available // 4) // (16 * threads)
        pairs = share_out(lambda _: np.ones((2, size)), range(threads))

        def on_all(work: Callable[[np.ndarray], Any]) -> float:
            return _best(lambda: share_out(lambda own: work(own[0]), pairs))

        reading, copying = on_all(lambda pair: pair[0] @ pair[1]), on_all(lambda p: np.copyto(*p))
    return 16 * size * threads / min(reading, copying)


def _best(work: Callable[[], Any]) -> float:
    return min(seconds(work) for _ in range(_PROBES))
