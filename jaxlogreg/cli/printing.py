"""How results and messages look."""

import json
import math
import sys
from pathlib import Path
from textwrap import indent
from typing import Any

from jaxlogreg.analysis.metric_tables import about_metrics
from jaxlogreg.atomic import replacing
from jaxlogreg.cli.progress import clear_progress
from jaxlogreg.text import as_text, printable


def say(kind: str, message: object) -> None:
    clear_progress()
    print(f"jaxlogreg: {kind}: {printable(str(message))}", file=sys.stderr)


def print_json(result: Any) -> None:
    print(_as_json(result))


def write_json(result: Any, path: Path) -> None:
    with replacing(path) as file:
        file.write(f"{_as_json(result)}\n".encode())


def _as_json(result: Any) -> str:
    return json.dumps(_without_nan(result), indent=2, allow_nan=False, default=str)


def print_metrics(metrics: Any, rows: str) -> None:
    heading, *tables = about_metrics(metrics, rows)
    print(as_text([heading]), indent(as_text(tables), "  "), sep="\n")


def _without_nan(value: Any) -> Any:
    """JSON has no NaN or infinity."""
    if isinstance(value, dict):
        return {key: _without_nan(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_without_nan(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
