"""Rows on an accelerator. Only the result of a pass comes back to the host."""

import math
from collections.abc import Callable, Iterator, MutableMapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from typing import Any, Self, TypeVar
from weakref import WeakKeyDictionary

import jax
import numpy as np

from jaxlogreg.core.arrays import Array, cast_array, jit_on_device
from jaxlogreg.core.logistic import Params
from jaxlogreg.data.indexing import fetch_rows, gather_rows, get_padded_size, select_columns
from jaxlogreg.data.kernels.binary import BinaryData, is_binary_pass
from jaxlogreg.data.kernels.dispatch import BinaryPass, compute_packed_sums
from jaxlogreg.data.kernels.multinomial import ROW_GROUP_SIZE
from jaxlogreg.data.kernels.selection import KernelConfig, prepare_kernel, select_implementation
from jaxlogreg.data.matrices.scaled import ScaledMatrix
from jaxlogreg.resources import devices
from jaxlogreg.rows.block import Block
from jaxlogreg.rows.device_pass import cast_row_arrays, concatenate_blocks, map_blocks, sum_blocks
from jaxlogreg.rows.entries import Entries
from jaxlogreg.rows.held import HeldRows
from jaxlogreg.rows.scaling import Scaling
from jaxlogreg.rows.source import Tally
from jaxlogreg.runtime.compilation_cache import activate_compilation_cache

T = TypeVar("T")
_BLOCK_BYTES = 1 << 30  # Launching a block's kernels then takes a small share of their time.
_BLOCKS_IN_ROOM = 16  # Where XLA does not fuse, it holds a few copies of a block, in float64.
_SAMPLE_STEP = 4096  # Samples are padded to a multiple of this, so that few sizes are compiled.
_MIN_GROUPED_ROW_COUNT = 1 << 16  # In a block. The logits of fewer rows stay in the cache.
_EXPONENT_MARGIN = 64  # Binary orders of magnitude that a sum of unscaled values may need.


def is_computed_on_host(rows: Any, device: jax.Device | None) -> bool:
    """Whether `rows` on `device` take the CPU's passes. The interpreter takes a GPU's on any."""
    return devices.is_host(device) and rows.implementation != "interpret"


def sent_to(rows: HeldRows, device: jax.Device | None, room: float) -> HeldRows:
    """For a device with that much memory to spare. Nothing travels until a pass needs it."""
    if is_computed_on_host(rows, device):
        return rows
    activate_compilation_cache(device)
    own = {each.name: getattr(rows, each.name) for each in fields(HeldRows)}
    return replace(AcceleratorRows(**own), device=device, device_room=room)


@dataclass(frozen=True, eq=False)
class AcceleratorRows(HeldRows):
    """Call its methods with `jax.enable_x64` on: sums across blocks are in float64.

    Features that are not a JAX array are on the host, and are sent to the device for each pass.
    Every transfer is explicit, so that JAX's transfer guard can show that there are no others.
    """

    # From sparse columns on the host to their copy on the device. Views share it, and a working
    # set's copy is freed with its columns.
    sparse_copies: MutableMapping[Any, Any] = field(default_factory=WeakKeyDictionary)

    def sum(self, computation: Callable[..., T], *args: Any, hot: bool = False) -> T:
        self.tally.passes += 1
        source = self._get_resident_source()
        if is_binary_pass(computation) and source._supports_binary_pass:
            return source._run_binary_pass(*args)
        return source._run(sum_blocks, computation, args, source._select_block_size(args))

    def map(self, computation: Callable[..., Array], *args: Any, hot: bool = False) -> np.ndarray:
        values = jax.device_get(self.compute_row_values(computation, *args))
        return values.copy()  # Writable, unlike JAX's.

    def compute_row_values(
        self, computation: Callable[..., Array], *args: Any, hot: bool = False
    ) -> Array:
        starts, blocks = zip(*self.iterate_row_values(computation, *args), strict=True)
        if len(blocks) == 1 and len(blocks[0]) == self.n_rows:
            return blocks[0]
        return concatenate_blocks(blocks, starts=starts, row_count=self.n_rows)

    def iterate_row_values(
        self, computation: Callable[..., Array], *args: Any
    ) -> Iterator[tuple[int, Array]]:
        """Yield each block's first row and its values. Blocks may overlap, or end in padding."""
        self.tally.passes += 1
        source = self._get_resident_source()
        is_vector = source.work_width(args) == source.row_size  # No temporary exceeds the result.
        block_size = source.n_rows if is_vector else source._select_block_size(args)
        return source._run(map_blocks, computation, args, block_size)

    def prepare(self, computation: Callable[..., Any], *args: Any) -> None:
        if is_binary_pass(computation) and self._supports_binary_pass:
            prepare_kernel(self.implementation, self._kernel_config)

    def take(self, indices: np.ndarray, weights: np.ndarray) -> HeldRows:
        return self._padded(indices, weights, len(indices) + -len(indices) % _SAMPLE_STEP)

    def picked(self, indices: np.ndarray) -> Block:
        block = self._select_rows(fetch_rows, indices)
        features = block.features.astype(self.dtype)
        return block._replace(
            features=self.cast(self.scaling).apply(features) if self.scaling else features
        )

    def select_rows(self, mask: Array) -> HeldRows:
        return replace(self.times(mask), tally=Tally())

    def send_row_array(self, array: T) -> T:
        return self._put(array) if isinstance(self.features, jax.Array) else array

    def block_for_jax(self, stack: np.ndarray | None = None) -> Block:
        if stack is None:
            block = cast_row_arrays(self._resident._replace(features=None), dtype=self.dtype)
            return block._replace(features=self._resident.features)
        features, labels, weights, offsets = self._put(gather_rows(self._dense_arrays, stack))
        sparse = self._put(self.sparse and self.sparse.for_jax(stack))
        block = Block(features, labels, weights, sparse, offsets)
        return _scale_block(block, self._resident_scaling, dtype=self.dtype)

    def create_binary_pass(self) -> BinaryPass | None:
        if not (self._supports_binary_pass and isinstance(self.features, jax.Array)):
            return None
        return BinaryPass(self._binary_data, self._implementation)

    def whole_is_cheap(self) -> bool:
        return isinstance(self.features, jax.Array)

    @cached_property
    def class_totals(self) -> np.ndarray:
        return super().class_totals

    def _put(self, tree: T) -> T:
        return jax.device_put(tree, self.device)

    @property
    def _dense_arrays(self) -> tuple[Any, ...]:
        return self.features, self.labels, self.weights, self.offsets

    def _select_rows(self, select: Callable[..., list[Any]], indices: np.ndarray) -> Block:
        arrays = select((*self._dense_arrays, self.clusters), indices)
        features, labels, weights, offsets, clusters = arrays
        sparse = self.sparse and self.sparse[indices]
        return Block(features, labels, weights, sparse, offsets, clusters)

    def _feature_columns(self, columns: np.ndarray) -> Any:
        if isinstance(self.features, jax.Array):
            return select_columns(self.features, columns)
        return super()._feature_columns(columns)

    def _padded(self, indices: np.ndarray, weights: np.ndarray, size: int) -> Self:
        padding = (0, size - len(indices))
        block = self._select_rows(gather_rows, np.pad(indices, padding, mode="edge"))
        sparse, block = block.sparse, self._put(block._replace(sparse=None, clusters=None))
        weights = np.pad(weights.astype(self.dtype), padding)
        return self._sample(block._replace(sparse=sparse), weights, sparse_copies={})

    @cached_property
    def _resident_scaling(self) -> Scaling | None:
        return self._put(self.cast(self.scaling))

    @cached_property
    def _resident(self) -> Block:
        if self.sparse is not None and self.sparse not in self.sparse_copies:
            self.sparse_copies[self.sparse] = self._put(self.sparse.for_jax())
        features, *row_arrays = self._put(self._dense_arrays)
        labels, weights, offsets = jax.tree.map(partial(_narrow_floats, self.dtype), row_arrays)
        center, factor = self._resident_scaling or (None, None)
        matrix = ScaledMatrix(features, center, factor, None, self.n_rows, self.dtype)
        sparse = self.sparse and self.sparse_copies[self.sparse]
        return Block(matrix, labels, weights, sparse, offsets)

    def _get_resident_source(self) -> Self:
        """Parts may differ in length, and kernels do not. One of a round length needs no copy."""
        if isinstance(self.features, jax.Array):
            return self
        if (size := get_padded_size(self.n_rows)) == self.n_rows:
            return replace(self, features=self._put(np.asarray(self.features)), sparse_copies={})
        return self._padded(np.arange(self.n_rows), np.ones(self.n_rows), size)

    @cached_property
    def _supports_binary_pass(self) -> bool:
        """That pass applies the scaling factors to its sums, which must not overflow first."""
        _, exponents = np.frexp(1.0 if self.scaling is None else self.scaling.factor)
        is_in_range = (np.abs(exponents) <= np.finfo(self.dtype).maxexp - _EXPONENT_MARGIN).all()
        return self.n_classes is None and self.sparse is None and bool(is_in_range)

    @property
    def _kernel_config(self) -> KernelConfig:
        assert self.device is not None
        # DLPack keeps the layout of a transposed tensor. Arrays from the host arrive row-major.
        layout = self.features.format.layout if hasattr(self.features, "format") else None
        is_row_major = layout is None or layout.major_to_minor == (0, 1) or self.n_columns == 1
        dtypes = self.features.dtype, self.dtype
        return KernelConfig(self.device, self.n_columns, *dtypes, is_row_major)

    @cached_property
    def _implementation(self) -> str:
        return select_implementation(self.implementation, self._kernel_config, self.n_rows)

    @property
    def _binary_data(self) -> BinaryData:
        matrix, labels, weights, _, offsets, _ = self._resident
        return BinaryData(matrix.values, labels, weights, offsets, matrix.center, matrix.factor)

    def _run_binary_pass(self, params: Params) -> Any:
        coefficients = self._put(np.append(*params).astype(self.dtype))
        sums = compute_packed_sums(self._binary_data, coefficients, self._implementation)
        sums = np.array(jax.device_get(sums))
        loss, bias_gradient, moment = sums[-3:]
        return loss, Params(sums[:-3], bias_gradient), moment

    def _select_block_size(self, args: Any) -> int:
        if isinstance(self._resident.sparse, Entries):
            return self.n_rows
        # A power of two, so that a little more or less free memory compiles nothing.
        block_bytes = 2 ** int(math.log2(min(self.device_room / _BLOCKS_IN_ROOM + 1, _BLOCK_BYTES)))
        max_row_count = max(block_bytes // (self.work_width(args) * self.dtype.itemsize), 1)
        size = -(-self.n_rows // -(-self.n_rows // max_row_count))
        if self.n_classes is None or size < _MIN_GROUPED_ROW_COUNT:
            return size
        if size + -size % ROW_GROUP_SIZE > self.n_rows:  # Two blocks can overlap, and one cannot.
            size = -(-size // 2)
        return size + -size % ROW_GROUP_SIZE

    def _run(self, run: Callable[..., Any], computation: Any, args: Any, block_size: int) -> Any:
        return run(computation, self._resident, self._put(self.cast(args)), block_size)


def _narrow_floats(dtype: np.dtype, array: jax.Array) -> jax.Array:
    """Cast once what every pass would otherwise read at twice the size."""
    return cast_array(array, dtype=dtype) if array.dtype.itemsize > dtype.itemsize else array


@jit_on_device
def _scale_block(block: Block, scaling: Scaling | None, *, dtype: np.dtype) -> Block:
    features = block.features.astype(dtype)
    block = block._replace(features=features if scaling is None else scaling.apply(features))
    return cast_row_arrays(block, dtype=dtype)
