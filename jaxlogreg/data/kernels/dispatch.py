"""Runs the binary pass in a given implementation: "pallas", "interpret" or "xla"."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from jaxlogreg.core.arrays import Array
from jaxlogreg.core.logistic import Params, with_bias
from jaxlogreg.data.kernels import binary
from jaxlogreg.data.kernels.binary import BinaryData, BinarySums


def compute_sums(data: BinaryData, params: Params, implementation: str) -> BinarySums:
    """Compute in the dtype of `params.weights`, and add partial sums in JAX's widest float."""
    weights, bias = with_bias(params)
    # Scaling the weights and the gradient is equivalent to scaling every row.
    params = Params(weights if data.factor is None else weights * data.factor, bias)
    unscaled = data._replace(factor=None)
    if implementation == "xla":
        partial_sums = binary.compute_partial_sums(unscaled, params)
    else:
        from jaxlogreg.data.kernels import gpu  # Pallas is slow to import.

        partial_sums = gpu.compute_partial_sums(unscaled, params, implementation == "interpret")
    sums = jax.tree.map(lambda leaf: leaf.sum(axis=0, dtype=float), partial_sums)
    if data.factor is None:
        return sums
    return sums._replace(weight_gradient=sums.weight_gradient * data.factor)


@partial(jax.jit, static_argnums=2)
def compute_packed_sums(data: BinaryData, coefficients: Array, implementation: str) -> jax.Array:
    """`compute_sums` from one vector to one vector, since each transfer has a fixed latency.

    `coefficients` holds the weights and then the bias. The result holds the fields of `BinarySums`.
    """
    params = Params(coefficients[:-1], coefficients[-1])
    return jnp.hstack(compute_sums(data, params, implementation))


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class BinaryPass:
    """All the rows with the implementation for them, as an argument of a compiled loop."""

    data: BinaryData
    implementation: str = field(metadata={"static": True})

    def compute_mean_loss(self, params: Params) -> Array:
        """Its derivative with respect to `params` is from the same read of the rows."""

        def compute_means(params: Params) -> BinarySums:
            sums, dtype = compute_sums(self.data, params, self.implementation), params.weights.dtype
            return jax.tree.map(lambda leaf: (leaf / len(self.data.labels)).astype(dtype), sums)

        def compute_jvp(primals: tuple[Params], tangents: tuple[Params]) -> tuple[Array, Array]:
            means, (tangent,) = compute_means(*primals), tangents
            slope = (means.weight_gradient * tangent.weights).sum()
            return means.loss, slope + means.bias_gradient * tangent.bias

        compute_loss: Any = jax.custom_jvp(lambda params: compute_means(params).loss)
        compute_loss.defjvp(compute_jvp)
        return compute_loss(with_bias(params))
