"""Compiles JAX programs for an H100 without a GPU, and counts their memory traffic.

It uses XLA's GPU compiler from JAX's CUDA plugin, through a private table of JAX.
"""

import math
import os
import re
from functools import cache
from importlib.util import find_spec
from typing import NamedTuple

import jax
import pytest

REQUIRE_VARIABLE = "JAXLOGREG_REQUIRE_OFFLINE_GPU"
_TARGET_CONFIG = """
platform_name: "CUDA"
runtime_version { major: 13 }
dnn_version_info { major: 9 minor: 12 }
gpu_device_info {
  cuda_compute_capability { major: 9 }
  core_count: 132
  fpus_per_core: 128
  clock_rate_ghz: 1.98
  threads_per_warp: 32
  threads_per_block_limit: 1024
  threads_per_core_limit: 2048
  block_dim_limit_x: 2147483647
  block_dim_limit_y: 65535
  block_dim_limit_z: 65535
  registers_per_block_limit: 65536
  registers_per_core_limit: 65536
  shared_memory_per_block: 49152
  shared_memory_per_block_optin: 232448
  shared_memory_per_core: 233472
  l2_cache_size: 52428800
  device_memory_size: 84825604096
  memory_bandwidth: 3352320000000
}
"""
_INSTRUCTION = re.compile(r"\s+(?:ROOT )?%(\S+) = (.+?) ([a-z][\w-]*)\((.*?)\)(.*)")
_FREE_OPCODES = {"parameter", "constant", "tuple", "get-tuple-element", "bitcast"}
_SLICE_OPCODES = {"slice", "dynamic-slice", "gather"}


def require_compiler():
    """Skip the test without the compiler, or fail it if the environment says that it must run."""
    if jax.__version_info__ >= (0, 12) and find_spec("jax_cuda13_plugin"):
        return
    reason = "needs JAX 0.12 or later, jax-cuda13-plugin and nvidia-cuda-nvcc"
    (pytest.fail if os.environ.get(REQUIRE_VARIABLE) else pytest.skip)(reason)


@cache
def _create_sharding():
    from jax._src import xla_bridge

    jax.devices()  # This registers the plugin.
    create_topology = xla_bridge._topology_factories["cuda"]
    topology = create_topology("h100", target_config=_TARGET_CONFIG, topology="1x1x1")
    return jax.sharding.make_single_device_sharding(topology._make_compile_only_devices()[0])


def compile_for_h100(function, *args):
    """Compile a jitted function. Leaves of `args` with a shape are replaced by their types."""

    def abstract(leaf):
        if not isinstance(leaf, jax.Array | jax.ShapeDtypeStruct):
            return leaf
        return jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=_create_sharding())

    with jax.enable_x64(True):
        return function.lower(*jax.tree.map(abstract, args)).compile()


class Instruction(NamedTuple):
    name: str
    byte_count: int
    opcode: str
    arguments: str
    attributes: str

    @property
    def operands(self):
        return re.findall(r"%([\w.-]+)", self.arguments)

    def get_callee(self, attribute):
        return re.search(rf"{attribute}=%([\w.-]+)", self.attributes)[1]


def count_traffic_bytes(compiled):
    """Sum the bytes that each kernel reads and writes, over all iterations of the loops.

    A fusion that only slices an operand reads just the slices. Caches are not modeled.
    """
    computations, entry = _parse_module(compiled.as_text())

    def count_read(instruction, index, byte_count):
        if instruction.opcode in _SLICE_OPCODES and index == 0:
            return instruction.byte_count
        if not instruction.opcode.startswith("fusion"):
            return byte_count
        body = computations[instruction.get_callee("calls")]
        (parameter,) = (i for i in body if (i.opcode, i.arguments) == ("parameter", str(index)))
        uses = [(i, i.operands.index(parameter.name)) for i in body if parameter.name in i.operands]
        return min(byte_count, sum(count_read(*use, byte_count) for use in uses))

    def count_computation(name):
        sizes, total = {i.name: i.byte_count for i in computations[name]}, 0
        for instruction in computations[name]:
            if instruction.opcode == "while":
                trip_count = re.search(r'known_trip_count":{"n":"(\d+)', instruction.attributes)
                body_bytes = count_computation(instruction.get_callee("body"))
                total += int(trip_count[1] if trip_count else 1) * body_bytes
            elif instruction.opcode.endswith("-done"):
                total += instruction.byte_count
            elif instruction.opcode not in _FREE_OPCODES:
                assert instruction.opcode not in ("call", "conditional"), instruction
                operands = enumerate(instruction.operands)
                total += sum(count_read(instruction, i, sizes[operand]) for i, operand in operands)
                total += 0 if instruction.opcode.endswith("-start") else instruction.byte_count
        return total

    return count_computation(entry)


def _parse_module(text):
    computations, entry, current = {}, None, None
    for line in text.splitlines():
        if header := re.match(r"(ENTRY )?%(\S+) \(.*{$", line):
            current = computations[header[2]] = []
            entry = header[2] if header[1] else entry
        elif current is not None and (match := _INSTRUCTION.match(line)):
            name, shape, *rest = match.groups()
            current.append(Instruction(name, _count_shape_bytes(shape), *rest))
    return computations, entry


def _count_shape_bytes(shape):
    arrays = re.findall(r"\b(?:pred|[a-z]+(\d+))\[([\d,]*)\]", shape)
    return sum(
        int(bits or 8) // 8 * math.prod(int(size) for size in sizes.split(",") if size)
        for bits, sizes in arrays
    )
