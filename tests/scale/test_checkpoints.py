import os
from pathlib import Path

import numpy as np
import optax
import pytest
from numpy.testing import assert_array_equal

import jaxlogreg as jl
from jaxlogreg.benchmark import sparse_problems
from jaxlogreg.benchmark.suite import Case
from jaxlogreg.fits import checkpoints
from tests.scale.cases import assert_at_the_minimum, assert_same_model, in_batches, sorted_classes

X, Y = sorted_classes(600, 2)
FILE = Path("fit.checkpoint")


@pytest.fixture
def interrupted(tmp_path, monkeypatch):
    """Gives a function that runs a fit until it has written that many checkpoints."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(checkpoints, "_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(checkpoints, "_WORK_PER_WRITE", 0)

    def fit(n_writes, *data, **options):
        writes = iter(range(n_writes))

        def fsync(_):  # The next one is cut off when it is half done.
            if next(writes, None) is None:
                raise KeyboardInterrupt

        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", fsync)
            with pytest.raises(KeyboardInterrupt):
                jl.fit(*data, checkpoint=FILE, **options)
        assert [*Path().iterdir()] == [FILE]

    return fit


def test_the_default_solver_goes_on_from_where_it_was(interrupted):
    X, y = sparse_problems.generate(Case("text", 22_000, 60_000, entries=8), seed=0)
    interrupted(15, X, y, alpha=0.3)
    model = jl.fit(X, y, alpha=0.3, checkpoint=FILE, resume=True)
    assert not FILE.exists()
    assert_at_the_minimum(model, X, y, alpha=0.3)
    assert model.passes < jl.fit(X, y, alpha=0.3).passes - 5


@pytest.mark.parametrize(
    "options",
    [
        {"optimizer": "adam"},
        {"optimizer": "adam", "batch_size": 64},
        {"optimizer": "adam", "batch_size": 64, "patience": 500},
        {"optimizer": optax.noisy_sgd(0.1, key=0), "batch_size": 64},
    ],
    ids=["whole", "minibatch", "patience", "noisy"],
)
@pytest.mark.parametrize("is_streamed", [False, True])
def test_an_optimizer_goes_on_exactly(options, is_streamed, interrupted, streamed, monkeypatch):
    if is_streamed:
        streamed(30_000)
        monkeypatch.setattr("jaxlogreg.solvers.minibatches._BUFFER_BYTES", 40_000)
    options = options | {"steps": 40 if is_streamed and len(options) == 1 else 800}
    interrupted(3, in_batches(X, Y), **options)
    resumed = jl.fit(in_batches(X, Y), checkpoint=FILE, resume=True, **options)
    expected = jl.fit(in_batches(X, Y), **options)
    assert_array_equal(resumed.params.weights, expected.params.weights)
    assert_array_equal(resumed.loss_history, expected.loss_history)


def test_folds_that_are_done_are_not_fitted_again(interrupted, monkeypatch):
    options = {"alpha": "auto", "alphas": [1, 30]}
    expected = jl.fit(X, Y, **options)
    interrupted(2, X, Y, **options)
    monkeypatch.delattr("jaxlogreg.fits.cross_validation.fit_folds")
    assert_same_model(jl.fit(X, Y, checkpoint=FILE, resume=True, **options), expected)


def test_a_checkpoint_serves_with_another_budget(interrupted, streamed):
    interrupted(2, in_batches(X, Y))
    streamed()
    assert_same_model(jl.fit(in_batches(X, Y), checkpoint=FILE, resume=True), jl.fit(X, Y))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"alpha": 2}, "other settings: alpha was 1.0"),
        ({"steps": 999}, "other settings: steps"),
        ({"optimizer": optax.adam(0.02)}, "another optimizer"),
        ({"X": np.where(X[7, 2] == X, X + 1e-3, X)}, "other data"),
        ({"X": X * 2}, "other data"),
        ({"y": np.append(Y[:-1], 0)}, "other data"),
        ({"y": Y + 1}, "other data"),
    ],
    ids=range(7),
)
def test_a_checkpoint_of_another_fit_is_refused_and_kept(change, message, interrupted):
    interrupted(2, X, Y, optimizer=optax.adam(0.01))
    same = {"X": X, "y": Y, "optimizer": optax.adam(0.01), "checkpoint": FILE, "resume": True}
    with pytest.raises(ValueError, match=message):
        jl.fit(**same | change)
    assert FILE.exists()


def test_files_that_are_no_checkpoint(interrupted):
    assert jl.fit(X, Y, checkpoint=FILE, resume=True).converged
    interrupted(1, X, Y)
    FILE.write_bytes(FILE.read_bytes()[:-40])
    with pytest.raises(ValueError, match="damaged"):
        jl.fit(X, Y, checkpoint=FILE, resume=True)
    with pytest.warns(jl.DataWarning, match="Starting afresh"):
        jl.fit(X, Y, checkpoint=FILE)
    FILE.write_text("my notes")
    with pytest.raises(ValueError, match="would be overwritten"):
        jl.fit(X, Y, checkpoint=FILE)
    assert FILE.read_text() == "my notes"
