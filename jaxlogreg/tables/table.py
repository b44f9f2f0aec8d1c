"""From a file or a data frame to the rows that a model is trained on."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from jaxlogreg.errors import warn
from jaxlogreg.inputs.labels import class_totals, n_classes_of
from jaxlogreg.inputs.splitting import class_counts, held_out
from jaxlogreg.inputs.weights import NO_WEIGHT
from jaxlogreg.options import FitOptions, ReadOptions, TableOptions
from jaxlogreg.resources.workspace import Workspace
from jaxlogreg.rows.block import Block
from jaxlogreg.rows.placement import rows_in
from jaxlogreg.rows.source import Rows
from jaxlogreg.tables import gaps
from jaxlogreg.tables.batch import Batch, Expected
from jaxlogreg.tables.category import Category, read_clusters
from jaxlogreg.tables.cautions import about_unlabelled, about_unseen
from jaxlogreg.tables.choices import Choice, ColumnOptions, choose
from jaxlogreg.tables.encoder import Column, Encoder
from jaxlogreg.tables.gathered import Gathered
from jaxlogreg.tables.gathering import Plan, gather
from jaxlogreg.tables.numeric import Date, read_numbers, read_weights
from jaxlogreg.tables.source import Source
from jaxlogreg.tables.target import learn_labels
from jaxlogreg.text import counted

_log = logging.getLogger(__name__)
_KINDS = ("numeric", "categorical", "dates", "hashed")


@dataclass(frozen=True)
class Table:
    encoder: Encoder
    classes: np.ndarray
    rows: Rows
    held_out: Rows | None
    cautions: list[str]  # About the held-out rows.
    is_standardized: bool
    notes: list[str]  # What was skipped in reading.
    n_unlabelled: int
    references: Sequence[str]  # As the user gave them.


class _Roles(NamedTuple):
    """The columns that are not features."""

    target: str
    weight: str | None
    offset: str | None
    cluster: str | None

    @property
    def described(self) -> dict[str, str]:
        words = ("the target", "the rows' weights", "the offset", "the clusters")
        return {name: each for name, each in zip(self, words, strict=True) if name is not None}


def load_table(
    data: Any, settings: Mapping[str, Any], workspace: Workspace, holdout: float | None = None
) -> Table:
    """Nothing is learnt from the `holdout` share of each class."""
    options, reading = TableOptions.from_mapping(settings), ReadOptions.from_mapping(settings)
    fitting = FitOptions.from_mapping(settings)
    if options.target is None:
        raise ValueError("Give y, or name the column to predict with target.")
    source = Source(data, reading, Expected([str(options.target)]), workspace)
    roles = _roles(source, options.target, fitting)
    asked = _column_options(source, roles, options, reading)
    categorical = [name for name, each in asked.items() if each.kind == "categorical"]
    bins = {name: each.bins for name, each in asked.items() if each.bins is not None}
    verbatim = [roles.target, *categorical, *{roles.cluster or roles.target} - asked.keys()]
    plan = Plan([*{**roles.described, **asked}], verbatim, reading.markers, bins)

    is_vouched_for = roles.target in map(source.column, options.categorical or ())
    classes, rows, n_unlabelled = _labelled(
        gather(source, plan, workspace), roles, fitting.positive, reading.markers, is_vouched_for
    )
    notes, doubts, n_empty = _remarks(source, workspace)
    warn(*doubts, *about_unlabelled(n_unlabelled, roles.target))
    held = None
    if holdout is not None:
        held, rows = _split(rows, roles.target, len(classes), holdout, fitting.seed)

    _log.info("Encoding %s columns", f"{len(asked):,}")
    choices, rows, dropped = _chosen(rows, asked, roles, classes, options, fitting, reading.markers)
    encoder = _encoder(choices, source, roles, reading.markers, rows.decimal)
    n_classes = n_classes_of(classes)
    training, _ = _encoded(rows, encoder, n_classes, True, roles.cluster)
    scored, unseen = (
        (None, Counter[str]())
        if held is None
        else _encoded(held, _as_gathered(encoder), n_classes, False)
    )
    notes += [f"Skipped {counted(n_empty, 'empty row')}."] if n_empty else []
    notes += [*about_unlabelled(n_unlabelled, roles.target), *dropped]
    return Table(
        encoder,
        classes,
        training,
        scored,
        about_unseen(encoder, unseen),
        options.standardize,
        notes,
        n_unlabelled,
        options.reference or (),
    )


def _remarks(source: Source, workspace: Workspace) -> tuple[list[str], list[str], int]:
    """The notes, the doubts and the number of empty rows, from every process."""
    own = source.notes, source.doubts, source.n_empty_rows
    notes, doubts, counts = zip(*workspace.team.gathered(own), strict=True)
    return [*chain(*notes)], [*chain(*doubts)], sum(counts)


def _as_gathered(encoder: Encoder) -> Encoder:
    """For rows that `gather` has hashed already."""
    plain = [replace(c, bins=None) if isinstance(c, Category) else c for c in encoder.columns]
    return replace(encoder, columns=plain)


def _roles(source: Source, target: Any, options: FitOptions) -> _Roles:
    given = {
        "sample_weight": options.sample_weight,
        "offset": options.offset,
        "cluster": options.cluster,
    }
    for option, value in given.items():
        if not isinstance(value, str | int | None):
            raise ValueError(f"With target=, {option} must name a column of the table.")
    weight, offset, cluster = (
        None if name is None else source.column(name) for name in given.values()
    )
    roles = _Roles(source.column(target), weight, offset, cluster)
    if len(roles.described) < len([*filter(None, roles)]):
        raise ValueError("The target, weights, offset and clusters must be different columns.")
    return roles


def _labelled(
    rows: Gathered, roles: _Roles, positive: Any, na_values: Sequence[str], is_vouched_for: bool
) -> tuple[np.ndarray, Gathered, int]:
    """The classes, the rows that count, and how many have no label."""
    if (weight := roles.weight) is not None:  # Rows of weight 0 must bring in no class or level.
        rows = rows.where([weight], lambda batch: read_numbers(batch, weight, ()) != 0)
        if not any(rows.workspace.team.gathered(len(rows.parts.loaders))):
            raise ValueError(NO_WEIGHT)
    classes, rows, n_unlabelled = learn_labels(
        replace(rows, weight=weight), roles.target, positive, na_values, is_vouched_for
    )
    if roles.offset is not None and len(classes) > 2:
        raise ValueError("One column of offsets is for two classes. For more, fit on arrays.")
    return classes, rows.rewritten([weight] if weight else [], read_weights), n_unlabelled


def _split(
    rows: Gathered, target: str, n_classes: int, share: float, seed: int
) -> tuple[Gathered, Gathered]:
    """The held-out rows, and the others."""
    before, totals = rows.batches([target]).running_totals(
        lambda batch: class_counts(batch.frame[target].to_numpy(), n_classes)
    )

    def is_held(batch: Batch, before: np.ndarray) -> np.ndarray:
        return held_out(batch.frame[target].to_numpy(), before, totals, share, seed)

    held = rows.where([target], is_held, before)
    return held, rows.where([target], lambda *each: ~is_held(*each), before)


def _chosen(
    rows: Gathered,
    asked: Mapping[str, ColumnOptions],
    roles: _Roles,
    classes: np.ndarray,
    options: TableOptions,
    fitting: FitOptions,
    na_values: Sequence[str],
) -> tuple[dict[str, Choice], Gathered, list[str]]:
    """`choose`, for the rows that are to be fitted. Also gives a note on any that are dropped."""
    choices, ready = choose(rows, asked)
    used = [choice.column for choice in choices.values() if choice.column is not None]
    lacking = [*filter(gaps.has_gaps, used)]
    if options.missing == "drop" and roles.cluster not in (None, *asked):
        clusters = [Category(str(roles.cluster), (), ())]
        lacking += clusters if gaps.count_incomplete(rows, clusters, na_values) else []
    if not lacking or options.missing == "fill" or not (options.missing or fitting.infers):
        return choices, ready, []
    n_incomplete = gaps.count_incomplete(rows, lacking, na_values)
    which = f"{counted(n_incomplete, 'row')} with no value in {gaps.named(lacking)}"
    if options.missing is None:
        raise ValueError(
            f"Filling missing values biases standard errors, and the table has {which}. Choose "
            "--missing drop to leave such rows out, or --missing fill to keep them."
        )
    rows = gaps.complete_rows(rows, lacking, na_values)
    _refuse_lost_class(rows, roles.target, classes, which)
    again, ready = choose(rows, {each.name: _as_before(asked[each.name], each) for each in used})
    return choices | again, ready, [f"Left out {which}."]


def _as_before(asked: ColumnOptions, column: Column) -> ColumnOptions:
    """Fewer rows must not change what a column is taken for."""
    if isinstance(column, Date):
        return asked._replace(kind="dates", day_first=column.day_first)
    is_category = isinstance(column, Category)
    return asked._replace(
        kind=asked.kind or ("categorical" if is_category else None), is_wanted=True
    )


def _refuse_lost_class(rows: Gathered, target: str, classes: np.ndarray, dropped: str) -> None:
    def totals(batch: Batch) -> np.ndarray:
        return class_totals(batch.frame[target].to_numpy(), None, n_classes_of(classes))

    if not any(rows.workspace.team.gathered(len(rows.parts.loaders))):
        raise ValueError(f"Without the {dropped}, no row is left.")
    if not (found := rows.batches([target]).folded(totals)).all():
        lost = classes.tolist()[found.argmin()]
        raise ValueError(f"Without the {dropped}, no row of class {lost!r} is left.")


def _encoder(
    choices: Mapping[str, Choice],
    source: Source,
    roles: _Roles,
    na_values: Sequence[str],
    decimal: str | None,
) -> Encoder:
    columns = [choice.column for choice in choices.values() if choice.column is not None]
    if not columns:
        reasons = [f" {name!r} is {choice.description}." for name, choice in choices.items()]
        raise ValueError(f"There are no feature columns.{''.join(reasons[:5])}")
    described = dict.fromkeys(source.names, "left out, as asked") | roles.described
    return Encoder(
        columns,
        target=roles.target,
        weight=roles.weight,
        offset=roles.offset,
        table_columns=source.names,
        has_header=source.has_header,
        na_values=na_values,
        decimal=decimal,
        choices=described | {name: choice.description for name, choice in choices.items()},
    )


def _encoded(
    rows: Gathered,
    encoder: Encoder,
    n_classes: int | None,
    is_training: bool,
    cluster: str | None = None,
) -> tuple[Rows, Counter[str]]:
    """Also gives each column's count of rows with what training never saw."""
    target, workspace, unseen = str(encoder.target), rows.workspace, list[Counter[str]]()

    def encoded(batch: Batch) -> Block:
        found = encoder.encode(batch, is_training)
        unseen.extend([found.unseen] if found.unseen else [])
        block = found.block(batch.frame[target].to_numpy(), rows.weights_in(batch))
        keys = cluster and read_clusters(batch, cluster, encoder.na_values)
        return block._replace(clusters=keys)

    names = [*dict.fromkeys(filter(None, [*encoder.needed, target, encoder.weight, cluster]))]
    blocks = workspace.kept(rows.batches(names).changed(encoded))
    counts = workspace.team.gathered(sum(unseen, Counter[str]()))
    return rows_in(blocks, workspace, n_classes), sum(map(Counter, counts), Counter[str]())


def _column_options(
    source: Source, roles: _Roles, options: TableOptions, reading: ReadOptions
) -> dict[str, ColumnOptions]:
    """For each column that may become a feature."""

    def named(option: str) -> list[str]:
        return [source.column(name) for name in getattr(options, option) or ()]

    kinds: dict[str, str] = {}
    for kind in _KINDS:
        for name in named(kind):
            if kinds.setdefault(name, kind) != kind:
                raise ValueError(f"Column {name!r} is listed in both {kinds[name]} and {kind}.")
    if kinds.get(roles.target, "categorical") != "categorical":
        raise ValueError(f"The target {roles.target!r} cannot be listed in {kinds[roles.target]}.")
    declared = set(source.declared_categories)
    chosen, left_out = dict.fromkeys(named("features")), {*roles, *named("drop")}
    left_out -= {roles.cluster} & {*chosen, *kinds} - {*named("drop")}  # It may be a feature too.
    return {
        name: ColumnOptions(
            kinds.get(name, "categorical" if name in declared else None),
            name in chosen or name in kinds,
            source.has_header,
            reading.markers,
            reading.day_first,
            options.hash_bins if kinds.get(name) == "hashed" else None,
        )
        for name in source.names
        if name not in left_out and (name in chosen or not chosen)
    }
