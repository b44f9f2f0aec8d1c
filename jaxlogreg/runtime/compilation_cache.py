"""JAX's persistent compilation cache, which the command line enables once a GPU is in use."""

import logging
import os
import stat
import threading
from pathlib import Path

import jax
from jax.experimental.compilation_cache import compilation_cache

_is_requested = threading.Event()
_log = logging.getLogger(__name__)


def request_compilation_cache() -> None:
    """Allow `activate_compilation_cache` to change JAX's settings. The library never calls this."""
    _is_requested.set()


def activate_compilation_cache(device: jax.Device | None) -> None:
    """Enable the cache if it was requested, `device` is a GPU, and the user has not set one."""
    if not _is_requested.is_set() or device is None or device.platform != "gpu":
        return
    _is_requested.clear()
    if jax.config.jax_compilation_cache_dir or not jax.config.jax_enable_compilation_cache:
        return
    try:
        directory = _create_private_directory()
    except (OSError, RuntimeError) as error:
        _log.warning("Compiled GPU programs will not be cached: %s", error)
        return
    jax.config.update("jax_compilation_cache_dir", str(directory))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    compilation_cache.reset_cache()  # JAX decides at its first compilation whether it has a cache.


def _create_private_directory() -> Path:
    """The cache holds executable code, so no other user may be able to write or replace it."""
    root = Path(os.environ.get("XDG_CACHE_HOME", ""))
    parent = (root if root.is_absolute() else Path.home() / ".cache") / "jaxlogreg"
    for directory in (parent, parent / "xla"):
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = directory.lstat()
        is_private = status.st_uid == os.getuid() and not stat.S_IMODE(status.st_mode) & 0o077
        if not (is_private and stat.S_ISDIR(status.st_mode)):
            raise PermissionError(f"{directory} must be a directory of yours with mode 700.")
    return directory
