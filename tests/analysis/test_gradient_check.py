import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import expit

import jaxlogreg as jl
from tests.oracle import make_data

PARAMS = jl.Params(np.array([0.4, -0.3, 0.2, 0.1, -0.5]), 0.25)
DTYPES = pytest.mark.parametrize("dtype", [np.float32, np.float64])
UNITS = np.array([1e-6, 1, 1e5, 1, 1e9])


@DTYPES
@pytest.mark.parametrize("n_rows", [1, 300, 50_000])
@pytest.mark.parametrize("size", [0, 1, 30, 1000])
def test_right_gradients_pass_at_any_size_of_logit(dtype, n_rows, size):
    X, y = make_data(50_000)
    params = jl.Params(PARAMS.weights * size, 0.25 * size)
    check = jl.check_gradient(params, X[:n_rows].astype(dtype), y[:n_rows])
    assert check.ok, str(check)
    assert check.dtype == np.dtype(dtype).name
    assert len(check.errors) >= 3


@DTYPES
def test_right_gradients_pass_at_the_optimum_in_raw_units(dtype):
    X, y = make_data()
    X = ((X + 10) * UNITS).astype(dtype)
    assert jl.check_gradient(jl.fit(X, y, alpha=0).params, X, y).ok


def scaled_by(factor):
    def gradient(params, X, y):
        right = jl.analytic_grad(params, X, y)
        return right._replace(weights=right.weights.at[0].multiply(factor))

    return gradient


@pytest.mark.parametrize(("dtype", "factor"), [(np.float32, 1.002), (np.float64, 1 + 1e-10)])
@pytest.mark.parametrize("units", [1, UNITS])
def test_a_slightly_wrong_coordinate_is_named(dtype, factor, units):
    X, y = make_data()
    params = PARAMS._replace(weights=PARAMS.weights / units)
    check = jl.check_gradient(params, (X * units).astype(dtype), y, grad=scaled_by(factor))
    assert not check.ok
    assert "FAILED at weights[0]" in str(check)


@DTYPES
@pytest.mark.parametrize(
    "wrong",
    [
        scaled_by(-1),
        scaled_by(np.nan),
        lambda *args: jl.analytic_grad(*args)._replace(bias=0.0),
        lambda *args: jax.tree.map(lambda leaf: leaf * 500 / 499, jl.analytic_grad(*args)),
    ],
)
def test_wrong_gradients_fail(dtype, wrong):
    X, y = make_data()
    assert not jl.check_gradient(PARAMS, X.astype(dtype), y, grad=wrong)


def summed_ridge_loss(params, X, y):
    return len(y) * jl.loss(params, X, y) + jnp.sum(params.weights**2)


@DTYPES
def test_a_users_own_loss_and_numpy_gradient(dtype):
    def gradient(params, X, y):
        residual = expit(np.asarray(X @ params.weights + params.bias)) - np.asarray(y)
        return jl.Params(residual @ np.asarray(X) + 2 * params.weights, residual.sum())

    X, y = make_data()
    X = X.astype(dtype)
    assert jl.check_gradient(PARAMS, X, y, loss=summed_ridge_loss, grad=gradient).ok
    assert not jl.check_gradient(PARAMS, X, y, loss=summed_ridge_loss, grad=jl.analytic_grad).ok


@DTYPES
def test_differences_catch_autodiff_through_abs_at_zero(dtype):
    def textbook(params, X, y):
        z = X @ params.weights
        return jnp.mean(jnp.maximum(z, 0) - y * z + jnp.log1p(jnp.exp(-jnp.abs(z))))

    X, y = make_data()
    X = (X + 1).astype(dtype)
    assert jl.check_gradient(jl.Params(PARAMS.weights), X, y, loss=textbook).ok
    check = jl.check_gradient(jl.Params(np.zeros(5)), X, y, loss=textbook)
    assert list(check.errors) == ["autodiff vs differences"]
    assert not check.ok


def test_a_precision_too_coarse_to_tell_does_not_pass_a_wrong_gradient():
    X, y = make_data(n_columns=2)
    X, params = (
        (1.7e9 + 3600 * X).astype(np.float32),
        jl.Params(np.array([-1, 0]) / 3600, 1.7e9 / 3600),
    )
    assert jl.check_gradient(params, X, y).ok
    assert not jl.check_gradient(params, X, y, grad=scaled_by(-1)).ok


def test_bad_input():
    X, y = make_data()
    with pytest.raises(ValueError, match="labels as numbers"):
        jl.check_gradient(PARAMS, X, y.astype(str))
    with pytest.raises(ValueError, match="for autodiff"):
        jl.check_gradient(PARAMS, X, y, loss=lambda params, X, y: np.asarray(params.weights).sum())


@DTYPES
@pytest.mark.parametrize(("scale", "shift"), [(1e-6, 0), (1e-4, 0), (1, 1e4), (1, 1e6)])
def test_a_loss_of_another_size_hides_no_error(dtype, scale, shift):
    X, y = make_data(300)

    def loss(*arguments):
        return shift + scale * jl.loss(*arguments)

    for factor in (1, 1.01, 0, -1):

        def grad(*arguments, factor=factor):
            return jax.tree.map(lambda leaf: factor * scale * leaf, jl.analytic_grad(*arguments))

        assert jl.check_gradient(PARAMS, X.astype(dtype), y, loss, grad).ok == (factor == 1)


def test_a_loss_may_index_with_the_labels():
    X, y = make_data(300)

    def loss(params, X, y):
        z = X @ params.weights + params.bias
        return jnp.mean(jnp.array([1.0, 3.0])[y] * jax.nn.softplus(z)) - z[y == 1].mean()

    assert jl.check_gradient(PARAMS, X, y.astype(np.uint8), loss).ok
    with pytest.raises(ValueError, match="X has 4 columns, but the weights have shape"):
        jl.check_gradient(PARAMS, X[:, :4], y.astype(int), loss)
