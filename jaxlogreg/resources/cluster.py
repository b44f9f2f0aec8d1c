"""Joins the processes of a fit, through `jax.distributed`."""

import os
import re
import socket
from contextlib import AbstractContextManager

import jax

from jaxlogreg.options import SLURM, ScaleOptions
from jaxlogreg.resources.team import ALONE, Team

_HEARTBEAT_SECONDS = 30  # A host that falls silent is given up after this long.
_FIRST_PORT, _PORTS = 61440, 4096  # Above those that Linux hands out. A job's id picks one.


def team_for(options: ScaleOptions) -> AbstractContextManager[Team]:
    if not options.is_shared:
        return ALONE.at_work()
    if not jax.distributed.is_initialized():
        _connect(*_place(options))
    if options.processes not in (None, jax.process_count()):
        raise ValueError(f"processes is {options.processes}, but JAX has {jax.process_count()}.")
    return Team(jax.process_index(), jax.process_count()).at_work()


def _place(options: ScaleOptions) -> tuple[str, int, int]:
    """The coordinator's address, the number of processes, and this one's."""
    address, size, rank = options.coordinator, options.processes, options.process_id
    try:
        size = int(os.environ["SLURM_NTASKS"]) if size is None else size
        rank = int(os.environ["SLURM_PROCID"]) if rank is None else rank
        if address in (None, SLURM):
            port = _FIRST_PORT + int(os.environ["SLURM_JOB_ID"]) % _PORTS
            address = f"{first_node(os.environ['SLURM_STEP_NODELIST'])}:{port}"
    except KeyError:
        raise ValueError(
            "Outside Slurm's srun, give --coordinator HOST:PORT, --processes and --process-id."
        ) from None
    if rank >= size:
        raise ValueError(f"process_id counts from 0, so it must be below {size}, not {rank}.")
    return str(address), size, rank


def first_node(nodes: str) -> str:
    """Of one of Slurm's lists.

    >>> first_node("gpu[07-09,12]-ib,cpu3")
    'gpu07-ib'
    """
    return re.sub(r"\[(\d+)[^]]*]", r"\1", nodes).split(",")[0]


def _connect(address: str, size: int, rank: int) -> None:
    host, _, port = address.rpartition(":")
    if not (host and port.isdecimal() and 0 < int(port) < 1 << 16):
        raise ValueError(f"coordinator must be HOST:PORT, or {SLURM}, not {address!r}.")
    try:
        family, *_, place = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)[0]
        if rank == 0:  # JAX would crash; or share the port with another job's coordinator.
            socket.create_server(place, family=family).close()
    except OSError as error:
        raise ValueError(f"The coordinator cannot be at {address}: {error.strerror}.") from error
    try:
        jax.distributed.initialize(
            address,
            size,
            rank,
            cluster_detection_method="deactivate",  # It would ask cloud metadata servers.
            coordinator_bind_address=address,  # The default is every interface.
            heartbeat_timeout_seconds=_HEARTBEAT_SECONDS,
        )
    except RuntimeError as error:
        raise ValueError(f"Cannot join the other processes: {error}") from error
