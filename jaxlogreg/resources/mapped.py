"""A user's memory-mapped arrays, whose pages would otherwise pile up in the process."""

import mmap
import weakref
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

_HUGE_PAGE = 2 << 20


def memmap_of(array: Any) -> np.memmap | None:
    """The map that `array` is a view of, unless it is private: its pages may then hold changes."""
    while isinstance(array, np.ndarray):
        if isinstance(array, np.memmap) and isinstance(array.base, mmap.mmap):
            return None if array.mode == "c" else array
        array = array.base
    return None


def on_loan(array: np.ndarray) -> np.ndarray:
    """A view. If it is of a map, its pages leave the process once nothing refers to it."""
    owner = memmap_of(array)
    if owner is None or array.size == 0 or not hasattr(mmap, "MADV_DONTNEED"):
        return array
    mapping: Any = owner.base
    origin = np.frombuffer(mapping, np.uint8).ctypes.data
    start, end = (address - origin for address in byte_bounds(array))
    # The kernel maps the neighbours of a page too, up to a huge page's worth.
    start, end = max(start - start % mmap.PAGESIZE - _HUGE_PAGE, 0), end + _HUGE_PAGE
    view = np.lib.stride_tricks.as_strided(array, writeable=False)  # Its own views keep it alive.
    weakref.finalize(view, mapping.madvise, mmap.MADV_DONTNEED, start, end - start).atexit = False
    return view
