"""Arrays of PyTorch, CuPy and other libraries, which DLPack shares without a copy."""

from types import SimpleNamespace
from typing import Any

import jax
import numpy as np

from jaxlogreg.resources import devices

_ON_HOST = (1, 3)  # DLPack's codes for ordinary and for pinned memory.
_CUDA, _CUDA_MANAGED = 2, 13


def shared(array: Any) -> Any:
    """A NumPy or JAX array over the same memory. Anything but such an array stays as it is."""
    is_tensor = hasattr(array, "__dlpack_device__") and hasattr(array, "shape")
    if isinstance(array, np.ndarray | jax.Array) or not is_tensor:
        return array
    array = array.detach() if getattr(array, "requires_grad", False) else array
    is_on_host = array.__dlpack_device__()[0] in _ON_HOST
    device = devices.cpu() if is_on_host else devices.choose_device("gpu")
    try:
        if devices.is_host(device) and "bfloat16" not in str(array.dtype):
            return np.from_dlpack(array)  # NumPy takes any strides and any alignment.
        if device is None and hasattr(array, "float"):  # Only JAX imports PyTorch's bfloat16.
            return np.from_dlpack(array.float())
        return _for_jax(array)
    except (BufferError, RuntimeError, TypeError) as error:
        raise ValueError(f"Cannot use this {type(array).__name__}: {error}") from error


def on_host(values: Any) -> Any:
    """For what goes with the rows: labels, weights, offsets and probabilities."""
    values = shared(values)
    return jax.device_get(values) if isinstance(values, jax.Array) else values


def _for_jax(array: Any) -> jax.Array:
    with jax.enable_x64(True):  # Or float64 would be rounded.
        try:
            return jax.dlpack.from_dlpack(_relabel_managed_memory(array))
        except jax.errors.JaxRuntimeError:  # A slice has gaps, which JAX cannot step over.
            return jax.dlpack.from_dlpack(_relabel_managed_memory(array * 1))


def _relabel_managed_memory(array: Any) -> Any:
    """JAX rejects the device type of managed memory, which a GPU addresses like its own."""
    device_type, device_id = array.__dlpack_device__()
    if device_type != _CUDA_MANAGED:
        return array
    return SimpleNamespace(
        __dlpack__=array.__dlpack__, __dlpack_device__=lambda: (_CUDA, device_id)
    )
