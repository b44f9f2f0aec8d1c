import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, log_expit

import jaxlogreg as jl
from jaxlogreg.core import formulas
from tests.oracle import make_data

LOGITS = np.array([-1000, -80, -17, -1, -1e-9, 0, 1e-9, 1, 17, 80, 1000.0])
PARAMS = jl.Params(np.array([0.4, -0.3, 0.2, 0.1, -0.5]), 0.25)


@pytest.mark.parametrize("xp", [np, jnp])
def test_formulas_are_accurate_in_both_tails(xp, double):
    z = xp.asarray(LOGITS)
    assert_allclose(formulas.sigmoid(z), expit(LOGITS), rtol=1e-14)
    assert_allclose(formulas.curvature(z), expit(LOGITS) * expit(-LOGITS), rtol=1e-14)
    for y, sign in [(xp.ones(1), 1), (xp.zeros(1), -1)]:
        assert_allclose(formulas.cross_entropy(z, y), -log_expit(sign * LOGITS), rtol=1e-14)
        assert_allclose(formulas.residual(z, y), -sign * expit(-sign * LOGITS), rtol=1e-14)


@pytest.mark.parametrize("bias", [0.25, None])
def test_functions_match_numpy_on_many_rows(bias):
    X, y = make_data(40_000)
    params = PARAMS._replace(bias=bias)
    z = X @ params.weights + (bias or 0)
    assert_allclose(jl.predict_proba(params, X), expit(z), atol=1e-6)
    assert_allclose(jl.loss(params, X, y), -log_expit((2 * y - 1) * z).mean(), rtol=1e-5)
    for gradient in (jl.grad(params, X, y), jl.analytic_grad(params, X, y)):
        assert_allclose(gradient.weights, X.T @ (expit(z) - y) / len(y), atol=1e-5)
        if bias is None:
            assert gradient.bias is None
        else:
            assert_allclose(gradient.bias, (expit(z) - y).mean(), atol=1e-6)


@pytest.mark.parametrize("gradient", [jl.grad, jl.analytic_grad])
@pytest.mark.parametrize("label", [0, 1])
def test_gradient_at_a_logit_of_exactly_zero(gradient, label):
    found = gradient(jl.Params(jnp.zeros(2), 0.0), jnp.array([[2.0, -4.0]]), jnp.array([label]))
    assert_array_equal(found.weights, (0.5 - label) * np.array([2.0, -4.0]))
    assert found.bias == 0.5 - label


def test_derivatives_of_the_sigmoid_and_loss_hold_at_zero_and_far_out():
    assert jax.grad(jl.sigmoid)(0.0) == 0.25
    second = jax.vmap(jax.grad(jax.grad(lambda z: formulas.cross_entropy(z, 1.0))))
    z = np.array([-30, -17, 0, 17, 30.0])
    assert_allclose(second(z), expit(z) * expit(-z), rtol=1e-5)


@pytest.mark.parametrize(("size", "wrong_loss"), [(1000.0, 1000.0), (np.inf, np.inf)])
def test_extreme_logits_give_no_nan(size, wrong_loss):
    params, X = jl.Params(jnp.array([size])), jnp.array([[1.0], [-1.0]])
    right, wrong = jnp.array([1, 0]), jnp.array([0, 1])
    assert_array_equal(jl.predict_proba(params, X), [1, 0])
    assert jl.loss(params, X, right) == 0
    assert jl.loss(params, X, wrong) == wrong_loss
    for gradient in (jl.grad, jl.analytic_grad):
        assert gradient(params, X, right).weights == 0
        assert gradient(params, X, wrong).weights == 1


def test_a_probability_at_the_threshold_is_positive():
    params, X = jl.Params(jnp.ones(1)), jnp.array([[-1.0], [0.0], [1.0]])
    assert_array_equal(jl.predict(params, X), [0, 1, 1])
    assert_array_equal(jl.predict(params, X, threshold=0.7), [0, 0, 1])


def test_functions_work_under_jit_and_vmap():
    X, y = make_data(50)
    many = jl.Params(jnp.stack([PARAMS.weights, -PARAMS.weights]), jnp.array([0.25, -1.0]))
    losses = jax.jit(jax.vmap(jl.loss, (0, None, None)))(many, X, y)
    assert_allclose(losses[1], jl.loss(jl.Params(-PARAMS.weights, -1.0), X, y), rtol=1e-6)
    per_row = jax.vmap(jl.grad, (None, 0, 0))(PARAMS, X, y)
    assert_allclose(per_row.weights.mean(axis=0), jl.analytic_grad(PARAMS, X, y).weights, atol=1e-6)


def test_functions_follow_the_callers_precision():
    X, y = make_data(10)
    assert jl.loss(PARAMS, X, y).dtype == np.float32
    with jax.enable_x64(True):
        assert jl.loss(PARAMS, X, y).dtype == np.float64


def test_the_loss_has_no_derivative_rule_and_the_analytic_gradient_no_autodiff(monkeypatch):
    X, y = make_data(7)
    assert "custom_" not in str(jax.make_jaxpr(jl.loss)(PARAMS, X, y))
    for name in ("grad", "value_and_grad", "vjp", "jvp"):
        monkeypatch.delattr(jax, name)
    assert jl.analytic_grad(PARAMS, X, y).weights.shape == (5,)


def test_products_are_at_full_precision_on_a_gpu():
    X, y = make_data(10)
    text = jl.grad.trace(PARAMS, X, y).lower(lowering_platforms=("cuda",)).as_text()
    products = [line for line in text.splitlines() if "dot_general" in line]
    assert len(products) == 2
    assert all("HIGHEST" in line for line in products)


def test_shapes_that_would_broadcast_are_refused():
    X, y = make_data(10)
    with pytest.raises(ValueError, match=r"y has shape \(10, 1\)"):
        jl.loss(PARAMS, X, y[:, None])
    with pytest.raises(ValueError, match="one weight for each column"):
        jl.predict_proba(PARAMS, X[:, :3])
