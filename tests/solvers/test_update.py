import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import jaxlogreg as jl
from tests.oracle import make_data


def test_a_step_of_gradient_descent():
    X, y = make_data()
    params, sgd = jl.Params(jnp.zeros(5), jnp.zeros(())), optax.sgd(0.1)
    stepped, _, loss = jl.update(params, sgd.init(params), X, y, optimizer=sgd)
    assert_allclose(loss, np.log(2), rtol=1e-6)
    assert_allclose(stepped.weights, -0.1 * X.T @ (expit(0) - y) / len(y), atol=1e-7)
    assert_allclose(stepped.bias, -0.1 * (0.5 - y.mean()), atol=1e-7)


@pytest.mark.parametrize(
    "optimizer",
    [optax.adamw(0.1), optax.lbfgs(), optax.polyak_sgd(0.5)],
    ids=["adamw", "lbfgs", "polyak"],
)
def test_any_optimizer_lowers_the_loss_and_compiles_once(optimizer, compilations):
    X, y = map(jnp.asarray, make_data())
    params = jl.Params(jnp.zeros(5), jnp.zeros(()))
    state = optimizer.init(params)
    for step in range(20):
        if step == 2:
            compilations.clear()
        params, state, loss = jl.update(params, state, X, y, optimizer=optimizer)
    assert not compilations
    assert loss < 0.6
