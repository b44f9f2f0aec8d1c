"""Where the textbook loss, with log(p + 1e-9), parts from its own hand-derived gradient p - y."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import expit

from jaxlogreg.core import formulas
from jaxlogreg.experiments.plan import Plan
from jaxlogreg.experiments.trials import Record
from jaxlogreg.resources.devices import choose_device

_EPSILON = 1e-9
_SIZES = np.arange(0, 40.01, 0.05)
_PARTED, _HALVED = 0.01, 0.5  # Relative errors.


def _textbook_loss(z: Any, y: Any) -> Any:
    p = 1 / (1 + jnp.exp(-z))
    return -(y * jnp.log(p + _EPSILON) + (1 - y) * jnp.log(1 - p + _EPSILON))


_SLOPES = {
    name: jax.jit(jax.vmap(jax.grad(loss)))
    for name, loss in {"textbook": _textbook_loss, "ours": formulas.cross_entropy}.items()
}


def textbook(plan: Plan, _seed: int) -> Iterator[Record]:
    """For one row whose logit is on the wrong side, by each of `sizes`."""
    for device, dtype, label in product(plan.platforms, plan.dtypes, (1, 0)):
        z = (_SIZES * (1 - 2 * label)).astype(dtype)
        row = jax.device_put((z, np.full_like(z, label)), choose_device(device))
        by_hand = expit(z.astype(np.float64)) - label
        shares = {name: np.asarray(slope(*row)) / by_hand for name, slope in _SLOPES.items()}
        errors = {name: np.abs(each - 1) for name, each in shares.items()}
        yield {
            "device": device,
            "dtype": dtype,
            "label": label,
            "sizes": _SIZES.round(2).tolist(),
            "shares": {name: each.tolist() for name, each in shares.items()},  # Of p - y.
            "parts_at": _first(errors["textbook"], _PARTED),
            "halved_at": _first(errors["textbook"], _HALVED),
            "our_error": float(errors["ours"].max()),
            "ok": bool(errors["ours"].max() <= 8 * np.finfo(dtype).eps),
        }


def _first(errors: np.ndarray, bound: float) -> float | None:
    return next(iter(_SIZES[~(errors < bound)].round(2).tolist()), None)
