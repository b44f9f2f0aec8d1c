"""Holds work back while the process is near its memory limit.

Polars' allocator keeps freed memory for over a second, so what it holds follows the rate of work,
however small the parts are.
"""

import math
import sys
import time

_WAIT_SECONDS, _POLL_SECONDS = 2.0, 0.02


def resident_bytes() -> int:
    import psutil  # Fits on arrays do without.

    return psutil.Process().memory_info().rss


def peak_bytes() -> int:
    """The most that has been resident so far, or 0 where that is unknown."""
    if sys.platform == "win32":
        return 0
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )


class Brake:
    def __init__(self, limit: float, headroom: float) -> None:
        """`headroom` is what the work between two calls may add."""
        self._limit, self._level = limit, limit - headroom
        self._rise_above(resident_bytes())

    def __call__(self) -> None:
        deadline = time.monotonic() + _WAIT_SECONDS
        while (resident := resident_bytes()) > self._level:
            if time.monotonic() > deadline:  # It is in use, and waiting again would not help.
                return self._rise_above(resident)
            time.sleep(_POLL_SECONDS)
        return None

    def _rise_above(self, resident: int) -> None:
        halfway = (resident + self._limit) / 2 if resident < self._limit else math.inf
        self._level = max(self._level, halfway)
