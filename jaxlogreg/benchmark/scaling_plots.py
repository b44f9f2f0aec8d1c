"""Draws the sweeps of one machine's results, or of several machines' together."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, NullLocator, PercentFormatter

from jaxlogreg.benchmark.runner import FORMAT, Result
from jaxlogreg.benchmark.suite import WORKERS
from jaxlogreg.drawing import literal, panels

_NEEDED = {"sweep", "swept", "case", "seconds", "times", "peer_seconds", "bandwidth_share"}
_MARKERS = "osD^vP"
Lines = dict[tuple[int, str], list[Result]]  # By the machine's position, and the other swept keys.


def read_results(path: Path) -> dict[str, Any]:
    try:
        results = json.loads(path.read_bytes())
        is_whole = all(race.keys() >= _NEEDED for race in results["races"])
        if results["format"] == FORMAT and "name" in results["machine"] and is_whole:
            return results
    except (ValueError, LookupError, TypeError, AttributeError):
        pass
    raise ValueError(f"{path.name} is not from this version's `jaxlogreg bench --output`.")


def scaling_figure(machines: Sequence[Mapping[str, Any]]) -> Figure:
    """A row for each sweep: time, throughput or speed-up, and the use of memory bandwidth."""
    sweeps: dict[tuple[str, str], Lines] = defaultdict(lambda: defaultdict(list))
    for index, results in enumerate(machines):
        for race in results["races"]:
            axis, *others = race["swept"] or ["problem"]
            line = ", ".join(f"{name} {race['case'][name]}" for name in others)
            sweeps[race["sweep"] if race["swept"] else "", axis][index, line].append(race)
    if not sweeps:
        raise ValueError("There are no results to plot.")
    names = [results["machine"]["name"] for results in machines]
    names = [f"{n} ({i + 1})" if names.count(n) > 1 else n for i, n in enumerate(names)]
    figure, axes = panels(len(sweeps), 3, size=(4.6, 3.2))
    for ((title, axis), lines), row in zip(sweeps.items(), axes.reshape(-1, 3), strict=True):
        _draw_sweep(row, axis, lines, names)
        row[0].set_title(literal(title or "single problems", 150), loc="left", fontsize=10)
        row[0].title.set_in_layout(False)
    return figure


def _draw_sweep(row: Any, axis: str, lines: Lines, names: Sequence[str]) -> None:
    time, rate, bandwidth = row
    values = [*dict.fromkeys(_value(race, axis) for races in lines.values() for race in races)]
    is_size = all(type(value) in (int, float) and value > 0 for value in values)
    variants = [*dict.fromkeys(line for _, line in lines)]
    is_weak = next(iter(lines.values()))[0]["case"]["weak"]
    for (machine, line), races in lines.items():
        races = sorted(races, key=lambda race: _value(race, axis)) if is_size else races
        x = [_value(race, axis) if is_size else values.index(_value(race, axis)) for race in races]
        style = {
            "color": f"C{machine if len(names) > 1 else variants.index(line)}",
            "marker": _MARKERS[variants.index(line) % len(_MARKERS)],
            "linestyle": "-" if is_size else "none",
        }
        label = literal(", ".join(filter(None, [names[machine], line])))
        seconds = np.array([race["seconds"] for race in races])
        spans = np.transpose([(min(race["times"]), max(race["times"])) for race in races])
        time.errorbar(x, seconds, np.abs(spans - seconds), label=label, capsize=3, **style)
        if any(peers := [race["peer_seconds"] for race in races]):
            faint = style | {"marker": "x", "linestyle": ":" if is_size else "none"}
            time.plot(x, np.array(peers, float), label=f"{label}: fastest peer", **faint)
        rates = [race["rows_per_second"] for race in races]
        rate.plot(x, seconds[0] / seconds if axis in WORKERS else rates, **style)
        if axis in WORKERS:  # From this line's own fewest workers.
            rate.plot(x, np.ones(len(x)) if is_weak else np.divide(x, x[0]), "k:", linewidth=1)
        bandwidth.plot(x, [race["bandwidth_share"] for race in races], **style)

    time.set(yscale="log", ylabel="seconds for a fit")
    low, high = time.get_ylim()
    time.set_ylim(low / 1.6, high * 1.6)
    time.yaxis.set_major_formatter("{x:g}")
    time.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 100 * low else (1,)))
    time.yaxis.set_minor_locator(NullLocator())
    time.legend(fontsize=8)
    gain = "efficiency (dotted: ideal)" if is_weak else "speed-up (dotted: ideal)"
    rate.set(
        ylabel=gain if axis in WORKERS else "rows a second", ylim=(0, 1.1 * rate.get_ylim()[1])
    )
    if axis not in WORKERS:
        rate.yaxis.set_major_formatter(EngFormatter())
    bandwidth.set(
        ylabel="a pass's share of the bandwidth", ylim=(0, max(bandwidth.get_ylim()[1], 1))
    )
    bandwidth.yaxis.set_major_formatter(PercentFormatter(1, 0))
    for each in row:
        each.set(xlabel=axis, xscale="log" if is_size else "linear")
        each.xaxis.set_minor_locator(NullLocator())
        if is_size:
            each.set_xticks(values, map(EngFormatter(), values))
        else:
            slant = {"rotation": 30, "ha": "right", "fontsize": 7} if len(values) > 2 else {}
            each.set_xticks(range(len(values)), map(literal, values), **slant)
            each.set_xlim(-0.5, len(values) - 0.5)


def _value(race: Result, axis: str) -> Any:
    return race[axis] if axis in race else race["case"][axis]
