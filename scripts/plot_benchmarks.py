"""Draws every ratio in the tables of docs/benchmarks.md, section by section.

python scripts/plot_benchmarks.py
"""

from pathlib import Path

import numpy as np

from jaxlogreg.drawing import panels, save

DOCS = Path(__file__).resolve().parents[1] / "docs"


def ratios(section: str) -> list[float]:
    """From its first table, if that compares us with a peer."""
    table = next((block for block in section.split("\n\n") if block.startswith("|")), "")
    headings, *rows = [[*map(str.strip, line.split("|"))] for line in table.splitlines()] or [[]]
    if "ratio" not in headings:
        return []
    return [float(cell) for row in rows[1:] if (cell := row[headings.index("ratio")])]


def main() -> None:
    sections = (DOCS / "benchmarks.md").read_text(encoding="utf-8").split("\n## ")
    found = {each.partition("\n")[0]: values for each in sections if (values := ratios(each))}
    figure, (axes,) = panels(size=(8.5, 0.45 * len(found) + 1))
    for line, values in enumerate(found.values()):
        axes.scatter(values, line + np.arange(len(values)) % 3 * 0.16 - 0.16, s=18, color="C0")
    axes.axvline(1, color="black", linewidth=1)
    axes.set_xscale("log")
    axes.set_xticks(ticks := [0.5, 1, 2, 5, 15, 50], [f"{each:g}x" for each in ticks])
    axes.set_yticks(range(len(found)), list(found))
    axes.invert_yaxis()
    axes.set_xlabel("The peer's time over ours. Each dot is one row of a table.")
    save(figure, DOCS / "images" / "ratios.svg")


if __name__ == "__main__":
    main()
