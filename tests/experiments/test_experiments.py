import json
import math
from pathlib import Path

import jax
import pytest

from jaxlogreg.cli.arguments import COMMANDS
from jaxlogreg.cli.config import read_config
from jaxlogreg.experiments import derivatives, kernel
from jaxlogreg.experiments.plan import EXPERIMENTS, Plan
from jaxlogreg.experiments.running import run_experiments
from tests.programs import HAS_KERNEL, requires_kernel

SMALL = {"sizes": ["200x3"], "losses": ["penalised"], "logits": [1, 1000], "dtypes": ["float32"]}


def test_from_a_config_to_json_and_plots(run, tmp_path):
    config, output, plot = (tmp_path / name for name in ("plan.toml", "out.json", "out.png"))
    config.write_text(
        "sizes = ['200x3']\nlogits = [1, 1000]\nlosses = ['penalised', 'multinomial']"
    )
    status, out, _ = run("gradcheck", "--config", config, "--output", output, "--plot", plot)
    results = json.loads(output.read_text())
    assert (status, results["ok"], "FAILED" in out) == (0, True, False)
    assert plot.read_bytes().startswith(b"\x89PNG")
    kernel_records = [each for each in results["methods"] if "kernel" in each["method"]]
    assert len(kernel_records) == HAS_KERNEL * 2 * 2 * len(results["devices"])
    assert len(results["methods"]) - len(kernel_records) == 5 * 2 * 2 * 2 * len(results["devices"])
    for each in results["methods"] + results["hessian"]:
        is_fine = each["dtype"] == "float64" and each["method"] != "differences"
        assert each["error"] < (1e-12 if is_fine else 1e-4)
    for each in results["steps"]:
        if each["dtype"] == "float64":
            assert each["orders"] == pytest.approx([1, 2, 3], abs=0.1)
            assert each["best_steps"]["forward"] < 1e-6 < each["best_steps"]["central"] < 1e-3
    for each in results["textbook"]:  # Its gradient is p / (p + 1e-9) of the right one.
        if each["label"] == 1:
            assert each["parts_at"] == pytest.approx(-math.log(99e-9), abs=0.06)
            assert each["halved_at"] == pytest.approx(-math.log(1e-9), abs=0.06)


@pytest.mark.parametrize(
    ("experiment", "table", "name"),
    [
        ("methods", derivatives.GRADIENTS, "by hand"),
        ("hessian", derivatives.PRODUCTS, "reverse over forward"),
        ("steps", derivatives.GRADIENTS, "reverse mode"),
    ],
)
def test_a_wrong_derivative_fails(experiment, table, name, monkeypatch):
    right = table[name]
    monkeypatch.setitem(table, name, lambda *args: jax.tree.map(lambda x: 1.01 * x, right(*args)))
    results = run_experiments(Plan([experiment], **SMALL | {"dtypes": ["float64"]}))
    assert not results["ok"]
    assert {each.get("method", name) for each in results[experiment] if not each["ok"]} == {name}


@requires_kernel
def test_a_wrong_kernel_fails_the_experiment_and_gradcheck(run, monkeypatch):
    compute = kernel.compute_loss_and_grad

    def compute_with_error(*args, **options):
        return jax.tree.map(lambda leaf: 1.01 * leaf, compute(*args, **options))

    status, out, _ = run("gradcheck")
    assert (status, "kernel vs differences" in out) == (0, True)
    monkeypatch.setattr(kernel, "compute_loss_and_grad", compute_with_error)
    status, out, _ = run("gradcheck")
    assert status == 1
    assert all("kernel" in line for line in out.splitlines() if "FAILED at" in line)
    records = run_experiments(Plan(["methods"], **SMALL))["methods"]
    assert {each["method"].split()[-1] for each in records if not each["ok"]} == {"kernel"}


def test_the_solvers_pass_is_the_compiled_one_on_large_rows(monkeypatch):
    plan = Plan(["methods"], **SMALL | {"sizes": ["100000x3"], "platforms": ["cpu"]})
    assert run_experiments(plan)["ok"]
    monkeypatch.setattr("jaxlogreg.rows.chunks.Chunks.runner", None)
    with pytest.raises(TypeError):
        run_experiments(plan)


@pytest.mark.parametrize(
    "flags", [("--sizes", "5"), ("--logits", "nan"), ("--losses", "hinge"), ("--experiments", "x")]
)
def test_a_bad_plan_is_named(flags, run):
    status, _, error = run("gradcheck", *flags)
    assert (status, repr(flags[1]) in error) == (1, True)


def test_the_config_asks_for_them_all():
    path = Path(__file__).parents[2] / "configs" / "gradient_experiments.toml"
    assert Plan.from_mapping(read_config(path, COMMANDS["gradcheck"])).experiments == [*EXPERIMENTS]
