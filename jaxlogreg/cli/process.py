"""What the command may do to its own process, and the library may not, for memory and hosts."""

import ctypes
import os
import signal
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, NoReturn

from jaxlogreg.cli.printing import say
from jaxlogreg.errors import ProcessLost
from jaxlogreg.options import SLURM, FitOptions, ScaleOptions

_STDOUT, _STDERR = 1, 2


@contextmanager
def prepared(settings: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    """Gives the settings, with Slurm as the coordinator if `srun` has started several tasks."""
    import jax

    from jaxlogreg.runtime.compilation_cache import request_compilation_cache

    request_compilation_cache()
    if not settings.keys() & {"coordinator", "processes"} and (n_tasks := _slurm_tasks()) > 1:
        say("note", f"Slurm's {n_tasks} tasks share this fit. To fit alone, give --processes 1.")
        settings = {"coordinator": SLURM, **settings}
    if (n_devices := FitOptions.from_mapping(settings).devices) is not None:
        with suppress(RuntimeError):  # JAX has its devices already.
            jax.config.update("jax_num_cpu_devices", n_devices)
    if not ScaleOptions.from_mapping(settings).is_shared:
        yield settings
        return
    say("note", "Waiting for the other processes.")
    jax.config.update("jax_enable_preemption_service", False)  # It would swallow SIGTERM.
    if os.name == "posix":
        ctypes.CDLL(None).signal(signal.SIGABRT, _on_abort)
    output = os.dup(_STDOUT)
    os.dup2(_STDERR, _STDOUT)  # Gloo announces its connections there.
    try:
        yield settings
    finally:
        os.dup2(output, _STDOUT)
        os.close(output)


def _slurm_tasks() -> int:
    """Of the step that this process is in. An interactive shell's other tasks run nothing."""
    is_task = "SLURM_STEP_NODELIST" in os.environ and "SLURM_PTY_PORT" not in os.environ
    return int(os.environ.get("SLURM_NTASKS", 1)) if is_task else 1


def return_memory_promptly() -> None:
    """Polars reads this as it is imported. Its allocator then keeps less of what is freed."""
    os.environ.setdefault("_RJEM_MALLOC_CONF", "dirty_decay_ms:200,muzzy_decay_ms:0")


def leave(error: ProcessLost) -> NoReturn:
    """At once. On the way out, JAX would wait for the process that is lost."""
    say("error", error)
    sys.stderr.flush()
    os._exit(1)


@ctypes.CFUNCTYPE(None, ctypes.c_int)
def _on_abort(_: int) -> None:
    """JAX aborts when it loses the coordinator, before a handler of Python's own could run."""
    leave(ProcessLost())
