import jax
import numpy as np
import pytest
import scipy.sparse as sp
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from numpy.testing import assert_allclose

import jaxlogreg as jl
from jaxlogreg.rows.block import Block
from jaxlogreg.rows.placement import rows_of
from tests.oracle import assert_optimal, make_data, sklearn_fit
from tests.scale.cases import OPTIONS, assert_same_model, in_batches, sorted_classes
from tests.tables.sample import FRAME, assert_is_the_clean_model

X, Y = sorted_classes(600, 2, n_columns=6)


@pytest.fixture
def busy(as_accelerator, programs):
    """From each device to the most rows that it has summed at once."""
    found = {}

    def count_rows(call):
        (device,) = call.features.devices()
        found[device.id] = max(found.get(device.id, 0), len(call.features))

    programs.before_call = count_rows
    return found


def sharded(array, *axes):
    mesh = Mesh(np.reshape(jax.devices("cpu"), (2, 2)), ("a", "b"))
    with jax.enable_x64(True):
        return jax.device_put(array, NamedSharding(mesh, PartitionSpec(*axes)))


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_every_option_gives_the_fit_on_one_device(options):
    assert_same_model(jl.fit(X, Y, devices=4, **options), jl.fit(X, Y, **options))


@pytest.mark.parametrize("count", [1, 2, 4])
def test_each_device_sums_its_own_share(count, busy):
    X, y = make_data(60_000)
    assert_optimal(jl.fit(X, y, devices=count), X, y)
    assert busy == dict.fromkeys(range(count), 60_000 // count)


def test_large_data_takes_every_accelerator_by_default(busy, monkeypatch):
    monkeypatch.setattr("jaxlogreg.rows.placement._BUSY_BYTES", 1000)
    model = jl.fit(sp.csr_array(X), Y)
    assert_allclose(model.params.weights, sklearn_fit(X, Y).coef_[0], atol=1e-9)
    assert busy == dict.fromkeys(range(4), 150)


@pytest.mark.parametrize("axes", [(("a", "b"),), ("a",), ("a", "b"), ()], ids=str)
@pytest.mark.parametrize("path", ["host", "accelerator"])
def test_sharded_arrays(axes, path, request):
    if path == "accelerator":
        request.getfixturevalue("as_accelerator")
    model = jl.fit(sharded(X, *axes), sharded(Y, *axes[:1]))
    peer = sklearn_fit(X, Y)
    assert_allclose(model.predict_proba(sharded(X, *axes)), peer.predict_proba(X)[:, 1], atol=1e-9)


def test_shards_are_used_in_place(as_accelerator):
    array = sharded(X, ("a", "b"))
    found = rows_of(Block(array, Y == 1)).each(lambda part: part.features.unsafe_buffer_pointer())
    assert found == [shard.data.unsafe_buffer_pointer() for shard in array.addressable_shards]


def test_the_estimators_take_sharded_arrays():
    found, expected = (
        jl.LogisticRegressionCV(alphas=[1, 100]).fit(each, Y) for each in (sharded(X, "a"), X)
    )
    assert_allclose(found.scores_, expected.scores_)


def test_rows_that_do_not_fit_the_device_are_streamed_to_it(busy, monkeypatch):
    X, y = make_data(60_000)
    monkeypatch.setattr("jaxlogreg.resources.devices.free_bytes", lambda _: 1_000_000)
    assert_optimal(jl.fit(X, y), X, y)
    assert busy[0] < 20_000


def test_the_cache_is_streamed_to_several_devices(busy, streamed):
    streamed(20_000)
    assert_is_the_clean_model(jl.fit(FRAME, target="churn", devices=2))
    assert_same_model(jl.fit(in_batches(X, Y), devices=2), jl.fit(X, Y))
    assert set(busy) == {0, 1}


def test_more_devices_than_there_are():
    with pytest.raises(ValueError, match="devices is 5, but JAX finds 4"):
        jl.fit(X, Y, devices=5, device="cpu")
