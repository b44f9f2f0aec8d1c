"""Estimates the time of a fit on the CPU and on a GPU, to place data that is on the host.

The CPU's constants are rounded from docs/benchmarks.md. The GPU's are estimates for an H100.
"""

from typing import NamedTuple

# A pass on the CPU.
_CORE_BYTES_PER_SECOND = 8e9
_MAX_EFFECTIVE_CORES = 12  # More share the same memory bandwidth.
_ROW_COST_IN_VALUES = 30  # For a row's exponential and logarithm.
_LOGIT_COST = 0.15  # Of each further logit, in passes: they share one read of the row.
_SPARSE_ENTRY_BYTES = 24  # The dense bytes that take as long as one sparse entry.
_UNCOMPILED_SLOWDOWN = 3  # NumPy's pass, where JAX has no CPU backend.
# The same pass on a GPU, and what comes before it.
_GPU_SPEEDUP = 100  # Over one core.
_GPU_PASS_LATENCY_SECONDS = 2e-4
_COPY_BYTES_PER_SECOND = 10e9
_COMPILE_SECONDS = 8.0
# The default solver's work, in passes, with its samples and Hessians.
_DENSE_PASS_COUNT, _SPARSE_PASS_COUNT = 5, 40
_TERMS_PER_EXTRA_PASS = 100  # For each this many weights, up to the limit.
_MAX_PASS_COUNT = 60


class Workload(NamedTuple):
    """What a fit does with its rows."""

    model_count: int = 1  # Folds times penalty strengths.
    step_count: int = 0  # Of an optax optimizer.
    batch_size: int | None = None


class DataProfile(NamedTuple):
    row_count: int
    dense_column_count: int
    sparse_entry_count: int
    byte_count: int
    itemsize: int  # Of the arithmetic.
    logit_count: int


class TimeEstimate(NamedTuple):
    cpu_seconds: float
    gpu_seconds: float


def estimate_seconds(
    data: DataProfile, workload: Workload, core_count: int, is_compiled: bool, is_streamed: bool
) -> TimeEstimate:
    """`is_compiled` describes the CPU's pass. `is_streamed` data is copied again for each pass."""
    weight_count = data.dense_column_count * data.logit_count
    solver_pass_count = min(
        (_SPARSE_PASS_COUNT if data.sparse_entry_count else _DENSE_PASS_COUNT)
        + weight_count / _TERMS_PER_EXTRA_PASS,
        _MAX_PASS_COUNT,
    )
    batch_fraction = min((workload.batch_size or data.row_count) / data.row_count, 1)
    pass_count = solver_pass_count + workload.step_count * batch_fraction

    pass_bytes = data.row_count * (data.dense_column_count + _ROW_COST_IN_VALUES) * data.itemsize
    pass_bytes += data.sparse_entry_count * _SPARSE_ENTRY_BYTES
    logit_factor = 1 + _LOGIT_COST * (data.logit_count * workload.model_count - 1)
    core_seconds = pass_count * pass_bytes * logit_factor / _CORE_BYTES_PER_SECOND

    slowdown = 1 if is_compiled else _UNCOMPILED_SLOWDOWN
    copy_seconds = data.byte_count * (pass_count if is_streamed else 1) / _COPY_BYTES_PER_SECOND
    latency_seconds = (solver_pass_count + workload.step_count) * _GPU_PASS_LATENCY_SECONDS
    return TimeEstimate(
        slowdown * core_seconds / min(core_count, _MAX_EFFECTIVE_CORES),
        _COMPILE_SECONDS + copy_seconds + latency_seconds + core_seconds / _GPU_SPEEDUP,
    )
