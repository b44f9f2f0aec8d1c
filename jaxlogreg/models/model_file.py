"""The model file: a NumPy archive of arrays and one JSON text. docs/model-file.md describes it."""

import json
import os
import zipfile
import zlib
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxlogreg.atomic import replacing
from jaxlogreg.core.logistic import Params
from jaxlogreg.inference.result import Inference, Likelihood
from jaxlogreg.models.model import Model
from jaxlogreg.solvers.outcome import Outcome, Stop, Validation

if TYPE_CHECKING:
    from jaxlogreg.tables.encoder import Encoder

VERSION = 2
_JSON = "jaxlogreg"  # The name of the array that holds the JSON, which also marks the file as ours.
_PARAMS = ("root", "profile")  # Of the inference.
_NEW_IN_2: dict[str, Any] = {
    "is_firth": False,
    "caveat": None,
    "references": {},
    "reference_class": 0,
    "inference": None,
}
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, OSError, RuntimeError)


def save(model: Model, path: str | os.PathLike[str]) -> None:
    weights, bias = model.params
    arrays: dict[str, Any] = {"weights": weights, "loss_history": model.loss_history}
    if model.classes.dtype != object:
        arrays["classes"] = model.classes
    described = {
        "version": VERSION,
        "bias": None if bias is None else np.asarray(bias).tolist(),
        "classes": None if "classes" in arrays else [*map(_plain, model.classes)],
        "columns": model.columns,
        "threshold": model.threshold,
        "alpha": model.alpha,
        "l1_ratio": model.l1_ratio,
        "has_offset": model.has_offset,
        "validation": model.validation and model.validation._asdict(),
        "first_index": model.first_index,
        "n_rows": model.n_rows,
        "notes": model.notes,
        "stop": model.outcome.stop.name,
        "message": model.message,
        "passes": model.passes,
        "encoder": model.encoder and _described(model.encoder),
        "is_firth": model.is_firth,
        "caveat": model.caveat,
        "references": {**model.references},
        "reference_class": model.reference_class,
        "inference": None,
    }
    if (inference := model.inference) is not None:
        figures = {k: v for k, v in vars(inference).items() if k not in _PARAMS}
        likelihood = inference.likelihood and inference.likelihood._asdict()
        described["inference"] = figures | {"likelihood": likelihood}
        for name in _PARAMS:
            for part, array in zip(Params._fields, getattr(inference, name) or (), strict=False):
                arrays |= {} if array is None else {f"{name}_{part}": array}
    arrays[_JSON] = np.frombuffer(json.dumps(described, allow_nan=False).encode(), np.uint8)
    with replacing(path) as file:
        # Floats hardly shrink, and take thirty times as long to write that way.
        n_dense = sum(8 * np.count_nonzero(a) for a in arrays.values() if a.dtype.kind == "f")
        is_dense = 2 * n_dense > sum(array.nbytes for array in arrays.values())
        (np.savez if is_dense else np.savez_compressed)(file, **arrays)


def load(path: str | os.PathLike[str]) -> Model:
    """Open a model that `Model.save` wrote. Nothing in the file is run."""
    path = Path(path).expanduser()
    if not path.is_file():
        raise ValueError(f"There is no file named {str(path)!r}.")
    with path.open("rb") as file:
        if file.read(2) != b"PK":
            raise ValueError(f"{path.name} is not a jaxlogreg model.")
        file.seek(0)
        try:
            archive = np.load(file)
            if _JSON in archive:
                described = json.loads(archive[_JSON].tobytes())
                if described["version"] <= VERSION:
                    return _model(
                        _NEW_IN_2 | described if described["version"] < 2 else described, archive
                    )
        except (*_DAMAGE, LookupError, TypeError, ValueError) as error:
            raise ValueError(f"{path.name} is truncated or damaged: {error}") from error
    if _JSON not in archive.files:
        raise ValueError(f"{path.name} is not a jaxlogreg model.")
    raise ValueError(
        f"{path.name} has format version {described['version']}, which is newer than this "
        f"jaxlogreg reads ({VERSION}). Upgrade jaxlogreg."
    )


def as_model(given: Any) -> Any:
    """The model in a file, if that is what is given."""
    return load(given) if isinstance(given, str | os.PathLike) else given


def _plain(label: Any) -> Any:
    label = label.item() if isinstance(label, np.generic) else label
    if not isinstance(label, str | int | float):
        raise ValueError(f"Only text and numbers can be saved as labels, not {label!r}.")
    return label


def _model(described: dict[str, Any], arrays: Any) -> Model:
    labels, columns, encoder = described["classes"], described["columns"], described["encoder"]
    bias = described["bias"]
    model = Model(
        Params(arrays["weights"], None if bias is None else np.array(bias, np.float64)[()]),
        arrays["classes"] if labels is None else np.array(labels, object),
        columns and tuple(columns),
        Outcome(
            Stop[described["stop"]],
            described["message"],
            described["passes"],
            arrays["loss_history"],
        ),
        described["alpha"],
        described["n_rows"],
        described["threshold"],
        encoder and _encoder(encoder),
        tuple(described["notes"]),
        described["l1_ratio"],
        described["has_offset"],
        described["validation"] and Validation(**described["validation"]),
        described["first_index"],
        described["is_firth"],
        described["inference"] and _inference(described["inference"], arrays),
        described["caveat"],
        described["references"],
        described["reference_class"],
    )
    weights, classes = model.params.weights, model.classes.shape if model.is_multinomial else ()
    n_terms = len(model.terms) if columns else len(weights)
    is_sound = weights.shape == (n_terms, *classes) and len(model.classes) > 1
    is_sound &= bias is None or np.shape(bias) == classes
    is_sound &= model.inference is None or model.inference.root.weights.shape[:-1] == weights.shape
    if not (is_sound and np.isfinite(np.append(weights, bias or 0)).all()):
        raise ValueError("its weights do not fit its columns.")
    return model


def _inference(described: dict[str, Any], arrays: Any) -> Inference:
    def params(name: str) -> Params:
        return Params(arrays[f"{name}_weights"], arrays.get(f"{name}_bias"))

    likelihood = described["likelihood"] and Likelihood(**described["likelihood"])
    profile = params("profile") if "profile_weights" in arrays else None
    rest: dict[str, Any] = {"root": params("root"), "profile": profile, "likelihood": likelihood}
    return Inference(**described | rest)


def _described(encoder: "Encoder") -> dict[str, Any]:
    columns = [
        {"kind": type(column).__name__.lower()} | _fields(column) for column in encoder.columns
    ]
    return _fields(encoder) | {"columns": columns}


def _fields(record: Any) -> dict[str, Any]:
    """Not `asdict`, which copies every level one by one."""
    return {each.name: getattr(record, each.name) for each in fields(record)}


def _encoder(described: dict[str, Any]) -> "Encoder":
    # A model that was fitted on arrays needs no Polars.
    from jaxlogreg.tables.category import Category
    from jaxlogreg.tables.encoder import Encoder
    from jaxlogreg.tables.numeric import Date, Number

    kinds = {"number": Number, "date": Date, "category": Category}
    columns = [kinds[column.pop("kind")](**column) for column in described["columns"]]
    described["columns"] = columns
    return Encoder(**described)
