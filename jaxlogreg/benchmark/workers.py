"""Runs work in new processes, on set cores and cards. It imports no numerical library."""

import os
import socket
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from multiprocessing import get_context
from typing import Any, NamedTuple

_THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


class Seat(NamedTuple):
    """What one process may use."""

    threads: int | None = None
    devices: int = 1
    rank: int = 0
    processes: int = 1
    coordinator: str | None = None
    platform: str | None = None


def in_new_processes(seat: Seat, function: str, *args: Any) -> Any:
    """The first process's result. `function` is `module.name`, imported once limits are set."""
    if seat.processes > 1:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            seat = seat._replace(coordinator=f"127.0.0.1:{probe.getsockname()[1]}")
    with ProcessPoolExecutor(seat.processes, mp_context=get_context("spawn")) as pool:
        seats = [seat._replace(rank=rank) for rank in range(seat.processes)]
        futures = [pool.submit(_seated, each, function, args) for each in seats]
        return next(iter([future.result() for future in futures]))


def _seated(seat: Seat, function: str, args: tuple[Any, ...]) -> Any:
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Libraries announce themselves there.
    os.environ["SCIPY_ARRAY_API"] = "1"  # scikit-learn needs it in order to take GPU arrays.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # The peers need room too.
    if seat.threads is not None:
        os.environ |= dict.fromkeys(_THREAD_LIMITS, str(seat.threads))
        if hasattr(os, "sched_setaffinity"):  # XLA's own threads obey nothing else.
            os.sched_setaffinity(0, _share(sorted(os.sched_getaffinity(0)), seat.threads, seat))
    if seat.platform == "cpu":
        os.environ |= {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(seat.devices)}
    elif seat.processes > 1:
        every = ",".join(map(str, range(seat.devices * seat.processes)))
        cards = os.environ.get("CUDA_VISIBLE_DEVICES", every).split(",")
        os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(_share(cards, seat.devices, seat))
    module, _, name = function.rpartition(".")
    return getattr(import_module(f"jaxlogreg.benchmark.{module}"), name)(*args, seat)


def _share(items: list[Any], count: int, seat: Seat) -> list[Any]:
    return items[seat.rank * count : (seat.rank + 1) * count]
