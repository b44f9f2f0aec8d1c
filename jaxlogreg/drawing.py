"""What all the figures share. None needs a display."""

import os
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from jaxlogreg.atomic import check_writable, replacing
from jaxlogreg.text import printable

_FORMATS = ("png", "svg", "pdf")
_LONGEST_LABEL = 48


def panels(
    n_rows: int = 1, n_columns: int = 1, size: tuple[float, float] = (5.2, 3.8)
) -> tuple[Figure, Any]:
    """A figure, and a flat array of its axes, each of about `size` inches."""
    figure = Figure(figsize=(size[0] * n_columns, size[1] * n_rows), layout="constrained")
    axes = figure.subplots(n_rows, n_columns, squeeze=False).ravel()
    for each in axes:
        each.spines[["top", "right"]].set_visible(False)
        each.grid(alpha=0.25)
        each.set_axisbelow(True)
    return figure, axes


def panels_in_pairs(count: int, size: tuple[float, float]) -> tuple[Figure, Any]:
    """`count` panels, two in each row."""
    figure, axes = panels(-(-count // 2), min(count, 2), size)
    for spare in axes[count:]:
        spare.remove()
    return figure, axes[:count]


def literal(text: Any, longest: int = _LONGEST_LABEL) -> str:
    """Users' text as a label. Matplotlib would typeset $x$, and leave _x out of a legend."""
    shown = printable(str(text))
    if len(shown) > longest:
        shown = f"{shown[: longest // 2]}\u2026{shown[1 - longest // 2 :]}"
    return ("\u200b" if shown.startswith("_") else "") + shown.replace("$", r"\$")


def check_picture_file(path: str | os.PathLike[str]) -> str:
    """Its format."""
    if (suffix := Path(path).suffix.lower()[1:]) not in _FORMATS:
        raise ValueError(f"A plot's file must end in .png, .svg or .pdf, unlike {str(path)!r}.")
    check_writable(Path(path).expanduser())
    return suffix


def save(figure: Figure, path: str | os.PathLike[str]) -> None:
    format = check_picture_file(path)
    with replacing(path) as file:
        figure.savefig(file, format=format, dpi=110)
