"""`jaxlogreg predict`."""

import sys
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import asdict
from typing import Any

from jaxlogreg.atomic import replacing
from jaxlogreg.cli.arguments import FileOptions
from jaxlogreg.cli.files import check_output
from jaxlogreg.cli.progress import showing_progress
from jaxlogreg.models.model_file import load
from jaxlogreg.models.predictions import predictions
from jaxlogreg.options import ReadOptions, ThresholdOptions
from jaxlogreg.tables.writing import write_csv, writer_for


def run(settings: Mapping[str, Any]) -> int:
    files = FileOptions.from_mapping(settings)
    if files.model is None or files.data is None:
        raise ValueError("Name a model and a table: jaxlogreg predict MODEL DATA")
    check_output(files.output, [files.model, files.data])
    model = load(files.model).with_threshold(ThresholdOptions.from_mapping(settings).threshold)
    reading = asdict(ReadOptions.from_mapping(settings)) | {"memory": settings.get("memory")}
    frames = predictions(model, files.data, files.keep or (), files.contributions, reading)

    if files.output is None:
        with nullcontext() if sys.stdout.isatty() else showing_progress():
            write_csv(frames, sys.stdout.buffer)
    else:
        write = writer_for(files.output)
        with showing_progress(), replacing(files.output) as file:
            write(frames, file)
    return 0
