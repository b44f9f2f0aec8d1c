"""Real processes, which talk on the loopback interface only."""

import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxlogreg as jl
from jaxlogreg.training import train
from tests.oracle import assert_optimal, make_data
from tests.scale.cases import assert_same_model
from tests.tables.sample import FRAME, assert_is_the_clean_model

ROOT = Path(__file__).parents[2]
TRAIN = ["-m", "jaxlogreg", "train", "part*", "--target", "churn", "--model", "model.npz"]
LONG = {"optimizer": "adam", "steps": 10**7, "batch_size": 8}


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Gives a function that starts processes. `place` gives each one's flags and variables."""
    monkeypatch.chdir(tmp_path)
    frame = FRAME.sort_values(["churn", "city"])
    frame[:30].to_csv("part0.csv", index=False)
    frame[30:].to_parquet("part1.parquet")
    started = []

    def by_flags(address, count, rank):
        flags = ["--coordinator", address, "--processes", count, "--process-id", rank]
        return flags if count > 1 else [], {}

    def launch(count, *arguments, place=by_flags):
        with socket.create_server(("127.0.0.1", 0)) as server:
            address = f"127.0.0.1:{server.getsockname()[1]}"
        for rank in range(count):
            flags, variables = place(address, count, rank)
            # Each rounds its sums in its own way, as different hosts would.
            variables |= {"PYTHONPATH": str(ROOT), "OMP_NUM_THREADS": str(1 + rank % 2)}
            command = [sys.executable, *map(str, [*arguments, *flags])]
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
            started.append(subprocess.Popen(command, env=os.environ | variables, **pipes))
        return started[-count:]

    yield launch
    for process in started:
        process.kill()
        process.communicate()


def ended(processes):
    outputs = [process.communicate(timeout=120) for process in processes]
    return [process.returncode for process in processes], *zip(*outputs, strict=True)


def flags_for(options):
    return [word for k, v in options.items() for word in (f"--{k.replace('_', '-')}", v)]


def wait_for_a_checkpoint(processes):
    while not Path("model.npz.checkpoint").exists():
        assert all(process.poll() is None for process in processes), ended(processes)
        time.sleep(0.05)


def test_uneven_and_empty_shares_give_one_model(start):
    statuses, outs, errs = ended(start(3, *TRAIN, "--json"))
    assert statuses == [0, 0, 0], errs
    assert json.loads(outs[0])["n_rows"] == 200
    assert outs[1:] == ("", "")
    assert_is_the_clean_model(jl.load("model.npz"))


def test_slurm_gives_the_places_and_the_result_is_that_of_one_process(start):
    def by_slurm(address, count, rank):
        return ["--coordinator", address], {"SLURM_NTASKS": str(count), "SLURM_PROCID": str(rank)}

    options = {
        "alpha": "auto",
        "cv": 3,
        "l1_ratio": 0.5,
        "holdout": 0.25,
        "class_weight": "balanced",
    }
    statuses, outs, errs = ended(start(2, *TRAIN, "--json", *flags_for(options), place=by_slurm))
    assert statuses == [0, 0], errs
    expected = train("part*", {"target": "churn"} | options, None)
    assert_same_model(jl.load("model.npz"), expected.model, atol=1e-8)
    assert_allclose(json.loads(outs[0])["metrics"]["roc_auc"], expected.scores.at().roc_auc)


def test_each_process_may_bring_its_own_arrays(start):
    Path("fit.py").write_text(
        "import sys, jaxlogreg as jl\n"
        "from tests.oracle import make_data\n"
        "address, rank = sys.argv[2], int(sys.argv[6])\n"
        "X, y = (each[[slice(10_000), slice(10_000, None)][rank]] for each in make_data(150_000))\n"
        "for options in ({'optimizer': 'gd', 'steps': 9, 'batch_size': 99}, {'alpha': 0}):\n"
        "    model = jl.fit(X, y, coordinator=address, processes=2, process_id=rank, **options)\n"
        "model.save(f'{rank}.npz')\n"
    )
    statuses, _, errs = ended(start(2, "fit.py"))
    assert statuses == [0, 0], errs
    assert_optimal(jl.load("0.npz"), *make_data(150_000), alpha=0)
    assert_array_equal(jl.load("0.npz").params.weights, jl.load("1.npz").params.weights)


def test_bad_input_in_one_process_stops_them_all(start):
    Path("part1.parquet").write_bytes(Path("part1.parquet").read_bytes()[:-20])
    statuses, _, errs = ended(start(2, *TRAIN))
    assert statuses == [1, 1]
    assert "error: Process 1 has stopped: Cannot read part1.parquet" in errs[0]
    assert "error: Cannot read part1.parquet" in errs[1]
    assert not Path("model.npz").exists()


def test_a_file_that_one_process_lacks_stops_them_all(start):
    def place(address, count, rank):
        flags = ["--coordinator", address, "--processes", count, "--process-id", rank]
        return [["part0.csv", "absent.csv"][rank], *flags], {}

    statuses, _, errs = ended(start(2, *TRAIN[:3], "--target", "churn", place=place))
    assert statuses == [1, 1]
    assert "error: There is no file named 'absent.csv'" in errs[1]
    assert "Process 1 has stopped: There is no file" in errs[0]


@pytest.mark.parametrize("victim", [0, 1])
def test_when_one_dies_the_other_says_so(victim, start):
    processes = start(2, *TRAIN, *flags_for(LONG))
    wait_for_a_checkpoint(processes)
    port = int(processes[0].args[-5].rpartition(":")[2])
    sockets = psutil.Process(processes[0].pid).net_connections()
    addresses = {each.laddr.ip for each in sockets if each.laddr.port == port}
    assert addresses <= {"127.0.0.1", "::ffff:127.0.0.1"}
    processes[victim].kill()
    statuses, _, errs = ended(processes)
    assert statuses[1 - victim] == 1
    assert "has died, or cannot be reached" in errs[1 - victim].splitlines()[-1]


def test_a_killed_fit_resumes_to_the_same_model(start):
    # The fit stalls once it has written a checkpoint, so that it is surely killed before its end.
    Path("stalling.py").write_text(
        "import time, jaxlogreg.fits.checkpoints as c, jaxlogreg.__main__ as m\n"
        "c._INTERVAL_SECONDS, c._WORK_PER_WRITE, offer = 0, 0, c.Checkpoints.offer\n"
        "def stall(self, stage, state):\n"
        "    len(state().history) and (offer(self, stage, state), time.sleep(99))\n"
        "c.Checkpoints.offer = stall\n"
        "m.run()\n"
    )
    options = LONG | {"steps": 600}
    processes = start(2, "stalling.py", *TRAIN[2:], *flags_for(options))
    wait_for_a_checkpoint(processes)
    for process in processes:
        process.kill()
    statuses, _, errs = ended(start(2, *TRAIN, *flags_for(options), "--resume"))
    assert statuses == [0, 0], errs
    expected = jl.fit("part*", target="churn", **options)
    assert np.allclose(jl.load("model.npz").loss_history, expected.loss_history, rtol=1e-9)
    assert not Path("model.npz.checkpoint").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"processes": 2}, "give --coordinator"),
        ({"coordinator": "localhost", "processes": 2, "process_id": 0}, "HOST:PORT"),
        ({"coordinator": "127.0.0.1:5000", "processes": 2, "process_id": 2}, "must be below 2"),
    ],
)
def test_bad_places(options, message):
    with pytest.raises(ValueError, match=message):
        jl.fit(FRAME, target="churn", **options)


def test_a_port_that_is_taken():
    with socket.create_server(("127.0.0.1", 0)) as server:
        place = {"coordinator": f"127.0.0.1:{server.getsockname()[1]}", "process_id": 0}
        with pytest.raises(ValueError, match="coordinator cannot be at"):
            jl.fit(FRAME, target="churn", processes=2, **place)


def test_the_script_runs_its_config(start):
    for folder in ("clicks", "configs"):
        Path(folder).mkdir()
    FRAME.rename(columns={"churn": "click", "city": "user"}).to_parquet("clicks/0.parquet")
    Path("configs/large.toml").write_bytes((ROOT / "configs/large.toml").read_bytes())
    statuses, _, errs = ended(start(1, ROOT / "scripts/train_large.py", "configs/large.toml"))
    assert statuses == [0], errs
    assert "hashed into" in jl.load("clicks.npz").encoder.choices["user"]
