"""The processes of one fit. All run the same code, and each exchange gives them all the values."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from enum import IntEnum
from pathlib import Path
from typing import TypeVar

import jax
import numpy as np

from jaxlogreg.errors import ProcessLost
from jaxlogreg.resources.wire import from_bytes, to_bytes

T = TypeVar("T")

_PULSE_SECONDS = 1.0  # A busy process hears of another's failure this soon.
_INLINE_BYTES = 16 << 10  # Most messages fit in the first round, beside their header.
_HEADER_BYTES = 16


class _Kind(IntEnum):
    BUSY, FAILED, GATHER, BROADCAST, DONE = range(5)


class Team:
    def __init__(self, rank: int = 0, size: int = 1) -> None:
        self.rank, self.size = rank, size
        self._heard, self._has_ended = time.monotonic(), False

    @property
    def is_leader(self) -> bool:
        return self.rank == 0

    def gathered(self, value: T) -> list[T]:
        """Each process's value."""
        if self.size == 1:
            return [value]
        return [*map(from_bytes, self._exchange(_Kind.GATHER, to_bytes(value)))]

    def from_leader(self, value: T) -> T:
        if self.size == 1:
            return value
        data = self._exchange(_Kind.BROADCAST, to_bytes(value) if self.is_leader else b"")[0]
        return value if self.is_leader else from_bytes(data)

    def check(self) -> None:
        """Raise if another process has failed. Call it often in long work, from the main thread."""
        if self.size > 1 and time.monotonic() - self._heard > _PULSE_SECONDS:
            self._round(_Kind.BUSY, b"")

    def in_step(self, step: str, value: T) -> T:
        """The leader's value, if the leader is at the same step."""
        leaders, value = self.from_leader((step, value))
        if step != leaders:
            raise _out_of_step()
        return value

    @contextmanager
    def at_work(self) -> Iterator["Team"]:
        """An error within it stops the other processes too, with its message."""
        try:
            yield self
        except BaseException as error:
            if self.size > 1 and not self._has_ended:
                with suppress(ValueError):
                    self._round(_Kind.FAILED, (str(error) or type(error).__name__).encode()[:4000])
            raise
        if self.size > 1:
            self._exchange(_Kind.DONE, b"")

    def share_of(self, files: Sequence[Path]) -> list[Path]:
        """A run of files with an even share of the bytes; or all, if no other process sees them."""
        if self.size == 1:
            return [*files]
        sizes = [file.stat().st_size for file in files]
        paths = self.gathered([*zip((str(file.resolve()) for file in files), sizes, strict=True)])
        if all(each == paths[0] for each in paths):
            middles = (np.cumsum(sizes) - np.divide(sizes, 2)) / max(sum(sizes), 1)
            owners = np.minimum(middles * self.size, self.size - 1).astype(int)
            return [file for file, owner in zip(files, owners, strict=True) if owner == self.rank]
        places = [{path for path, _ in each} for each in paths]
        names = {tuple((Path(path).name, size) for path, size in each) for each in paths}
        if len(set().union(*places)) < sum(map(len, places)) or len(names) < self.size:
            raise ValueError(
                "The processes see different files, of which some have the same name. Give them "
                "all the same files at the same paths, or give each its own under other names."
            )
        return [*files]

    def _exchange(self, kind: _Kind, data: bytes) -> list[bytes]:
        while _Kind.BUSY in (answer := self._round(kind, data))[0]:
            pass
        kinds, lengths, starts = answer
        if set(kinds) != {kind}:
            self._has_ended = True
            raise _out_of_step()
        if max(lengths) > _INLINE_BYTES:  # Each size is compiled, so there are few.
            starts = self._all_gather(data, 1 << (max(lengths) - 1).bit_length())
        return [row[:length].tobytes() for row, length in zip(starts, lengths, strict=True)]

    def _round(self, kind: _Kind, data: bytes) -> tuple[list[int], list[int], np.ndarray]:
        header = np.array([kind, len(data)], np.int64).tobytes()
        rows = self._all_gather(header + data[:_INLINE_BYTES], _HEADER_BYTES + _INLINE_BYTES)
        self._heard, starts = time.monotonic(), rows[:, _HEADER_BYTES:]
        kinds, lengths = rows[:, :_HEADER_BYTES].copy().view(np.int64).T.tolist()
        if _Kind.FAILED in kinds:
            self._has_ended, rank = True, kinds.index(_Kind.FAILED)
            reason = starts[rank, : lengths[rank]].tobytes().decode(errors="ignore")
            raise ValueError(f"Process {rank} has stopped: {reason}")
        return kinds, lengths, starts

    def _all_gather(self, data: bytes, size: int) -> np.ndarray:
        from jax.experimental.multihost_utils import process_allgather

        try:
            with jax.enable_x64(False), jax.default_device(None):  # One compilation serves all.
                return process_allgather(np.frombuffer(data.ljust(size, b"\0"), np.uint8))
        except (jax.errors.JaxRuntimeError, ValueError) as error:
            self._has_ended = True
            raise ProcessLost from error


def _out_of_step() -> ValueError:
    return ValueError(
        "The processes have fallen out of step. Run the same versions on each, with --resume."
    )


ALONE = Team()
