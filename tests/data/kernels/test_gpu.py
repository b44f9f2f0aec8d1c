"""The kernel and the XLA passes against NumPy in float64."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, log_expit, log_softmax

from jaxlogreg.core.logistic import Params
from jaxlogreg.data.kernels.binary import BinaryData
from jaxlogreg.data.kernels.dispatch import compute_packed_sums
from jaxlogreg.data.kernels.multinomial import compute_multinomial_sums
from jaxlogreg.data.kernels.tiling import get_max_column_count, select_tiling
from jaxlogreg.data.matrices.scaled import ScaledMatrix
from tests.programs import requires_kernel

IMPLEMENTATIONS = [
    "xla",
    pytest.param("interpret", marks=requires_kernel),
    pytest.param("pallas", marks=pytest.mark.gpu),
]


def generate_inputs(row_count, column_count, storage_dtype, dtype, has_options=True):
    rng = np.random.default_rng([row_count, column_count])
    features = (rng.standard_normal((row_count, column_count)) + 3).astype(jnp.dtype(storage_dtype))
    coefficients = (rng.standard_normal(column_count + 1) / column_count**0.5).astype(dtype)
    if not has_options:
        return BinaryData(features, rng.random(row_count) < 0.4), coefficients
    labels, weights, offsets = rng.random((3, row_count)).astype(dtype)
    center, factor = (rng.random((2, column_count)) + np.array([[2], [1]])).astype(dtype)
    return BinaryData(features, labels, weights, offsets, center, factor), coefficients


def assert_matches_numpy(data, coefficients, implementation):
    """Each sum must be within 32 roundings of the sum of its terms' magnitudes."""
    X, y, weights, offsets, center, factor = (
        default if array is None else np.asarray(array).astype(np.float64)
        for array, default in zip(data, (0, 0, np.ones(len(data.labels)), 0, 0, 1), strict=True)
    )
    X = (X - center) * factor
    products = X @ coefficients[:-1]
    z = products + coefficients[-1] + offsets
    residuals = (1 - y) * expit(z) - y * expit(-z)
    losses = -y * log_expit(z) - (1 - y) * log_expit(-z)
    terms = np.column_stack([X * residuals[:, None], losses, residuals, products**4])
    actual = compute_packed_sums(data, coefficients, implementation)
    errors = np.abs(np.asarray(actual) - weights @ terms) / (weights @ np.abs(terms))
    assert errors.max() < 32 * np.finfo(coefficients.dtype).eps


@pytest.mark.parametrize("implementation", IMPLEMENTATIONS)
@pytest.mark.parametrize(
    ("row_count", "column_count", "storage_dtype", "dtype", "has_options"),
    [
        (1, 5, "float32", "float32", False),
        (1500, 1, "float32", "float32", True),
        (1024, 8, "float32", "float32", False),
        (333, 29, "float32", "float64", True),
        (100, 83, "float16", "float32", True),
        (131, 128, "bfloat16", "float32", False),
        (19, 1023, "float32", "float32", True),
        (203, 50, "float64", "float64", True),
        (11, 1100, "float64", "float64", False),
        (40_003, 6, "float32", "float32", True),
    ],
)
def test_sums_match_numpy(
    row_count, column_count, storage_dtype, dtype, has_options, implementation, double
):
    inputs = generate_inputs(row_count, column_count, storage_dtype, dtype, has_options)
    assert_matches_numpy(*inputs, implementation)


@pytest.mark.parametrize("implementation", IMPLEMENTATIONS)
@pytest.mark.parametrize("logit", [0, -1000, 1000, 12])
def test_sums_are_accurate_at_extreme_logits(logit, implementation, double):
    data = BinaryData(np.ones((200, 1), np.float32), np.ones(200, bool))
    sums = compute_packed_sums(data, np.array([logit, 0], np.float32), implementation)
    expected = -200 * np.array([expit(-logit), log_expit(logit), expit(-logit)])
    assert_allclose(sums[:3], expected, rtol=1e-5)


@pytest.mark.parametrize("implementation", IMPLEMENTATIONS)
def test_a_nan_in_the_last_value_reaches_the_sums(implementation, double):
    data, coefficients = generate_inputs(333, 29, "float32", "float64")
    data.features[-1, -1] = np.nan
    assert np.isnan(compute_packed_sums(data, coefficients, implementation)).all()


@pytest.mark.gpu
def test_kernel_indexes_beyond_32_bits(double):
    """Only the last 1,000 of 2.2 billion rows times columns have a weight."""
    row_count, column_count = 17_000_003, 128
    tail, coefficients = generate_inputs(1000, column_count, "bfloat16", "float32")

    def pad_rows(array):
        return jnp.pad(array, [(row_count - 1000, 0)] + [(0, 0)] * (array.ndim - 1))

    data = BinaryData(*map(pad_rows, tail[:4]), *tail[4:])
    expected = compute_packed_sums(tail, coefficients, "xla")
    assert_allclose(compute_packed_sums(data, coefficients, "pallas"), expected, rtol=1e-3)


@pytest.mark.parametrize("dtype", [np.dtype("float32"), np.dtype("float64")], ids=str)
def test_every_column_count_has_an_aligned_tiling(dtype):
    for column_count in range(1, get_max_column_count(dtype) + 1):
        tiling = select_tiling(column_count, dtype, dtype)
        assert tiling.tile_shape[1] <= column_count
        assert column_count % tiling.vector_size == 0


@pytest.mark.parametrize("row_count", [40_003, 40 * 1024])
@pytest.mark.parametrize("scale", [1, 300])
def test_multinomial_sums_match_numpy(row_count, scale, double):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((row_count, 6))
    y, weights = rng.integers(4, size=row_count), rng.random(row_count)
    params = Params(scale * rng.standard_normal((6, 4)), rng.standard_normal(4))
    matrix = ScaledMatrix(X, None, None, None, row_count, X.dtype)
    loss, gradient, _ = jax.jit(compute_multinomial_sums)(matrix, y, weights, params)
    logs = log_softmax(X @ params.weights + params.bias, axis=1)
    residuals = weights[:, None] * (np.exp(logs) - np.eye(4)[y])
    assert_allclose(loss, -weights @ logs[np.arange(row_count), y], rtol=1e-12)
    assert_allclose(gradient.weights, X.T @ residuals, atol=1e-8)
    assert_allclose(gradient.bias, residuals.sum(axis=0), atol=1e-8)
