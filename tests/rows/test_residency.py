"""In a fit of device arrays, the arrays with an entry for each row stay on the device."""

import sys

import jax
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import jaxlogreg as jl
from jaxlogreg.inputs.splitting import class_counts, folds_of
from jaxlogreg.rows.block import Block
from jaxlogreg.rows.host import HostRows
from jaxlogreg.rows.placement import Wish, on_devices
from jaxlogreg.solvers import sampling
from tests.oracle import Objective, make_classes, make_data
from tests.programs import PLATFORMS, record_transfers

ROW_COUNT = 60_000
RNG = np.random.default_rng(0)
WEIGHTS, OFFSETS = RNG.integers(4, size=ROW_COUNT).astype(np.float32), RNG.random(ROW_COUNT)


@pytest.fixture(params=PLATFORMS)
def send(request):
    if request.param == "cpu":
        request.getfixturevalue("as_accelerator")

    def send(tree):
        with jax.enable_x64(True):
            return jax.device_put(tree, jax.devices(request.param)[0])

    return send


def get_max_length(shapes):
    return max(size for shape in shapes for size in shape)


@pytest.mark.skipif(sys.version_info < (3, 12), reason="the buffer protocol cannot be intercepted")
@pytest.mark.parametrize(
    "convert", [np.asarray, np.isfinite, jax.device_get, lambda array: array.tolist()]
)
def test_the_recorder_sees_each_conversion(convert):
    array = jax.device_put(np.ones(7, np.float32))
    with record_transfers() as (fetched, _):
        convert(array)
    assert (7,) in fetched


@pytest.mark.parametrize(
    ("kind", "arrays", "options"),
    [
        ("binary", {}, {}),
        ("rare", {}, {}),
        ("rare", {"sample_weight": WEIGHTS, "offset": OFFSETS}, {"class_weight": "balanced"}),
        ("proportions", {"sample_weight": WEIGHTS}, {}),
        ("classes", {"sample_weight": WEIGHTS}, {}),
        ("binary", {"sample_weight": WEIGHTS}, {"alpha": "auto", "alphas": [1, 1e4], "cv": 2}),
        ("sparse column", {"cluster": np.arange(ROW_COUNT) // 2}, {"alpha": 0}),
        ("binary", {}, {"optimizer": "adam", "steps": 5}),
    ],
    ids=lambda value: value if isinstance(value, str) else "+".join(value),
)
def test_fit_transfers_no_row_array(kind, arrays, options, send):
    X, y = make_data(ROW_COUNT, 4, bias=-5 if kind == "rare" else 0.3)
    y = make_classes(ROW_COUNT, 4, 3)[1] + 5 if kind == "classes" else y
    y = (y + OFFSETS) / 2 if kind == "proportions" else y
    X[40:, 3] *= kind != "sparse column"  # The check for separation then needs passes.
    data, resident = send((X, y)), send(arrays)
    with record_transfers() as (fetched, sent):
        model = jl.fit(*data, **resident, **options)
    assert get_max_length(fetched) <= ROW_COUNT / 4
    assert get_max_length(sent) <= ROW_COUNT / 2 + 4  # One byte for each run of folds.
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("jaxlogreg.resources.devices.is_host", lambda device: True)
        expected = jl.fit(X, y, device="cpu", tol=1e-12, **arrays, **options)
    assert (model.classes.tolist(), model.alpha) == (expected.classes.tolist(), expected.alpha)
    assert_allclose(model.params.weights, expected.params.weights, atol=1e-3)
    if model.validation is not None:
        assert_allclose(model.validation.log_losses, expected.validation.log_losses, rtol=1e-5)
    if "cluster" in arrays:
        assert model.inference.n_clusters == ROW_COUNT // 2
        actual, reference = (each.standard_errors.values() for each in (model, expected))
        assert_allclose([*actual], [*reference], rtol=1e-5)


def test_estimator_and_path_transfer_no_row_array(send):
    X, y = make_data(ROW_COUNT, 4)
    data = send((X, y.astype(np.float32)))
    with record_transfers() as (fetched, sent):
        estimator = jl.LogisticRegression().fit(*data)
        model, _ = jl.fit_path(*data, alphas=[1, 100])
    assert get_max_length(fetched + sent) <= ROW_COUNT / 4
    assert Objective(model, X, y).violation(model.params) < 1e-4
    assert_allclose(estimator.coef_[0], model.params.weights, atol=1e-3)


@pytest.mark.parametrize("is_sparse", [False, True])
def test_host_arrays_are_sent_once(is_sparse, send):
    X, y = make_data(ROW_COUNT, 4)
    (device,) = send(0.0).devices()
    options = {"sample_weight": WEIGHTS, "offset": OFFSETS, "class_weight": "balanced"}
    with record_transfers() as (fetched, sent):
        jl.fit(sp.csr_array(X) if is_sparse else X, y, device=device, alpha=0, **options)
    long_shapes = [shape for shape in sent if shape and shape[0] >= ROW_COUNT]
    assert len(long_shapes) == 4 + 3 * is_sparse  # A sparse matrix has values, rows and columns.
    assert get_max_length(fetched) <= ROW_COUNT / 4


@pytest.mark.parametrize("weights", [None, np.r_[np.float32(1e6), WEIGHTS[1:]], 1.0 * WEIGHTS])
@pytest.mark.parametrize("class_count", [None, 3])
def test_samples_and_folds_equal_the_hosts(weights, class_count, send, double):
    labels = np.digitize(OFFSETS, [0.01, 0.5]).astype(np.int32) if class_count else OFFSETS < 0.01
    weights = None if weights is None else weights.astype(np.float64)
    host = HostRows.of(Block(np.zeros((ROW_COUNT, 1)), labels, weights), n_classes=class_count)
    (device,) = send(0.0).devices()
    resident = on_devices(host, Wish(device), False, lambda rows: rows)
    assert isinstance(resident.labels, jax.Array)
    actual, expected = (
        sampling.blind(rows, 1000, np.random.default_rng(1)) for rows in (resident, host)
    )
    assert_array_equal(actual.indices, expected.indices)
    assert_allclose(actual.weights, expected.weights)
    totals = class_counts(labels, class_count or 2, weights)
    folds = [folds_of(rows.labels, 0, totals, 5, 1, rows.weights) for rows in (resident, host)]
    assert_array_equal(*folds)


@pytest.mark.parametrize("labels", [(-1, 1), (0.5, 2.5), (False, True), (7, 2**40)], ids=str)
def test_device_labels_keep_their_values(labels, send):
    X, indices = make_data(300)
    y = np.array(labels)[indices]
    for positive in labels:
        model = jl.fit(*send((X, y[:, None])), positive=positive)
        assert model.positive == positive
        assert Objective(model, X, 1.0 * (y == positive)).violation(model.params) < 1e-9


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"y": [1.0, 1, 1, 1]}, "only one class"),
        ({"y": [0, 1, np.nan, 1]}, "no label in row 2"),
        ({"y": [0, 1, np.inf, 1]}, "no label in row 2"),
        ({"y": [0, 1.5, 2.5, 1]}, "looks continuous"),
        ({"y": [0, 1, 1]}, "X has 4 rows, but y has 3"),
        ({"y": [0, 1, 1, 1], "sample_weight": [0, 1, 1, 1]}, "only one class"),
        ({"sample_weight": [1, 1, -1, 1]}, "negative in row 2"),
        ({"sample_weight": [1, np.nan, 1, 1]}, "NaN or infinite in row 1"),
        ({"sample_weight": [0, 0, 0, 0]}, "Every weight is zero"),
        ({"offset": [0, 0, 0, -np.inf]}, "NaN or infinite in row 3"),
        ({"offset": [[0, 0]] * 4}, r"offset has shape \(4, 2\)"),
    ],
)
def test_invalid_device_arrays_get_the_hosts_errors(arrays, message, send):
    arrays = {"X": [[1.0], [2], [3], [4]], "y": [0, 1, 0, 1]} | arrays
    with pytest.raises(ValueError, match=message):
        jl.fit(**send({name: np.array(values) for name, values in arrays.items()}))
