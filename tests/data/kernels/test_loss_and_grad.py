from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from numpy.testing import assert_allclose
from scipy.special import expit, log_expit

import jaxlogreg as jl
from jaxlogreg.data.kernels import loss_and_grad
from tests.oracle import make_classes, make_data
from tests.programs import requires_kernel

X, Y = make_data(300)
COUNTS = np.arange(300) % 4
PARAMS = jl.Params(np.array([0.4, -0.3, 0.2, 0.1, -0.5]), 0.25)
KERNELS = [
    pytest.param("interpret", marks=requires_kernel),
    pytest.param("pallas", marks=pytest.mark.gpu),
]
IMPLEMENTATIONS = ["auto", "xla", pytest.param("auto", marks=pytest.mark.gpu, id="gpu"), *KERNELS]


def assert_trees_close(actual, expected, atol=1e-12):
    assert jax.tree.structure(actual) == jax.tree.structure(expected)
    jax.tree.map(partial(assert_allclose, atol=atol, rtol=0), actual, expected)


@pytest.mark.parametrize("implementation", IMPLEMENTATIONS)
@pytest.mark.parametrize(("bias", "weights"), [(0.25, COUNTS), (None, None)], ids=["both", "plain"])
def test_result_matches_numpy(bias, weights, implementation, double):
    z = X @ PARAMS.weights + (bias or 0)
    average = partial(np.average, axis=0, weights=weights)
    residuals = expit(z) - Y
    gradient = jl.Params(average(X * residuals[:, None]), bias and average(residuals))
    actual = jl.compute_loss_and_grad(PARAMS._replace(bias=bias), X, Y, weights, implementation)
    assert_trees_close(actual, (average(-log_expit((2 * Y - 1) * z)), gradient))


@pytest.mark.parametrize("implementation", KERNELS)
def test_kernel_returns_the_types_of_autodiff(implementation):
    params = jl.Params(jnp.asarray(PARAMS.weights), jnp.ones(1))
    args = params, jnp.asarray(X, jnp.bfloat16), Y == 1
    actual = jl.compute_loss_and_grad(*args, implementation=implementation)
    expected = jax.value_and_grad(jl.loss)(*args)
    assert jax.tree.map(jax.typeof, actual) == jax.tree.map(jax.typeof, expected)
    assert_trees_close(actual, expected, atol=1e-6)


@pytest.mark.parametrize("implementation", IMPLEMENTATIONS)
def test_transformations_match_autodiff(implementation, double):
    def transform(compute):
        def compute_norm(params, features, weights):
            loss, gradient = compute(params, features, Y, weights)
            return loss + (gradient.weights**2).sum()

        batch = jl.Params(np.stack([PARAMS.weights, -PARAMS.weights]), np.array([0.0, 1.0]))
        return (
            jax.grad(compute_norm, (0, 1, 2))(PARAMS, X, 1.0 * COUNTS),
            jax.vmap(compute, (0, None, None))(batch, X, Y),
            jax.vmap(compute, (None, 0, 0))(PARAMS, X.reshape(3, 100, 5), Y.reshape(3, 100)),
            jax.jit(lambda params: compute(params, X, Y))(PARAMS),
        )

    actual = transform(partial(jl.compute_loss_and_grad, implementation=implementation))
    assert_trees_close(actual, transform(jax.value_and_grad(jl.loss)))


@pytest.mark.parametrize("class_count", [2, 3])
def test_a_weight_equals_repeated_rows(class_count, double):
    X, y = make_classes(300, 5, class_count)
    params = PARAMS if class_count == 2 else jl.Params(X[:5, :3], X[5, :3])
    for function in (jl.loss, jl.grad, jl.analytic_grad, jl.compute_loss_and_grad):
        expected = function(params, X.repeat(COUNTS, 0), y.repeat(COUNTS))
        assert_trees_close(function(params, X, y, sample_weight=COUNTS), expected)
        with pytest.raises(ValueError, match=r"sample_weight has shape \(300, 1\)"):
            function(params, X, y, sample_weight=COUNTS[:, None])


def test_float16_weights_may_sum_beyond_their_range():
    ones = jnp.ones(70_000, jnp.float16)
    loss = jl.loss(jl.Params(jnp.zeros(1, jnp.float16)), ones[:, None], ones, ones)
    assert_allclose(loss, np.log(2), rtol=2e-3)


@pytest.mark.parametrize("implementation", IMPLEMENTATIONS)
@pytest.mark.parametrize("optimizer", [optax.sgd(0.5), optax.lbfgs()], ids=["sgd", "lbfgs"])
def test_update_takes_weights_and_an_implementation(optimizer, implementation, double):
    params = jax.tree.map(jnp.asarray, PARAMS)
    update = partial(jl.update, params, optimizer.init(params), optimizer=optimizer)
    actual = update(X, Y, sample_weight=COUNTS, implementation=implementation)
    expected = update(X.repeat(COUNTS, 0), Y.repeat(COUNTS), implementation="xla")
    assert_trees_close(actual[::2], expected[::2], atol=1e-10)


@pytest.mark.parametrize("implementation", IMPLEMENTATIONS)
@pytest.mark.parametrize("scale", [1e-37, 1, 1e35])
def test_weights_of_any_scale_and_an_overflow_at_weight_zero(scale, implementation):
    features = (1e3 * X).astype(np.float32)
    features[0] = 3e38 * np.sign(PARAMS.weights) * (1 - 2 * Y[0])  # Its weight is 0.
    weights = (scale * COUNTS).astype(np.float32)
    actual = jl.compute_loss_and_grad(PARAMS, features, Y, weights, implementation)
    expected = jax.value_and_grad(jl.loss)(PARAMS, features[1:], Y[1:], COUNTS[1:])
    assert_trees_close(actual, expected, atol=1e-3)


@requires_kernel
def test_auto_never_gathers_a_sharded_matrix(as_accelerator, monkeypatch):
    monkeypatch.setattr(loss_and_grad, "select_implementation", lambda *_: "interpret")
    mesh = Mesh(np.array(jax.devices("cpu")), "rows")
    rows = NamedSharding(mesh, PartitionSpec("rows"))
    compute = jax.jit(partial(jl.compute_loss_and_grad, PARAMS), in_shardings=(rows, rows))
    assert "callback" not in str(compute.trace(X[:296], Y[:296]).jaxpr)


@requires_kernel
def test_the_kernel_runs_inside_shard_map(double):
    def compute_mean(X, y):
        result = jl.compute_loss_and_grad(PARAMS, X, y, implementation="interpret")
        return jax.lax.pmean(result, "rows")

    mesh = Mesh(np.array(jax.devices("cpu")[:2]), "rows")
    specs = {"mesh": mesh, "in_specs": PartitionSpec("rows"), "out_specs": PartitionSpec()}
    actual = jax.jit(jax.shard_map(compute_mean, **specs, check_vma=False))(X, Y)
    assert_trees_close(actual, jax.value_and_grad(jl.loss)(PARAMS, X, Y))
    with pytest.raises(ValueError, match="needs check_vma=False"):
        jax.shard_map(compute_mean, **specs)(X, Y)


@requires_kernel
def test_the_kernel_rejects_classes_and_sharded_rows():
    compute = partial(jl.compute_loss_and_grad, implementation="interpret")
    with pytest.raises(ValueError, match="needs a vector of weights"):
        compute(jl.Params(np.zeros((5, 3))), X, Y)
    sharding = NamedSharding(Mesh(np.array(jax.devices("cpu")), "rows"), PartitionSpec("rows"))
    with pytest.raises(ValueError, match="on one device"):
        compute(PARAMS, jax.device_put(X, sharding), Y)
    with pytest.raises(ValueError, match="implementation must be one of"):
        jl.compute_loss_and_grad(PARAMS, X, Y, implementation="fast")
