"""Arrays on disk, in one file with no name. No other user can open it, and it cannot be left."""

import errno
import mmap
import os
import tempfile
import threading
import weakref
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import jax
import numpy as np

from jaxlogreg.sizes import in_words

T = TypeVar("T")

ALIGNMENT = 64  # JAX copies a buffer that does not start on a multiple of this many bytes.
_ON_DISK = Path("/var/tmp")  # Many systems hold /tmp in memory.


class Cache:
    def __init__(self, folder: str | None) -> None:
        has_usual = "TMPDIR" not in os.environ and os.access(_ON_DISK, os.W_OK)
        self._folder = Path(folder or (_ON_DISK if has_usual else tempfile.gettempdir()))
        self._file = tempfile.TemporaryFile(buffering=0, dir=self._folder.expanduser())  # noqa: SIM115
        self.close = weakref.finalize(self, self._file.close)
        self._lock, self._end = threading.Lock(), 0
        self._mappings: weakref.WeakKeyDictionary[mmap.mmap, int] = weakref.WeakKeyDictionary()
        self._layouts: dict[Any, Any] = {}  # Shared, so that a part costs few bytes of memory.
        self._append(np.zeros(1))  # An empty file cannot be mapped.

    def put(self, tree: T) -> Callable[[], T]:
        """Store a pytree of arrays. The result loads it, for as long as its arrays are in use.

        Arrays that were loaded from here are not written again.
        """
        leaves, structure = jax.tree.flatten(tree)
        arrays = [np.ascontiguousarray(leaf) for leaf in leaves]
        with self._lock:
            mapped = [range(start, start + len(each)) for each, start in self._mappings.items()]
            places = [(self._offset(array, mapped), len(array)) for array in arrays]
        layout = structure, tuple((array.dtype, array.shape[1:]) for array in arrays)
        return partial(self._load, np.array(places), *self._layouts.setdefault(layout, layout))

    def _load(self, places: np.ndarray, structure: Any, types: Any) -> Any:
        # Only the pages that are touched count as memory, and only until it is unmapped.
        mapping = mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ)
        whole = np.frombuffer(mapping, np.uint8)
        with self._lock:
            self._mappings[mapping] = whole.ctypes.data
        return structure.unflatten(
            np.ndarray((length, *shape), dtype, whole, offset)
            for (offset, length), (dtype, shape) in zip(places.tolist(), types, strict=True)
        )

    def _offset(self, array: np.ndarray, mapped: list[range]) -> int:
        address = array.ctypes.data
        known = next((address - each.start for each in mapped if address in each), None)
        return self._append(array) if known is None else known

    def _append(self, array: np.ndarray) -> int:
        if array.size == 0:
            return 0
        start, rest = self._end + -self._end % ALIGNMENT, array.reshape(-1).view(np.uint8)
        try:
            self._file.seek(start)
            while len(rest):
                rest = rest[self._file.write(rest.data) :]
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise
            raise ValueError(
                f"The disk is full: {str(self._folder)!r} has no room for the cache of the data, "
                f"after {in_words(start)}. Free some, or name another folder with --cache-dir."
            ) from error
        self._end = start + array.nbytes
        return start
