"""Checks a command's files before it does any work."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from jaxlogreg.atomic import check_writable
from jaxlogreg.files import files_of


def check_output(output: str | None, inputs: Iterable[Any]) -> None:
    """`inputs` are paths, globs, lists of them, or None."""
    if output is None:
        return
    path = Path(output).expanduser()
    check_writable(path)
    read = (file for each in inputs for file in files_of(each) or ())
    if path.exists() and any(map(path.samefile, read)):
        raise ValueError(f"{output!r} is an input of this command, and would be overwritten.")
