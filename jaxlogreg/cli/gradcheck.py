"""`jaxlogreg gradcheck`."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxlogreg.analysis.gradient_check import check_gradient
from jaxlogreg.cli.arguments import FileOptions, OutputOptions
from jaxlogreg.cli.files import check_output
from jaxlogreg.cli.printing import print_json, write_json
from jaxlogreg.cli.progress import showing_progress
from jaxlogreg.core.logistic import Params
from jaxlogreg.core.standardize import standardize
from jaxlogreg.experiments.kernel import create_kernel_gradients
from jaxlogreg.experiments.plan import Plan
from jaxlogreg.experiments.running import about_experiments, run_experiments
from jaxlogreg.options import FitOptions, ScaleOptions, names_of
from jaxlogreg.resources.devices import choose_device
from jaxlogreg.resources.workspace import Workspace
from jaxlogreg.tables.table import load_table
from jaxlogreg.text import as_text

_GENERATED_SHAPE = (1000, 20)


def run(settings: Mapping[str, Any]) -> int:
    if not settings.keys() & names_of(Plan):
        return _check(settings)
    if settings.get("data") or "target" in settings:
        raise ValueError("The experiments generate their own rows, and take no DATA.")
    return _experiment(settings)


def _experiment(settings: Mapping[str, Any]) -> int:
    from jaxlogreg.drawing import check_picture_file, save  # Slow to import.
    from jaxlogreg.experiments.figures import experiments_figure

    plan, options = Plan.from_mapping(settings), FitOptions.from_mapping(settings)
    check_output(plan.output, [])
    if plan.plot is not None:
        check_picture_file(plan.plot)
    with showing_progress():
        results = run_experiments(plan, options.seed, options.device)
    if plan.output is not None:
        write_json(results, Path(plan.output))
    if plan.plot is not None:
        save(experiments_figure(results), plan.plot)
    if OutputOptions.from_mapping(settings).json:
        print_json(results)
    else:
        print(as_text(about_experiments(results)))
    return 0 if results["ok"] else 1


def _check(settings: Mapping[str, Any]) -> int:
    data, options = FileOptions.from_mapping(settings).data, FitOptions.from_mapping(settings)
    rng = np.random.default_rng(options.seed)
    if (data is None) != ("target" not in settings):
        raise ValueError(
            "Name both a file and a column, or neither: gradcheck DATA --target COLUMN"
        )
    if data is None:
        X = rng.standard_normal(_GENERATED_SHAPE)
        y = rng.random(len(X)) < 0.5
    else:
        with Workspace.opened(ScaleOptions()) as workspace:
            table = load_table(data, settings, workspace)
            X, y, *_ = table.rows.picked(np.arange(table.rows.n_rows))
        if X.shape[1] == 0:
            raise ValueError("gradcheck uses a table's numbers and dates, and this one has none.")
        X = np.asarray(standardize(X)[0]) if table.is_standardized else X
    classes = () if y.dtype == bool else (y.max() + 1,)
    params = Params(*(rng.uniform(-0.5, 0.5, shape) for shape in [(X.shape[1], *classes), classes]))
    device = choose_device(options.device)
    kernel = create_kernel_gradients(device, params, len(X), np.float64)  # The stricter limits.
    with jax.default_device(device):
        checks = [
            check_gradient(params, X.astype(dtype), y, other_grads=kernel)
            for dtype in (np.float32, np.float64)
        ]

    ok = all(check.ok for check in checks)
    if OutputOptions.from_mapping(settings).json:
        print_json({"ok": ok, "checks": [asdict(check) | {"ok": check.ok} for check in checks]})
    else:
        print(f"{X.shape[0]:,} rows and {X.shape[1]} columns, at random weights", *checks, sep="\n")
    return 0 if ok else 1
