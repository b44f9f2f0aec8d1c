"""The memory traffic of the programs that a fit runs, compiled for an H100.

Each test fits on the CPU as a stand-in, and compiles the recorded programs for more rows.
"""

import re
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxlogreg as jl
from jaxlogreg.benchmark import problems
from jaxlogreg.benchmark.suite import Case
from jaxlogreg.data.kernels import loss_and_grad
from jaxlogreg.data.kernels.binary import BinaryData
from jaxlogreg.data.kernels.dispatch import compute_packed_sums
from jaxlogreg.data.matrices.scaled import ScaledMatrix
from jaxlogreg.rows import accelerator
from jaxlogreg.solvers import optax_steps
from tests.offline_gpu import compile_for_h100, count_traffic_bytes, require_compiler

pytestmark = pytest.mark.offline_gpu
ROW_COUNT = 40_003
LARGE_ROW_COUNT = 20_000_003


@pytest.fixture(autouse=True)
def compiler(monkeypatch):
    require_compiler()
    monkeypatch.setenv("MOSAIC_GPU_DUMP_PTXAS", "1")


@pytest.fixture
def recorder(programs, monkeypatch):
    monkeypatch.setattr("jaxlogreg.resources.devices.is_host", lambda _: False)
    monkeypatch.setattr("jaxlogreg.data.matrices.scaled._MIN_DEFERRED_VALUE_COUNT", ROW_COUNT)
    return programs


def generate_data(column_count, **case):
    X, y = problems.generate(Case("raw units", ROW_COUNT, column_count, **case), seed=0)
    with jax.enable_x64(True):
        return jax.device_put((X, y))


def enlarge(args, row_count=ROW_COUNT, block_row_count=LARGE_ROW_COUNT, is_gram=False):
    """Return abstract arguments with LARGE_ROW_COUNT rows, of which a block is selected."""

    def enlarge_node(node):
        if isinstance(node, ScaledMatrix):
            start = None if block_row_count == LARGE_ROW_COUNT else jnp.int32(0)
            values = enlarge(node.values, row_count)
            return replace(node, values=values, start=start, row_count=block_row_count)
        if getattr(node, "shape", ())[:1] != (row_count,):
            return node
        size = block_row_count if is_gram else LARGE_ROW_COUNT
        return jax.ShapeDtypeStruct((size, *node.shape[1:]), node.dtype)

    return jax.tree.map(enlarge_node, args, is_leaf=lambda node: isinstance(node, ScaledMatrix))


def list_full_calls(recorder, *names):
    calls = [call for call in recorder.list_distinct_calls() if len(call.features) == ROW_COUNT]
    assert {call.name for call in calls} >= set(names)
    return [call for call in calls if call.name in names]


def compute_traffic(compiled, features, call_count=1):
    """Return the traffic in multiples of the enlarged features, and print it for pytest's -rP."""
    traffic = call_count * count_traffic_bytes(compiled) / (LARGE_ROW_COUNT * features[0].nbytes)
    print(f"Traffic for {features.shape[1]} {features.dtype} columns: {traffic:.3f}")
    return traffic


def compile_block(call, class_count=None):
    """Compile the block that a pass over LARGE_ROW_COUNT rows would take. Also return its size."""
    features = np.broadcast_to(np.float32(0), (LARGE_ROW_COUNT, call.features.shape[1]))
    source = accelerator.AcceleratorRows(
        features, None, dtype=call.matrix.dtype, device=None, n_classes=class_count
    )
    size = source._select_block_size(call.args[-1] if call.name != "gram" else ())
    args = enlarge(call.args, block_row_count=size, is_gram=call.name == "gram")
    args = args if call.name == "gram" else (*args[:2], jnp.int32(0), args[3])
    return compile_for_h100(call.function, *args), size


def assert_no_spill(capfd):
    spills = re.findall(r"(\d+) bytes spill (?:stores|loads)", "".join(capfd.readouterr()))
    assert spills
    assert set(spills) == {"0"}


def test_the_counter_sees_a_copy_and_a_loop():
    X = jax.ShapeDtypeStruct((1 << 20, 64), np.float32)

    def sum_twice(X):
        return jax.lax.fori_loop(0, 2, lambda _, total: (X * total).sum(), np.float32(1))

    for function, expected in [(jnp.sum, 1), (jnp.sin, 2), (sum_twice, 2)]:
        traffic = count_traffic_bytes(compile_for_h100(jax.jit(function), X)) / (X.size * 4)
        assert traffic == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(
    ("column_count", "dtype", "is_weighted"),
    [
        (32, "float32", False),
        (32, "float32", True),
        (83, "float64", False),
        (128, "float32", False),
    ],
)
def test_binary_fit_by_the_kernel(column_count, dtype, is_weighted, recorder, capfd):
    X, y = generate_data(column_count, dtype=dtype)
    values = np.random.default_rng(0).random(ROW_COUNT)
    jl.fit(X, y, **({"sample_weight": values, "offset": values} if is_weighted else {}))
    for call in list_full_calls(recorder, "xla"):
        compiled = compile_for_h100(call.function, *enlarge(call.args[:2]), "pallas")
        assert_no_spill(capfd)
        assert compute_traffic(compiled, X) <= 1.1


@pytest.mark.parametrize(
    ("column_count", "storage_dtype", "dtype"),
    [
        *((count, "float32", "float32") for count in (1, 7, 33, 300, 1023, 1024, 2050, 3072)),
        *((count, "float64", "float64") for count in (1, 32, 512, 1024, 1536)),
        (64, "bfloat16", "float32"),
        (1024, "float16", "float32"),
        (100, "float32", "float64"),
    ],
)
def test_kernel_does_not_spill(column_count, storage_dtype, dtype, capfd):
    features = jax.ShapeDtypeStruct((5_000_003, column_count), jnp.dtype(storage_dtype))
    labels = jax.ShapeDtypeStruct(features.shape[:1], bool)
    by_row, by_column, coefficients = (
        jax.ShapeDtypeStruct((size,), dtype) for size in (*features.shape, column_count + 1)
    )
    data = BinaryData(features, labels, by_row, by_row, by_column, by_column)
    compiled = compile_for_h100(compute_packed_sums, data, coefficients, "pallas")
    assert_no_spill(capfd)
    if column_count >= 32:
        assert count_traffic_bytes(compiled) <= 1.1 * features.size * features.dtype.itemsize


@pytest.mark.parametrize(("column_count", "limit"), [(32, 2.15), (48, 2.1), (128, 2.1)])
def test_binary_fit_by_xla(column_count, limit, recorder):
    """XLA stores each row's logit and residual: with its label, 17 bytes beside two reads."""
    X, y = generate_data(column_count)
    jl.fit(X, y)
    for call in list_full_calls(recorder, "xla"):
        assert compute_traffic(compile_for_h100(call.function, *enlarge(call.args)), X) <= limit


def test_ten_classes(recorder):
    X, y = generate_data(128, classes=10)
    with pytest.warns(jl.ConvergenceWarning):
        jl.fit(X, y, max_passes=1)
    (call,) = list_full_calls(recorder, "loss_and_gradient")
    compiled, size = compile_block(call, class_count=10)
    assert compute_traffic(compiled, X, call_count=-(-LARGE_ROW_COUNT // size)) <= 2.4


def test_predictions(recorder):
    X, y = generate_data(32)
    model, estimator = jl.fit(X, y), jl.LogisticRegression().fit(X, y)
    for predict in (model.predict_proba, model.decision_function, estimator.predict_log_proba):
        recorder.calls.clear()
        predict(X)
        (call,) = recorder.calls
        assert compute_traffic(compile_for_h100(call.function, *enlarge(call.args)), X) <= 1.1
    params = jl.Params(jnp.zeros(32), jnp.zeros(()))
    assert compute_traffic(compile_for_h100(jl.predict_proba, params, enlarge(X)), X) <= 1.1


def test_predictions_of_ten_classes_add_only_their_result(recorder):
    X, y = generate_data(128, classes=10)
    model = jl.fit(X[:200], y[:200])
    recorder.calls.clear()
    model.predict_proba(X)
    (call,) = recorder.calls
    compiled, size = compile_block(call, class_count=10)
    result_fraction = 10 * 8 / X[0].nbytes
    assert compute_traffic(compiled, X, -(-LARGE_ROW_COUNT // size)) <= 1.01 + result_fraction


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ({"alpha": 0, "robust": True}, ["hessian", "score_products", "gram"]),
        ({"alpha": "auto", "alphas": [1, 9], "cv": 2}, ["together", "_sum_weight_and_losses"]),
    ],
    ids=["Hessians", "folds"],
)
def test_other_passes_store_no_copy(options, names, recorder):
    """With few models, the logits are small, and a copy would dominate the temporary memory."""
    X, y = generate_data(64)
    jl.fit(X, y, **options)
    for call in list_full_calls(recorder, *names):
        compiled, size = compile_block(call)
        assert compiled.memory_analysis().temp_size_in_bytes < 0.5 * size * X[0].nbytes, call.name


def test_optax_runs_and_pure_functions_read_once(recorder, monkeypatch):
    X, y = generate_data(64)
    loops, run_steps, sgd = [], optax_steps.steps_on, optax.sgd(1e-9)
    monkeypatch.setattr(
        optax_steps, "steps_on", lambda *args: loops.append(args) or run_steps(*args)
    )
    with pytest.warns(jl.ConvergenceWarning):
        jl.fit(X, y, optimizer=sgd, steps=1)
    optimizer, iterate, data, *rest = enlarge(loops[0])
    args = optimizer, iterate, replace(data, implementation="pallas"), *rest
    assert compute_traffic(compile_for_h100(run_steps, *args), X) <= 1.1  # Of one step.

    monkeypatch.setattr(loss_and_grad, "select_implementation", lambda *_: "pallas")
    monkeypatch.setattr(jax, "device_count", lambda: 1)
    params, rows = jl.Params(jnp.zeros(64), jnp.zeros(())), enlarge((X, y))
    assert compute_traffic(compile_for_h100(jl.compute_loss_and_grad, params, *rows), X) <= 1.1
    compiled = compile_for_h100(jl.update, params, sgd.init(params), *rows, sgd)
    assert compute_traffic(compiled, X) <= 1.1


@pytest.mark.parametrize(
    ("name", "target"), [("higgs.train.gz", 0), ("give-me-some-credit.csv.gz", "SeriousDlqin2yrs")]
)
def test_real_tables(name, target, real_file, recorder, capfd):
    row_count = jl.fit(real_file(f"tables/{name}"), target=target).n_rows
    calls = [call for call in recorder.list_distinct_calls() if call.name == "xla"]
    assert row_count in [len(call.features) for call in calls]
    for call in calls:
        args = enlarge(call.args[:2], len(call.features))
        compiled = compile_for_h100(call.function, *args, "pallas")
        assert_no_spill(capfd)
        if len(call.features) == row_count:
            assert compute_traffic(compiled, call.features) <= 1.1
