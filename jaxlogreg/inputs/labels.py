"""From a user's labels, of any type, to the numbers that a fit uses."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jaxlogreg.core.arrays import Array, jit_on_device, namespace
from jaxlogreg.resources.foreign import on_host
from jaxlogreg.text import some

MOST_CLASSES = 1000
MOST_DISTINCT = 100_000  # A sample of more labels is enough to show proportions, or to refuse.
_FEW_CLASSES = 20  # Past this, classes with under two rows each are taken for identifiers.
_MANY_NUMBERS = 50
_SHOWN = 6


@dataclass(frozen=True)
class Labels:
    """`classes` are in the user's own type. Of two, the second is the positive one.

    `values` are true for the positive class, or are its share; or they are positions in `classes`.
    """

    classes: np.ndarray
    values: Any  # A NumPy array, or in a fit of device arrays a JAX array.

    @property
    def n_classes(self) -> int | None:
        return n_classes_of(self.classes)

    def __getitem__(self, rows: np.ndarray | slice) -> "Labels":
        return replace(self, values=self.values[rows])

    def sorted(self) -> "Labels":
        """With the classes in NumPy's order."""
        order = np.argsort(self.classes)
        if (order == np.arange(len(order))).all():
            return self
        values = np.argsort(order).astype(np.int32)[self.values] if self.n_classes else ~self.values
        return Labels(self.classes[order], values)

    def totals(self, weights: np.ndarray | None) -> np.ndarray:
        """The weight of each class."""
        return class_totals(self.values, weights, self.n_classes)


def n_classes_of(classes: np.ndarray) -> int | None:
    """None for two, as in `Rows`."""
    return len(classes) if len(classes) > 2 else None


def class_totals(labels: Array, weights: Array | None, n_classes: int | None) -> np.ndarray:
    return on_host(_sum_class_weights(labels, weights, n_classes=n_classes))


@jit_on_device
def _sum_class_weights(labels: Array, weights: Array | None, *, n_classes: int | None) -> Array:
    xp = namespace(labels)
    if n_classes is not None:
        return sum_by_class(labels, weights, n_classes).astype(np.float64)
    if weights is not None:
        weights = weights.astype(np.float64, copy=False)
        return xp.array([weights @ (1.0 - labels), weights @ labels])
    positive = xp.count_nonzero(labels) if labels.dtype == bool else labels.sum()
    return xp.array([len(labels) - positive, positive], np.float64)


def sum_by_class(codes: Any, weights: Any, class_count: int) -> Array:
    """`np.bincount`. On a GPU it is a reduction, since atomic additions to few bins are slow."""
    if isinstance(codes, np.ndarray):
        return np.bincount(codes, weights, class_count)
    is_member = codes == np.arange(class_count)[:, None]
    return (is_member if weights is None else is_member * weights.astype(np.float64)).sum(axis=1)


def as_vector(y: ArrayLike) -> np.ndarray:
    labels = np.asarray(on_host(y))
    if np.ma.is_masked(y):
        labels = np.where(np.ma.getmaskarray(y), np.array(None), labels)
    elif isinstance(y, list | tuple) and labels.dtype.kind == "U" and (labels == "nan").any():
        labels = np.array(y, object)  # NumPy has spelt out a missing label as text.
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.ndim != 1:
        raise ValueError(f"y must have one label for each row, but has shape {labels.shape}.")
    if len(labels) == 0:
        raise ValueError("There are no rows.")
    return labels


def read_labels(y: ArrayLike, positive: Any = None, may_be_shares: bool = False) -> Labels:
    """Classes are in numeric, or else case-folded, order, except that `positive` comes last."""
    labels = as_vector(y)
    if may_be_shares and are_shares(labels):
        return _shares(labels, positive)
    # Comparing with two candidates is many times faster than np.unique, which sorts.
    is_first = _equal(labels, labels[0])
    other = int(is_first.argmin())
    is_other = _equal(labels, labels[other])
    classes = labels[[0, other]]
    is_binary = np.count_nonzero(is_first) + np.count_nonzero(is_other) == len(labels)
    if not is_binary or any(map(_is_missing, classes)):
        return _several(labels, positive)

    if positive is None:
        other_is_positive = _order(classes.tolist())[1] == 1
    else:
        other_is_positive = _positive_position(positive, classes.tolist()) == 1
    return Labels(classes, is_other) if other_is_positive else Labels(classes[::-1], is_first)


def labels_for(distinct: np.ndarray, positive: Any) -> Labels:
    """`read_labels` for each label once, when `check_classes` has passed them."""
    # Each is given twice, or many classes would seem to have too few rows.
    return read_labels(np.tile(distinct, 2), positive)[: len(distinct)]


def known_labels(y: ArrayLike, classes: np.ndarray, may_be_shares: bool = False) -> Labels:
    """For rows that a model is tested on, which need not hold every one of its classes."""
    labels = as_vector(y)
    if may_be_shares and len(classes) == 2 and are_shares(labels):
        return _shares(labels, classes[1])
    distinct, codes = _factorized(labels)
    positions = [position_of(label, classes.tolist()) for label in distinct.tolist()]
    if None in positions:
        raise ValueError(
            f"The label {distinct.tolist()[positions.index(None)]!r} is not one of the model's, "
            f"which are {some([*map(repr, classes.tolist())], _SHOWN)}."
        )
    return Labels(classes, np.array(positions, bool if len(classes) == 2 else np.int32)[codes])


def first_missing(labels: np.ndarray) -> int | None:
    """The first row that has no label."""
    if labels.dtype.kind in "biuUS":
        return None
    if labels.dtype.kind in "fMm":
        lacks = ~np.isfinite(labels)
        return int(lacks.argmax()) if lacks.any() else None
    values = labels.tolist()
    if not any(map(_is_missing, set(values))):
        return None
    return next(row for row, label in enumerate(values) if _is_missing(label))


def refuse_missing(labels: np.ndarray) -> None:
    if (row := first_missing(labels)) is not None:
        label = labels[row : row + 1].tolist()[0]
        raise ValueError(f"The target has no label in row {row}, counting from 0: it is {label!r}.")


def are_shares(values: Array) -> bool:
    """Whether they are proportions, and not only the labels 0 and 1."""
    return values.dtype.kind == "f" and bool(on_host(_has_only_proportions(values)))


@jit_on_device
def _has_only_proportions(values: Array) -> Array:
    return (values.min() >= 0) & (values.max() <= 1) & (values != values.round()).any()


def position_of(label: Any, classes: list[Any]) -> int | None:
    """On a command line every label is text, so a label also matches by its value or spelling."""
    for key in (lambda label: label, meaning):
        matches = [key(each) == key(label) for each in classes]
        if sum(matches) == 1:
            return matches.index(True)
    return None


def class_position(label: Any, classes: np.ndarray) -> int:
    """Of the class with which the others are compared."""
    if label is None:
        return 0
    if len(classes) == 2:
        raise ValueError("reference_class is for three or more classes. Of two, name the positive.")
    if (position := position_of(label, classes.tolist())) is None:
        known = some([*map(repr, classes.tolist())], _SHOWN)
        raise ValueError(f"The reference class {label!r} is not one of the labels: {known}.")
    return position


def meaning(label: Any) -> float | str:
    """Equal for labels that differ only in type, letter case or surrounding spaces."""
    text = str(label).strip().casefold()
    try:
        return float({"false": 0, "true": 1}.get(text, text))
    except ValueError:
        return text


def check_classes(classes: list[Any], n_rows: int) -> None:
    """Refuse a target that is no set of classes, before anything is allocated for them."""
    shown = some([*map(repr, classes[: _SHOWN + 1])], _SHOWN)
    if len(classes) == 1:
        raise ValueError(f"The target has only one class, {shown}. A fit needs two or more.")
    if len(classes) > 2 and any(isinstance(c, float) and not c.is_integer() for c in classes):
        raise ValueError(
            f"The target looks continuous ({shown}), and logistic regression needs classes. For "
            "proportions, give the counts as sample_weight."
        )
    if len(classes) > min(MOST_CLASSES, max(_FEW_CLASSES, n_rows / 2)):
        count = f"{len(classes):,} classes in {n_rows:,} rows"
        if len(classes) > MOST_CLASSES:  # These may be only a sample of them.
            count = f"over {MOST_CLASSES:,} classes"
        raise ValueError(
            f"The target has {count} ({shown}), so it looks like a measure or an identifier. "
            f"A fit takes up to {MOST_CLASSES:,} classes."
        )


def about_measure(classes: np.ndarray) -> str | None:
    """A doubt about many classes that are numbers, unless they simply count from 0 or 1."""
    if len(classes) <= _MANY_NUMBERS or classes.dtype.kind not in "iuf":
        return None
    low, high = classes.min().item(), classes.max().item()
    if low in (0, 1) and high - low == len(classes) - 1:
        return None
    return (
        f"The target has {len(classes):,} different numbers from {low:,} to {high:,}, so it looks "
        "like a measure. Logistic regression takes each as a class of its own."
    )


def share_classes(positive: Any) -> np.ndarray:
    if positive is not None and meaning(positive) != 1:
        raise ValueError("Proportions are of the class 1, so no other can be positive.")
    return np.array([0, 1])


def _shares(values: np.ndarray, positive: Any) -> Labels:
    return Labels(share_classes(positive), values.astype(np.float64))


def _several(labels: np.ndarray, positive: Any) -> Labels:
    distinct, codes = _factorized(labels)
    check_classes(distinct.tolist(), len(labels))
    if positive is not None:
        raise ValueError(f"positive is for two classes, and the target has {len(distinct)}.")
    order = _order(distinct.tolist())
    return Labels(distinct[order], np.argsort(order).astype(np.int32)[codes])


def _factorized(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct labels, and each row's position among them."""
    if labels.dtype.kind in "biuf" and np.isfinite(labels).all():
        distinct = np.unique(labels)
        return distinct, distinct.searchsorted(labels)
    first_rows: dict[Any, int] = {}
    values = labels.tolist()
    firsts = np.fromiter(map(first_rows.setdefault, values, range(len(values))), int, len(values))
    if any(map(_is_missing, first_rows)):
        refuse_missing(labels)
    rows = np.array(list(first_rows.values()))
    return labels[rows], rows.searchsorted(firsts)


def _equal(labels: np.ndarray, label: Any) -> np.ndarray:
    try:
        return np.asarray(labels == label, bool)
    except TypeError:  # pandas' NA is neither equal nor unequal.
        return np.zeros(len(labels), bool)


def _order(classes: list[Any]) -> list[int]:
    try:
        keys: list[tuple[Any, str]] = [(float(label), str(label)) for label in classes]
    except (TypeError, ValueError):
        keys = [(str(label).casefold(), str(label)) for label in classes]
    return sorted(range(len(classes)), key=keys.__getitem__)


def _positive_position(positive: Any, classes: list[Any]) -> int:
    if (position := position_of(positive, classes)) is None:
        raise ValueError(f"The positive class {positive!r} is not one of the labels, {classes}.")
    return position


def _is_missing(label: Any) -> bool:
    try:
        return label is None or bool(label != label) or label in (np.inf, -np.inf)
    except TypeError:
        return True
