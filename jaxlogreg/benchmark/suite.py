"""What to benchmark. This module imports no numerical library, so that `--help` answers at once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from jaxlogreg.options import Options, names_of, option, refuse_unknown
from jaxlogreg.suggestions import nearest

ALL = "all"
DENSE_KINDS = (
    "independent",
    "correlated",
    "raw units",
    "rare and sorted",
    "heavy tails",
    "dummies",
)
SPARSE_KINDS = ("text", "clicks")
WORKERS = ("threads", "devices", "processes")
_AXES = (*WORKERS, "rows", "columns")  # Of several lists, the first of these is plotted along x.
_SOME_THREADS = {"threads": [1, 2, 4, ALL], "device": "cpu", "peers": False}
_DEFAULT_SUITE = (
    {"rows": 400_000},
    {"rows": [200_000, 600_000, 2_000_000], "dtype": ["float32", "float64"], "peers": False},
    {"rows": 200_000, "columns": [20, 100, 400], "peers": False},
    {"rows": 1_000_000, **_SOME_THREADS},
    {"rows": 250_000, "weak": True, **_SOME_THREADS},
    {"rows": 1_000_000, "devices": [1, 2], "peers": False},
    {"rows": 1_000_000, "processes": [1, 2], "peers": False},
)


@dataclass(frozen=True)
class Case(Options):
    """One fit to time: generated data of a `kind`, or else a real `file`; and what it runs on."""

    kind: str = option("correlated", str, "how the data is generated")
    rows: int = option(100_000, int, "rows to generate", least=10)
    columns: int = option(50, int, "columns to generate", least=1)
    dtype: str = option("float32", str, "float32 or float64")
    order: str = option("C", str, "C, or F as in a data frame")
    alpha: float = option(1.0, float, "penalty strength", least=0)
    l1_ratio: float = option(0.0, float, "the L1 share of the penalty", least=0)
    classes: int = option(2, int, "classes to generate", least=2)
    signals: int | None = option(None, int, "how many columns matter (default: all)", least=1)
    folds: int = option(0, int, "cross-validate ten alphas on this many folds", least=0)
    intercept: bool = option(True, bool, "false lets in peers that would penalise one")
    entries: int = option(50, int, "in a row of text or clicks", least=1)
    tfidf: bool = option(False, bool, "whether to weight sparse counts by TF-IDF")
    sparse: bool = option(False, bool, "whether to hold a table as a CSR matrix")
    divisor: float = option(1.0, float, "by which to divide a file's values, as for pixels")
    file: str | None = option(None, str, "a CSV or svmlight file in the data folder")
    header: bool = option(True, bool, "whether the file has one")
    target: int = option(-1, int, "the position of the file's target column, from 0")
    skip: int = option(0, int, "leading columns of the file to leave out", least=0)
    copies: int = option(1, int, "times to repeat the file's rows", least=1)
    device: str | None = option(None, str, "cpu or gpu (default: the suite's)")
    threads: Any = option(None, int, "in each process (default: all)", least=1, word=ALL)
    devices: Any = option(1, int, "in each process", least=1, word=ALL)
    processes: Any = option(1, int, "on this machine, which divide its cores", least=1, word=ALL)
    weak: bool = option(False, bool, "whether rows is for each thread, device or process")
    peers: bool = option(True, bool, "false times this problem alone")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.dtype not in ("float32", "float64") or self.order not in ("C", "F"):
            raise ValueError("A problem's dtype is float32 or float64, and its order is C or F.")
        if self.kind not in (kinds := (*DENSE_KINDS, *SPARSE_KINDS)):
            raise ValueError(
                f"There is no kind of problem named {self.kind!r}. {nearest(self.kind, kinds)}"
            )
        if self.device not in (None, "cpu", "gpu", "tpu"):
            raise ValueError(f"A problem's device is cpu, gpu or tpu, not {self.device!r}.")
        if self.folds and self.processes != 1:
            raise ValueError("A problem with folds runs in one process.")

    @property
    def alphas(self) -> list[float]:
        """For cross-validation: scikit-learn's default grid."""
        return [10 ** (4 - 8 * step / 9) for step in range(10)]

    @property
    def name(self) -> str:
        if self.file is None:
            return self.kind
        return Path(self.file).name.split(".")[0] + (f" x{self.copies}" if self.copies > 1 else "")

    def times(self, count: int) -> "Case":
        """With that many times the rows."""
        if self.file is None:
            return replace(self, rows=self.rows * count)
        return replace(self, copies=self.copies * count)


class Sweep(NamedTuple):
    """One `[[problem]]`. Each key that holds a list is swept, in every combination."""

    title: str  # Results from several machines are matched by it.
    swept: Sequence[str]  # The first is the axis of its plots, and the others make their lines.
    cases: Sequence[Case]

    @classmethod
    def of(cls, problem: Mapping[str, Any]) -> "Sweep":
        refuse_unknown(problem, names_of(Case))
        lists = [name for name, value in problem.items() if isinstance(value, list)]
        swept = sorted(lists, key=lambda name: _AXES.index(name) if name in _AXES else len(_AXES))
        if empty := [name for name in swept if not problem[name]]:
            raise ValueError(f"The list for {empty[0]} is empty.")
        if problem.get("weak") and not set(swept[:1]) & set(WORKERS):
            raise ValueError("weak needs a list of threads, devices or processes.")
        names = swept[::-1]  # The axis changes fastest.
        cases = [
            Case.from_mapping({**problem, **dict(zip(names, values, strict=True))})
            for values in product(*map(problem.__getitem__, names))
        ]
        fixed = {"kind": cases[0].name, "rows": cases[0].rows, "columns": cases[0].columns}
        fixed = {} if "file" in problem else fixed
        shown = {k: v for k, v in {**fixed, **problem}.items() if k not in (*swept, "peers")}
        return cls(", ".join(_setting(*each) for each in shown.items()), swept, cases)


def _setting(name: str, value: Any) -> str:
    if value is True or name == "kind":
        return name if value is True else value
    return f"{value:,} {name}" if type(value) is int else f"{name} {value}"


@dataclass(frozen=True)
class BenchOptions(Options):
    problem: Sequence[Mapping[str, Any]] = option(_DEFAULT_SUITE, None, "the suite's problems")
    repeats: int = option(5, int, "timed fits of each program", least=1)
    seed: int = option(0, int, "seeds the generated data", least=0)
    peers: bool = option(True, bool, "race whichever other libraries are installed")
    gpu_peers: bool | None = option(
        None, bool, "race the peers that run on a GPU (default: on a GPU)"
    )
    peer_limit: float = option(60.0, float, "seconds for a fit, past which a peer is dropped", 0)
    device: str | None = option(None, str, "cpu or gpu")
    data_folder: str = option(".", Path, "where a suite's real data sets are")
    name: str | None = option(None, str, "of this machine in plots (default: its processor's)")
    output: str | None = option(None, Path, "a JSON file for the results")
    plot: str | None = option(None, Path, "a PNG, SVG or PDF file for the scaling plots")
    results: Any = option(
        None,
        Path,
        "JSON files of earlier runs: plot them together, and run nothing",
        or_object=True,
    )

    @property
    def sweeps(self) -> list[Sweep]:
        is_list = isinstance(self.problem, list | tuple)
        if not (is_list and all(isinstance(problem, Mapping) for problem in self.problem)):
            raise ValueError("Write each problem as a [[problem]] table.")
        return [*map(Sweep.of, self.problem)]
