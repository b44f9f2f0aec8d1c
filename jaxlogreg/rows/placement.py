"""Puts rows on the devices that are to fit them, as the source of rows that suits those."""

import gc
import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import cycle, islice
from typing import Any, NamedTuple, TypeVar, cast

import jax
import numpy as np

from jaxlogreg.data.cost_model import DataProfile, Workload, estimate_seconds
from jaxlogreg.resources import devices
from jaxlogreg.resources.parts import Parts
from jaxlogreg.resources.threads import own_threads
from jaxlogreg.resources.workspace import Workspace
from jaxlogreg.rows.accelerator import AcceleratorRows, is_computed_on_host, sent_to
from jaxlogreg.rows.block import Block
from jaxlogreg.rows.held import HeldRows
from jaxlogreg.rows.host import HostRows
from jaxlogreg.rows.parted import PartedRows
from jaxlogreg.rows.source import Rows

T = TypeVar("T")
_BUSY_BYTES = 64 << 20  # For each further GPU. With fewer, its latency exceeds what it saves.
_DEVICE_SHARE = 0.6  # Of a device's free memory. Passes and samples need the rest.
_STREAMED_BYTES = 256 << 20  # At most, in a part that is sent to a device for each pass.
_PARTS_IN_ROOM = 16  # Two are there at a time, with their temporaries and a sample.
_RETREATS = (1 / 2, 1 / 16)  # Shares of the room that has just proved too little.
_log = logging.getLogger(__name__)


class Wish(NamedTuple):
    """Where rows are to go. By default that is where the workload is estimated to end sooner."""

    device: str | jax.Device | None = None
    n_devices: int | None = None
    splits: bool = True  # Over several devices, if their number is not given.
    implementation: str = "auto"
    workload: Workload = Workload()


def rows_of(block: Block, n_classes: int | None = None, room: float = math.inf) -> Rows:
    """The rows where they are: on the host, on a device, or sharded over several."""
    features, fields = block.features, {"n_classes": n_classes, "room": room}
    if not isinstance(features, jax.Array):
        return HostRows.of(block, **fields)
    parts = [_in_place(block.at(rows, shard), **fields) for rows, shard in _row_shards(features)]
    return parts[0] if len(parts) == 1 else _parted(parts)


def rows_in(blocks: Parts[Block], workspace: Workspace, n_classes: int | None) -> Rows:
    """Rows on the host, from a workspace's blocks."""
    budget = workspace.budget
    fields: dict[str, Any] = {"n_classes": n_classes, "room": budget.room}
    if blocks.is_whole:
        return rows_of(blocks.loaders[0](), **fields)
    if not blocks.are_held:
        fields |= {"kernel_is_shared": True, "streamed_bytes": budget.part_bytes}
    parts: Parts[HeldRows] = blocks.changed(partial(HostRows.of, **fields))
    return PartedRows.of(parts, workspace, devices.cpu(), n_classes, budget.room)


def on_devices(rows: Rows, wish: Wish, is_placed: bool, work: Callable[[Rows], T]) -> T:
    """`work` on the rows, placed as wished or else left. If memory runs out, they are streamed."""
    if wish.implementation != rows.implementation:
        rows = rows.with_implementation(wish.implementation)
    is_placed &= not (wish.implementation == "pallas" and devices.is_host(rows.device))
    chosen: list[Any] = [rows.device] if is_placed else _devices_for(rows, wish)
    if not is_computed_on_host(rows, chosen[0]):
        rows = _select_gpu_dtype(rows)
    elif wish.implementation == "pallas":
        raise ValueError("implementation='pallas' needs a GPU, and the device is the CPU.")
    can_retry = not devices.is_host(chosen[0]) and not _is_shared(rows)  # Others would not.
    for share in (None, *_RETREATS):
        try:
            if share is None:
                is_final = is_placed and wish.implementation != "interpret"
                return work(_send_row_arrays(rows if is_final else _placed(rows, chosen)))
            _log.warning("The GPU ran out of memory, so the rows are sent to it in parts.")
            gc.collect()  # The failed attempt's arrays.
            room = min(*map(devices.free_bytes, chosen), _PARTS_IN_ROOM * _STREAMED_BYTES)
            return work(_streamed(rows, chosen, share * min(room, 8 * rows.extent.n_bytes)))
        except (RuntimeError, ValueError) as error:
            if not devices.is_out_of_memory(error):
                raise
            if not can_retry:
                break
    raise ValueError(
        f"The {chosen[0].device_kind} device is out of memory. Free some, use fewer columns or "
        "classes, or fit on the CPU with --device cpu."
    )


def _is_shared(rows: Rows) -> bool:
    return isinstance(rows, PartedRows) and rows.parts.team.size > 1


def _devices_for(rows: Rows, wish: Wish) -> list[Any]:
    most = max(rows.extent.n_bytes // _BUSY_BYTES, 1) if wish.splits else 1
    device = wish.device or ("gpu" if wish.implementation == "pallas" else None)
    chosen = devices.choose_devices(device, wish.n_devices, most)
    is_requested = device or wish.n_devices or jax.config.jax_default_device
    is_predetermined = (
        bool(is_requested) or not devices.is_host(rows.device) or devices.is_host(chosen[0])
    )
    should_move = is_predetermined or _is_gpu_faster(rows, wish.workload, chosen)
    if isinstance(rows, PartedRows):  # Every pass waits for the slowest process.
        should_move = all(rows.parts.team.gathered(should_move))
    return chosen if is_predetermined or should_move else [rows.device]


def _is_gpu_faster(rows: Rows, workload: Workload, gpus: list[jax.Device]) -> bool:
    """Each process of a shared fit estimates its own fraction of the rows."""
    extent = rows.extent
    process_count = rows.parts.team.size if isinstance(rows, PartedRows) else 1
    profile = DataProfile(
        max(extent.n_rows // process_count, 1),
        extent.n_dense,
        extent.n_entries // process_count,
        extent.n_bytes // process_count,
        rows.dtype.itemsize,
        rows.n_classes or 1,
    )
    is_held = not isinstance(rows, PartedRows) or rows.parts.are_held
    is_streamed = not (is_held and _fits_on_devices(profile.byte_count, gpus))
    with own_threads() as core_count:
        cpu_seconds, gpu_seconds = estimate_seconds(
            profile, workload, core_count, rows.device is not None, is_streamed
        )
    _log.info(
        "Fitting on the %s: an estimated %.2g s on the CPU, and %.2g s on the %s with compilation "
        "and copying. The option device overrides this.",
        "GPU" if gpu_seconds < cpu_seconds else "CPU",
        cpu_seconds,
        gpu_seconds,
        gpus[0].device_kind,
    )
    return gpu_seconds < cpu_seconds


def _fits_on_devices(byte_count: int, chosen: list[jax.Device]) -> bool:
    return byte_count <= _DEVICE_SHARE * min(map(devices.free_bytes, chosen)) * len(chosen)


def _select_gpu_dtype(rows: Rows) -> Rows:
    """Compute 16-bit floats in float32, which holds them exactly."""

    def select(part: HeldRows) -> HeldRows:
        is_half = part.features.dtype.name in ("bfloat16", "float16")
        return replace(part, dtype=np.dtype(np.float32)) if is_half else part

    if not isinstance(rows, PartedRows):
        return select(cast(HeldRows, rows))
    if not rows.parts.are_held or _is_shared(rows):
        return rows
    parts = rows.parts.changed(select)
    dtypes = set(parts.results(lambda part: part.dtype))
    return replace(rows, parts=parts, dtype=dtypes.pop()) if len(dtypes) == 1 else rows


def _send_row_arrays(rows: Rows) -> Rows:
    """Send the arrays that go with the rows to the features' device, once for all the views."""

    def send(part: HeldRows) -> HeldRows:
        arrays = {
            name: getattr(part, name) for name in ("labels", "weights", "offsets", "clusters")
        }
        with jax.enable_x64(True):
            return replace(part, **part.send_row_array(arrays))

    if isinstance(rows, PartedRows):
        return replace(rows, parts=rows.parts.changed(send)) if rows.parts.are_held else rows
    return send(rows) if isinstance(rows, AcceleratorRows) else rows


def _placed(rows: Rows, chosen: list[Any]) -> Rows:
    is_there = is_computed_on_host(rows, rows.device) or isinstance(rows, AcceleratorRows)
    if chosen == [rows.device] and is_there:
        return rows
    room = min(map(devices.free_bytes, chosen))
    fits = _fits_on_devices(rows.extent.n_bytes, chosen)
    if isinstance(rows, HeldRows) and len(chosen) == 1 and fits:
        return _on(rows, chosen[0])
    parted = _in_parts(rows)
    if not (fits and parted.parts.are_held):
        return _streamed(parted, chosen, room)
    parts = _cut(parted.parts, lambda part, n_parts: part.sliced(-(-len(chosen) // n_parts)))
    parts = parts.changed(_on, _turns(chosen, parts))
    return replace(parted, parts=parts, device=chosen[0], device_room=devices.free_bytes(chosen[0]))


def _streamed(rows: Rows, chosen: list[jax.Device], room: float) -> Rows:
    """They stay on the host or the disk, and are sent again for each pass."""
    parted, part_bytes = _in_parts(rows), min(room / _PARTS_IN_ROOM, _STREAMED_BYTES)
    part_rows = max(int(part_bytes * rows.n_rows / max(rows.extent.n_bytes, 1)), 1)
    parts = _cut(parted.parts, lambda part, _: _on_host(part).in_round_parts(part_rows))
    at_once = min(parts.at_once, 2 * len(chosen))  # While one is summed, the next is on its way.
    parts = replace(parts, are_held=False, at_once=at_once).changed(
        partial(sent_to, room=room), _turns(chosen, parts)
    )
    return replace(parted, parts=parts, device=chosen[0], device_room=room)


def _in_parts(rows: Rows) -> PartedRows:
    return rows if isinstance(rows, PartedRows) else _parted([cast(HeldRows, rows)])


def _parted(parts: Sequence[HeldRows]) -> PartedRows:
    first = parts[0]
    rows = PartedRows.of(Parts.held(parts), Workspace(), first.device, first.n_classes, first.room)
    return replace(rows, device_room=first.device_room, implementation=first.implementation)


def _cut(
    parts: Parts[HeldRows], cut: Callable[[HeldRows, int], Sequence[HeldRows]]
) -> Parts[HeldRows]:
    """`cut` gets each part and the number of parts. Those on disk are small already."""
    if not parts.are_held:
        return parts
    pieces = [piece for load in parts.loaders for piece in cut(load(), len(parts.loaders))]
    return Parts.held(pieces, parts.team)


def _turns(chosen: list[jax.Device], parts: Parts[HeldRows]) -> list[jax.Device]:
    return [*islice(cycle(chosen), len(parts.loaders))]


def _on_host(rows: HeldRows) -> HeldRows:
    if not isinstance(rows.features, jax.Array):
        return rows
    return replace(rows, **_fetch_block(rows.arrays)._asdict())


def _fetch_block(block: Block) -> Block:
    """On JAX's CPU device this copies nothing."""
    return jax.device_get(block._replace(sparse=None))._replace(sparse=block.sparse)


def _in_place(block: Block, **fields: Any) -> HeldRows:
    (device,) = block.features.devices()
    if devices.is_host(device):
        return HostRows.of(_fetch_block(block), **fields)
    return sent_to(HostRows.of(block, **fields), device, devices.free_bytes(device))


def _on(rows: HeldRows, device: jax.Device) -> HeldRows:
    features = rows.features if isinstance(rows.features, jax.Array) else np.asarray(rows.features)
    with jax.enable_x64(True):
        moved = replace(rows, features=jax.device_put(features, device))
    if not is_computed_on_host(rows, device):
        return sent_to(moved, device, devices.free_bytes(device))
    fields = {"n_classes": rows.n_classes, "room": rows.room, "first_row": rows.first_row}
    return _in_place(moved.arrays, **fields)


def _row_shards(array: jax.Array) -> Sequence[tuple[slice, jax.Array]]:
    """Runs of whole rows, each on one device. They are the array's own, if it is split by rows."""
    if not array.is_fully_addressable:
        raise ValueError("X spans several processes. Give each process its own rows of X and y.")
    shards = [shard for shard in array.addressable_shards if shard.replica_id == 0]
    by_span: dict[tuple[int, int], list[jax.Shard]] = {}
    for shard in sorted(shards, key=lambda shard: [part.start or 0 for part in shard.index]):
        by_span.setdefault(shard.index[0].indices(len(array))[:2], []).append(shard)
    return [(slice(*span), _side_by_side(shards)) for span, shards in by_span.items()]


def _side_by_side(shards: Sequence[jax.Shard]) -> jax.Array:
    if len(shards) == 1:
        return shards[0].data
    with jax.enable_x64(True):
        return jax.numpy.hstack([jax.device_put(each.data, shards[0].device) for each in shards])
