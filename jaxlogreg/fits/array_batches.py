"""Arrays that come in batches: from a function, from a memory map, or one from each process."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
import scipy.sparse

from jaxlogreg.files import is_batched
from jaxlogreg.fits.dataset import Dataset
from jaxlogreg.fits.labelling import labelled
from jaxlogreg.inputs.batches import batches_of, naming
from jaxlogreg.inputs.clusters import cluster_keys
from jaxlogreg.inputs.features import as_features, check_lengths, column_names
from jaxlogreg.inputs.labels import as_vector, n_classes_of, refuse_missing
from jaxlogreg.inputs.weights import row_offsets, row_weights
from jaxlogreg.options import FitOptions
from jaxlogreg.resources.foreign import on_host
from jaxlogreg.resources.mapped import memmap_of, on_loan
from jaxlogreg.resources.parts import Parts, even_slices
from jaxlogreg.resources.workspace import ROW_BYTES, Workspace
from jaxlogreg.rows.block import Block, joined
from jaxlogreg.rows.host import as_block
from jaxlogreg.rows.placement import rows_in


def dataset_of(X: Any, y: Any, options: FitOptions, workspace: Workspace) -> Dataset:
    arrays = X, y, options.sample_weight, options.offset, options.cluster
    if is_batched(X):
        if any(each is not None for each in arrays[1:]):
            raise ValueError(
                "Labels, weights, offsets and clusters must come with the function's batches."
            )
        return _of_function(X, options, workspace)
    maps = [each for each in map(memmap_of, arrays) if each is not None and each.filename]
    workspace.stamps.watch(*(Path(str(each.filename)) for each in maps))
    if memmap_of(X) is not None and X.nbytes > workspace.budget.held_bytes:
        return _of_map(arrays, options, workspace)
    if workspace.team.size > 1:
        blocks = [] if np.shape(X)[:1] == (0,) else [_checked(*arrays)]  # Others may have rows.
        forms = [_form(X, block) for block in blocks]
        return _dataset(Parts.held(blocks, workspace.team), forms, options, workspace)
    room = math.inf if workspace.options.memory is None else workspace.budget.room
    return Dataset.of_arrays(X, y, options, room)


def _of_function(function: Callable[[], Any], options: FitOptions, workspace: Workspace) -> Dataset:
    forms: list[dict[str, Any]] = []

    def blocks() -> Iterator[Block]:
        for index, (X, y, *rest) in enumerate(batches_of(function)):
            with naming(f"batch {index}"):
                if y is None:
                    raise ValueError("Yield X and y as a tuple, or name a column with target.")
                if rest[-1] is not None and not options.infers:
                    raise ValueError("Clusters are for standard errors, which need alpha=0.")
                block = _checked(X, y, *rest)
                forms[:] = _agreed([*forms, _form(X, block)])
            yield _copied(block)

    parts = workspace.collected(blocks(), joined)
    return _dataset(parts, forms, options, workspace)


def _of_map(arrays: tuple[Any, ...], options: FitOptions, workspace: Workspace) -> Dataset:
    """X stays where it is. Only what goes with its rows is checked into the cache."""
    X = as_features(arrays[0])
    rest = [np.asanyarray(each) if np.ndim(each) else each for each in arrays[1:]]
    for name, each in zip(("y", "sample_weight", "offset", "cluster"), rest, strict=True):
        if np.ndim(each) and len(each) != len(X):
            raise ValueError(f"X has {len(X):,} rows, but {name} has {len(each):,}.")

    def without_features(rows: slice) -> Block:
        with naming(f"the rows from {rows.start:,} on"):
            own = (on_loan(each[rows]) if np.ndim(each) else each for each in rest)
            return _checked(X[rows], *own)._replace(features=None)

    def with_features(block: Block, rows: slice) -> Block:
        return block._replace(features=on_loan(X[rows]))

    spans = even_slices(len(X), (X.nbytes + ROW_BYTES * len(X)) // workspace.budget.part_bytes)
    parts = workspace.on_demand([partial(without_features, rows) for rows in spans])
    form = _form(X, with_features(parts.loaders[0](), spans[0]))
    return _dataset(
        parts, [form], options, workspace, lambda each: each.changed(with_features, spans)
    )


def _checked(X: Any, y: Any, weights: Any, offsets: Any, clusters: Any) -> Block:
    """With the labels as given, in a type that can be stored."""
    features, y = as_features(X), as_vector(y)
    features = features if scipy.sparse.issparse(features) else np.asarray(on_host(features))
    check_lengths(features, y)
    weights = row_weights(weights, len(y), are_all=False)
    refuse_missing(y if weights is None else y[weights > 0])
    y = np.array(y.tolist()) if y.dtype.kind in "OT" else y
    n_logits = np.shape(offsets)[1] if np.ndim(offsets) == 2 else None
    offsets = row_offsets(offsets, len(y), n_logits)
    y = y.astype(str) if y.dtype == object else y
    return as_block(features, y, weights, offsets, cluster_keys(on_host(clusters), len(y)))


def _copied(block: Block) -> Block:
    """A function may fill the same buffers again."""
    return jax.tree.map(np.array, block)


def _form(X: Any, block: Block) -> dict[str, Any]:
    return {
        "number of columns": block.sparse.count if block.sparse else block.features.shape[1],
        "names of the columns": column_names(X),
        "storage": "sparse" if block.sparse else "dense",
        "kind of labels": "numbers" if block.labels.dtype.kind in "biuf" else "text",
        "presence of weights": block.weights is not None,
        "presence of clusters": block.clusters is not None,
        "shape of an offset": None if block.offsets is None else block.offsets.shape[1:],
    }


def _agreed(forms: list[dict[str, Any]]) -> list[dict[str, Any]]:
    for form in forms[1:]:
        for name, value in form.items():
            if value != forms[0][name]:
                raise ValueError(f"The {name} has changed from {forms[0][name]} to {value}.")
    return forms[:1]


def _dataset(
    parts: Parts[Block],
    forms: list[dict[str, Any]],
    options: FitOptions,
    workspace: Workspace,
    completed: Callable[[Parts[Block]], Parts[Block]] = lambda parts: parts,
) -> Dataset:
    with naming("another process's rows"):
        forms = _agreed([form for own in workspace.team.gathered(forms) for form in own])
    if not forms:
        raise ValueError("There are no rows.")
    classes, parts = labelled(parts, options.positive, workspace)
    n_classes = n_classes_of(classes)
    wanted = (n_classes,) if n_classes else ()
    if (shape := forms[0]["shape of an offset"]) not in (None, wanted):
        raise ValueError(f"A row's offset has shape {shape}, but the classes call for {wanted}.")
    return Dataset(
        rows_in(completed(parts), workspace, n_classes), classes, forms[0]["names of the columns"]
    )
