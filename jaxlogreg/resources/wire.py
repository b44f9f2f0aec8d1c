"""Values as bytes, for other processes and for checkpoints. Reading them back runs no code."""

import io
import json
import sys
from contextlib import suppress
from dataclasses import fields, is_dataclass
from importlib import import_module
from typing import Any

import numpy as np


def to_bytes(value: Any) -> bytes:
    """Of numbers, text, arrays, Polars frames, containers and this package's records."""
    arrays: list[np.ndarray] = []

    def plain(value: Any) -> Any:
        if isinstance(value, np.ndarray) and value.dtype == object:
            return {"objects": plain(value.tolist())}
        if isinstance(value, np.ndarray | np.generic):
            arrays.append(np.asarray(value))
            return {"array": len(arrays) - 1}
        if hasattr(value, "write_ipc"):
            return {"frame": plain(np.frombuffer(value.write_ipc(None).getbuffer(), np.uint8))}
        if is_dataclass(value) or hasattr(value, "_fields"):
            names = [each.name for each in fields(value)] if is_dataclass(value) else value._fields
            kind = [type(value).__module__, type(value).__name__]
            return {"record": [*kind, *(plain(getattr(value, name)) for name in names)]}
        if isinstance(value, dict):
            return {"dict": plain([*value.items()])}
        if isinstance(value, tuple):
            return {"tuple": plain([*value])}
        return [*map(plain, value)] if isinstance(value, list) else value

    text, file = json.dumps(plain(value)).encode(), io.BytesIO()
    for array in [np.array(len(arrays)), *arrays, np.frombuffer(text, np.uint8)]:
        np.save(file, array, allow_pickle=False)
    return file.getvalue()


def from_bytes(data: bytes) -> Any:
    file = io.BytesIO(data)
    *arrays, text = [np.load(file) for _ in range(np.load(file) + 1)]

    def restored(tagged: dict[str, Any]) -> Any:
        match next(iter(tagged.items())):
            case "array", index:
                return arrays[index][()]
            case "objects", items:
                return np.array(items, object)
            case "frame", array:
                return sys.modules["polars"].read_ipc(array.tobytes())
            case "record", [module, name, *values]:
                return _record_type(module, name)(*values)
            case kind, items:
                return {"dict": dict, "tuple": tuple}[kind](items)

    return json.loads(text.tobytes(), object_hook=restored)


def _record_type(module: str, name: str) -> Any:
    kind: Any = None
    if module.startswith("jaxlogreg."):
        with suppress(ImportError):  # A checkpoint is read before its solver is imported.
            kind = getattr(import_module(module), name, None)
    is_record = isinstance(kind, type) and (is_dataclass(kind) or issubclass(kind, tuple))
    if not (is_record and kind.__module__.startswith("jaxlogreg.")):
        raise ValueError(f"{module}.{name} is not a record of jaxlogreg's.")
    return kind
