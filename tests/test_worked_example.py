import json
import math
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose

from jaxlogreg.cli.main import main

CONFIG = Path(__file__).parents[1] / "configs" / "worked_example.toml"
ROWS, LABELS = [[1.2, 3.4], [2.1, 2.8], [0.8, 4.2], [1.5, 3.1]], [1, 1, 0, 1]


def plain_python_descent(weights, rate, steps):
    """The weights and the loss before each step, and after the last."""
    for _ in range(steps + 1):
        chances = [1 / (1 + math.exp(-(a * weights[0] + b * weights[1]))) for a, b in ROWS]
        pairs = list(zip(chances, LABELS, strict=True))
        yield weights, -sum(math.log(p if label else 1 - p) for p, label in pairs) / 4
        slopes = [
            sum((p - label) * ROWS[i][j] for i, (p, label) in enumerate(pairs)) / 4 for j in (0, 1)
        ]
        weights = [weight - rate * slope for weight, slope in zip(weights, slopes, strict=True)]


def test_follows_plain_python_step_for_step(capsys):
    start = np.random.default_rng(0).uniform(-0.5, 0.5, 2).tolist()
    path, losses = zip(*plain_python_descent(start, 0.05, 500), strict=True)

    assert main(["train", "--config", str(CONFIG), "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert_allclose(result["loss_history"], losses, rtol=1e-12)
    assert_allclose(list(result["coefficients"].values()), path[-1], rtol=1e-12)
    assert [result["metrics"][name] for name in ("precision", "recall", "f1")] == [1, 1, 1]
    assert not result["converged"]  # The four rows are separable.
