"""Sets up a virtual environment in the checkout, then runs something in it. Needs only Python.

python scripts/run.py test [PYTEST ARGUMENTS]
python scripts/run.py test-offline-gpu [PYTEST ARGUMENTS]
python scripts/run.py lint
python scripts/run.py demo            (or any other jaxlogreg command)
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CHECKS = {
    "test": [["pytest", "--numprocesses=auto", "--maxprocesses=4", "--dist=worksteal"]],
    "lint": [["ruff", "check"], ["ruff", "format", "--check"], ["mypy"]],
}


def environment(extras: str) -> Path:
    """The environment's Python, with the package and `extras` installed."""
    folder = ROOT / f".venv-{sys.version_info.major}.{sys.version_info.minor}"
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    installed, wanted = folder / f"installed{extras}", (ROOT / "pyproject.toml").read_bytes()
    if not installed.exists() or installed.read_bytes() != wanted:
        print(f"Installing into {folder.name} ...", file=sys.stderr)
        venv.create(folder, with_pip=True)
        install = [python, "-m", "pip", "install", "--quiet", "--editable", f".{extras}"]
        subprocess.run(install, cwd=ROOT, check=True)
        installed.write_bytes(wanted)
    return python


def run_offline_gpu_tests(python: Path, arguments: tuple[str, ...]) -> int:
    """Run the tests that compile for an H100. Without the compiler they fail, and do not skip.

    The CUDA packages have a directory of their own, so that the other tests run without them.
    """
    query = [python, "-c", "from importlib.metadata import version; print(version('jax'))"]
    jax_version = subprocess.check_output(query, text=True).strip()
    directory = python.parents[1] / f"cuda-for-jax-{jax_version}"
    if not directory.exists():
        packages = f"jax-cuda13-plugin=={jax_version}", "nvidia-cuda-nvcc"
        install = [python, "-m", "pip", "install", "--quiet", "--target", directory, *packages]
        subprocess.run(install, check=True)
    variables = {
        "PYTHONPATH": str(directory),
        "JAX_PLATFORMS": "cpu",
        "JAXLOGREG_REQUIRE_OFFLINE_GPU": "1",
    }
    command = [python, "-m", *CHECKS["test"][0], "-m", "offline_gpu", *arguments]
    return subprocess.call(command, cwd=ROOT, env=os.environ | variables)


def main(task: str = "--help", *arguments: str) -> int:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("jaxlogreg needs Python 3.11 or later.")
    if task == "test-offline-gpu":
        return run_offline_gpu_tests(environment("[test]"), arguments)
    if task not in CHECKS:
        python = environment("[bench]" if task == "bench" else "")
        return subprocess.call([python, "-m", "jaxlogreg", task, *arguments])
    python = environment("[test]")
    return max(
        subprocess.call([python, "-m", *tool, *arguments], cwd=ROOT) for tool in CHECKS[task]
    )


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
