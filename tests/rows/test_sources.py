"""Every source gives NumPy's float64 sums, on enough rows to reach every kind of chunk."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, log_expit

from jaxlogreg import Params
from jaxlogreg.inputs.columns import Columns
from jaxlogreg.rows import chunks
from jaxlogreg.rows.block import Block
from jaxlogreg.rows.host import HostRows
from jaxlogreg.rows.levels import Levels
from jaxlogreg.rows.placement import rows_of
from jaxlogreg.solvers import computations

pytestmark = pytest.mark.usefixtures("double")


def shifted(X, by):
    """A copy whose buffer starts `by` values after a 64-byte boundary."""
    flat = chunks._aligned_empty(X.size + by, X.dtype)[by:]
    flat[:] = X.ravel()
    return flat.reshape(X.shape)


def check_against_numpy(rows, X, y):
    rng = np.random.default_rng(1)
    weights = rng.random(len(y)) * 2
    scaling = rows.scaling_for(np.arange(100))
    rows = rows.weighted(lambda part: weights[part.span]).scaled(scaling)
    Z = (X.astype(np.float64) - scaling.centre) * scaling.factor
    params = Params(rng.standard_normal(X.shape[1]) / X.shape[1], 0.3)
    sketch = Params(rng.standard_normal((X.shape[1], 4)), rng.standard_normal(4))
    z, tolerance = Z @ params.weights + params.bias, 200 * np.finfo(rows.dtype).eps
    residual, h = weights * (expit(z) - y), weights * expit(z) * expit(-z)

    def close(found, expected):
        assert_allclose(found, expected, rtol=0, atol=tolerance * np.abs(expected).max())

    loss, gradient, tails = rows.sum(computations.loss_and_gradient, params, hot=True)
    close(loss, -weights @ log_expit((2 * y - 1) * z))
    close(np.append(*gradient), np.append(residual @ Z, residual.sum()))
    close(tails, weights @ (z - params.bias) ** 4)
    (gram,), last = rows.sum(computations.hessian, params)
    close(gram, Z.T @ (Z * h[:, None]))
    close(np.append(*last), np.append(h @ Z, h.sum()))
    close(rows.sum(computations.hessian_diagonal, params).weights, h @ Z**2)
    lengths = ((Z @ sketch.weights + sketch.bias) ** 2).sum(axis=1)
    close(rows.map(computations.influence, params, sketch, 0.0, hot=True), abs(residual) * lengths)


def data(n_rows, n_columns, dtype):
    rng = np.random.default_rng(0)
    X = (rng.standard_normal((n_rows, n_columns)) * 20 + 50).astype(dtype)
    return X, rng.random(n_rows) < 0.3


@pytest.mark.parametrize(
    ("n_rows", "n_columns", "dtype", "arrange"),
    [
        (300, 5, np.float64, np.asarray),
        (130_001, 7, np.float32, np.asarray),
        (300_017, 7, np.float32, lambda X: shifted(X, 0)),
        (300_017, 7, np.float32, lambda X: shifted(X, 5)),
        (270_000, 20, np.float64, lambda X: shifted(X, 2)),
        (200_003, 100, np.float32, lambda X: shifted(X, 4)),
        (140_001, 40, np.float32, np.asfortranarray),
        (140_001, 40, np.float32, lambda X: np.repeat(X, 2, axis=1)[:, ::2]),
        (140_001, 40, np.float32, lambda X: Columns([*X.T.copy()])),
        (280_000, 7, np.int16, np.asarray),
        (140_001, 7, np.dtype(">f8"), np.asarray),
    ],
)
def test_host_rows(n_rows, n_columns, dtype, arrange):
    X, y = data(n_rows, n_columns, dtype)
    check_against_numpy(HostRows.of(Block(arrange(X), y)), X, y)


@pytest.mark.parametrize("platform", ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("block_bytes", [1 << 30, 300_000])
def test_accelerator_rows(platform, dtype, block_bytes, as_accelerator, monkeypatch):
    monkeypatch.setattr("jaxlogreg.rows.accelerator._BLOCK_BYTES", block_bytes)
    X, y = data(40_003, 12, dtype)
    device = jax.devices(platform)[0]
    rows = rows_of(Block(jax.device_put(X, device), y))
    check_against_numpy(rows, X, y)


def test_a_large_array_is_not_copied():
    X, y = data(300_017, 7, np.float32)
    X = shifted(X, 5)
    spans = HostRows.of(Block(X, y))._chunks.spans
    assert len(spans) >= 3
    assert all(np.shares_memory(np.asarray(span.chunk.window), X) for span in spans)


@pytest.mark.parametrize("source", ["host", "cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("n_numbers", [0, 3])
def test_levels_act_as_their_one_hot_matrix(source, n_numbers, as_accelerator):
    X, y = data(100_003, n_numbers, np.float64)
    rng = np.random.default_rng(2)
    codes = np.column_stack([rng.integers(0, 4, len(y)), rng.integers(4, 11, len(y))])
    kept = np.arange(11) % 4 > 0
    levels = Levels(codes.astype(np.int32), (4, 7)).only(kept)
    features = X if source == "host" else jax.device_put(X, jax.devices(source)[0])
    rows = rows_of(Block(features, y, sparse=levels))
    check_against_numpy(rows, np.hstack([X, np.eye(11)[codes].sum(axis=1)[:, kept]]), y)
