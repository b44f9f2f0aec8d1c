"""What XLA has to be told in order to run a loop of small operations quickly on a CPU.

None of this is a documented interface, and none of it affects a result.
"""

from collections.abc import Callable
from typing import Any

import jax
from jax.experimental.xla_metadata import set_xla_metadata


def as_one_function(function: Callable[..., Any]) -> Callable[..., Any]:
    """Have XLA emit one machine-code function, where it would dispatch each operation in turn."""

    def marked(*arguments: Any) -> Any:
        result = jax.jit(function)(*arguments)
        return set_xla_metadata(result, xla_cpu_small_call="true", inlineable="false")

    return marked


def compile_marked(lowered: jax.stages.Lowered, optimization_level: int) -> Callable[..., Any]:
    options: dict[str, Any] = {
        "xla_backend_optimization_level": optimization_level,
        "xla_cpu_experimental_ynn_fusion_type": "",  # A library call costs more than a small block.
        "xla_cpu_prefer_vector_width": 512,
    }
    try:
        return lowered.compile(options)
    except jax.errors.JaxRuntimeError:  # XLA refuses an option that it has retired.
        return lowered.compile()
