"""Runs a Pallas kernel in the interpreter, isolated from the program around it.

The interpreter is made of host callbacks, and has one state for the process. XLA may run a callback
on one of its own threads, where `jax.enable_x64` is off and float64 values would be rounded. So the
kernel runs as a program of its own, inside one callback that exchanges only bytes.
"""

import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import numpy as np
from jax import lax

from jaxlogreg.resources import devices

_lock = threading.Lock()


def call_isolated(kernel: Callable[..., Any], *inputs: jax.Array) -> list[jax.Array]:
    """Return `kernel(*inputs)`, for a kernel that was created with `interpret` set."""
    compiled_kernel = jax.jit(kernel)
    input_types = [jax.ShapeDtypeStruct(array.shape, array.dtype) for array in inputs]
    output_types = compiled_kernel.eval_shape(*input_types)
    outputs = jax.pure_callback(
        partial(_run_on_bytes, compiled_kernel, input_types),
        jax.eval_shape(_convert_to_bytes, output_types),
        _convert_to_bytes(inputs),
    )
    return [
        lax.bitcast_convert_type(output, like.dtype)
        for output, like in zip(outputs, output_types, strict=True)
    ]


def _convert_to_bytes(arrays: Sequence[jax.Array]) -> list[jax.Array]:
    return [lax.bitcast_convert_type(array, np.uint8) for array in arrays]


def _run_on_bytes(kernel: Callable[..., Any], types: list[Any], buffers: list[Any]) -> list[Any]:
    inputs = [
        np.frombuffer(np.asarray(buffer).tobytes(), like.dtype).reshape(like.shape)
        for buffer, like in zip(buffers, types, strict=True)
    ]
    with _lock, jax.enable_x64(True):
        # A program whose inputs are ready runs on the calling thread.
        outputs = kernel(*jax.block_until_ready(jax.device_put(inputs, devices.cpu())))
        return [output[..., None].view(np.uint8) for output in jax.device_get(outputs)]
