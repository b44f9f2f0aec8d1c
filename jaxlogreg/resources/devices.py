"""Finds the devices that a fit is to use, and how much memory they have."""

import logging
import math
from functools import cache

import jax

from jaxlogreg.resources import nvidia

# JAX fails an assertion if JAX_PLATFORMS names only cuda and there is no GPU.
_BACKEND_ERRORS = RuntimeError, AssertionError
_log = logging.getLogger(__name__)


def cpu() -> jax.Device | None:
    """Return JAX's CPU device, or None if JAX_PLATFORMS excludes it. NumPy needs no device."""
    try:
        return jax.local_devices(backend="cpu")[0]
    except _BACKEND_ERRORS:
        return None


def is_host(device: jax.Device | None) -> bool:
    """Whether NumPy can use its memory."""
    return device is None or device.platform == "cpu"


def get_default_device() -> jax.Device:
    default = jax.config.jax_default_device
    return default if isinstance(default, jax.Device) else jax.local_devices(backend=default)[0]


def get_compute_capability(device: jax.Device) -> float:
    """Return 0 for any device but an NVIDIA GPU."""
    is_nvidia = "cuda" in device.client.platform_version
    return float(device.compute_capability) if is_nvidia else 0.0


def choose_device(wanted: str | jax.Device | None) -> jax.Device:
    """The device named, or else JAX's default."""
    wanted = wanted or jax.config.jax_default_device
    if isinstance(wanted, jax.Device):
        return wanted
    try:
        device = jax.local_devices(backend=wanted and str(wanted).lower())[0]
    except _BACKEND_ERRORS as error:
        if wanted is None:
            raise ValueError(f"JAX cannot start. {str(error) or nvidia.why_no_gpu()}") from error
        is_gpu = str(wanted).lower() in ("gpu", "cuda")
        advice = nvidia.why_no_gpu() if is_gpu else "Give cpu, gpu or a jax.Device."
        if str(wanted).lower() == "cpu":
            advice = f"JAX_PLATFORMS is {jax.config.jax_platforms!r}. Unset it, or add cpu."
        raise ValueError(f"JAX finds no {wanted} device. {advice}") from error
    if wanted is None and device.platform == "cpu":
        _point_out_unused_card()
    return device


def choose_devices(
    wanted: str | jax.Device | None, count: int | None, most: int
) -> list[jax.Device]:
    """`most` is for when no `count` is given."""
    first = choose_device(wanted)
    is_one = isinstance(wanted or jax.config.jax_default_device, jax.Device)
    if count is None and (is_one or is_host(first)):  # One CPU device uses every core.
        return [first]
    every = [first, *(each for each in jax.local_devices(backend=first.platform) if each != first)]
    if count is not None and count > len(every):
        raise ValueError(
            f"devices is {count}, but JAX finds {len(every)} of kind {first.platform}."
        )
    return every[: count or most]


def free_bytes(device: jax.Device | None) -> float:
    """Infinite for the host, whose memory the budget answers for."""
    stats = (device and device.memory_stats()) or {}
    return stats.get("bytes_limit", math.inf) - stats.get("bytes_in_use", 0)


def is_out_of_memory(error: Exception) -> bool:
    """JAX raises this as a RuntimeError, or from a cached call as a ValueError."""
    return "RESOURCE_EXHAUSTED" in str(error)


@cache
def _point_out_unused_card() -> None:
    if (remark := nvidia.unused_card()) is not None:
        _log.warning("Running on the CPU. %s", remark)
