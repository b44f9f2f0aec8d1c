"""What a solver may ask of its rows."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from operator import add, iadd
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, Self, TypeVar

import jax
import numpy as np

from jaxlogreg.core.arrays import Array
from jaxlogreg.data.kernels.dispatch import BinaryPass
from jaxlogreg.inputs.labels import class_totals
from jaxlogreg.rows.block import Block
from jaxlogreg.rows.scaling import Scaling

if TYPE_CHECKING:
    from jaxlogreg.rows.held import HeldRows

T = TypeVar("T")


@dataclass
class Tally:
    """Passes made over one set of rows, shared by all its views."""

    passes: int = 0


class Extent(NamedTuple):
    n_rows: int
    n_dense: int
    n_sparse: int  # Columns that come after the dense ones.
    n_entries: int  # In the sparse columns.
    n_bytes: int
    has_weights: bool
    has_offsets: bool
    has_clusters: bool


class Foldable(Protocol):
    """Rows, or a reader of new ones that can be gone over only in parts."""

    def folded(self, work: Callable[["HeldRows"], T], merge: Callable[[T, T], T]) -> T: ...


@dataclass(frozen=True, eq=False, kw_only=True)
class Rows(ABC):
    """A source of rows, which can sum any pure function of a `Block` over all of them.

    A computation is called as `computation(block, *args)`, with floating-point `args` cast to
    `dtype`. It must give rows of weight 0 no effect on a sum.

    The rows may lie in several parts: on disk, on several devices or on several hosts. So whatever
    needs a value for each row works through `folded`, part by part.
    """

    dtype: np.dtype  # The precision of blocks, whatever the type of the features.
    device: jax.Device | None  # None for the host, if JAX has no CPU backend.
    n_classes: int | None = None  # None for two, which share one logit.
    room: float = math.inf  # Bytes of memory that a solver may use.
    device_room: float = math.inf  # And those that it may use on an accelerator.
    implementation: str = "auto"  # Of the binary pass on an accelerator.
    tally: Tally = field(default_factory=Tally)

    @property
    @abstractmethod
    def extent(self) -> Extent: ...

    @abstractmethod
    def sum(self, computation: Callable[..., T], *args: Any, hot: bool = False) -> T:
        """One pass: the sum over all blocks, in float64 NumPy.

        `hot` marks a computation that is bound by memory speed, and so repays being compiled.
        """

    @abstractmethod
    def map(self, computation: Callable[..., Array], *args: Any, hot: bool = False) -> np.ndarray:
        """One pass: the computation's one value for each row. That is as long as the data."""

    @abstractmethod
    def folded(
        self, work: Callable[["HeldRows"], T], merge: Callable[[T, T], T] = add, passes: int = 0
    ) -> T:
        """The results of `work` on each part, merged in order. It makes `passes` over each."""

    @abstractmethod
    def reweighted(self, change: Callable[["HeldRows"], "HeldRows"]) -> "Rows":
        """A view with its own count of passes. `change` gives a part new weights, or labels too."""

    @abstractmethod
    def picked(self, indices: np.ndarray) -> Block:
        """A copy on the host of the rows at `indices`, which ascend. Its weights may be None."""

    @abstractmethod
    def take(self, indices: np.ndarray, weights: np.ndarray) -> "HeldRows":
        """A sample, on the same device, in the same units and precision. `indices` ascend.

        Each row's own weight is multiplied by one of `weights`.
        """

    @abstractmethod
    def scaled(self, scaling: Scaling) -> Self:
        """A view in other units. `scaling` is of all the columns, and leaves sparse ones alone."""

    @abstractmethod
    def in_double(self) -> Self: ...

    @abstractmethod
    def with_columns(self, kept: np.ndarray) -> "Rows":
        """A copy of the columns for which `kept` is true."""

    def with_implementation(self, implementation: str) -> Self:
        return replace(self, implementation=implementation)

    def create_binary_pass(self) -> BinaryPass | None:
        """Return the rows for a compiled loop, if they suit the binary pass of one accelerator."""
        return None

    def whole_is_cheap(self) -> bool:
        """Whether one block of all the rows is about as cheap to hold and to use as the source."""
        return False

    def prepare(self, computation: Callable[..., Any], *args: Any) -> None:  # noqa: B027
        """Say that a hot sum is coming, so that it can be compiled while other work goes on."""

    @property
    def n_rows(self) -> int:
        return self.extent.n_rows

    @property
    def n_columns(self) -> int:
        return self.extent.n_dense + self.extent.n_sparse

    @property
    def is_sparse(self) -> bool:
        return self.extent.n_sparse > 0

    @property
    def row_size(self) -> int:
        """How many values are held for a row, on average."""
        return self.extent.n_dense + -(-self.extent.n_entries // max(self.n_rows, 1))

    @property
    def row_bytes(self) -> float:
        """What a copy of a row takes at most, with its label and weight."""
        return 8 * (self.extent.n_dense + 4) + 12 * self.extent.n_entries / max(self.n_rows, 1)

    @property
    def class_totals(self) -> np.ndarray:
        """The weight of each class."""
        return self.folded(lambda part: class_totals(part.labels, part.weights, self.n_classes))

    def each(self, work: Callable[["HeldRows"], T]) -> list[T]:
        """The result of `work` on each part."""
        return self.folded(lambda part: [work(part)], iadd)

    def running_totals(self, measure: Callable[["HeldRows"], Any]) -> tuple[dict[int, Any], Any]:
        """From each part's `first_row` to the measure of the parts before it; and that of all."""
        before, total = {}, 0
        for first_row, own in self.each(lambda part: (part.first_row, measure(part))):
            before[first_row], total = total, total + own
        return before, total

    def weighted(self, weights: Callable[["HeldRows"], Array]) -> "Rows":
        """With each part's own weights multiplied by its `weights`: a vector, or columns."""
        return self.reweighted(lambda part: part.times(weights(part)))

    def scaling_for(self, indices: np.ndarray, least_spread: float = 0.0) -> Scaling:
        """Units that suit the rows at `indices`."""
        centre, factor = Scaling.fitted(np.asarray(self.picked(indices).features), least_spread)
        rest = Scaling.identity(self.extent.n_sparse)
        return Scaling(np.append(centre, rest.centre), np.append(factor, rest.factor))

    def cast(self, tree: T) -> T:
        """A tree of numbers as NumPy arrays in the precision of the blocks."""
        return jax.tree.map(lambda leaf: np.asarray(leaf, self.dtype), tree)
