import os
from types import SimpleNamespace

import jax
import pytest

import jaxlogreg as jl
from jaxlogreg.resources import devices, nvidia

pytestmark = pytest.mark.skipif(jax.default_backend() == "gpu", reason="there is a GPU")
DATA = [[1.0], [2.0], [3.0], [4.0]], [0, 1, 0, 1]


@pytest.fixture
def driver(tmp_path, monkeypatch):
    """Gives a function that installs an nvidia-smi which prints one line."""
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(nvidia, "_PCI", tmp_path / "pci")
    monkeypatch.setattr(nvidia, "jax", SimpleNamespace(config=SimpleNamespace(jax_platforms=None)))
    monkeypatch.setattr(nvidia, "find_spec", lambda _: None)

    def install(line, status=0, capability="8.0"):
        cases = f"*compute_cap) echo '{capability}';; *) echo '{line}';;"
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\ncase $1 in {cases} esac\nexit {status}\n")
        (tmp_path / "nvidia-smi").chmod(0o700)

    devices._point_out_unused_card.cache_clear()
    return install


@pytest.mark.skipif(os.name != "posix", reason="the stand-in is a shell script")
@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("NVIDIA H100 PCIe, 580.65.06", 0, r"NVIDIA H100 PCIe.*jax\[cuda13\]"),
        ("Tesla T4, 535.104.05", 0, r"Tesla T4.*jax\[cuda12\]"),
        ("Failed to initialize NVML: Driver/library version mismatch", 18, "version mismatch"),
    ],
)
def test_a_card_that_jax_cannot_use_is_pointed_out(driver, line, status, message, caplog):
    driver(line, status)
    with pytest.raises(ValueError, match=message):
        jl.fit(*DATA, device="gpu")
    jl.fit(*DATA, device="cpu")
    assert not caplog.records
    jl.fit(*DATA)
    jl.fit(*DATA)
    assert [record.getMessage()[:18] for record in caplog.records] == ["Running on the CPU"]


@pytest.mark.skipif(os.name != "posix", reason="the stand-in is a shell script")
@pytest.mark.parametrize(
    ("line", "capability", "system", "plugin", "expected"),
    [
        ("Tesla V100, 580.65.06", "7.0", "linux", None, r'V100 until you pip install "jax\[cuda12'),
        ("Tesla V100, 580.65.06", "7.0", "linux", 13, r"uninstall jax-cuda13.*jax\[cuda12"),
        ("Tesla V100, 580.65.06", "7.0", "linux", 12, r'did not start.*upgrade "jax\[cuda12'),
        ("Tesla T4, 580.65.06", "7.5", "linux", None, r'pip install "jax\[cuda13'),
        ("Tesla T4, 580.65.06", "[N/A]", "linux", None, r'pip install "jax\[cuda13'),
        ("Tesla K80, 470.10", "3.7", "linux", None, "driver 525 or later"),
        ("GeForce GTX 750, 550.1", "5.0", "linux", None, "needs compute capability 5.2"),
        ("GeForce RTX 4090, 581.15", "8.9", "win32", None, "RTX 4090.*WSL 2"),
    ],
)
def test_advice_follows_the_gpu_and_the_system(
    driver, line, capability, system, plugin, expected, monkeypatch
):
    driver(line, capability=capability)
    monkeypatch.setattr(nvidia, "sys", SimpleNamespace(platform=system))
    monkeypatch.setattr(nvidia, "find_spec", lambda name: name == f"jax_cuda{plugin}_plugin")
    with pytest.raises(ValueError, match=expected):
        jl.fit(*DATA, device="gpu")


def test_without_a_driver(driver, tmp_path, monkeypatch, caplog):
    with pytest.raises(ValueError, match=r"needs its driver.*jax\[cuda13\]"):
        jl.fit(*DATA, device="gpu")
    (card := tmp_path / "pci" / "0000:01:00.0").mkdir(parents=True)
    (card / "vendor").write_text("0x10de\n")
    (card / "class").write_text("0x030200\n")
    with pytest.raises(ValueError, match="NVIDIA card, but no driver"):
        jl.fit(*DATA, device="gpu")
    driver("Tesla T4, 535.104.05")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    with pytest.raises(ValueError, match="CUDA_VISIBLE_DEVICES"):
        jl.fit(*DATA, device="gpu")
    jl.fit(*DATA)
    assert not caplog.records
