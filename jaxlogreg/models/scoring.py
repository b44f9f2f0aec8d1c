"""Scores a model on rows of any number, a few at a time."""

from functools import reduce
from typing import TYPE_CHECKING

from jaxlogreg.analysis.metrics import Scores
from jaxlogreg.inputs.labels import Labels
from jaxlogreg.rows.held import HeldRows
from jaxlogreg.rows.logits import part_outputs
from jaxlogreg.rows.source import Foldable

if TYPE_CHECKING:
    from jaxlogreg.models.model import Model

_LOGITS_AT_ONCE = 1 << 19  # Scoring holds a dozen numbers for each.


def scores_on(model: "Model", rows: Foldable) -> Scores:
    def of_some(some: HeldRows) -> Scores:
        logits, labels = (
            part_outputs(model.params, some, model.columns),
            Labels(model.classes, some.labels),
        )
        return Scores.of_logits(logits, labels, some.weights)

    def joined(first: Scores, second: Scores) -> Scores:
        return first.joined(second, model.threshold)

    def of_part(part: HeldRows) -> Scores:
        n_logits = part.n_rows * (part.n_classes or 1)
        return reduce(joined, map(of_some, part.sliced(-(-n_logits // _LOGITS_AT_ONCE))))

    return rows.folded(of_part, joined)
