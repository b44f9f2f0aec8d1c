"""Reads a source once, into compact form: text becomes numbers, or else dictionary codes."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import polars as pl

from jaxlogreg.resources.workspace import Workspace
from jaxlogreg.tables.batch import Batch
from jaxlogreg.tables.category import hashed
from jaxlogreg.tables.cells import as_text, has_words, is_plain_number, is_text, parse_numbers
from jaxlogreg.tables.distinct import new_dictionary
from jaxlogreg.tables.gathered import Gathered
from jaxlogreg.tables.numeric import typed_numbers
from jaxlogreg.tables.packing import Packed
from jaxlogreg.tables.source import Source

_TRIAL_CELLS = 50
_AS_BOOLEANS = {"0": "False", "1": "True", "0.0": "False", "1.0": "True"}


@dataclass(frozen=True)
class Plan:
    names: Sequence[str]
    verbatim: Collection[str]  # These keep their spelling or type.
    na_values: Sequence[str]
    bins: Mapping[str, int]  # These are hashed at once, so their distinct cells are never all held.
    # These differ in type between batches, and become text. Each says if one type was Boolean.
    mixed: Mapping[str, bool] = field(default_factory=dict)


def gather(source: Source, plan: Plan, workspace: Workspace) -> Gathered:
    compactor, names = _Compactor(plan, workspace), [*plan.names]
    parts = workspace.collected(
        compactor.compacted(source.batches(names)),
        _joined,
        lambda batch: Packed.of(batch).stored(workspace.cache, names),
    )
    findings = workspace.team.gathered((compactor.examples(), compactor.decimals))
    types: dict[str, list[pl.DataType]] = {name: [] for name in names}
    for column in (column for examples, _ in findings for column in examples):
        types[column.name.partition(":")[2]].append(column.dtype)
    if differing := [name for name in names if _differ(name, types[name], plan)]:
        del parts  # Numbers have lost their spelling, so those columns have to be read again.
        mixed = {name: pl.Boolean in types[name] for name in differing}
        return gather(source, replace(plan, mixed={**plan.mixed, **mixed}), workspace)
    if not (decimals := [decimal for _, own in findings for decimal in own]):
        raise ValueError(f"There are no rows in {source.label}.")
    first = {name: each[0] if each else pl.Float64() for name, each in types.items()}
    return Gathered(parts, first, decimals[0], workspace)


class _Compactor:
    def __init__(self, plan: Plan, workspace: Workspace) -> None:
        self._plan, self._workspace = plan, workspace
        self._not_numbers = {*plan.verbatim, *plan.mixed}
        self._dictionaries = {name: new_dictionary() for name in plan.names}
        self._types: dict[str, dict[pl.DataType, None]] = {name: {} for name in plan.names}
        self.decimals: list[str | None] = []  # The first batch's, if there is one.

    def compacted(self, batches: Iterator[Batch]) -> Iterator[Batch]:
        """Once types differ they are only noted, since all will be read again."""
        is_spoilt = False
        for batch in batches:
            if batch.n_rows == 0:
                continue
            self.decimals = self.decimals or [batch.decimal]
            columns = batch.for_each(partial(self._compact, batch), self._plan.names)
            for column in columns:
                dtype, types = (
                    pl.String() if is_text(column) else column.dtype,
                    self._types[column.name],
                )
                if dtype != pl.Null and dtype not in types:
                    types[dtype] = None
                    is_spoilt |= _differ(column.name, [*types], self._plan)
            if not is_spoilt:
                yield batch._replace(frame=pl.DataFrame(columns))
        self._dictionaries.clear()

    def examples(self) -> pl.DataFrame:
        """An empty column for each type that each column has had, named `type number:name`."""
        pairs = ((name, each) for name, types in self._types.items() for each in enumerate(types))
        return pl.DataFrame(schema={f"{number}:{name}": dtype for name, (number, dtype) in pairs})

    def _compact(self, batch: Batch, name: str) -> pl.Series:
        column, plan = batch.frame[name], self._plan
        if name in plan.bins:
            return hashed(column, plan.bins[name], plan.na_values)
        if name not in self._not_numbers:
            if (numbers := _numbers(column, batch.decimal, plan.na_values)) is None:
                self._not_numbers.add(name)
            else:
                column = numbers.alias(name)
        if column.null_count() == len(column):
            return column.cast(pl.Null)
        if not (is_text(column) or name in plan.mixed):
            return column
        text = as_text(column).replace(_AS_BOOLEANS) if plan.mixed.get(name) else as_text(column)
        # One dictionary would grow with the data. In the cache, each batch gets its own.
        if self._workspace.is_streaming:
            self._dictionaries.pop(name, None)
        return text.cast(self._dictionaries.get(name, pl.String))


def _numbers(column: pl.Series, decimal: str | None, na_values: Sequence[str]) -> pl.Series | None:
    if is_plain_number(column.dtype) and not na_values:
        return column
    if not is_text(column):
        return typed_numbers(column, na_values)
    trial = as_text(column.head(_TRIAL_CELLS))
    if has_words(trial, na_values).any() or len(parse_numbers(trial, decimal, na_values).strays):
        return None
    parsed = parse_numbers(as_text(column), decimal, na_values)
    # Words such as "none" are levels if they are all that a column holds.
    is_numeric = parsed.is_clean and (parsed.values.count() or not column.count())
    return parsed.values if is_numeric else None


def _differ(name: str, types: Sequence[pl.DataType], plan: Plan) -> bool:
    """Numbers of any types go together, unless they are to be spelt out as levels."""
    are_numbers = name not in plan.verbatim and all(map(is_plain_number, types))
    return len(set(types)) > 1 and not are_numbers


def _joined(batches: Sequence[Batch]) -> Batch:
    def column(name: str) -> pl.Series:
        pieces = [batch.frame[name] for batch in batches]
        types = {piece.dtype for piece in pieces} - {pl.Null()}
        if len(types) > 1:
            types = {pl.Float64() if all(map(is_plain_number, types)) else pl.String()}
        dtype = next(iter(types), pl.Null())
        return pl.concat([piece.cast(dtype) for piece in pieces], rechunk=True)

    if len(batches) == 1:
        return batches[0]
    frame = pl.DataFrame([*map(column, batches[0].frame.columns)])
    return batches[0]._replace(frame=frame, places=np.concatenate([b.places for b in batches]))
