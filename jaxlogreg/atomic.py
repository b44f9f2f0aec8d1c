"""Writes a file so that a crash leaves the old one whole."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once the block has ended without an error."""
    given = Path(path).expanduser()
    check_writable(given)
    if not is_ordinary(given):  # A pipe or a device must not be replaced.
        with given.open("wb") as file:
            yield file
        return
    target = given.resolve()
    draft = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def is_ordinary(path: Path) -> bool:
    """Whether it is a file, or would become one."""
    return path.is_file() or not path.exists()


def check_writable(path: Path) -> None:
    """Call this before long work whose result goes to `path`."""
    if path.is_dir():
        raise ValueError(f"Cannot write {str(path)!r}: it is a folder.")
    if not path.parent.is_dir():
        raise ValueError(f"Cannot write {str(path)!r}: there is no folder {str(path.parent)!r}.")
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise ValueError(f"Cannot write {str(path)!r}: permission denied.")
