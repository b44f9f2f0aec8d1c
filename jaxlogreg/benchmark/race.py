"""Times one case: our fit at its defaults, beside the fastest peer."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from scipy.sparse import csr_matrix, issparse

from jaxlogreg.benchmark import gauges, problems, sparse_problems
from jaxlogreg.benchmark.contest import SAME_ANSWER, Gap, contestant, judge
from jaxlogreg.benchmark.suite import BenchOptions, Case
from jaxlogreg.benchmark.workers import Seat
from jaxlogreg.data.cost_model import Workload
from jaxlogreg.fits.array_batches import dataset_of
from jaxlogreg.fits.dataset import Dataset
from jaxlogreg.inputs.svmlight import holds_svmlight
from jaxlogreg.models.coefficients import as_params
from jaxlogreg.options import FitOptions, ScaleOptions
from jaxlogreg.resources import devices
from jaxlogreg.resources.parts import even_slices
from jaxlogreg.resources.workspace import Workspace
from jaxlogreg.rows.scaling import Scaling
from jaxlogreg.solvers.computations import loss_and_gradient

_CALLS = 5  # Of a pass, for each timing.
_CALLS_ALONE = 3  # Of a fit, for each timing, where no peer has to take its turn.


def race(case: Case, options: BenchOptions, seat: Seat) -> dict[str, Any]:
    """Call this in a new process, so that the first fit compiles everything."""
    settings = _settings(case, seat)
    with Workspace.opened(ScaleOptions.from_mapping(settings)):  # The processes meet.
        chosen = devices.choose_devices(case.device, case.devices, 1)
    X, y = _data(case, options, seat.rank, seat.processes)
    data, transfer_seconds = _sent(X, y, chosen, seat)
    if isinstance(data[0], jax.Array):  # It is used where it is.
        settings = {}
    ours, answers = partial(contestant(case), *data, **settings), []

    resident = gauges.reset_peak_memory()
    with gauges.compile_times() as compiling:
        first_seconds = gauges.seconds(lambda: answers.append(ours()))
    peak, (coefficients, passes) = gauges.peak_memory(), answers[0]
    device_peak = (chosen[0].memory_stats() or {}).get("peak_bytes_in_use")
    pass_seconds = _pass_seconds(data, coefficients[0], settings, options.repeats)
    gpu_figures = _measure_gpu_passes(data, coefficients[0], options.repeats)
    peers = {}
    if case.peers:  # They race one process, which has all the rows.
        gap = judge(case, X, y, coefficients)
        peers = _peers(case, options, (X, y), data, gap)
    times, peer_times = _in_turns(ours, peers, options.repeats)
    if seat.rank > 0:
        return {}
    if not case.peers:
        X, y = _data(case, options) if seat.processes > 1 else (X, y)
        gap = judge(case, X, y, coefficients)

    n_bytes = X.data.nbytes + X.indices.nbytes if issparse(X) else X.nbytes
    weights, steady = as_params(coefficients[0], True).weights.astype(X.dtype), median(times)
    product_seconds = gauges.seconds(lambda: X @ weights, _CALLS)
    return {
        "problem": _described(case, X, y),
        "rows": X.shape[0],
        "columns": X.shape[1],
        "bytes": n_bytes,
        "seconds": steady,
        "times": times,
        "spread": (max(times) - min(times)) / steady,
        "first_seconds": first_seconds,
        "compile_seconds": sum(compiling),
        "transfer_seconds": transfer_seconds,
        "passes": passes,
        "pass_seconds": pass_seconds,
        "pass_ratio": pass_seconds / product_seconds,
        "rows_per_second": X.shape[0] / steady,
        "bytes_per_second": n_bytes / pass_seconds,
        **gpu_figures,
        "read_fraction": (read_seconds := gpu_figures["read_seconds"])
        and read_seconds / pass_seconds,
        "peak_bytes": peak,
        "device_peak_bytes": device_peak,
        "extra_memory": resident and (peak - resident) * seat.processes / n_bytes,
        "gap": (found := gap(coefficients)),
        "reached": found <= SAME_ANSWER,
    } | _against(peer_times, times, first_seconds)


def _settings(case: Case, seat: Seat) -> dict[str, Any]:
    settings = {"device": case.device} | ({} if case.folds else {"devices": case.devices})
    if seat.processes == 1:
        return settings
    team = {"coordinator": seat.coordinator, "processes": seat.processes, "process_id": seat.rank}
    return settings | team


def _data(case: Case, options: BenchOptions, rank: int = 0, size: int = 1) -> tuple[Any, Any]:
    """One process's share of the rows."""
    if case.file is None and case.kind not in sparse_problems.KINDS:
        X, y = problems.generate(case, options.seed, even_slices(case.rows, size)[rank])
    else:
        if case.file is None:
            X, y = sparse_problems.generate(case, options.seed)
        else:
            path = Path(options.data_folder, case.file)
            X, y = (sparse_problems if holds_svmlight(path) else problems).read(case, path)
        if size > 1:
            X, y = (each[even_slices(len(y), size)[rank]].copy() for each in (X, y))
    X = csr_matrix(X) if case.sparse else X
    return np.asfortranarray(X) if case.order == "F" and not issparse(X) else X, y


def _sent(X: Any, y: Any, chosen: list[jax.Device], seat: Seat) -> tuple[Any, float | None]:
    """The data as each fit gets it, and the time to send it. None leaves that to each fit."""
    if devices.is_host(chosen[0]) and len(chosen) == 1:
        return (X, y), 0.0
    if issparse(X) or seat.processes > 1 or len(y) % len(chosen):
        return (X, y), None
    place, sent = NamedSharding(Mesh(np.array(chosen), "rows"), PartitionSpec("rows")), []
    with jax.enable_x64(True):
        jax.device_put(y[: len(chosen)], place).block_until_ready()  # The devices start up.
        arrays = X, y.astype(np.int16 if y.max() > 1 else np.int8)
        seconds = gauges.seconds(
            lambda: sent.extend(jax.block_until_ready(jax.device_put(arrays, place)))
        )
    return sent, seconds


def _measure_gpu_passes(data: Any, fit: np.ndarray, repeats: int) -> dict[str, Any]:
    """Time a plain read of X, and the pass by XLA and by the kernel, where each can run."""
    read_seconds = xla_seconds = kernel_seconds = None
    if isinstance(X := data[0], jax.Array) and not devices.is_host(X.addressable_shards[0].device):
        read_seconds = gauges.measure_read_seconds(X)
        xla_seconds = _pass_seconds(data, fit, {"implementation": "xla"}, repeats)
        with suppress(ValueError):  # The kernel is unavailable, and the log says why.
            if len(fit) == 1:
                kernel_seconds = _pass_seconds(data, fit, {"implementation": "pallas"}, repeats)
    return {
        "read_seconds": read_seconds,
        "read_bytes_per_second": read_seconds and X.nbytes / read_seconds,
        "xla_pass_seconds": xla_seconds,
        "kernel_pass_seconds": kernel_seconds,
        "kernel_speedup": kernel_seconds and xla_seconds and xla_seconds / kernel_seconds,
    }


def _pass_seconds(data: Any, fit: np.ndarray, settings: dict[str, Any], repeats: int) -> float:
    X, y = data
    params, options = as_params(fit, has_intercept=True), FitOptions.from_mapping(settings)

    def timed(dataset: Dataset) -> float:
        with dataset.posed(options, 1.0) as problem:
            rows = problem.rows
            if not devices.is_host(rows.device):  # A fit's pass centers the columns.
                rows = rows.scaled(Scaling.identity(rows.n_columns))
            one_pass = partial(rows.sum, loss_and_gradient, params, hot=True)
            one_pass()
            return gauges.seconds(one_pass, _CALLS * repeats)

    with Workspace.opened(ScaleOptions.from_mapping(settings)) as workspace:
        return dataset_of(X, y, options, workspace).on_devices(options, timed, Workload())


def _peers(
    case: Case, options: BenchOptions, on_host: Any, sent: Any, gap: Gap
) -> dict[str, Callable[[], Any]]:
    """From the name of each to its fit."""
    from jaxlogreg.benchmark import device_peers, peers  # They import scikit-learn.

    wants_gpu = case.device != "cpu" if options.gpu_peers is None else options.gpu_peers
    if wants_gpu and (candidates := device_peers.candidates(on_host[0], on_host[1], case)):
        with jax.enable_x64(True):
            X, y = jax.device_put(tuple(sent), devices.choose_device(case.device))
    else:
        (X, y), candidates = on_host, peers.candidates(on_host[0], on_host[1], case)
    fastest = peers.fastest_peers(candidates, X, y, gap, options.peer_limit)
    return {peer.name: partial(peer.fit, X, y) for peer in fastest}


def _in_turns(
    ours: Callable[[], Any], peers: dict[str, Callable[[], Any]], repeats: int
) -> tuple[list[float], dict[str, list[float]]]:
    fits = [ours, *peers.values()]
    calls = 1 if peers else _CALLS_ALONE
    turns = [[gauges.seconds(fit, calls, bool(peers)) for fit in fits] for _ in range(repeats)]
    own, *others = np.transpose(turns).tolist()
    return own, dict(zip(peers, others, strict=True))


def _against(peers: dict[str, list[float]], ours: list[float], first: float) -> dict[str, Any]:
    ratios = {name: float(np.median(np.divide(times, ours))) for name, times in peers.items()}
    fastest = min(ratios, key=ratios.__getitem__, default=None)
    of_sklearn = (ratio for name, ratio in ratios.items() if name.startswith("scikit-learn"))
    return {
        "peer": fastest,
        "peer_seconds": fastest and median(peers[fastest]),
        "ratio": fastest and ratios[fastest],
        "first_ratio": fastest and median(peers[fastest]) / first,
        "sklearn_ratio": next(of_sklearn, None),
    }


def _described(case: Case, X: Any, y: np.ndarray) -> str:
    remarks = {
        f"{getattr(X, 'nnz', 0):,} entries": issparse(X),
        "TF-IDF": case.tfidf,
        "no intercept": not case.intercept,
        "Fortran": case.order == "F",
        f"{y.max() + 1} classes": y.max() > 1,
        f"alpha {case.alpha:g}": case.alpha != 1,
        f"l1_ratio {case.l1_ratio:g}": case.l1_ratio,
        f"{case.folds} folds": case.folds,
    }
    notes = [X.dtype.name, *(remark for remark, applies in remarks.items() if applies)]
    return ", ".join([case.name, f"{X.shape[0]:,} x {X.shape[1]}", *notes])
