"""Runs a plan, and says what came of it."""

import logging
from dataclasses import replace
from importlib.metadata import distributions, version
from typing import Any

import jax

from jaxlogreg.experiments.methods import hessian, methods
from jaxlogreg.experiments.plan import Plan
from jaxlogreg.experiments.steps import steps
from jaxlogreg.experiments.textbook import textbook
from jaxlogreg.experiments.trials import Record
from jaxlogreg.resources.devices import choose_device, cpu
from jaxlogreg.text import Grid, Section

_RUNS = {"methods": methods, "hessian": hessian, "steps": steps, "textbook": textbook}
_log = logging.getLogger(__name__)


def run_experiments(plan: Plan, seed: int = 0, device: str | None = None) -> dict[str, Any]:
    available = (
        [device] if device else [each.platform for each in (cpu(), choose_device(None)) if each]
    )
    every = [*dict.fromkeys(available)]
    plan = replace(plan, platforms=plan.platforms or every)
    results: dict[str, Any] = {
        "devices": {name: choose_device(name).device_kind for name in plan.platforms},
        "versions": {
            name: version(name) for name in ("jaxlogreg", "jax") if [*distributions(name=name)]
        },
        "seed": seed,
    }
    with jax.enable_x64(True):
        for name in plan.experiments:
            results[name] = []
            for record in _RUNS[name](plan, seed):
                results[name].append(record)
                _log.info("Experiment %s: result %d", name, len(results[name]))
    return {"ok": all(each["ok"] for name in plan.experiments for each in results[name])} | results


def about_experiments(results: dict[str, Any]) -> list[Section]:
    sections: list[Section] = []
    if "methods" in results:
        heading = "Gradients against X^T (p - y) / n in float64, at the worst of the settings:"
        sections += [[heading], _worst(results["methods"])]
    if "hessian" in results:
        heading = "Hessian-vector products against X^T diag(p (1 - p)) X v / n, likewise:"
        sections += [[heading], _worst(results["hessian"])]
    if "steps" in results:
        heading = "The best steps of differences, and the Taylor remainders' orders (1, 2 and 3):"
        header = "device", "dtype", "loss", "forward", "central", "constant", "linear", "quadratic"
        rows = [
            (
                *(each[key] for key in header[:3]),
                *(f"{step:.0e}" for step in each["best_steps"].values()),
                *map(_rounded, each["orders"]),
                _verdict(each["ok"]),
            )
            for each in results["steps"]
        ]
        sections += [[heading], Grid([(*header, ""), *rows], n_left=3)]
    if "textbook" in results:
        heading = "The size of a wrong logit at which log(p + 1e-9) parts from p - y:"
        rows = [
            (
                *(str(each[key]) for key in ("device", "dtype", "label")),
                *(_rounded(each[key]) for key in ("parts_at", "halved_at")),
                f"{each['our_error']:.1e}",
                _verdict(each["ok"]),
            )
            for each in results["textbook"]
        ]
        names = "device", "dtype", "label", "by 1%", "by half", "our loss's worst error", ""
        sections += [[heading], Grid([names, *rows], n_left=3)]
    return sections


def _worst(records: list[Record]) -> Grid:
    groups: dict[tuple[str, ...], list[Record]] = {}
    for each in records:
        groups.setdefault((each["device"], each["dtype"], each["method"]), []).append(each)
    rows = []
    for names, some in groups.items():
        worst = max(some, key=lambda each: (not each["ok"], each["error"] / each["tolerance"]))
        where = "{loss}, {rows} x {columns}, logits to {logits:g}".format(**worst)
        figures = (f"{worst[key]:.1e}" for key in ("error", "tolerance"))
        rows.append((*names, where, *figures, _verdict(worst["ok"])))
    return Grid([("device", "dtype", "method", "where", "error", "tolerance", ""), *rows], n_left=4)


def _rounded(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}"


def _verdict(is_ok: bool) -> str:
    return "ok" if is_ok else "FAILED"
