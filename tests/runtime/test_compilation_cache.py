import os
import stat
from types import SimpleNamespace

import jax
import numpy as np
import pytest

import jaxlogreg as jl
from jaxlogreg.rows import accelerator
from jaxlogreg.runtime import compilation_cache

pytestmark = pytest.mark.skipif(os.name != "posix", reason="JAX's GPUs are on Linux")


@pytest.fixture
def directory(tmp_path, monkeypatch):
    """The cache's directory. Every accelerator is presented to the cache as a GPU."""
    activate = compilation_cache.activate_compilation_cache
    gpu = SimpleNamespace(platform="gpu")
    monkeypatch.setattr(accelerator, "activate_compilation_cache", lambda _: activate(gpu))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    compilation_cache._is_requested.clear()
    names = "jax_compilation_cache_dir", "jax_persistent_cache_min_compile_time_secs"
    original = {name: getattr(jax.config, name) for name in names}
    yield tmp_path / "cache" / "jaxlogreg" / "xla"
    for name, value in original.items():
        jax.config.update(name, value)
    compilation_cache.compilation_cache.reset_cache()


@pytest.fixture
def train(run, tmp_path):
    def train(row_count=200):
        rows = (f"{index % 7},{index % 3 % 2}" for index in range(row_count))
        (tmp_path / "data.csv").write_text("\n".join(["x,y", *rows]))
        return run("train", tmp_path / "data.csv", "--target", "y")

    return train


def test_the_command_caches_gpu_programs_privately(directory, train, as_accelerator):
    assert train(row_count=211)[0] == 0  # No other test has compiled this shape.
    assert jax.config.jax_compilation_cache_dir == str(directory)
    assert {stat.S_IMODE(path.stat().st_mode) for path in (directory, directory.parent)} == {0o700}
    assert any(directory.iterdir())


def test_a_fit_on_the_cpu_has_no_cache(directory, train):
    assert train()[0] == 0
    assert (jax.config.jax_compilation_cache_dir, directory.exists()) == (None, False)


def test_the_library_changes_no_setting(directory, as_accelerator):
    jl.fit(np.arange(4.0)[:, None], [0, 1, 0, 1])
    assert (jax.config.jax_compilation_cache_dir, directory.exists()) == (None, False)


def test_the_users_own_cache_is_kept(directory, train, as_accelerator, tmp_path):
    jax.config.update("jax_compilation_cache_dir", str(tmp_path / "own"))
    assert train()[0] == 0
    assert (jax.config.jax_compilation_cache_dir, directory.exists()) == (
        str(tmp_path / "own"),
        False,
    )


def test_a_directory_that_others_can_write_is_not_used(directory, train, as_accelerator):
    directory.parent.mkdir(mode=0o700, parents=True)
    directory.mkdir()
    directory.chmod(0o777)
    status, _, error = train()
    assert (status, "will not be cached" in error) == (0, True)
    assert (jax.config.jax_compilation_cache_dir, [*directory.iterdir()]) == (None, [])
