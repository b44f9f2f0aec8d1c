"""The distribution of a matrix over a GPU's threads, for the kernel in `gpu.py`."""

import math
from typing import NamedTuple

import numpy as np

WARP_SIZE, THREAD_COUNT = 32, 128
_LANE_COUNTS = (1, 2, 4, 8, 16, 32, 64)  # Mosaic GPU does not lower a tile of one row.
_MAX_VECTOR_BYTES = 16  # The widest load, and the widest vector that warps can reduce.
_SECTOR_BYTES = 32  # The unit of a transfer from global memory.
_TARGET_ROW_BYTES = 64  # Of one row in one thread. With fewer, the row terms dominate the time.
_MAX_ROW_BYTES = 192  # With more, registers spill.
_BYTES_IN_FLIGHT = 128  # For each thread, to hide the latency of global memory.
_MAX_UNROLL = 4
_PROGRAM_COUNT = 132 * 16  # Several waves on the 132 multiprocessors of an H100.


class Tiling(NamedTuple):
    lane_count: int  # Threads that share one row.
    vector_size: int  # Adjacent values in one load.
    unroll: int  # Tiles of rows that are loaded before the first is used.
    program_count: int

    @property
    def tile_shape(self) -> tuple[int, int]:
        return THREAD_COUNT // self.lane_count, self.lane_count * self.vector_size

    @property
    def step_row_count(self) -> int:
        return self.tile_shape[0] * self.unroll


def get_max_column_count(dtype: np.dtype) -> int:
    """Return the widest row that fits in registers when the arithmetic is in `dtype`."""
    return _LANE_COUNTS[-1] * _MAX_ROW_BYTES // dtype.itemsize


def select_tiling(column_count: int, storage_dtype: np.dtype, dtype: np.dtype) -> Tiling:
    """Return the tiling with the fewest lanes that coalesces loads and leaves registers free."""
    vector_size = math.gcd(column_count, _MAX_VECTOR_BYTES // dtype.itemsize)
    min_tile_width = min(_SECTOR_BYTES // storage_dtype.itemsize, column_count / 4)
    for lane_count in (count for count in _LANE_COUNTS if count * vector_size <= column_count):
        tile_width = lane_count * vector_size
        row_bytes = -(-column_count // tile_width) * vector_size * dtype.itemsize
        # Beyond one warp, each row's sum needs shared memory and barriers.
        max_row_bytes = _TARGET_ROW_BYTES * (2 if lane_count == WARP_SIZE else 1)
        if tile_width >= min_tile_width and row_bytes <= max_row_bytes:
            break
    unroll = min(max(_BYTES_IN_FLIGHT // row_bytes, 1), _MAX_UNROLL)
    return Tiling(lane_count, vector_size, unroll, _PROGRAM_COUNT)
