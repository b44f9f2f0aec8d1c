"""A long fit's progress on disk, from which the same command can go on."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, Self

import numpy as np

from jaxlogreg.atomic import check_writable, replacing
from jaxlogreg.errors import warn
from jaxlogreg.options import ScaleOptions
from jaxlogreg.resources.team import ALONE, Team
from jaxlogreg.resources.wire import from_bytes, to_bytes

_MARK = b"jaxlogreg checkpoint "
_VERSION = b"1\n"
_INTERVAL_SECONDS = 2.0
_WORK_PER_WRITE = 30  # A write waits for this many times as long as the last one took.
_ROUNDING = 1e-11  # By which a fingerprint may differ, if its sums were taken in another order.


class Checkpoints:
    """Holds the latest state of each stage of a fit. The leader alone reads and writes the file."""

    def __init__(self, path: Path | None = None, team: Team = ALONE) -> None:
        self._path, self._team = path, team
        self._saved: dict[str, Any] = {"states": {}}
        self._fingerprint: Callable[[], list[np.ndarray]] = list
        self._due = 0.0

    @classmethod
    @contextmanager
    def opened(
        cls, options: ScaleOptions, team: Team, settings: Mapping[str, str]
    ) -> Iterator[Self]:
        """The file is removed once the block has ended without an error."""
        path = team.from_leader(options.checkpoint and str(Path(options.checkpoint).expanduser()))
        checkpoints = cls(Path(path) if path else None, team)
        if path:
            saved = _read(Path(path), options.resume, settings) if team.is_leader else None
            saved = team.from_leader(saved)
            checkpoints._saved = saved or {"settings": {**settings}, "states": {}}
        yield checkpoints
        if path and team.is_leader:
            Path(path).unlink(missing_ok=True)

    def belong_to(self, fingerprint: Callable[[], list[np.ndarray]]) -> None:
        """`fingerprint` tells the data from any other. It is only called if it is needed."""
        # Time counts from here, since resuming does not spare the reading.
        self._fingerprint, self._due = cache(fingerprint), time.monotonic() + _INTERVAL_SECONDS
        if "fingerprint" in self._saved and not _match(
            self._saved["fingerprint"], self._fingerprint()
        ):
            raise _refusal(self._path, "other data, or another optimizer or start")

    def recalled(self, stage: str) -> Any:
        return self._saved["states"].get(stage)

    def keep(self, stage: str, state: Any) -> None:
        """For a stage that has ended."""
        self._saved["states"][stage] = state
        self.offer(stage, lambda: state)

    def offer(self, stage: str, state: Callable[[], Any]) -> None:
        """Write the state, if it is time to."""
        if self._path is None or not self._team.from_leader(time.monotonic() >= self._due):
            return
        self._saved["fingerprint"], start = self._fingerprint(), time.monotonic()
        self._saved["states"][stage] = state()
        if self._team.is_leader:
            with replacing(self._path) as file:
                file.write(_MARK + _VERSION + to_bytes(self._saved))
        now = time.monotonic()
        self._due = now + max(_INTERVAL_SECONDS, _WORK_PER_WRITE * (now - start))


def _read(path: Path, resumes: bool, settings: Mapping[str, str]) -> dict[str, Any] | None:
    check_writable(path)
    if not path.exists():
        return None
    with path.open("rb") as file:
        if file.read(len(_MARK)) != _MARK:
            raise ValueError(f"{str(path)!r} is not a checkpoint, and would be overwritten.")
        if not resumes:
            message = f"Starting afresh. To go on from {str(path)!r} instead, give --resume."
            warn(message)
            return None
        if file.readline() != _VERSION:
            raise _refusal(path, "another version of jaxlogreg")
        try:
            saved = from_bytes(file.read())
            differing = [name for name in settings if settings[name] != saved["settings"].get(name)]
        except (ValueError, EOFError, LookupError, TypeError) as error:
            raise ValueError(f"The checkpoint {str(path)!r} is damaged. Remove it.") from error
    if differing:
        name = differing[0]
        raise _refusal(path, f"other settings: {name} was {saved['settings'].get(name)}")
    return saved


def _match(saved: list[np.ndarray], found: list[np.ndarray]) -> bool:
    return len(saved) == len(found) and all(
        np.shape(a) == np.shape(b) and np.abs(a - b).max() <= _ROUNDING * np.abs(b).max()
        for a, b in zip(saved, found, strict=True)
    )


def _refusal(path: Path | None, source: str) -> ValueError:
    return ValueError(
        f"The checkpoint {str(path)!r} is from {source}. To start afresh, leave out --resume."
    )
