import jax
import numpy as np
from numpy.testing import assert_allclose

import jaxlogreg as jl
from jaxlogreg.rows.block import Block
from jaxlogreg.solvers import computations, series
from tests.oracle import make_data


def test_it_is_the_logarithm_to_rounding(double):
    u = np.concatenate([[0], np.geomspace(1e-300, 1, 20_000), np.linspace(0, 1, 20_001)])
    assert_allclose(jax.jit(series.log1p)(u), np.log1p(u), rtol=6e-16, atol=0)


def test_the_pass_agrees_with_autodiff_of_the_public_loss(double):
    X, y = make_data(200, 3)
    X[:3] *= [[0], [30], [1000]]
    params = jl.Params(np.array([1.0, -2.0, 0.5]), np.array(0.0))
    block = jax.device_put(Block(X, 1.0 * y, np.full(len(y), 1 / len(y))))
    loss, gradient, _ = jax.jit(computations.loss_and_gradient)(block, params)
    assert_allclose(loss, jl.loss(params, X, y), rtol=1e-14)
    assert_allclose(np.append(*gradient), np.append(*jl.grad(params, X, y)), rtol=1e-12)
