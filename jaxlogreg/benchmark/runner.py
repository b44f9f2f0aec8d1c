"""Runs a suite: each case in new processes, unless it does not fit the machine."""

from collections.abc import Iterator, Mapping
from concurrent.futures.process import BrokenProcessPool
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import psutil

from jaxlogreg.benchmark.suite import ALL, SPARSE_KINDS, WORKERS, BenchOptions, Case, Sweep
from jaxlogreg.benchmark.workers import Seat, in_new_processes
from jaxlogreg.sizes import in_words

FORMAT = 1
_COPIES, _COPIES_WITH_PEERS = 1.6, 5  # Of X, in the host's memory. Peers convert and copy it.
_DEVICE_COPIES = 1.4
_PROCESS_BYTES = 500e6
_ROW_BYTES = 48  # Labels, and the logits from which they are drawn.

Result = dict[str, Any]


class Runner:
    def __init__(self, options: BenchOptions) -> None:
        self._options, self._sweeps = options, options.sweeps
        self._probed: dict[str | None, dict[str, Any]] = {}
        self._timed = cache(self._time)  # Sweeps often start from the same case.
        self.machine = self._hardware(options.device)
        self.machine = {"name": options.name or self.machine["device"]} | self.machine
        self._races: list[Result] = []
        self._skipped: list[str] = []

    def races(self) -> Iterator[Result]:
        for sweep in self._sweeps:
            for case in dict.fromkeys(self._settled(case, sweep) for case in sweep.cases):
                if isinstance(found := self._timed(case), str):
                    where = "".join(f", {name} = {getattr(case, name)}" for name in sweep.swept)
                    self._skipped.append(f"{sweep.title}{where}: {found}")
                    continue
                self._races.append(found | {"sweep": sweep.title, "swept": sweep.swept})
                yield self._races[-1]

    @property
    def results(self) -> dict[str, Any]:
        """So far, as docs/bench.md describes them."""
        ratios = [race["ratio"] for race in self._races if race["ratio"] is not None]
        return {
            "format": FORMAT,
            "machine": self.machine,
            "races": self._races,
            "geometric_mean": geometric_mean(ratios) if ratios else None,
            "skipped": self._skipped,
        }

    def _hardware(self, device: str | None) -> dict[str, Any]:
        if device not in self._probed:
            found = in_new_processes(Seat(), "machine.hardware", device)
            self._probed[device] = self._probed[found["platform"]] = found
        return self._probed[device]

    def _settled(self, case: Case, sweep: Sweep) -> Case:
        """With a number in place of `all` and of each default, and with its whole count of rows."""
        try:
            hardware = self._hardware(case.device or self._options.device)
        except ValueError:
            return case
        cores, n_devices = hardware["cores"], hardware["devices"]
        most_processes = cores if hardware["platform"] == "cpu" else n_devices
        processes = most_processes if case.processes == ALL else case.processes
        # Each process has as many cores in every case of a sweep, so that more can be faster.
        counts = [most_processes if c.processes == ALL else c.processes for c in sweep.cases]
        share = cores // max((count for count in counts if count <= cores), default=1)
        case = replace(
            case,
            device=hardware["platform"],
            processes=processes,
            threads=share if case.threads in (None, ALL) else case.threads,
            devices=max(n_devices // processes, 1) if case.devices == ALL else case.devices,
            peers=case.peers and self._options.peers and processes == 1,
        )
        return case.times(getattr(case, sweep.swept[0])) if case.weak else case

    def _time(self, case: Case) -> Result | str:
        """The figures, or the reason why there are none."""
        try:
            hardware = self._hardware(case.device)
        except ValueError as error:
            return str(error)
        if (obstacle := _obstacle(case, hardware, Path(self._options.data_folder))) is not None:
            return obstacle
        seat = Seat(case.threads, case.devices, processes=case.processes, platform=case.device)
        try:
            race = in_new_processes(seat, "race.race", case, self._options)
        except (MemoryError, BrokenProcessPool):
            return "it ran out of memory, or was killed."
        except ValueError as error:
            return str(error)
        n_cards = 1 if case.device == "cpu" else case.devices * case.processes
        share = race["bytes_per_second"] / (n_cards * hardware["bandwidth"])
        return race | {"bandwidth_share": share, "case": asdict(case)}


def _obstacle(case: Case, hardware: Mapping[str, Any], data_folder: Path) -> str | None:
    if case.file is not None and not (data_folder / case.file).is_file():
        return f"{case.file} is not in the data folder."
    if (n_cores := case.threads * case.processes) > hardware["cores"]:
        return f"it needs {n_cores} cores, and there are {hardware['cores']}."
    is_on_host, n_devices = case.device == "cpu", case.devices * case.processes
    if n_devices > (most := hardware["cores" if is_on_host else "devices"]):
        return f"it needs {n_devices} devices, and there can be {most}."
    if case.file is not None:
        return None
    width = 3 * case.entries if case.kind in SPARSE_KINDS else case.columns
    n_bytes = case.rows * width * (4 if case.dtype == "float32" else 8)
    copies = _COPIES_WITH_PEERS if case.peers and is_on_host else _COPIES
    copies += sum(getattr(case, name) > 1 for name in WORKERS[1:]) + (case.order == "F")
    needed = copies * n_bytes + case.rows * _ROW_BYTES * case.classes
    needed += case.processes * _PROCESS_BYTES
    if needed > (free := psutil.virtual_memory().available):
        return f"it needs about {in_words(needed)} of memory, and {in_words(free)} is free."
    needed, free = _DEVICE_COPIES * n_bytes / n_devices, hardware["device memory"]
    if not is_on_host and needed > free:
        return f"it needs about {in_words(needed)} on a device that has {in_words(free)}."
    return None
