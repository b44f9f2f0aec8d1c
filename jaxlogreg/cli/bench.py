"""`jaxlogreg bench`."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jaxlogreg.benchmark.runner import Result, Runner
from jaxlogreg.benchmark.scaling_plots import read_results, scaling_figure
from jaxlogreg.benchmark.suite import WORKERS, BenchOptions
from jaxlogreg.cli.arguments import OutputOptions
from jaxlogreg.cli.files import check_output
from jaxlogreg.cli.printing import print_json, write_json
from jaxlogreg.drawing import check_picture_file, save
from jaxlogreg.files import files_of
from jaxlogreg.sizes import in_words

# A heading, a key of the result, its unit and its format.
_COLUMNS = (
    ("steady, s", "seconds", 1, ".3f"),
    ("spread", "spread", 1, ".0%"),
    ("first, s", "first_seconds", 1, ".2f"),
    ("compile, s", "compile_seconds", 1, ".2f"),
    ("transfer, s", "transfer_seconds", 1, ".2f"),
    ("passes", "passes", 1, ".0f"),
    ("M rows/s", "rows_per_second", 1e6, ".1f"),
    ("pass, GB/s", "bytes_per_second", 1e9, ".1f"),
    ("of bandwidth", "bandwidth_share", 1, ".0%"),
    ("peak, MB", "peak_bytes", 1e6, ",.0f"),
    ("peer, s", "peer_seconds", 1, ".3f"),
    ("ratio", "ratio", 1, ".1f"),
)
_GPU_COLUMNS = (
    ("read, GB/s", "read_bytes_per_second", 1e9, ".1f"),
    ("of a read", "read_fraction", 1, ".0%"),
    ("XLA / kernel", "kernel_speedup", 1, ".2f"),
)
_IN_BYTES = {"memory": "", "device memory": "", "bandwidth": "/s"}


def run(settings: Mapping[str, Any]) -> int:
    options = BenchOptions.from_mapping(settings)
    check_output(options.output, [])
    if options.plot is not None:
        check_picture_file(options.plot)
    if options.results:
        if options.plot is None:
            raise ValueError("Name a file for the plot: jaxlogreg bench A.json B.json --plot FILE")
        save(scaling_figure([*map(read_results, files_of(options.results) or ())]), options.plot)
        return 0

    as_json, runner = OutputOptions.from_mapping(settings).json, Runner(options)
    progress = sys.stderr if as_json else sys.stdout
    columns = _COLUMNS if runner.machine["platform"] == "cpu" else _COLUMNS + _GPU_COLUMNS
    headings = ["problem", *(heading for heading, *_ in columns), "fastest peer"]
    print(_machine(runner.machine), end="\n\n", file=progress)
    print(_line(headings), "|---" * len(headings) + "|", sep="\n", file=progress, flush=True)
    for race in runner.races():
        print(_line(_cells(race, columns)), file=progress, flush=True)
        if options.output is not None:  # A run that is cut short keeps what it has.
            write_json(runner.results, Path(options.output))
    results = runner.results
    if results["geometric_mean"] is not None:
        print(f"\nGeometric mean of the ratios: {results['geometric_mean']:.1f}", file=progress)
    for reason in results["skipped"]:
        print(f"Skipped {reason}", file=progress)
    if options.output is not None:
        write_json(results, Path(options.output))
    if as_json:
        print_json(results)
    if options.plot is not None:
        save(scaling_figure([results]), options.plot)
    return 0 if results["races"] and all(race["reached"] for race in results["races"]) else 1


def _machine(described: Mapping[str, Any]) -> str:
    return ", ".join(
        f"{key} {in_words(value) + _IN_BYTES[key] if key in _IN_BYTES else value}"
        for key, value in described.items()
        if value is not None and key != "name"
    )


def _cells(race: Result, columns: Sequence[tuple[str, str, float, str]]) -> list[str]:
    case, shown = race["case"], {*race["swept"]} & {*WORKERS, "device"}
    shown |= {name for name in WORKERS[1:] if case[name] > 1}
    problem = ", ".join([race["problem"], *(f"{name} = {case[name]}" for name in sorted(shown))])
    problem += "" if race["reached"] else f" (MISSED the minimum by {race['gap']:.0e})"
    figures = [
        "-" if race[key] is None else format(race[key] / unit, spec)
        for _, key, unit, spec in columns
    ]
    return [problem, *figures, race["peer"] or "-"]


def _line(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"
