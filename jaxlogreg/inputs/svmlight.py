"""svmlight files, as batches of sparse rows and their labels. scikit-learn parses them."""

import gzip
import io
import re
import zlib
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from jaxlogreg.errors import warn
from jaxlogreg.files import files_of
from jaxlogreg.inputs.features import MOST_COLUMNS
from jaxlogreg.text import counted

_BATCH_BYTES = 32 << 20
_GROWTH = 2  # Parsing holds the text twice, beside the matrix.
_HEAD_BYTES = 1 << 16
_ENTRY = re.compile(rb"(^|\s)\d+:[^\s,;:]+(\s|$)")
_LINE = re.compile(rb"[-+.\d][-+.\deE]*((\s+(\d+|qid):\S+)*)\s*")


class Batch(NamedTuple):
    X: Any  # A column for each index as it is written, from 0.
    y: np.ndarray
    file: str = ""

    @property
    def uses_zero(self) -> bool:
        return bool((self.X.indices == 0).any())

    def check_first_index(self, first_index: int | None) -> None:
        if first_index == 1 and self.uses_zero:
            raise ValueError(
                f"{self.file} has the index 0, but the model's columns count from 1. If it counts "
                "from 0, give --first-index 0."
            )


def holds_svmlight(data: Any, first_index: int | None = None) -> bool:
    """Whether it names files, whose first lines are `label index:value ...`.

    With a `first_index` they are expected to be, and a bare label or any one entry is then enough.
    """
    if not (files := [file for file in files_of(data) or () if file.stat().st_size]):
        return False
    try:
        with _opened(files[0]) as file:
            lines = [line.partition(b"#")[0].strip() for line in _lines(file, _HEAD_BYTES)]
    except (OSError, EOFError, zlib.error):
        return False  # The reader of tables says what is wrong with it.
    matches = [_LINE.fullmatch(line) for line in lines if line]
    n_with_entries = sum(bool(match and match[1]) for match in matches)
    if first_index is not None:
        return any(matches) or any(map(_ENTRY.search, lines))
    return n_with_entries >= max(matches.count(None), 1)


def batches(files: Iterable[Path], batch_bytes: int) -> Iterator[Batch]:
    for path in files:
        first_line = 1
        try:
            with _opened(path) as file:
                while lines := _lines(file, min(_BATCH_BYTES, batch_bytes // _GROWTH)):
                    yield _parsed(lines, first_line, path.name)
                    first_line += len(lines)
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise ValueError(f"Cannot read {path.name}: {error}.") from error


def lined_up(
    some: Iterable[Batch], first_index: int, n_columns: int
) -> Iterator[tuple[Any, np.ndarray]]:
    """With the columns of a model, whose first has `first_index` in the files."""
    n_unseen = 0
    for batch in some:
        batch.check_first_index(first_index)
        X = batch.X
        shape = X.shape[0], max(X.shape[1] - first_index, n_columns)
        shifted = scipy.sparse.csr_array((X.data, X.indices - first_index, X.indptr), shape)
        shifted = shifted if shape[1] == n_columns else shifted[:, :n_columns]
        n_unseen += X.nnz - shifted.nnz
        yield shifted, batch.y
    if n_unseen:
        warn(f"Ignored {counted(n_unseen, 'value')} in columns past the model's last.")


def _parsed(lines: Sequence[bytes], first_line: int, name: str) -> Batch:
    if isinstance(batch := _attempt(lines), Batch):
        return batch._replace(file=name)
    # The parser names no line, so find the shortest run of them that it refuses.
    index = bisect_left(
        range(len(lines)), True, key=lambda end: isinstance(_attempt(lines[: end + 1]), str)
    )
    raise ValueError(
        f"Line {first_line + index} of {name} is not `label index:value ...`: "
        f"{_attempt(lines[index : index + 1])}"
    )


def _attempt(lines: Sequence[bytes]) -> Batch | str:
    """The rows, or the reason why there are none."""
    from sklearn.datasets import load_svmlight_file  # Slow to import.

    try:
        X, y = load_svmlight_file(io.BytesIO(b"\n".join(lines)), zero_based=True)
    except OverflowError:
        return f"an index is past the limit of {MOST_COLUMNS:,} columns."
    except ValueError as error:
        return str(error)
    if X.shape[1] > MOST_COLUMNS:
        return f"the index {X.shape[1] - 1:,} is past the limit of {MOST_COLUMNS:,} columns."
    if not (np.isfinite(X.data).all() and np.isfinite(y).all()):
        return "a number is NaN or infinite."
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    return Batch(X, _whole(y))


def _lines(file: io.BufferedIOBase, n_bytes: int) -> list[bytes]:
    return (file.read(n_bytes) + file.readline()).splitlines()


def _whole(y: np.ndarray) -> np.ndarray:
    return y.astype(np.int64) if (y == y.round()).all() else y


def _opened(path: Path) -> io.BufferedIOBase:
    with path.open("rb") as file:
        is_gzip = file.read(2) == b"\x1f\x8b"
    return gzip.open(path) if is_gzip else path.open("rb")
