"""Runs the gradient experiments, and writes their JSON and their plots to a folder.

python scripts/gradient_experiments.py [FOLDER [FLAGS OF gradcheck]]
"""

import sys
from pathlib import Path

from jaxlogreg.cli.main import main

CONFIG = Path(__file__).resolve().parents[1] / "configs" / "gradient_experiments.toml"


def run(folder: str = "gradient-results", *flags: str) -> int:
    Path(folder).mkdir(parents=True, exist_ok=True)
    files = "--output", f"{folder}/results.json", "--plot", f"{folder}/results.png"
    return main(["gradcheck", "--config", str(CONFIG), *files, *flags])


if __name__ == "__main__":
    sys.exit(run(*sys.argv[1:]))
