"""Rows in several parts: on disk, on several devices or on several hosts."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from operator import add
from typing import Any, Self, TypeVar

import jax
import numpy as np

from jaxlogreg.core.arrays import Array
from jaxlogreg.resources.parts import Parts
from jaxlogreg.resources.workspace import Workspace
from jaxlogreg.rows.accelerator import is_computed_on_host, sent_to
from jaxlogreg.rows.block import Block, joined
from jaxlogreg.rows.held import HeldRows
from jaxlogreg.rows.host import HostRows, total
from jaxlogreg.rows.scaling import Scaling
from jaxlogreg.rows.source import Extent, Rows, Tally

T = TypeVar("T")

_COPY_SHARE = 0.25  # Of the budget, for a copy of some columns.


@dataclass(frozen=True, eq=False)
class PartedRows(Rows):
    """Each part sums its own rows, where they are. Only the sums and samples travel."""

    parts: Parts[HeldRows]
    overall: Extent
    workspace: Workspace

    @classmethod
    def of(
        cls,
        parts: Parts[HeldRows],
        workspace: Workspace,
        device: jax.Device | None,
        n_classes: int | None,
        room: float,
    ) -> Self:
        """Numbers the parts' rows, and gives them all the widest of their precisions."""
        extents, types = zip(*parts.each(lambda part: (part.extent, part.dtype.name)), strict=True)
        sizes = ("n_rows", "n_entries", "n_bytes")
        overall = extents[0]._replace(**{s: sum(getattr(e, s) for e in extents) for s in sizes})
        dtype = np.result_type(*set(types))
        starts, _ = parts.running_totals(lambda part: part.n_rows)
        parts = parts.changed(lambda part, row: replace(part, first_row=row, dtype=dtype), starts)
        return cls(
            parts, overall, workspace, dtype=dtype, device=device, n_classes=n_classes, room=room
        )

    @property
    def extent(self) -> Extent:
        return self.overall

    @cached_property
    def class_totals(self) -> np.ndarray:
        return super().class_totals

    def sum(self, computation: Callable[..., T], *args: Any, hot: bool = False) -> T:
        # Hosts round differently, and a sum is right only if they all take it at one point.
        args = self.parts.team.in_step(computation.__name__, args)
        return self.folded(
            lambda part: part.sum(computation, *args, hot=hot), lambda *both: total(both), passes=1
        )

    def map(self, computation: Callable[..., Array], *args: Any, hot: bool = False) -> np.ndarray:
        self.tally.passes += 1
        return np.concatenate(self.each(lambda part: part.map(computation, *args, hot=hot)))

    def folded(
        self, work: Callable[[HeldRows], T], merge: Callable[[T, T], T] = add, passes: int = 0
    ) -> T:
        def in_double_precision(part: HeldRows) -> T:
            with jax.enable_x64(True):  # This setting belongs to the thread.
                return work(part)

        self.tally.passes += passes
        self.workspace.stamps.check()
        return self.parts.folded(in_double_precision, merge)

    def prepare(self, computation: Callable[..., Any], *args: Any) -> None:
        for load in self.parts.loaders[:1]:
            load().prepare(computation, *args)

    def reweighted(self, change: Callable[[HeldRows], HeldRows]) -> Self:
        return self._with(change, overall=self.overall._replace(has_weights=True), tally=Tally())

    def scaled(self, scaling: Scaling) -> Self:
        return self._with(lambda part: part.scaled(scaling))

    def with_implementation(self, implementation: str) -> Self:
        def change(part: HeldRows) -> HeldRows:
            return part.with_implementation(implementation)

        return self._with(change, implementation=implementation)

    def in_double(self) -> Self:
        if self.dtype == np.float64:
            return self
        return self._with(HeldRows.in_double, dtype=np.dtype(np.float64))

    def picked(self, indices: np.ndarray) -> Block:
        def own(part: HeldRows) -> list[Block]:
            rows = part.within(indices)
            is_needed = len(rows) > 0 or part.first_row == 0  # One block shows their form.
            return [part.picked(rows)] if is_needed else []

        block = joined(self.folded(own))
        return block._replace(features=block.features.astype(self.dtype, copy=False))

    def take(self, indices: np.ndarray, weights: np.ndarray) -> HeldRows:
        sample = self._on_host(self.picked(indices)).times(weights)
        if is_computed_on_host(self, self.device):
            return sample
        every = np.arange(sample.n_rows), np.ones(sample.n_rows)
        return sent_to(sample, self.device, self.device_room).take(*every)

    def with_columns(self, kept: np.ndarray) -> Rows:
        parts, workspace = self.parts.changed(lambda part: part.with_columns(kept)), self.workspace
        if not parts.are_held:  # Picking the columns costs several passes, so it is done once.
            workspace = workspace.annex(_COPY_SHARE)
            copies = parts.results(lambda part: part.picked(np.arange(part.n_rows)))
            parts = workspace.collected(copies, joined).changed(self._on_host)
            parts = parts.changed(lambda part: sent_to(part, self.device, self.device_room))
        rows = PartedRows.of(parts, workspace, self.device, self.n_classes, self.room)
        return replace(rows, device_room=self.device_room, implementation=self.implementation)

    def _on_host(self, block: Block) -> HeldRows:
        rows = HostRows.of(block, n_classes=self.n_classes, room=self.room, kernel_is_shared=True)
        return rows.with_implementation(self.implementation)

    def _with(self, change: Callable[[HeldRows], HeldRows], **changes: Any) -> Self:
        return replace(self, parts=self.parts.changed(change), **changes)
