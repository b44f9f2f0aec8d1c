import jax
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import log_softmax, softmax

import jaxlogreg as jl
from tests.oracle import make_classes

pytestmark = pytest.mark.usefixtures("double")
X, Y = make_classes(200, 5, 4)
RNG = np.random.default_rng(0)
PARAMS = jl.Params(RNG.standard_normal((5, 4)), RNG.standard_normal(4))


@pytest.mark.parametrize("scale", [0, 1, 1000])
def test_the_pure_functions_agree_with_scipy(scale):
    params = jl.Params(scale * PARAMS.weights, scale * PARAMS.bias)
    z = X @ params.weights + params.bias
    errors = (softmax(z, axis=1) - np.eye(4)[Y]) / len(Y)
    assert_allclose(jl.predict_proba(params, X), softmax(z, axis=1), atol=1e-12)
    assert_array_equal(jl.predict(params, X), z.argmax(axis=1))
    assert_allclose(jl.loss(params, X, Y), -log_softmax(z, axis=1)[np.arange(200), Y].mean())
    for gradient in (jl.grad, jl.analytic_grad):
        weights, bias = gradient(params, X, Y)
        assert_allclose(weights, X.T @ errors, atol=1e-12)
        assert_allclose(bias, errors.sum(axis=0), atol=1e-12)


def test_an_infinite_logit():
    params = jl.Params(np.zeros((5, 4)), np.array([0, np.inf, -np.inf, 0]))
    assert_array_equal(jl.predict_proba(params, X[:1]), [[0, 1, 0, 0]])
    assert jl.loss(params, X[:1], [1]) == 0


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("has_bias", [True, False])
def test_check_gradient(dtype, has_bias):
    def wrong(params, X, y):
        gradient = jl.analytic_grad(params, X, y)
        return gradient._replace(weights=gradient.weights.at[3, 2].multiply(1.01))

    params = PARAMS if has_bias else jl.Params(PARAMS.weights)
    assert jl.check_gradient(params, X.astype(dtype), Y).ok
    assert "FAILED at weights[3, 2]" in str(
        jl.check_gradient(params, X.astype(dtype), Y, grad=wrong)
    )


def test_update():
    sgd = optax.sgd(0.5)
    params, _, _ = jl.update(PARAMS, sgd.init(PARAMS), X, Y, sgd)
    expected = jax.tree.map(lambda p, g: p - g / 2, PARAMS, jl.analytic_grad(PARAMS, X, Y))
    assert_allclose(params.weights, expected.weights)
