"""Imports point one way."""

import ast
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "jaxlogreg"
# Each may import only from earlier ones.
LAYERS = [
    "errors suggestions sizes text files atomic core",
    "options drawing",
    "resources runtime",
    "inputs data",
    "validation",
    "rows",
    "solvers tables",
    "analysis inference",
    "models",
    "fits plots experiments",
    "estimators training",
    "benchmark",
    "cli",
    "__main__",
]
DEPTHS = {name: depth for depth, layer in enumerate(LAYERS) for name in layer.split()}


def imported(node):
    """The modules that are imported at run time, within functions too."""
    if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
        return
    if isinstance(node, ast.ImportFrom):
        yield from (f"{node.module}.{alias.name}" for alias in node.names)
    elif isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    for child in ast.iter_child_nodes(node):
        yield from imported(child)


@pytest.mark.parametrize(
    "part", sorted({p.stem for p in PACKAGE.iterdir()} - {"__init__", "__pycache__", "py"})
)
def test_imports_point_down(part):
    files = [*(PACKAGE / part).rglob("*.py")] or [PACKAGE / f"{part}.py"]
    modules = {name for file in files for name in imported(ast.parse(file.read_bytes()))}
    used = {name.split(".")[1] for name in modules if name.startswith("jaxlogreg.")} - {part}
    assert {name for name in used if DEPTHS[name] >= DEPTHS[part]} == set()


def test_no_solver_asks_which_source_it_has():
    text = "".join(file.read_text(encoding="utf-8") for file in (PACKAGE / "solvers").glob("*.py"))
    assert "PartedRows" not in text
    assert "AcceleratorRows" not in text
