"""The GPU kernel's gradient, as one more gradient to verify."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxlogreg.core.logistic import Params
from jaxlogreg.data.kernels.loss_and_grad import compute_loss_and_grad
from jaxlogreg.data.kernels.selection import KernelConfig, select_checkable_implementation

_NAMES = {"pallas": "kernel", "interpret": "interpreted kernel"}


def create_kernel_gradients(
    device: jax.Device, params: Params, row_count: int, dtype: Any
) -> dict[str, Callable[..., Params]]:
    """Return the kernel's gradient under its name, or nothing where the kernel cannot run.

    The gradient takes the parameters, X, y and optionally the strength of an L2 penalty.
    """
    config = KernelConfig(device, len(params.weights), np.dtype(dtype), np.dtype(dtype))
    implementation = select_checkable_implementation(config, row_count)
    if implementation is None or params.weights.ndim > 1:
        return {}

    def compute_gradient(params: Params, X: Any, y: Any, strength: Any = 0) -> Params:
        try:
            with jax.default_device(device):
                _, gradient = compute_loss_and_grad(params, X, y, implementation=implementation)
        except ValueError:  # The kernel failed its trial, and the log says why. NaN fails a check.
            return jax.tree.map(lambda leaf: np.full(leaf.shape, np.nan), params)
        return gradient._replace(weights=gradient.weights + strength * params.weights)

    return {_NAMES[implementation]: compute_gradient}
