"""Which experiments to run. It imports no numerical library, so that `--help` answers at once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jaxlogreg.options import Options, option
from jaxlogreg.suggestions import nearest

EXPERIMENTS = ("methods", "hessian", "steps", "textbook")
LOSSES = ("binary", "proportions", "penalised", "multinomial")
_DTYPES = ("float32", "float64")
_MOST_VALUES, _MOST_COLUMNS = 200_000_000, 5000  # Differences take two passes for each weight.


@dataclass(frozen=True)
class Plan(Options):
    """The first two experiments are run for every combination of the lists."""

    experiments: Any = option(None, list, f"run these instead: all, or {', '.join(EXPERIMENTS)}")
    sizes: Any = option(("500x5", "100000x10"), list, "as ROWSxCOLUMNS")
    dtypes: Any = option(_DTYPES, list, "in which gradients are computed")
    losses: Any = option(LOSSES, list, "whose gradients they are")
    logits: Any = option((1, 10, 100, 1000), list, "the size of the largest logit")
    platforms: Any = option(None, list, "cpu, gpu (default: --device, or all that JAX has)")
    output: str | None = option(None, Path, "a JSON file for the results")
    plot: str | None = option(None, Path, "a PNG, SVG or PDF file for their plots")

    def __post_init__(self) -> None:
        super().__post_init__()
        is_all = self.experiments is None or "all" in self.experiments
        checked = {
            "experiments": EXPERIMENTS if is_all else _among(self.experiments, EXPERIMENTS),
            "dtypes": _among(self.dtypes, _DTYPES),
            "losses": _among(self.losses, LOSSES),
            "sizes": _each(
                _size, self.sizes, "a size, such as 1000x20, of up to 5000 columns and 2e8 values"
            ),
            "logits": _each(_logit, self.logits, "the size of a logit, above 0 and up to 1e6"),
        }
        for name, values in checked.items():
            if not values:
                raise ValueError(f"The list of {name} is empty.")
            object.__setattr__(self, name, [*dict.fromkeys(values)])


def _among(names: Sequence[Any], known: Sequence[str]) -> Sequence[str]:
    for name in names:
        if name not in known:
            raise ValueError(f"There is no {name!r} to try. {nearest(str(name), known)}")
    return names


def _each(read: Callable[[Any], Any], values: Sequence[Any], wanted: str) -> list[Any]:
    found = []
    for value in values:
        try:
            found.append(read(value))
        except (TypeError, ValueError):
            raise ValueError(f"{value!r} is not {wanted}.") from None
    return found


def _size(text: Any) -> tuple[int, int]:
    rows, columns = map(int, text.lower().split("x") if isinstance(text, str) else text)
    if not (rows > 1 and 0 < columns <= _MOST_COLUMNS and rows * columns <= _MOST_VALUES):
        raise ValueError
    return rows, columns


def _logit(text: Any) -> float:
    if not 0 < (size := float(text)) <= 1e6:
        raise ValueError
    return size
