"""Finds a column that, on its own, gives the target away."""

import numpy as np

from jaxlogreg.analysis.ranking import Ranking
from jaxlogreg.errors import warn
from jaxlogreg.rows.block import Block
from jaxlogreg.rows.held import HeldRows
from jaxlogreg.rows.source import Rows
from jaxlogreg.tables.table import Table

_ROWS_OF_EACH_CLASS = 4000
_LEAST_ROWS = 10  # Of each class. Fewer can be told apart by chance.
_GIVEAWAY_AUC = 0.99
_FEW_VALUES = 32  # Numbers with no more may be codes, whose order says nothing.


def warn_of_giveaways(table: Table) -> None:
    for name, auc in _giveaways(table).items():
        warn(
            f"Column {name!r} gives the target away: alone, it has a ROC AUC of {auc:.3f}. If it "
            "is a copy of the target, or is known only afterwards, that is a leak: drop it."
        )


def _giveaways(table: Table) -> dict[str, float]:
    """From each such column to the ROC AUC that it reaches alone, for its worst class."""
    n_classes = table.rows.n_classes
    if table.rows.picked(np.arange(1)).labels.dtype.kind == "f":  # A proportion holds both classes.
        return {}
    found = {column.name: 1.0 for column in table.encoder.columns}
    for label in range(n_classes) if n_classes else [1]:
        aucs = _aucs(table, label)
        found = {
            n: min(auc, aucs[n]) for n, auc in found.items() if aucs.get(n, 0) >= _GIVEAWAY_AUC
        }
        if not found:
            break
    return found


def _aucs(table: Table, label: int) -> dict[str, float]:
    if (block := _both_sides(table.rows, label)) is None:
        return {}
    is_positive, encoder, found = block.labels == label, table.encoder, {}
    for number in encoder.numbers:
        terms = block.features[:, encoder.spans[number.name]].T
        found[number.name] = max(_number_auc(values, is_positive) for values in terms)
    for slot, category in enumerate(encoder.categories):
        found[category.name] = _level_auc(block.sparse.codes[:, slot], is_positive)
    return found


def _both_sides(rows: Rows, label: int) -> Block | None:
    """A sample of the rows that have the label, and of those that do not."""

    def sides(part: HeldRows) -> list[np.ndarray]:
        return [part.labels == label, part.labels != label]

    before, totals = rows.running_totals(lambda part: np.count_nonzero(sides(part), axis=1))
    if totals.min() < _LEAST_ROWS:
        return None
    rng, size = (
        np.random.default_rng(0),
        int(min(_ROWS_OF_EACH_CLASS, rows.room / 8 / rows.row_bytes)),
    )
    ranks = [rng.choice(total, min(total, size), replace=False) for total in totals]

    def drawn(part: HeldRows) -> list[np.ndarray]:
        owns = map(np.flatnonzero, sides(part))
        wanted = map(np.subtract, ranks, np.broadcast_to(before[part.first_row], 2))
        return [
            part.first_row + own[at[(at >= 0) & (at < len(own))]]
            for own, at in zip(owns, wanted, strict=True)
        ]

    return rows.picked(np.sort(np.concatenate(rows.folded(drawn))))


def _number_auc(values: np.ndarray, is_positive: np.ndarray) -> float:
    auc = Ranking.of(values, is_positive).roc_auc()
    if len(np.unique(values[: 8 * _FEW_VALUES])) > _FEW_VALUES:
        return max(auc, 1 - auc)
    return max(auc, 1 - auc, _level_auc(np.unique(values, return_inverse=True)[1], is_positive))


def _level_auc(codes: np.ndarray, is_positive: np.ndarray) -> float:
    """Each row is scored by the other rows of its level, or rare levels would all seem to tell."""
    hits = np.bincount(codes, is_positive)[codes] - is_positive
    rates = (hits + is_positive.mean()) / np.bincount(codes)[codes]
    return Ranking.of(rates, is_positive).roc_auc()
