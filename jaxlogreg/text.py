"""Tables and phrases for people to read, in which users' text stays text."""

from collections.abc import Iterable, Sequence
from html import escape
from typing import NamedTuple


class Grid(NamedTuple):
    rows: Sequence[Sequence[str]]
    n_left: int = 1  # Columns that are flush left.
    has_header: bool = True


Section = Grid | Sequence[str]  # Or some sentences.


def as_text(sections: Iterable[Section]) -> str:
    blocks = (
        aligned(each.rows, each.n_left) if isinstance(each, Grid) else map(printable, each)
        for each in sections
        if each
    )
    return "\n\n".join(map("\n".join, blocks))


def as_html(sections: Iterable[Section]) -> str:
    return "\n".join(
        _table(each) if isinstance(each, Grid) else f"<p>{'<br>'.join(map(escaped, each))}</p>"
        for each in sections
        if each
    )


def escaped(text: str) -> str:
    """For HTML. A notebook would typeset what lies between two dollar signs in one element."""
    return escape(printable(text)).replace("$", "<span>$</span>")


def _table(grid: Grid) -> str:
    def row(cells: Sequence[str], tag: str) -> str:
        sides = ["left"] * grid.n_left + ["right"] * len(cells)
        inner = (
            f'<{tag} style="text-align:{side}">{escaped(cell)}</{tag}>'
            for cell, side in zip(cells, sides, strict=False)
        )
        return f"<tr>{''.join(inner)}</tr>"

    head = f"<thead>{row(grid.rows[0], 'th')}</thead>" if grid.has_header else ""
    body = "\n".join(row(cells, "td") for cells in grid.rows[grid.has_header :])
    return f'<div class="grid"><table>{head}<tbody>{body}</tbody></table></div>'


def printable(text: str) -> str:
    """With control characters spelt out, so that a terminal does not act on them."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def aligned(rows: Iterable[Sequence[str]], n_left: int = 1) -> list[str]:
    """Lines in which the first `n_left` columns are flush left, and the others flush right."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [
        "  ".join(
            cell.ljust(width) if index < n_left else cell.rjust(width)
            for index, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in cells
    ]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def some(items: Sequence[str], most: int) -> str:
    """The first few, with dots for any others."""
    return ", ".join([*items[:most], "..."] if len(items) > most else items)
