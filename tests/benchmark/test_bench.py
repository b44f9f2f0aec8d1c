import copy
import json

import jax
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from jaxlogreg.benchmark import device_peers, problems
from jaxlogreg.benchmark.contest import contestant, judge
from jaxlogreg.benchmark.race import race
from jaxlogreg.benchmark.scaling_plots import scaling_figure
from jaxlogreg.benchmark.suite import BenchOptions, Case, Sweep
from jaxlogreg.benchmark.workers import Seat

SUITE = """
repeats = 2
[[problem]]
rows = 2000
columns = 4
[[problem]]
rows = 30_000
columns = 4
threads = 1
processes = [1, 2]
weak = true
peers = false
[[problem]]
file = "no.csv"
[[problem]]
rows = [10_000_000_000_000]
[[problem]]
threads = [100_000]
[[problem]]
device = "tpu"
"""


def test_a_suite_from_its_file_to_plots_of_two_machines(run, tmp_path):
    (tmp_path / "suite.toml").write_text(SUITE)
    first, second, plot = (tmp_path / name for name in ("a.json", "b.json", "both.svg"))
    status, out, table = run(
        "bench", "--config", tmp_path / "suite.toml", "--json", "--output", first, "--name", "$a$"
    )
    results = json.loads(out)
    assert (status, json.loads(first.read_text())) == (0, results)
    raced, *weak = results["races"]
    assert raced["reached"]
    assert raced["peer"] in table
    assert raced["peer_seconds"] > 0
    assert raced["bytes_per_second"] == pytest.approx(2000 * 4 * 4 / raced["pass_seconds"])
    assert raced["bandwidth_share"] == raced["bytes_per_second"] / results["machine"]["bandwidth"]
    assert [each["rows"] for each in weak] == [30_000, 60_000][: results["machine"]["cores"]]
    assert all(each["reached"] and each["peer"] is None for each in weak)
    reasons = ("no.csv is not in", "of memory", "100000 cores", "no tpu device")
    assert all(map(str.__contains__, results["skipped"][-4:], reasons))

    slower = copy.deepcopy(results)
    slower["machine"]["name"] = "_b"
    for each in slower["races"]:
        each["seconds"], each["times"] = 2 * each["seconds"], [2 * t for t in each["times"]]
    second.write_text(json.dumps(slower))
    assert run("bench", first, second, "--plot", plot)[0] == 0
    assert plot.read_text().startswith("<?xml")
    time = scaling_figure([results, slower]).axes[3]
    drawn = [bars.lines[0].get_ydata().tolist() for bars in time.containers]
    assert drawn == [[factor * each["seconds"] for each in weak] for factor in (1, 2)]
    assert len(time.get_legend().get_texts()) == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[[problem]]\nrow = 5", "Did you mean 'rows'"),
        ("[[problem]]\nrows = []", "empty"),
        ("[[problem]]\nthreads = [0, 1]", "at least 1"),
        ("[[problem]]\nweak = true\nrows = [100, 200]", "weak needs"),
        ("plot = 'a.txt'", ".png"),
        ("results = ['suite.toml']\nplot = 'a.png'", "is not from"),
    ],
)
def test_a_bad_suite_is_refused_before_anything_runs(run, tmp_path, text, message):
    (tmp_path / "suite.toml").write_text(text)
    status, out, error = run("bench", "--config", tmp_path / "suite.toml")
    assert (status, out) == (1, "")
    assert message in error


def test_lists_are_swept_in_every_combination():
    sweep = Sweep.of({"dtype": ["float32", "float64"], "rows": [100, 200], "columns": 3})
    assert (sweep.title, sweep.swept) == ("correlated, 3 columns", ["rows", "dtype"])
    assert [(c.dtype[-2:], c.rows) for c in sweep.cases] == [
        (bits, rows) for bits in ("32", "64") for rows in (100, 200)
    ]


def test_a_share_of_generated_rows_is_that_share_of_them_all():
    case = Case("raw units", 30_000, 100, classes=3)
    whole, share = problems.generate(case, 1), problems.generate(case, 1, slice(9_000, 25_000))
    for every, some in zip(whole, share, strict=True):
        assert_array_equal(some, every[9_000:25_000])


def test_compiling_and_sending_are_timed_apart(as_accelerator):
    case = Case(rows=3001, columns=3, device="cpu", peers=False)
    found = race(case, BenchOptions(repeats=1), Seat())
    assert found["reached"]
    assert min(found["compile_seconds"], found["transfer_seconds"]) > 0
    assert found["read_fraction"] == found["read_seconds"] / found["pass_seconds"]
    assert (found["xla_pass_seconds"] > 0, found["kernel_speedup"]) == (True, None)


@pytest.mark.parametrize("platform", ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("classes", [2, 3])
def test_the_gpu_peers_solve_our_problem(platform, classes, double):
    """optax is always there. PyTorch and cuML are tried where they are installed."""
    case = Case(rows=2000, columns=4, dtype="float64", classes=classes, alpha=30.0)
    X, y = problems.generate(case, 0)
    gap = judge(case, X, y, contestant(case)(X, y).coefficients)
    for peer in device_peers.candidates(X, y, case):
        if peer.library != "scikit-learn" and (platform, peer.library) != ("cpu", "cuML"):
            tight = type(peer)(peer.library, peer.solver, case, tol=1e-8, iterations=200)
            assert abs(gap(tight.fit(*jax.device_put((X, y), jax.devices(platform)[0]))[0])) < 1e-7
    assert gap(np.zeros((1, 1 if classes == 2 else 3, 5))) > 0.01
