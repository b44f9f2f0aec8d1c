import os
from pathlib import Path

import jax
import pytest

from jaxlogreg.cli.main import main
from jaxlogreg.resources.budget import Budget
from jaxlogreg.solvers.optax_steps import steps_on
from tests.programs import ProgramRecorder

DATA = Path(os.environ.get("JAXLOGREG_DATA", Path(__file__).parents[2] / "shared" / "data"))
jax.config.update("jax_num_cpu_devices", 4)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and jax.default_backend() != "gpu":
        pytest.skip("no GPU")


@pytest.fixture
def real_file():
    """Gives the path of a public data set, or skips the test if it is absent."""

    def find(name):
        if not (DATA / name).is_file():
            pytest.skip(f"{name} is not in JAXLOGREG_DATA")
        return DATA / name

    return find


@pytest.fixture
def double():
    with jax.enable_x64(True):
        yield


@pytest.fixture
def as_accelerator(monkeypatch):
    """Sends JAX's CPU devices down the path that a GPU takes."""
    monkeypatch.setattr("jaxlogreg.resources.devices.is_host", lambda _: False)
    monkeypatch.setattr("jaxlogreg.rows.accelerator._BLOCK_BYTES", 1 << 20)
    monkeypatch.setattr("jaxlogreg.data.matrices.scaled._MIN_DEFERRED_VALUE_COUNT", 1 << 16)
    # Optimising a stand-in's code would take half of the test's time.
    jax.config.update("jax_disable_most_optimizations", jax.default_backend() == "cpu")
    yield
    jax.config.update("jax_disable_most_optimizations", False)
    steps_on.clear_cache()  # The host shares these programs, and unoptimized ones round otherwise.


@pytest.fixture
def programs(monkeypatch):
    """Records the compiled calls of an accelerator's passes."""
    return ProgramRecorder(monkeypatch)


@pytest.fixture
def streamed(monkeypatch):
    """Gives a function after which no data fits in memory, and parts have about that many bytes."""

    def from_now_on(part_bytes=4000):
        monkeypatch.setattr(Budget, "held_bytes", 0)
        monkeypatch.setattr(Budget, "part_bytes", part_bytes)

    return from_now_on


@pytest.fixture
def compilations():
    """A list that gains an item for each XLA compilation."""
    events = []

    def listen(event, _seconds, **_):
        if event.endswith("backend_compile_duration"):
            events.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield events
    jax.monitoring.unregister_event_duration_listener(listen)


@pytest.fixture
def run(capsys, monkeypatch):
    monkeypatch.setattr("jaxlogreg.cli.progress._QUIET_SECONDS", 1e9)

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return run
