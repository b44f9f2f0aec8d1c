"""The commands, and how their declared options become flags."""

import argparse
import csv
from collections.abc import Sequence
from dataclasses import Field, dataclass, fields
from pathlib import Path
from typing import Any, NamedTuple

from jaxlogreg.benchmark.suite import BenchOptions
from jaxlogreg.experiments.plan import Plan
from jaxlogreg.options import (
    FitOptions,
    Options,
    ReadOptions,
    ReportOptions,
    ScaleOptions,
    TableOptions,
    ThresholdOptions,
    ValidationOptions,
    names_of,
    option,
)


@dataclass(frozen=True)
class FileOptions(Options):
    model: str | None = option(None, Path, "the model file")
    data: str | Sequence[str] | None = option(
        None,
        Path,
        "delimited text (gzip too), Parquet, xlsx, npy, npz or svmlight: files or globs",
        or_object=True,
    )
    output: str | None = option(None, Path, "a CSV or Parquet file (default: CSV on stdout)")
    keep: Sequence[Any] | None = option(None, list, "columns to copy to the output, such as an id")
    contributions: int = option(0, int, "also write this many terms that move each row most", 0)
    save_threshold: bool = option(False, bool, "store the threshold in the model file")


@dataclass(frozen=True)
class OutputOptions(Options):
    json: bool = option(False, bool, "print one JSON object")


_GROUPS = (
    FileOptions,
    TableOptions,
    ReadOptions,
    FitOptions,
    ScaleOptions,
    ValidationOptions,
    ThresholdOptions,
    ReportOptions,
    OutputOptions,
)


class Command(NamedTuple):
    summary: str
    options: Sequence[str]
    positional: Sequence[str] = ()
    groups: Sequence[type[Options]] = _GROUPS

    @property
    def declared(self) -> dict[str, Field[Any]]:
        every = {field.name: field for group in self.groups for field in fields(group)}
        return {name: every[name] for name in [*self.positional, *self.options]}


_READING, _COLUMNS = names_of(ReadOptions), names_of(TableOptions)
_THRESHOLD = names_of(ThresholdOptions)
COMMANDS = {
    "demo": Command("Train on a real data set, and show how it went.", ["device"]),
    "train": Command(
        "Fit a model to a table.",
        [
            "model",
            *_COLUMNS,
            *names_of(ValidationOptions, FitOptions, ReportOptions, ScaleOptions),
            *_THRESHOLD,
            *_READING,
            "json",
        ],
        ["data"],
    ),
    "predict": Command(
        "Write a probability and a prediction for each row of a table.",
        ["output", "keep", "contributions", "threshold", "memory", *_READING],
        ["model", "data"],
    ),
    "evaluate": Command(
        "Score a model on a table, and choose its threshold.",
        ["target", "sample_weight", *_THRESHOLD, "save_threshold", "memory", *_READING, "json"],
        ["model", "data"],
    ),
    "explain": Command(
        "Show a model's coefficients and their uncertainty, and write a report.",
        [
            *names_of(ReportOptions),
            *("confidence", "reference", "reference_class", "target", "sample_weight", "memory"),
            *_READING,
            "json",
        ],
        ["model", "data"],
    ),
    "gradcheck": Command(
        "Check jax.grad against the hand-derived gradient and central differences.",
        [*names_of(Plan), *_COLUMNS, "positive", "seed", "device", *_READING, "json"],
        ["data"],
        (*_GROUPS, Plan),
    ),
    "bench": Command(
        "Measure how fits scale on this machine, and race other libraries.",
        [name for name in names_of(BenchOptions, OutputOptions) if name != "results"],
        ["results"],
        groups=(BenchOptions, OutputOptions),
    ),
}


def add_options(parser: argparse.ArgumentParser, command: Command) -> None:
    for name, field in command.declared.items():
        kind, help = field.metadata["kind"], field.metadata["help"]
        flag = f"--{name.replace('_', '-')}"
        if kind is None:
            continue
        if field.default not in (None, False) or type(field.default) in (int, float):
            shown: Any = field.default if kind is list else [field.default]
            help += f" (default: {','.join(map(str, shown)).lower()})"
        if name in command.positional:  # A config file may give it instead.
            nargs = "*" if name in ("data", "results") else "?"
            parser.add_argument(name, nargs=nargs, metavar=name.upper(), help=help)
        elif kind is bool:
            parser.add_argument(flag, action=argparse.BooleanOptionalAction, help=help)
        elif kind is list:
            parser.add_argument(flag, type=_items, action="extend", metavar="A,B", help=help)
        elif field.metadata["word"]:
            parser.add_argument(flag, type=_number_or_word, help=help)
        else:
            parser.add_argument(flag, type=str if kind is Path else kind, help=help)
    parser.add_argument("--config", metavar="FILE.toml", help="options, which flags override")
    parser.add_argument("--save-config", metavar="FILE.toml", help="write this run's options")


def _number_or_word(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def _items(text: str) -> list[str]:
    """A name with a comma in it goes in double quotes."""
    return [name.strip() for name in next(csv.reader([text], skipinitialspace=True), [])]
