"""A table's rows in compact form, which can be gone over many times, column by column."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
import polars as pl

from jaxlogreg.resources.parts import Parts
from jaxlogreg.resources.workspace import Workspace
from jaxlogreg.tables.batch import Batch
from jaxlogreg.tables.packing import Packed

T = TypeVar("T")


@dataclass(frozen=True)
class Gathered:
    """One batch if the rows fit in memory. Otherwise many, in the cache or in other processes."""

    parts: Parts[Any]  # Of Batch or Packed.
    types: dict[str, pl.DataType]  # As gathered. A batch with no value in a column has none.
    decimal: str | None
    workspace: Workspace
    weight: str | None = None  # The column of checked weights.

    def batches(self, names: Sequence[str]) -> Parts[Batch]:
        return self.parts.changed(lambda part: self._batch(part, names))

    def weights_in(self, batch: Batch) -> np.ndarray | None:
        return None if self.weight is None else batch.frame[self.weight].to_numpy()

    def surveyed(
        self, names: Sequence[str], summary: Callable[[Batch, str], T], merge: Callable[[T, T], T]
    ) -> dict[str, T]:
        """Each column's `summary`, merged over the batches. They hold the weights too."""

        def merged(first: list[T], second: list[T]) -> list[T]:
            return [*map(merge, first, second)]

        if not names:
            return {}
        batches = self.batches([*names, *filter(None, [self.weight])])
        found = batches.folded(lambda b: b.for_each(lambda name: summary(b, name), names), merged)
        return dict(zip(names, found, strict=True))

    def rewritten(self, names: Sequence[str], read: Callable[[Batch, str], Any]) -> "Gathered":
        """With each of these columns replaced by the values that `read` gives."""

        def changed(part: Batch | Packed) -> Batch | Packed:
            batch = self._batch(part, names)
            columns = batch.for_each(lambda name: pl.Series(name, read(batch, name)), names)
            if isinstance(part, Packed):
                return part.with_columns(columns)
            return part._replace(frame=part.frame.with_columns(columns))

        return self._kept(self.parts.changed(changed)) if names else self

    def where(
        self, names: Sequence[str], test: Callable[..., np.ndarray], *further: Any
    ) -> "Gathered":
        """The rows that pass a test of some columns. `further` is as for `Parts.changed`."""

        def changed(part: Batch | Packed, *own: Any) -> Batch | Packed:
            if (passes := test(self._batch(part, names), *own)).all():
                return part
            batch = self._batch(part, [*self.types]).at(np.flatnonzero(passes))
            return Packed.of(batch) if isinstance(part, Packed) else batch

        parts = self._kept(self.parts.changed(changed, *further)).parts
        return replace(self, parts=parts.only(lambda part: len(part.places) > 0))

    def _batch(self, part: Batch | Packed, names: Sequence[str]) -> Batch:
        frame = part.frame_of(names) if isinstance(part, Packed) else part.frame[[*names]]
        if untyped := [name for name, dtype in frame.schema.items() if dtype == pl.Null]:
            frame = frame.cast({name: self.types[name] for name in untyped})
        return Batch(frame, part.places, part.origins, self.decimal)

    def _kept(self, parts: Parts[Any]) -> "Gathered":
        workspace, names = self.workspace, [*self.types]
        return replace(
            self, parts=workspace.kept(parts, lambda p: p.stored(workspace.cache, names))
        )
