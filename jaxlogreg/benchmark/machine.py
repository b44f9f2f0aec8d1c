"""What a reader needs to know of a machine in order to compare figures."""

import platform
import re
from importlib.metadata import distributions, packages_distributions, version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import jax
import psutil
from threadpoolctl import threadpool_info

from jaxlogreg.benchmark import gauges
from jaxlogreg.benchmark.workers import Seat
from jaxlogreg.resources import devices
from jaxlogreg.resources.threads import own_threads

_PACKAGES = ("jaxlogreg", "jax", "optax", "numpy", "scipy", "scikit-learn")
_PEERS = ("glum", "skglm", "snapml", "torch")
_CPU_INFO = Path("/proc/cpuinfo")


def hardware(wanted: str | None, _: Seat) -> dict[str, Any]:
    """Of one kind of device. JAX would hold on to a GPU's memory, so give this its own process."""
    device = devices.choose_device(wanted)
    is_host = devices.is_host(device)
    with own_threads() as threads:
        return _host_and_versions() | {
            "platform": device.platform,
            "device": _processor() if is_host else device.device_kind,
            "devices": len(jax.local_devices(backend=device.platform)),
            "device memory": None if is_host else int(devices.free_bytes(device)),
            "driver": None if is_host else device.client.platform_version,
            "bandwidth": gauges.bandwidth(device),
            "cores": threads,
        }


def _host_and_versions() -> dict[str, Any]:
    blas = {library.get("architecture") for library in threadpool_info()} - {None}
    found = {
        "processor": _processor(),
        "memory": psutil.virtual_memory().total,
        "system": f"{platform.system()} {platform.machine()}",
        "BLAS kernels": "/".join(sorted(blas)),
        "python": platform.python_version(),
    }
    # A checkout that is run without being installed has no version.
    found |= {name: version(name) for name in (*_PACKAGES, *_PEERS) if [*distributions(name=name)]}
    # These are distributed under a name for each version of CUDA.
    named = packages_distributions() if find_spec("cuml") or find_spec("cupy") else {}
    return found | {name: version(named[name][0]) for name in ("cuml", "cupy") if name in named}


def _processor() -> str:
    text = _CPU_INFO.read_text() if _CPU_INFO.exists() else ""
    named = re.search(r"^model name\s*: (.+)", text, re.MULTILINE)
    return named[1] if named else platform.processor() or platform.machine()
