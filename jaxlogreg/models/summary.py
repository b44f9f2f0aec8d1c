"""Estimates as tables: for a terminal, for a notebook and as a data frame."""

from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any, Self

import numpy as np

from jaxlogreg.models.estimates import Estimates
from jaxlogreg.text import Grid, Section, as_html, as_text

MOST_LINES = 120
_LARGEST_TERMS = 40  # Shown when there are too many to list.
# For each figure: its heading, in which {} is the level of an interval, and its format.
_FIGURES = {
    "coefficient": ("coefficient", ".6g"),
    "effect": ("effect", ".6g"),
    "standard_error": ("std. error", ".6g"),
    "z": ("z", ".2f"),
    "p_value": ("p", ".3g"),
    "low": ("{} low", ".4g"),
    "high": ("high", ".4g"),
    "odds_ratio": ("odds ratio", ".6g"),
    "odds_low": ("{} low", ".6g"),
    "odds_high": ("high", ".6g"),
    "standardized": ("standardised", ".6g"),
}


class Summary(str):
    """Text that a notebook shows as tables, and that gives every term's figures as a data frame."""

    _sections: Sequence[Section]
    _tables: Callable[[], Sequence[Estimates]]

    @classmethod
    def of(cls, sections: Sequence[Section], tables: Callable[[], Sequence[Estimates]]) -> Self:
        summary = cls(as_text(sections))
        summary._sections, summary._tables = sections, tables
        return summary

    def to_polars(self) -> Any:
        """A row for each term, and with three or more classes for each class."""
        import polars as pl

        return pl.DataFrame(self._columns(), strict=False)

    def to_pandas(self) -> Any:
        """The same, indexed by the term and any class."""
        frame = import_module("pandas").DataFrame(self._columns())
        return frame.set_index([name for name in ("class", "term") if name in frame])

    def _columns(self) -> dict[str, Any]:
        tables = self._tables()
        labels = [table.label for table in tables for _ in table.indices]
        columns: dict[str, Any] = {} if tables[0].label is None else {"class": labels}
        columns["term"] = [term for table in tables for term in table.terms]
        names = [name for name in _FIGURES if name in tables[0].figures]
        return columns | {n: np.concatenate([each.figures[n] for each in tables]) for n in names}

    def _repr_html_(self) -> str:
        return as_html(self._sections)

    def __repr__(self) -> str:
        return str(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)


def shortened(tables: Sequence[Estimates], most: int | None = None) -> list[Estimates]:
    """To `most` terms in all, or else to what a terminal can show."""
    longest = max((most or MOST_LINES) // len(tables), 8)
    kept = longest if most else max(_LARGEST_TERMS // len(tables), 5)
    return [each if len(each.indices) <= longest else each.largest(kept) for each in tables]


def grids(
    tables: Sequence[Estimates], confidence: float, hidden: Sequence[str] = ()
) -> list[Section]:
    sections: list[Section] = []
    for table in tables:
        names = [name for name in _FIGURES if name in table.figures and name not in hidden]
        headings = [_FIGURES[name][0].format(f"{100 * confidence:g}%") for name in names]
        cells = [
            [in_figures(name, each) for each in table.figures[name].tolist()] for name in names
        ]
        corner = "term" if table.label is None else f"class {table.label!r}"
        sections.append(Grid([(corner, *headings), *zip(table.terms, *cells, strict=True)]))
        if table.n_omitted:
            n_shown, n_terms = (table.indices >= 0).sum(), len(table.indices) + table.n_omitted
            sections.append([f"These are the {n_shown:,} largest of {n_terms:,} terms."])
    return sections


def in_figures(name: str, value: float) -> str:
    if name == "p_value" and value < 1e-300:
        return "<1e-300"
    return "" if value != value else format(value, _FIGURES[name][1])
