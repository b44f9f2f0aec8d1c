"""Observes what a fit runs on an accelerator, and what it copies between it and the host."""

from contextlib import contextmanager
from typing import Any, NamedTuple

import jax
import numpy as np
import pytest

from jaxlogreg.data.matrices.scaled import ScaledMatrix
from jaxlogreg.rows import accelerator, device_pass

HAS_KERNEL = jax.__version_info__ >= (0, 11)
requires_kernel = pytest.mark.skipif(not HAS_KERNEL, reason="the kernel needs JAX 0.11")
PLATFORMS = ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)]


class Call(NamedTuple):
    name: str  # A computation's name, "gram", or the implementation of the binary pass.
    function: Any
    args: tuple
    matrix: Any

    @property
    def features(self):
        return self.matrix.values if isinstance(self.matrix, ScaledMatrix) else self.matrix

    @property
    def block_row_count(self):
        return self.matrix.shape[0]


class ProgramRecorder:
    def __init__(self, monkeypatch):
        self.calls, self.before_call = [], lambda _: None
        for module, name, describe in [
            (device_pass, "_run_block", lambda run, data, *_: (run.__name__, data.features)),
            (device_pass, "_compute_gram", lambda matrix, _: ("gram", matrix)),
            (accelerator, "compute_packed_sums", lambda data, _, name: (name, data.features)),
        ]:
            monkeypatch.setattr(module, name, self._wrap(getattr(module, name), describe))

    def list_distinct_calls(self):
        def get_signature(call):
            shapes = jax.tree.map(lambda leaf: getattr(leaf, "aval", leaf), call.args)
            return str(shapes)

        return [*{get_signature(call): call for call in self.calls}.values()]

    def _wrap(self, function, describe):
        def record(*args):
            name, matrix = describe(*args)
            self.before_call(call := Call(name, function, args, matrix))
            self.calls.append(call)
            return function(*args)

        return record


@contextmanager
def record_transfers():
    """Yield two lists of shapes: of arrays converted to the host, and of those sent from it.

    On a CPU, the transfer guard sees no conversion to the host. NumPy reads such an array through
    the buffer protocol, which can be intercepted from Python 3.12.
    """
    fetched, sent, array_type, put = [], [], type(jax.device_put(0.0)), jax.device_put
    get_value = array_type._value.fget

    def fetch(array):
        fetched.append(array.shape)
        return get_value(array)

    def reject_buffer(*_):
        raise BufferError  # NumPy then calls __array__, which reads _value.

    def send(tree, *args, **options):
        sent.extend(leaf.shape for leaf in jax.tree.leaves(tree) if isinstance(leaf, np.ndarray))
        return put(tree, *args, **options)

    with pytest.MonkeyPatch.context() as patch, jax.transfer_guard_host_to_device("disallow"):
        patch.setattr(array_type, "_value", property(fetch))
        patch.setattr(array_type, "__buffer__", reject_buffer, raising=False)
        patch.setattr(jax, "device_put", send)
        yield fetched, sent
