"""svmlight files as rows to fit."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from jaxlogreg.fits.dataset import Dataset
from jaxlogreg.fits.labelling import labelled
from jaxlogreg.inputs import svmlight
from jaxlogreg.inputs.labels import n_classes_of
from jaxlogreg.inputs.splitting import class_counts, held_out
from jaxlogreg.options import ReadOptions, TableOptions, names_of
from jaxlogreg.resources.workspace import Workspace
from jaxlogreg.rows.block import Block, joined
from jaxlogreg.rows.host import as_block
from jaxlogreg.rows.placement import rows_in
from jaxlogreg.rows.source import Rows


def load_svmlight(
    data: Any, settings: Mapping[str, Any], workspace: Workspace, holdout: float | None
) -> tuple[Dataset, Rows | None, int]:
    """The rows to fit, any that are held out, and the first index.

    By default that is 0 if the files use it, and otherwise 1.
    """
    for name in ("sample_weight", "offset", "cluster", *names_of(TableOptions)):
        if settings.get(name) not in (None, False):
            raise ValueError(f"{name} is for tables, and an svmlight file is used as it is.")
    given, seen = ReadOptions.from_mapping(settings).first_index, set[tuple[bool, int]]()

    def read() -> Iterator[Block]:
        for batch in svmlight.batches(workspace.own_files(data) or (), workspace.budget.part_bytes):
            batch.check_first_index(given)
            seen.update([(batch.uses_zero, batch.X.shape[1])] if len(batch.y) else [])
            yield as_block(batch.X, batch.y)

    blocks = workspace.collected(read(), joined)
    if not (every := [each for own in workspace.team.gathered([*seen]) for each in own]):
        raise ValueError("There are no rows.")
    uses_zero, width = np.max(every, axis=0).tolist()
    first = int(not uses_zero) if given is None else given

    def lined_up(block: Block) -> Block:
        columns = block.sparse.columns - first if first else block.sparse.columns
        return block._replace(
            sparse=replace(block.sparse, columns=columns, count=max(width - first, 1))
        )

    classes, blocks = labelled(
        workspace.kept(blocks.changed(lined_up)), settings.get("positive"), workspace
    )
    n_classes = n_classes_of(classes)
    if holdout is None:
        return Dataset(rows_in(blocks, workspace, n_classes), classes, None), None, first
    before, totals = blocks.running_totals(lambda block: class_counts(block.labels, len(classes)))

    def side(is_held: bool) -> Rows:
        def own(block: Block, before: np.ndarray) -> Block:
            marks = held_out(block.labels, before, totals, holdout, settings.get("seed", 0))
            return block.at(np.flatnonzero(marks == is_held))

        some = workspace.kept(blocks.changed(own, before)).only(lambda block: block.n_rows > 0)
        return rows_in(some, workspace, n_classes)

    return Dataset(side(False), classes, None), side(True), first
