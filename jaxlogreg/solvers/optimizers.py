"""Turns what a user gives as `optimizer` into an optax optimizer."""

import inspect
from functools import lru_cache
from typing import Any

import optax

from jaxlogreg.suggestions import nearest

_DESCENT_RATE = 0.1
_ADAPTIVE_RATE = 0.01  # Adam and its kin move each weight by about the rate, whatever the gradient.


def as_optimizer(optimizer: Any, learning_rate: Any) -> optax.GradientTransformation:
    """From a name, an optax optimizer, or a schedule for plain gradient descent."""
    if isinstance(optimizer, str):
        return _named(optimizer.lower(), learning_rate)
    if learning_rate is not None:
        raise ValueError("learning_rate goes with an optimizer's name; an optax one has its own.")
    if hasattr(optimizer, "init") and hasattr(optimizer, "update"):
        if "lookahead" in getattr(optimizer.update, "__qualname__", ""):
            raise ValueError("optax.lookahead needs two sets of parameters, and is not supported.")
        return optimizer
    if callable(optimizer) and optimizer not in _catalogue().values():
        return _named("gd", optimizer)
    raise ValueError(
        "optimizer must be a name such as 'adam', an optax optimizer such as optax.adam(0.01), "
        f"or an optax schedule, not {optimizer!r}."
    )


@lru_cache(maxsize=64)  # JAX reuses compiled steps only for the very same optimizer.
def _named(name: str, learning_rate: Any) -> optax.GradientTransformation:
    catalogue = _catalogue()
    if name not in catalogue:
        raise ValueError(f"There is no optimizer named {name!r}. {nearest(name, catalogue)}")
    if learning_rate is None and name != "lbfgs":  # Its line search chooses the rate.
        learning_rate = _DESCENT_RATE if name in ("gd", "sgd") else _ADAPTIVE_RATE
    return catalogue[name](learning_rate=learning_rate)


def _catalogue() -> dict[str, Any]:
    """Each of optax's optimizers that takes a learning rate first."""
    functions = dict(inspect.getmembers(optax, inspect.isfunction), gd=optax.sgd)
    return {
        name: function
        for name, function in functions.items()
        if function.__module__ == optax.sgd.__module__
        and next(iter(inspect.signature(function).parameters)) == "learning_rate"
    }
