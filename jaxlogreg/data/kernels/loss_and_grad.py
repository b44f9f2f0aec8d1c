"""The public pure function that gives the loss and its gradient from one pass."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxlogreg.core import logistic
from jaxlogreg.core.logistic import Params
from jaxlogreg.data.kernels.binary import BinaryData
from jaxlogreg.data.kernels.dispatch import compute_sums
from jaxlogreg.data.kernels.selection import KernelConfig, select_implementation
from jaxlogreg.options import validate_implementation
from jaxlogreg.resources import devices

LossAndGrad = tuple[jax.Array, Params]
_compute_with_autodiff = jax.value_and_grad(logistic.loss)


@partial(jax.jit, static_argnames="implementation")
def compute_loss_and_grad(
    params: Params,
    X: ArrayLike,
    y: ArrayLike,
    sample_weight: ArrayLike | None = None,
    implementation: str = "auto",
) -> LossAndGrad:
    """Compute `loss` and its gradient, in one read of `X` where the GPU kernel applies.

    Under `vmap` and under differentiation, the result is computed by XLA. With several GPUs,
    "auto" uses the kernel only inside `shard_map(..., check_vma=False)`.

    Parameters
    ----------
    params : Params
        A vector of weights for two classes, or a matrix with a column for each class.
    X : array of shape (row_count, column_count)
    y : array of shape (row_count,)
        Labels from 0 to 1, or class indices.
    sample_weight : array of shape (row_count,), optional
        Each row's frequency.
    implementation : {"auto", "pallas", "xla", "interpret"}
        "auto" uses the Pallas kernel on a GPU where it matches XLA and is faster. "pallas"
        requires the kernel, and "interpret" runs it in the Pallas interpreter on any device.

    Returns
    -------
    loss : scalar array
        The weighted mean cross-entropy.
    grad : Params
        Its gradient with respect to `params`.

    Examples
    --------
    >>> loss, grad = compute_loss_and_grad(Params(jnp.zeros(2)), jnp.array([[2.0, 4.0]]), 1)
    >>> round(float(loss), 4), grad.weights.tolist()
    (0.6931, [-1.0, -2.0])
    """
    validate_implementation(implementation)
    args = logistic.as_floats(params), X, y, sample_weight
    device = devices.get_default_device()
    if implementation == "xla" or (implementation == "auto" and devices.is_host(device)):
        return _compute_with_autodiff(*args)

    result_shapes = jax.eval_shape(_compute_with_autodiff, *args)  # It validates the shapes.
    features, weights = jnp.atleast_2d(jnp.asarray(X)), args[0].weights
    if (reason := _find_unsupported_reason(weights, features, implementation)) is not None:
        if implementation == "auto":
            return _compute_with_autodiff(*args)
        raise ValueError(f"implementation={implementation!r} needs {reason}.")
    dtype = jnp.promote_types(result_shapes[0].dtype, np.float32)
    config = KernelConfig(device, features.shape[1], features.dtype, dtype)
    selected = select_implementation(implementation, config, len(features))
    if selected == "xla":
        return _compute_with_autodiff(*args)

    compute = partial(_compute_with_kernel, selected, dtype, result_shapes)
    if implementation == "auto":  # The arguments may be on the CPU although a GPU is the default.
        compute = partial(jax.lax.platform_dependent, cuda=compute, default=_compute_with_autodiff)
    return _add_transformation_rules(compute)(*args)


def _find_unsupported_reason(weights: Any, features: jax.Array, implementation: str) -> str | None:
    """In order to call a kernel on a sharded X, XLA would gather all of it onto every device."""
    if weights.ndim > 1 or features.size == 0:
        return f"a vector of weights and rows, not shapes {weights.shape} and {features.shape}"
    mesh = jax.typeof(features).sharding.mesh
    if mesh.are_all_axes_manual:
        # With varying axes, autodiff sums the gradient over the devices, and the kernel does not.
        varies = jax.__version_info__ < (0, 11) or jax.typeof(features).manual_axis_type.varying
        return "check_vma=False in shard_map" if varies else None
    # A trace does not show the shardings that jit's in_shardings will apply.
    if mesh.size > 1 or (implementation == "auto" and jax.device_count() > 1):
        return "X on one device, or a call inside shard_map"
    return None


def _compute_with_kernel(
    implementation: str, dtype: np.dtype, result_shapes: Any, *args: Any
) -> LossAndGrad:
    params, X, *row_arrays = args
    features = jnp.atleast_2d(jnp.asarray(X))
    labels, sample_weight = (
        None if array is None else jnp.atleast_1d(jnp.asarray(array)) for array in row_arrays
    )
    total = len(features)
    if sample_weight is not None:  # Normalized first, so that their scale cannot overflow a sum.
        sample_weight = sample_weight.astype(dtype)
        sample_weight, total = sample_weight / sample_weight.sum(), 1
    sums = compute_sums(
        BinaryData(features, labels, sample_weight),
        jax.tree.map(lambda leaf: leaf.astype(dtype), params),
        implementation,
    )
    gradient = Params(sums.weight_gradient, None if params.bias is None else sums.bias_gradient)
    return jax.tree.map(
        lambda leaf, like: (leaf / total).astype(like.dtype).reshape(like.shape),
        (sums.loss, gradient),
        result_shapes,
    )


def _add_transformation_rules(compute: Callable[..., LossAndGrad]) -> Callable[..., LossAndGrad]:
    """Define the batching and the derivative of `compute` as those of `_compute_with_autodiff`."""
    batchable = jax.custom_batching.custom_vmap(lambda *args: compute(*args))

    @batchable.def_vmap
    def compute_batch(_batch_size: int, is_batched: list[Any], *args: Any) -> tuple[Any, Any]:
        in_axes = jax.tree.map(lambda flag: 0 if flag else None, tuple(is_batched))
        result = jax.vmap(_compute_with_autodiff, in_axes)(*args)
        return result, jax.tree.map(lambda _: True, result)

    differentiable: Any = jax.custom_jvp(lambda *args: batchable(*args))
    differentiable.defjvp(partial(jax.jvp, _compute_with_autodiff))
    return differentiable
