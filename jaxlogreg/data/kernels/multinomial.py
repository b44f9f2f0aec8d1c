"""The multinomial pass over dense rows, in a form that XLA compiles to four kernels for a GPU.

Two are matrix products. The general formulas would read the logits seven more times, and this form
reads them twice. It also omits the first class, against whose logit the others are measured.
"""

import jax
import jax.numpy as jnp
from jax import lax

from jaxlogreg.core.arrays import Array
from jaxlogreg.core.logistic import Params
from jaxlogreg.data.matrices.scaled import ScaledMatrix

ROW_GROUP_SIZE = 1024  # XLA fuses the sums with the residuals only over whole groups of rows.


def compute_multinomial_sums(
    matrix: ScaledMatrix, labels: Array, sample_weight: Array, params: Params
) -> tuple[Array, Params, Array]:
    """Return the weighted sums of the loss, its gradient and the relative logits' fourth powers."""
    # Each of these has the classes along its first axis, so that sums over rows are contiguous.
    weights, bias = (array.T[1:] - array.T[:1] for array in (params.weights, params.bias[None]))
    products = matrix.matvec(weights.T).T
    classes = jnp.arange(1, len(bias) + 1, dtype=labels.dtype)[:, None]

    # The first class has the logit 0, and is counted with the second.
    logits = products + bias
    logits = jnp.where(classes == 1, jnp.logaddexp(logits, 0), logits)
    normalizers = lax.reduce(logits, jnp.finfo(logits.dtype).min, jnp.logaddexp, (0,))
    # Each barrier ends a kernel, so that XLA stores only the arrays that it names.
    normalizers, products = lax.optimization_barrier((normalizers, products))

    log_probabilities, is_label = products + bias - normalizers, labels == classes
    losses = jnp.where(
        is_label, -log_probabilities, jnp.where(labels + classes == 1, normalizers, 0)
    )
    residuals = jnp.exp(log_probabilities) - is_label
    terms = [term * sample_weight for term in (residuals, losses, products**4)]
    residuals, sums = lax.optimization_barrier((terms[0], [*map(_sum_row_groups, terms)]))
    bias_gradient, loss, moment = (partial_sums.sum(axis=1) for partial_sums in sums)
    gradient = Params(matrix.rmatvec(residuals.T), bias_gradient)
    return loss.sum(), jax.tree.map(_prepend_first_class, gradient), jnp.pad(moment, (1, 0))


def _sum_row_groups(terms: Array) -> Array:
    class_count, row_count = terms.shape
    size = row_count if row_count % ROW_GROUP_SIZE else ROW_GROUP_SIZE
    return terms.reshape(class_count, -1, size).sum(axis=2)


def _prepend_first_class(gradient: Array) -> Array:
    """The derivatives sum to 0 over the classes."""
    return jnp.concatenate([-gradient.sum(axis=-1, keepdims=True), gradient], axis=-1)
