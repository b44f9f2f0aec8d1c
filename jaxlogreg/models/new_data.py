"""Reads a table, svmlight files or a function's arrays for a model, batch by batch."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, TypeVar

import numpy as np
import polars as pl

from jaxlogreg.errors import warn
from jaxlogreg.files import is_batched
from jaxlogreg.inputs import svmlight
from jaxlogreg.inputs.batches import batches_of, naming
from jaxlogreg.inputs.labels import n_classes_of
from jaxlogreg.models.model import Model
from jaxlogreg.models.new_arrays import block_for
from jaxlogreg.options import ReadOptions, ScaleOptions, names_of, refuse_unknown
from jaxlogreg.resources.workspace import Workspace
from jaxlogreg.rows.block import Block
from jaxlogreg.rows.held import HeldRows
from jaxlogreg.rows.placement import rows_of
from jaxlogreg.tables import gaps
from jaxlogreg.tables.cautions import about_unlabelled
from jaxlogreg.tables.encoder import Encoder
from jaxlogreg.tables.new_rows import NewRows
from jaxlogreg.tables.numeric import Number, read_weights
from jaxlogreg.tables.target import match_labels
from jaxlogreg.text import counted

T = TypeVar("T")
Work = Callable[[Block, dict[str, pl.Series]], T]  # On a batch's rows, and its `keep` columns.


@dataclass(frozen=True)
class NewData:
    """Each use reads the data again. A row's offset is in its block, if the data can give one."""

    model: Model
    data: Any
    reading: Mapping[str, Any] = field(default_factory=dict)
    keep: Sequence[Any] = ()
    is_labelled: bool = False  # By the column `target`, or else by training's.
    is_weighted: bool = False  # By the column `weight`, or else by training's if it is there.
    target: Any = None
    weight: Any = None
    is_as_trained: bool = False  # Leaves out rows that lack a value which no training row lacked.

    def folded(self, work: Callable[[HeldRows], T], merge: Callable[[T, T], T]) -> T:
        n_classes = n_classes_of(self.model.classes)
        results = self.results(
            lambda block, _: [rows_of(block, n_classes).folded(work, merge)] if block.n_rows else []
        )
        every = (result for some in results for result in some)
        if (first := next(every, None)) is None:
            raise ValueError("There are no rows.")
        return reduce(merge, every, first)

    def results(self, work: Work[T]) -> Iterator[T]:
        refuse_unknown(self.reading, [*names_of(ReadOptions), "memory"])
        options, model = ReadOptions.from_mapping(self.reading), self.model
        first_index = model.first_index if options.first_index is None else options.first_index
        with Workspace.opened(ScaleOptions.from_mapping(self.reading)) as workspace:
            if model.encoder is None and self.target is None and is_batched(self.data):
                yield from self._of_arrays(work)
            elif svmlight.holds_svmlight(self.data, first_index):
                yield from self._of_svmlight(work, first_index, workspace)
            else:
                yield from self._of_table(work, options, workspace)

    def _of_arrays(self, work: Work[T]) -> Iterator[T]:
        if self.weight is not None:
            raise ValueError("Weights must come with the function's batches.")
        for index, (X, y, weights, offsets, _) in enumerate(batches_of(self.data)):
            with naming(f"batch {index}"):
                if self.is_labelled and y is None:
                    raise ValueError("Yield X and y as a tuple, or name a column with target.")
                rest = y if self.is_labelled else None, weights if self.is_weighted else None
                yield work(block_for(self.model, X, *rest, offsets), {})

    def _of_svmlight(self, work: Work[T], first: int | None, workspace: Workspace) -> Iterator[T]:
        model = self.model
        if self.keep:
            raise ValueError("An svmlight file has no named columns to keep.")
        if model.columns is not None or model.has_offset:
            raise ValueError(
                "The model needs named columns or an offset, which svmlight files lack."
            )
        if first is None:
            raise ValueError(
                "The model was not trained on an svmlight file, so say how this one numbers its "
                "columns: --first-index 0 or --first-index 1."
            )
        batches = svmlight.batches(
            workspace.own_files(self.data) or (), workspace.budget.part_bytes
        )
        for X, y in svmlight.lined_up(batches, first, len(model.params.weights)):
            if len(y):
                yield work(block_for(model, X, y if self.is_labelled else None), {})

    def _of_table(self, work: Work[T], options: ReadOptions, workspace: Workspace) -> Iterator[T]:
        model, (rows, target, weight) = self.model, self._opened(options, workspace)
        na_values, kept = rows.encoder.na_values, [*map(rows.source.column, self.keep)]
        complete = [c for c in rows.encoder.columns if self.is_as_trained and not gaps.has_gaps(c)]
        # Each of a row's probabilities is held several times over.
        most_rows = max(workspace.budget.part_bytes // (16 * len(model.classes)), 1)
        n_rows = n_unlabelled = n_incomplete = 0
        for batch in rows.batches(most_rows):
            if (
                complete
                and not (is_complete := gaps.are_complete(batch, complete, na_values)).all()
            ):
                n_incomplete += int((~is_complete).sum())
                batch = batch.at(np.flatnonzero(is_complete))
            labels = np.zeros(batch.n_rows, bool)
            if target is not None:
                found, has_label = match_labels(
                    batch, target, model.classes, na_values, bool(weight)
                )
                labels, n_unlabelled = found.values, n_unlabelled + batch.n_rows - len(found.values)
                batch = batch if has_label.all() else batch.at(np.flatnonzero(has_label))
            weights, n_rows = weight and read_weights(batch, weight), n_rows + batch.n_rows
            block = rows.encoded(batch).block(labels, weights)
            yield work(block, {name: batch.frame[name] for name in kept})
        if n_incomplete:
            warn(f"Left out {counted(n_incomplete, 'row')} with a gap where training had none.")
        if target is not None and n_rows == 0:
            raise ValueError(f"No row of {rows.source.label} has a value for {target!r}.")
        warn(*about_unlabelled(n_unlabelled, str(target)))

    def _opened(self, options: ReadOptions, workspace: Workspace) -> tuple[NewRows, Any, Any]:
        """The table, and any columns of labels and of weights."""
        # For a model that was fitted on arrays, every column is a number and none may be missing.
        encoder = self.model.encoder or Encoder([Number(name) for name in self.model.terms])
        target = (
            (encoder.target if self.target is None else self.target) if self.is_labelled else None
        )
        if self.is_labelled and target is None:
            raise ValueError("Give y, or name the column that holds the labels with target.")
        if self.is_weighted:
            refuse_lost_offset(self.model)
        named = [each for each in (target, self.weight) if each is not None]
        rows = NewRows(encoder, self.data, options, [*named, *self.keep], workspace)
        weight = self.weight
        if weight is None and self.is_weighted and encoder.weight in rows.source.names:
            rows.extra.append(weight := str(encoder.weight))
        target, weight = (None if c is None else rows.source.column(c) for c in (target, weight))
        return rows, target, weight


def refuse_lost_offset(model: Model) -> None:
    if model.has_offset and model.encoder is None:
        raise ValueError("The model was fitted on arrays with an offset, which no column can give.")
