"""Random numbers that belong to a row's position, and so do not depend on how rows are parted."""

import numpy as np


def uniforms(seed: int | list[int], start: int, count: int) -> np.ndarray:
    """Those from position `start` on, of an endless sequence between 0 and 1."""
    return np.random.Generator(np.random.PCG64(seed).advance(int(start))).random(count)
