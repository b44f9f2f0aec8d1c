"""What `data` stands for: files, by path or glob, or a function that yields batches."""

import glob
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any


def names_files(data: Any) -> bool:
    """Whether it is a path or a glob, or a list of them."""
    first = data[0] if isinstance(data, list | tuple) and data else data
    return isinstance(first, str | os.PathLike)


def is_batched(data: Any) -> bool:
    """Whether it is a function that yields batches."""
    if isinstance(data, Iterator) and not hasattr(data, "__arrow_c_stream__"):
        raise ValueError(
            "An iterator can be read only once. Give the function that makes it: `batches`, and "
            "not `batches()`."
        )
    return callable(data)


def files_of(data: Any) -> list[Path] | None:
    """The files that a path, a glob or a list of them names. None for any other kind of table."""
    if not names_files(data):
        return None
    patterns, files = data if isinstance(data, list | tuple) else [data], dict[Path, Path]()
    for path in (Path(pattern).expanduser() for pattern in patterns):
        # Path.glob takes no absolute pattern.
        found = [path] if path.exists() else sorted(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207
        if not found:
            raise ValueError(f"There is no file named {str(path)!r}.")
        if odd := next((each for each in found if not each.is_file()), None):
            advice = f" For the files in it, use {str(odd / '*')!r}." if odd.is_dir() else ""
            raise ValueError(f"{str(odd)!r} is not an ordinary file.{advice}")
        for each in found:  # Patterns may overlap.
            files.setdefault(each.resolve(), each)
    return [*files.values()]
