"""Trains on data of any size, and saves the model. Copy it, and change what you need.

python scripts/train_large.py configs/large.toml

The config holds `data`, `model` and any options of `jaxlogreg.fit`. Run it again after a crash,
and it goes on from its checkpoint. scripts/train_large.sbatch runs it on several hosts.
"""

import logging
import os
import sys
import tomllib
from pathlib import Path

import jaxlogreg as jl


def main(config: Path) -> None:
    options = tomllib.loads(config.read_text())
    data, model_file = config.parent / options.pop("data"), config.parent / options.pop("model")
    if int(os.environ.get("SLURM_NTASKS", 1)) > 1:
        options["coordinator"] = "slurm"
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("jaxlogreg").setLevel(logging.INFO)

    # In place of the files, `data` can be a function that yields batches from anywhere.
    model = jl.fit(data, checkpoint=f"{model_file}.checkpoint", resume=True, **options)

    if os.environ.get("SLURM_PROCID", "0") == "0":  # Every process has the same model.
        model.save(model_file)
        print(model.summary())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
