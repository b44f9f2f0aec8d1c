"""The batches of arrays that a user's function yields."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np


def batches_of(function: Callable[[], Any]) -> Iterator[tuple[Any, ...]]:
    """Each batch's X, y, weights, offsets and clusters, with None for any that it lacks."""
    for batch in function():
        # PyTorch's loaders give lists.
        is_several = isinstance(batch, tuple) or (
            isinstance(batch, list) and batch and np.ndim(batch[0]) == 2
        )
        batch = batch if is_several else (batch,)
        if not 1 <= len(batch) <= 5:
            raise ValueError(
                "A batch must be a tuple: X and y, then any weights, offsets and clusters."
            )
        if np.shape(batch[0])[:1] != (0,):
            yield *batch, *[None] * (5 - len(batch))


@contextmanager
def naming(place: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"In {place}: {error}") from error
