"""Says why JAX has no GPU, and what to install.

The limits are those of JAX's installation guide: https://docs.jax.dev/en/latest/installation.html
"""

import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import jax

# For each CUDA version, newest first: the minimum compute capability and driver version.
_REQUIREMENTS = {"cuda13": (7.5, 580), "cuda12": (5.2, 525)}
_MIN_CAPABILITY, _MIN_DRIVER = _REQUIREMENTS["cuda12"]
_PCI, _NVIDIA, _DISPLAY = Path("/sys/bus/pci/devices"), "0x10de", "0x03"
_INSTALL = (
    'pip install "jax[cuda13]", or "jax[cuda12]" for a driver before version 580 or a compute '
    "capability below 7.5, such as a V100's."
)
_UNSUPPORTED_SYSTEMS = {
    "win32": f"JAX has no CUDA packages for Windows. Run it under WSL 2, and there {_INSTALL}",
    "darwin": "JAX has no CUDA packages for macOS.",
}


def why_no_gpu() -> str:
    if reason := _hidden() or unused_card() or _UNSUPPORTED_SYSTEMS.get(sys.platform):
        return reason
    if any(map(_is_nvidia_card, _PCI.glob("*"))):
        return f"This machine has an NVIDIA card, but no driver. Install one, then {_INSTALL}"
    return f"An NVIDIA GPU needs its driver and JAX's CUDA packages: {_INSTALL}"


def unused_card() -> str | None:
    """For when JAX has no GPU: what is amiss, if a driver shows one that nobody has hidden."""
    if _hidden() or (listing := _query_first_gpu("name,driver_version")) is None:
        return None
    name, _, driver = listing.rpartition(", ")
    if not (name and (major := driver.partition(".")[0]).isdecimal()):
        return f"NVIDIA's driver does not work. nvidia-smi says: {listing}"
    if sys.platform in _UNSUPPORTED_SYSTEMS:
        return f"JAX cannot use this machine's {name}. {_UNSUPPORTED_SYSTEMS[sys.platform]}"
    if int(major) < _MIN_DRIVER:  # Drivers this old may not report the compute capability.
        return f"JAX needs NVIDIA driver {_MIN_DRIVER} or later for the {name}, not {driver}."
    return _format_install_advice(name, int(major), _query_compute_capability())


def _format_install_advice(name: str, driver_version: int, capability: float | None) -> str:
    usable = [
        cuda
        for cuda, (min_capability, min_driver) in _REQUIREMENTS.items()
        if driver_version >= min_driver and (capability is None or capability >= min_capability)
    ]
    if not usable:
        return f"JAX needs compute capability {_MIN_CAPABILITY}, and the {name} has {capability}."
    installed = [cuda for cuda in _REQUIREMENTS if find_spec(f"jax_{cuda}_plugin")]
    if unusable := [cuda for cuda in installed if cuda not in usable]:
        return (
            f"jax[{unusable[0]}] does not support this machine's {name} with driver "
            f"{driver_version}. Run pip uninstall jax-{unusable[0]}-plugin jax-{unusable[0]}-pjrt, "
            f'then pip install "jax[{usable[0]}]"'
        )
    if installed:
        return (
            f"JAX's CUDA plugin did not start on this machine's {name}. Its log, above, "
            f'says why. To match its version to JAX\'s: pip install --upgrade "jax[{installed[0]}]"'
        )
    return f'JAX cannot use this machine\'s {name} until you pip install "jax[{usable[0]}]"'


def _query_compute_capability() -> float | None:
    try:
        return float(_query_first_gpu("compute_cap") or "")
    except ValueError:
        return None


def _query_first_gpu(fields: str) -> str | None:
    """Return the first line of nvidia-smi's output, or None if it is absent or does not finish."""
    if (program := shutil.which("nvidia-smi")) is None:
        return None
    command = [program, f"--query-gpu={fields}", "--format=csv,noheader"]
    try:
        listing = subprocess.run(command, capture_output=True, text=True, timeout=10)
    except (OSError, subprocess.TimeoutExpired):
        return None
    return (listing.stdout or listing.stderr).strip().partition("\n")[0]


def _hidden() -> str | None:
    platforms = jax.config.jax_platforms
    if platforms and not {"cuda", "gpu"} & {*platforms.split(",")}:
        return f"JAX_PLATFORMS is {platforms!r}. Unset it, or add cuda."
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return "CUDA_VISIBLE_DEVICES hides every card. Unset it."
    return None


def _is_nvidia_card(folder: Path) -> bool:
    vendor, kind = ((folder / name).read_text() for name in ("vendor", "class"))
    return vendor.startswith(_NVIDIA) and kind.startswith(_DISPLAY)
