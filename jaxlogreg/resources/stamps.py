"""Notices a file that changes while it is in use."""

from pathlib import Path


class Stamps:
    def __init__(self) -> None:
        self._seen: dict[Path, tuple[int, ...] | None] = {}

    def watch(self, *paths: Path) -> None:
        for path in map(Path.absolute, paths):
            self._seen.setdefault(path, _stamp(path))

    def check(self) -> None:
        for path, stamp in self._seen.items():
            if _stamp(path) != stamp:
                raise ValueError(
                    f"{str(path)!r} changed while it was in use. Run again once it is complete."
                )


def _stamp(path: Path) -> tuple[int, ...] | None:
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return status.st_size, status.st_mtime_ns
