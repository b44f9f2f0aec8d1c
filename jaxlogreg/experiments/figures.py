"""Draws the results of the experiments."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from jaxlogreg.drawing import panels_in_pairs
from jaxlogreg.experiments.trials import Record

_DASHES = {"float32": "--", "float64": "-"}
_FLOOR = 1e-19  # Stands for an error of 0, which a logarithmic axis cannot show.


def experiments_figure(results: dict[str, Any]) -> Figure:
    drawings: list[tuple[str, Callable[[Any, Sequence[Record]], None]]] = [
        ("methods", partial(_errors, "Gradients")),
        ("hessian", partial(_errors, "Hessian-vector products")),
        ("steps", _differences),
        ("steps", _remainders),
        ("textbook", _textbook),
    ]
    wanted = [(name, draw) for name, draw in drawings if name in results]
    figure, axes = panels_in_pairs(len(wanted), size=(6, 4.8))
    for panel, (name, draw) in zip(axes, wanted, strict=True):
        draw(panel, results[name])
        panel.legend(fontsize=8, ncols=2, loc="upper center", bbox_to_anchor=(0.5, -0.18))
    return figure


def _errors(title: str, panel: Any, records: Sequence[Record]) -> None:
    lines: dict[tuple[str, ...], dict[float, float]] = {}
    for each in records:
        line = lines.setdefault((each["method"], each["dtype"], each["device"]), {})
        line[each["logits"]] = np.maximum(line.get(each["logits"], _FLOOR), each["error"])
    methods = [*dict.fromkeys(method for method, *_ in lines)]
    for (method, dtype, device), line in lines.items():
        style = {"color": f"C{methods.index(method)}", "marker": "o" if device == "cpu" else "s"}
        points = np.transpose(sorted(line.items()))
        panel.loglog(
            *points, linestyle=_DASHES[dtype], label=f"{method}, {dtype}, {device}", **style
        )
    panel.set(title=title, xlabel="the largest logit", ylabel="worst relative error")


def _differences(panel: Any, records: Sequence[Record]) -> None:
    for each in _of_first_loss(records):
        for index, (name, errors) in enumerate(each["errors"].items()):
            label = f"{name}, {each['dtype']}, {each['device']}"
            errors = np.fmax(errors, _FLOOR)
            panel.loglog(each["steps"], errors, f"C{index}{_DASHES[each['dtype']]}", label=label)
    panel.set(title=f"Differences of the {records[0]['loss']} loss", xlabel="step", ylabel="error")


def _remainders(panel: Any, records: Sequence[Record]) -> None:
    for each in _of_first_loss(records):
        for index, name in enumerate(("constant", "linear", "quadratic")):
            order = "" if each["orders"][index] is None else f": order {each['orders'][index]:.2f}"
            style = f"C{index}{_DASHES[each['dtype']]}"
            values = np.fmax(each["remainders"][index], _FLOOR)
            panel.loglog(each["steps"], values, style, label=f"{name}, {each['dtype']}{order}")
    panel.set(title="What each Taylor term leaves", xlabel="step", ylabel="remainder")


def _textbook(panel: Any, records: Sequence[Record]) -> None:
    for each in records:
        label = f"label {each['label']}, {each['dtype']}, {each['device']}"
        style = f"C{each['label']}{_DASHES[each['dtype']]}"
        panel.plot(each["sizes"], each["shares"]["textbook"], style, label=label)
    panel.plot(records[0]["sizes"], records[0]["shares"]["ours"], "k:", label="jaxlogreg.loss")
    panel.set(
        title="The gradient of log(p + 1e-9)",
        xlabel="the size of a logit on the wrong side",
        ylabel="autodiff's gradient over p - y",
    )


def _of_first_loss(records: Sequence[Record]) -> list[Record]:
    return [each for each in records if each["loss"] == records[0]["loss"]]
