"""Reads new rows for a model, batch by batch."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from jaxlogreg.errors import warn
from jaxlogreg.options import ReadOptions
from jaxlogreg.resources.parts import even_slices
from jaxlogreg.resources.workspace import Workspace
from jaxlogreg.tables.batch import Batch
from jaxlogreg.tables.cautions import about_unseen
from jaxlogreg.tables.encoder import Encoded, Encoder
from jaxlogreg.tables.numeric import Date
from jaxlogreg.tables.source import Source
from jaxlogreg.text import counted


class NewRows:
    def __init__(
        self,
        encoder: Encoder,
        data: Any,
        options: ReadOptions,
        extra: Sequence[Any],
        workspace: Workspace,
    ) -> None:
        self.encoder = _adjusted(encoder, options)
        self.source = Source(data, options, encoder.expected([*map(str, extra)]), workspace)
        self.extra = list(dict.fromkeys(self.source.column(name) for name in extra))
        self._unseen: Counter[str] = Counter()

    def encoded(self, batch: Batch) -> Encoded:
        rows = self.encoder.encode(batch)
        self._unseen += rows.unseen
        return rows

    def batches(self, most_rows: int) -> Iterator[Batch]:
        """They hold the `extra` columns too. After the last come the warnings about them all."""
        for whole in self.source.batches(list(dict.fromkeys([*self.encoder.needed, *self.extra]))):
            count = -(-whole.n_rows // most_rows)
            yield from map(whole.at, even_slices(whole.n_rows, count)) if count > 1 else [whole]
        warn(*self.source.doubts, *about_unseen(self.encoder, self._unseen))
        if n_titles := self.source.n_doubtful_titles:
            warn(f"Skipped {counted(n_titles, 'line')} above the rows of {self.source.label}.")
        if n_empty := self.source.n_empty_rows:
            warn(f"Skipped {counted(n_empty, 'empty row')}. To have one scored, write NA in it.")


def _adjusted(encoder: Encoder, options: ReadOptions) -> Encoder:
    """New rows may have their own ways of writing dates and missing values."""
    if options.day_first is None and not options.na_values:
        return encoder
    columns = [
        replace(column, day_first=options.day_first)
        if isinstance(column, Date) and options.day_first is not None
        else column
        for column in encoder.columns
    ]
    na_values = [*encoder.na_values, *options.markers]
    return replace(encoder, columns=columns, na_values=na_values)
