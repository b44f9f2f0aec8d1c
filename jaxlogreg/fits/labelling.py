"""Finds the classes of rows that lie in several parts, and numbers each row's."""

from typing import Any, NamedTuple

import numpy as np

from jaxlogreg.inputs.labels import (
    MOST_DISTINCT,
    are_shares,
    check_classes,
    labels_for,
    share_classes,
)
from jaxlogreg.inputs.weights import NO_WEIGHT
from jaxlogreg.resources.parts import Parts
from jaxlogreg.resources.workspace import Workspace
from jaxlogreg.rows.block import Block


class _Seen(NamedTuple):
    distinct: np.ndarray  # Ascending. Of far too many for classes, the lowest and the highest.
    n_rows: int
    are_weighted: bool

    @classmethod
    def of(cls, block: Block) -> "_Seen":
        labels = block.labels if block.weights is None else block.labels[block.weights > 0]
        return cls(_bounded(np.unique(labels)), len(labels), block.weights is not None)

    def merged(self, other: "_Seen") -> "_Seen":
        distinct = _bounded(np.union1d(self.distinct, other.distinct))
        return _Seen(distinct, self.n_rows + other.n_rows, self.are_weighted)


def _bounded(distinct: np.ndarray) -> np.ndarray:
    return np.delete(distinct, np.s_[MOST_DISTINCT:-1])


def labelled(
    blocks: Parts[Block], positive: Any, workspace: Workspace
) -> tuple[np.ndarray, Parts[Block]]:
    """The classes, and the blocks with the values of `Labels` in place of the user's labels."""
    distinct, n_rows, are_weighted = blocks.folded(_Seen.of, _Seen.merged)
    if n_rows == 0:
        raise ValueError(NO_WEIGHT)
    if are_weighted and are_shares(distinct):
        classes, values = share_classes(positive), None
    else:
        check_classes(distinct.tolist(), n_rows)
        labels = labels_for(distinct, positive)
        classes, values = labels.classes, labels.values

    def relabelled(block: Block) -> Block:
        """A row of weight 0 may have any label."""
        if values is None:
            own = np.where(block.weights > 0, block.labels, 0.0).astype(np.float64)
        elif len(classes) == 2:
            own = block.labels == classes[1]
        else:
            own = values.take(distinct.searchsorted(block.labels), mode="clip")
        return block._replace(labels=own)

    return classes, workspace.kept(blocks.changed(relabelled))
