import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, log_expit
from sklearn.datasets import load_breast_cancer

import jaxlogreg as jl
from jaxlogreg.solvers.minibatches import shuffled
from jaxlogreg.solvers.outcome import Stop
from tests.oracle import coefficients, gaps, make_data, sklearn_fit

START = jl.Params(np.linspace(-0.2, 0.2, 5), 0.1)


def numpy_descent(X, y, rates, alpha):
    (weights, bias), history = START, []
    for rate in [*rates, 0]:
        z = X @ weights + bias
        history.append(-log_expit((2 * y - 1) * z).mean() + alpha * weights @ weights / 2 / len(y))
        residual = expit(z) - y
        weights = weights - rate * (residual @ X + alpha * weights) / len(y)
        bias = bias - rate * residual.mean()
    return np.append(weights, bias), history


@pytest.mark.parametrize(("n_rows", "steps"), [(500, 601), (150_000, 30)])
def test_a_schedule_follows_numpy_step_for_step(n_rows, steps):
    X, y = make_data(n_rows)
    model = jl.fit(X, y, alpha=30, optimizer=lambda step: 1 / (1.0 + step), steps=steps, init=START)
    expected, history = numpy_descent(X, y, 1 / (1 + np.arange(steps)), alpha=30)
    assert_allclose(coefficients(model), expected, rtol=1e-6)
    assert_allclose(model.loss_history, history, rtol=1e-7)
    assert model.passes == steps


def test_gd_is_a_thousand_steps_at_a_tenth():
    X, y = make_data()
    model = jl.fit(X, y, optimizer="gd", init=START)
    assert_allclose(coefficients(model), numpy_descent(X, y, [0.1] * 1000, alpha=1)[0], rtol=1e-12)


@pytest.mark.parametrize("optimizer", ["lbfgs", "Adam", optax.sgd(0.5, momentum=0.9)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_optimizers_reach_the_optimum(optimizer, dtype):
    X, y = make_data()
    model = jl.fit(X.astype(dtype), y, optimizer=optimizer, steps=1500)
    assert model.converged
    assert model.params.weights.dtype == np.float64
    assert_allclose(model.params.weights, sklearn_fit(X, y).coef_[0], atol=2e-3)


def test_a_nan_step_at_the_minimum_is_convergence():
    X, y = make_data()
    optimum = jl.fit(X, y)
    model = jl.fit(X, y, optimizer=optax.scale(np.nan), init=optimum)
    assert model.converged
    assert_allclose(coefficients(model), coefficients(optimum))


def test_a_line_search_on_large_data():
    X, y = make_data(150_000)
    assert jl.fit(X, y, optimizer=optax.lbfgs(), steps=20).converged


def test_minibatches_are_shuffled_and_seeded():
    X, y = make_data(5000)
    X, y = X[np.argsort(y)], np.sort(y)
    adam = optax.adam(optax.cosine_decay_schedule(0.05, 700))
    one, same, other = (
        jl.fit(X, y, optimizer=adam, steps=700, batch_size=128, seed=seed) for seed in (0, 0, 1)
    )
    assert gaps(one, X, y)[0] < 1e-3
    assert (len(one.loss_history), one.passes) == (701, 18)
    assert_array_equal(coefficients(one), coefficients(same))
    assert not np.array_equal(coefficients(one), coefficients(other))


@pytest.mark.parametrize(("n_rows", "buffer"), [(10, 10), (10_010, 1500)])
def test_each_epoch_uses_each_row_once(n_rows, buffer):
    batches = shuffled(n_rows, buffer, 4, seed=0, skipped=0)
    epochs = np.concatenate([next(batches) for _ in range(n_rows // 2)]).reshape(2, n_rows)
    assert_array_equal(np.sort(epochs), [range(n_rows)] * 2)
    assert_array_equal(next(shuffled(n_rows, buffer, 4, 0, n_rows + 3)), epochs[1, 3:7])
    assert not np.array_equal(*epochs)


@pytest.mark.parametrize(("n_rows", "batch_size"), [(500, None), (150_000, None), (5000, 500)])
def test_tol_stops_early(n_rows, batch_size):
    X, y = make_data(n_rows)
    model = jl.fit(X, y, optimizer="gd", steps=100_000, batch_size=batch_size, tol=1e-2)
    assert model.converged
    assert len(model.loss_history) < 1000
    assert 1e-3 < gaps(model, X, y)[0] <= 1e-2


def test_patience_stops_early():
    X, y = make_data(5000)
    model = jl.fit(X, y, optimizer=optax.sgd(0.5), steps=100_000, batch_size=100, patience=200)
    assert 200 < len(model.loss_history) < 5000
    assert model.outcome.stop is Stop.UNSETTLED


@pytest.mark.parametrize("batch_size", [None, 50])
@pytest.mark.parametrize(
    ("rate", "words"),
    [
        (1e30, "too large"),
        (1e3, "too large"),
        (30, "too large"),
        (1e-4, "too small"),
        (1e-12, "too small"),
    ],
)
def test_a_bad_rate_is_named(rate, words, batch_size):
    X, y = make_data()
    with pytest.warns(jl.ConvergenceWarning, match=f"learning rate is {words}"):
        model = jl.fit(
            X.astype(np.float32), y, optimizer="gd", learning_rate=rate, batch_size=batch_size
        )
    assert not model.converged
    assert np.isfinite(coefficients(model)).all()


@pytest.mark.parametrize("rate", [1e-3, 1e-2, 1e-1])
def test_a_loss_that_bounces_as_it_falls_has_too_large_a_rate(rate):
    with pytest.warns(jl.ConvergenceWarning, match="too large"):
        jl.fit(*load_breast_cancer(return_X_y=True), optimizer="gd", learning_rate=rate)


@pytest.mark.parametrize("steps", [0, 3, 60])
def test_running_out_of_steps_is_said_without_a_warning(steps):
    model = jl.fit(*make_data(), optimizer="gd", steps=steps)
    assert not model.converged
    assert "Take more steps" in model.message


def test_separation_is_reported_and_not_refused():
    model = jl.fit([[-2], [-1], [1], [2]], [0, 0, 1, 1], alpha=0, optimizer="adam", learning_rate=1)
    assert not model.converged
    assert "separation" in model.message


def test_a_named_optimizer_compiles_once(compilations):
    X, y = make_data()
    jl.fit(X, y, optimizer="adam", steps=300)
    compilations.clear()
    jl.fit(X, y, optimizer="adam", steps=777, alpha=3)
    assert not compilations


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"optimizer": "adamm"}, "Did you mean 'adam'"),
        ({"optimizer": optax.adam}, r"such as optax.adam\(0.01\)"),
        ({"optimizer": optax.adam(0.1), "learning_rate": 0.1}, "has its own"),
        ({"optimizer": optax.lookahead(optax.sgd(0.1), 2, 0.5)}, "not supported"),
        ({"steps": 10}, "steps needs an optimizer"),
        ({"optimizer": "gd", "batch_size": 0}, "batch_size must be at least 1"),
    ],
)
def test_bad_options(options, words):
    with pytest.raises(ValueError, match=words):
        jl.fit(*make_data(), **options)
