"""Every option of a fit, declared once for Python, the command line and TOML.

This module imports no numerical library, so that `--help` answers at once.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Self

from jaxlogreg.sizes import bytes_in, in_words
from jaxlogreg.suggestions import nearest

SLURM = "slurm"
IMPLEMENTATIONS = ("auto", "pallas", "xla", "interpret")
_LEAST_MEMORY = 500_000_000  # Python, JAX and Polars take most of that.


def option(
    default: Any,
    kind: type | None,
    help: str,
    least: float | None = None,
    or_object: bool = False,
    word: str | None = None,
) -> Any:
    """Declare an option of type `kind` in text. `kind=None` leaves it out of the command line.

    With `or_object`, Python callers may pass other objects, which the code that uses it checks.
    A `word` may be given in place of a number.
    """
    metadata = {"kind": kind, "help": help, "least": least, "or_object": or_object, "word": word}
    return field(default=default, metadata=metadata)


_KINDS: dict[type, tuple[str, Callable[[Any], bool]]] = {
    bool: ("true or false", lambda value: value in (True, False)),
    int: ("a whole number", lambda value: isinstance(value, Integral)),
    float: ("a finite number", lambda value: isinstance(value, Real) and math.isfinite(value)),
    str: ("text", lambda value: isinstance(value, str)),
    Path: ("a path", lambda value: isinstance(value, str)),
    list: ("a list", lambda value: isinstance(value, list | tuple)),
}


def checked_alphas(given: Any) -> list[float]:
    try:
        alphas = [] if isinstance(given, str) else [float(alpha) for alpha in given]
    except (TypeError, ValueError):
        alphas = []
    if not alphas or not all(0 <= alpha < math.inf for alpha in alphas):
        raise ValueError(f"alphas must be a list of finite numbers from 0 up, not {given!r}.")
    return alphas


def as_terms(levels: Any) -> Any:
    """`["plan=basic"]`, from that, from its one item, or from `{"plan": "basic"}`."""
    if isinstance(levels, Mapping):
        return [f"{column}={level}" for column, level in levels.items()]
    return [levels] if isinstance(levels, str) else levels


def check_confidence(confidence: Any) -> None:
    if not (isinstance(confidence, Real) and 0 < float(confidence) < 1):
        raise ValueError(f"confidence must be between 0 and 1, such as 0.95, not {confidence!r}.")


def validate_implementation(implementation: Any) -> None:
    if implementation not in IMPLEMENTATIONS:
        raise ValueError(
            f"implementation must be one of {', '.join(IMPLEMENTATIONS)}, not {implementation!r}."
        )


def names_of(*groups: type["Options"]) -> list[str]:
    return [name for group in groups for name in group.__dataclass_fields__]


def refuse_unknown(values: Mapping[str, Any], known: Sequence[str]) -> None:
    for name in values:
        if name not in known:
            raise ValueError(f"There is no option named {name!r}. {nearest(name, known)}")


@dataclass(frozen=True)
class Options:
    """Checks the fields that are declared with `option`."""

    @classmethod
    def from_mapping(cls, values: Mapping[str, Any]) -> Self:
        """The options that are this class's. `refuse_unknown` answers for the rest."""
        return cls(**{name: values[name] for name in names_of(cls) if name in values})

    def __post_init__(self) -> None:
        for declared in fields(self):
            value, meta = getattr(self, declared.name), declared.metadata
            if value is declared.default or meta["kind"] is None:
                continue
            if isinstance(value, str) and value == meta["word"]:
                continue
            if meta["or_object"] and (meta["kind"] in (str, Path) or callable(value)):
                continue
            if getattr(value, "shape", None) == ():  # A NumPy or JAX scalar.
                object.__setattr__(self, declared.name, value := value.item())
            wanted, is_of_kind = _KINDS[meta["kind"]]
            if not is_of_kind(value) or (isinstance(value, bool) and meta["kind"] is not bool):
                raise ValueError(f"{declared.name} must be {wanted}, not {value!r}.")
            if meta["least"] is not None and value < meta["least"]:
                raise ValueError(f"{declared.name} must be at least {meta['least']}, not {value}.")


@dataclass(frozen=True)
class ReadOptions(Options):
    """How a table is written, where that is not plain from the table itself."""

    encoding: str | None = option(None, str, "of a file not in UTF-8, UTF-16 or Windows-1252")
    separator: str | None = option(None, str, "between fields: a character, or tab or space")
    decimal: str | None = option(None, str, "the decimal mark, . or ,")
    header: int | None = option(
        None, int, "the header's line, counting from 1; 0 for none", least=0
    )
    sheet: str | None = option(None, str, "a workbook's sheet (default: the largest)")
    na_values: Sequence[Any] | None = option(None, list, "further cells that mean no value")
    day_first: bool | None = option(None, bool, "whether 01/02/2024 is in February")
    first_index: int | None = option(None, int, "of an svmlight file's columns: 0 or 1", least=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.first_index not in (None, 0, 1):
            raise ValueError(f"first_index must be 0 or 1, not {self.first_index}.")
        separator = {"tab": "\t", "\\t": "\t", "space": " "}.get(
            self.separator or "", self.separator
        )
        object.__setattr__(self, "separator", separator)
        if separator is not None and (len(separator.encode()) != 1 or separator in '"\r\n'):
            raise ValueError(f"separator must be one ASCII character, not {separator!r}.")
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.' or ',', not {self.decimal!r}.")
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise ValueError(f"There is no encoding named {self.encoding!r}.") from None

    @property
    def markers(self) -> tuple[str, ...]:
        return tuple(map(str, self.na_values or ()))


@dataclass(frozen=True)
class TableOptions(Options):
    """Which columns to use, and as what. A column is given by name, or by position from 0."""

    target: Any = option(
        None, str, "the column to predict: a name, a position from 0, or -1", or_object=True
    )
    features: Sequence[Any] | None = option(None, list, "use these columns, and only these")
    drop: Sequence[Any] | None = option(None, list, "leave these columns out")
    categorical: Sequence[Any] | None = option(None, list, "use these columns as categories")
    numeric: Sequence[Any] | None = option(None, list, "use these as numbers; words are missing")
    dates: Sequence[Any] | None = option(None, list, "use these columns as dates")
    hashed: Sequence[Any] | None = option(
        None, list, "hash these categories, to bound their levels"
    )
    hash_bins: int = option(1 << 18, int, "the levels of each hashed category", least=2)
    standardize: bool = option(True, bool, "fit, and penalise, standardised numbers")
    missing: str | None = option(
        None, str, "drop or fill incomplete rows (default: fill; standard errors need a choice)"
    )
    reference: Any = option(None, list, "the levels to compare with, as in plan=basic,rank=4")

    def __post_init__(self) -> None:
        object.__setattr__(self, "reference", as_terms(self.reference))
        super().__post_init__()
        if self.missing not in (None, "drop", "fill"):
            raise ValueError(f"missing must be 'drop' or 'fill', not {self.missing!r}.")


@dataclass(frozen=True)
class ValidationOptions(Options):
    """Which rows a new model is scored on, if not its training rows."""

    holdout: float | None = option(None, float, "the share of each class to hold out, such as 0.2")
    test: str | None = option(None, Path, "a table to score the model on")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.holdout is not None and not 0 < self.holdout < 1:
            raise ValueError(f"holdout must be between 0 and 1, not {self.holdout}.")
        if self.holdout is not None and self.test is not None:
            raise ValueError("Give holdout or test, not both.")


@dataclass(frozen=True)
class ThresholdOptions(Options):
    """A threshold, or a rule that picks one."""

    threshold: float | None = option(None, float, "the least probability that predicts positive")
    best_f1: bool = option(False, bool, "pick the threshold with the best F1")
    min_precision: float | None = option(None, float, "pick the best recall at this precision")
    min_recall: float | None = option(None, float, "pick the best precision at this recall")

    def __post_init__(self) -> None:
        super().__post_init__()
        given = {k: v for k, v in vars(self).items() if v is not None and v is not False}
        if len(given) > 1:
            raise ValueError(f"Give only one of {' and '.join(given)}.")
        for name, value in given.items():
            if not 0 <= value <= 1:
                raise ValueError(f"{name} must be between 0 and 1, not {value}.")


@dataclass(frozen=True)
class ReportOptions(Options):
    """What else to show of a model."""

    report: str | None = option(None, Path, "an HTML file of tables and plots")
    plot_features: Sequence[str] | None = option(None, list, "the two of its decision boundary")
    marginal_effects: bool | None = option(None, bool, "each term's mean effect on the probability")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.plot_features is not None and self.report is None:
            raise ValueError("plot_features is for a report: give --report FILE.html.")
        if self.report is not None and Path(self.report).suffix.lower() not in (".html", ".htm"):
            raise ValueError(f"The name of a report must end in .html, unlike {self.report!r}.")


@dataclass(frozen=True)
class ScaleOptions(Options):
    """For data that is larger than memory, for long fits, and for several hosts."""

    memory: Any = option(
        None, str, "a budget for the whole process, as 1GB (default: what is free)", or_object=True
    )
    cache_dir: Any = option(
        None, Path, "for data that is over budget (default: TMPDIR, or /var/tmp)", or_object=True
    )
    checkpoint: Any = option(
        None,
        Path,
        "where a long fit keeps its progress (default: MODEL.checkpoint)",
        or_object=True,
    )
    resume: bool = option(False, bool, "go on from the checkpoint, if there is one")
    coordinator: str | None = option(None, str, f"HOST:PORT, where process 0 listens; or {SLURM}")
    processes: int | None = option(None, int, "that share the fit (default: Slurm's)", least=1)
    process_id: int | None = option(None, int, "this one's, from 0 (default: Slurm's)", least=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.memory is not None:
            if (n_bytes := bytes_in(self.memory)) is None:
                raise ValueError(
                    f"memory must be a size such as 800MB or 2GB, not {self.memory!r}."
                )
            if n_bytes < _LEAST_MEMORY:
                raise ValueError(
                    f"memory must be at least {in_words(_LEAST_MEMORY)}, not {self.memory!r}. It "
                    "bounds the whole process, and the libraries take most of that."
                )
            object.__setattr__(self, "memory", n_bytes)
        if self.cache_dir is not None and not Path(self.cache_dir).expanduser().is_dir():
            raise ValueError(f"cache_dir must be a folder, and {str(self.cache_dir)!r} is none.")
        if self.resume and self.checkpoint is None:
            raise ValueError("To resume, give the same checkpoint, or --model, as the first run.")
        if self.process_id is not None and self.coordinator is None and self.processes is None:
            raise ValueError("process_id needs a coordinator, and the number of processes.")

    @property
    def is_shared(self) -> bool:
        """Between several processes."""
        return self.coordinator is not None if self.processes is None else self.processes > 1


@dataclass(frozen=True)
class FitOptions(Options):
    """The keyword arguments of `jaxlogreg.fit`."""

    alpha: Any = option(
        1.0, float, "penalty strength, 1/C in scikit-learn; 0 for none; or auto", 0, word="auto"
    )
    l1_ratio: float = option(0.0, float, "the L1 share of the penalty: 1 is the lasso", least=0)
    alphas: Any = option(None, list, "those that auto tries (default: 1e4 to 1e-4)")
    cv: int | None = option(None, int, "the folds on which auto tries them (default: 5)", least=2)
    sample_weight: Any = option(None, str, "the column of row weights", or_object=True)
    class_weight: Any = option(None, str, "balanced, or as in yes=5,no=1", or_object=True)
    offset: Any = option(None, str, "the column that is added to the logits", or_object=True)
    fit_intercept: bool = option(True, bool, "fit an unpenalised intercept")
    positive: Any = option(
        None, str, "the positive class (default: the last label in order)", or_object=True
    )
    reference_class: Any = option(
        None, str, "of three or more, the one to compare with (default: the first)", or_object=True
    )
    firth: bool = option(False, bool, "Firth's method, which is finite under separation")
    inference: bool | None = option(
        None, bool, "find standard errors (default: with alpha 0 or --firth)"
    )
    robust: bool = option(False, bool, "standard errors that hold even if the model is wrong")
    cluster: Any = option(None, str, "the column by which to cluster them", or_object=True)
    confidence: float = option(0.95, float, "the level of intervals")
    tol: float | None = option(
        None,
        float,
        "relative gap above the minimum: tightens the default solver from 1e-6, "
        "and stops an optimizer early",
        least=0,
    )
    max_passes: int = option(2000, int, "the default solver's limit on passes", least=1)
    init: Any = option(None, Path, "a model to start from", or_object=True)
    seed: int = option(0, int, "seeds the subsample, the random start and the shuffle", least=0)
    device: Any = option(None, str, "cpu or gpu (default: the faster)", or_object=True)
    devices: int | None = option(
        None, int, "how many to split the rows over (default: all GPUs, on large data)", least=1
    )
    implementation: str = option(
        "auto", str, f"of a GPU's binary pass: {', '.join(IMPLEMENTATIONS)}"
    )
    optimizer: Any = option(
        None,
        str,
        "an optax optimizer in place of the default solver: gd, adam, ...",
        or_object=True,
    )
    learning_rate: Any = option(
        None, float, "for a named optimizer (default: 0.1 for gd, else 0.01)", 0, or_object=True
    )
    steps: int | None = option(None, int, "the optimizer's steps (default: 1000)", least=0)
    batch_size: int | None = option(None, int, "rows in a minibatch (default: all)", least=1)
    patience: int | None = option(
        None, int, "stop an optimizer after this many steps without a lower loss", least=1
    )

    @classmethod
    def from_mapping(cls, values: Mapping[str, Any]) -> Self:
        return super().from_mapping({"alpha": 0.0, **values} if values.get("firth") else values)

    @property
    def is_unpenalised(self) -> bool:
        """Whether the fit seeks the optimum with no penalty, on which inference rests."""
        return self.alpha == 0 and self.optimizer is None

    @property
    def infers(self) -> bool:
        return self.is_unpenalised and self.inference is not False

    @property
    def insists_on_inference(self) -> bool:
        return bool(self.inference or self.robust or self.cluster is not None)

    def __post_init__(self) -> None:
        if self.alphas is not None:
            object.__setattr__(self, "alphas", checked_alphas(self.alphas))
        super().__post_init__()
        check_confidence(self.confidence)
        validate_implementation(self.implementation)
        if self.firth and not self.is_unpenalised:
            raise ValueError("Firth's method takes no other penalty, and no optimizer.")
        if self.insists_on_inference and not self.infers:
            raise ValueError(
                "Standard errors need alpha=0 or Firth's method, the default solver, and inference."
            )
        if self.l1_ratio > 1:
            raise ValueError(f"l1_ratio must be at most 1, not {self.l1_ratio}.")
        if (self.alphas is not None or self.cv is not None) and self.alpha != "auto":
            raise ValueError("alphas and cv are for alpha='auto'.")
        if self.optimizer is not None and (self.l1_ratio or self.alpha == "auto"):
            raise ValueError("An optimizer takes an L2 penalty of a given strength, or none.")
        for name in ("learning_rate", "steps", "batch_size", "patience"):
            if self.optimizer is None and getattr(self, name) is not None:
                raise ValueError(
                    f"{name} needs an optimizer, such as 'adam'. The default solver has no {name}."
                )
