"""The peers that run on a GPU. Each takes our own device arrays through DLPack, with no copy."""

from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
import sklearn
from scipy.sparse import issparse

from jaxlogreg.benchmark.peers import Peer, sklearn_estimator
from jaxlogreg.benchmark.suite import Case
from jaxlogreg.resources.foreign import on_host

_MEMORY = 10  # Pairs of L-BFGS, as optax and scikit-learn keep.
Fit = tuple[Any, Any, int]  # Weights with a column for each logit, the bias, and the iterations.


def candidates(X: Any, y: Any, case: Case) -> list[Peer]:
    """Those that are installed and can solve the problem. Only cuML has an L1 penalty."""
    tensors = next(filter(find_spec, ("torch", "cupy")), None)
    wanted = {
        ("JAX", "Newton"): y.max() == 1 and not case.l1_ratio,
        ("cuML", ""): find_spec("cuml"),
        ("PyTorch", "LBFGS"): find_spec("torch") and not case.l1_ratio,
        ("optax", "lbfgs"): not case.l1_ratio,
        ("scikit-learn", f"lbfgs on {tensors}"): tensors and not case.l1_ratio,
    }
    if issparse(X) or case.folds:
        return []
    peers: list[Peer] = [DevicePeer(*names, case) for names, runs in wanted.items() if runs]
    return peers + [replace(peer, in_double=True) for peer in peers if X.dtype == np.float32]


@dataclass(frozen=True)
class DevicePeer(Peer):
    def fit(self, X: Any, y: Any) -> tuple[np.ndarray, int]:
        with jax.enable_x64(self.in_double or X.dtype == np.float64):
            return super().fit(X, y)

    def warm_up(self, X: Any, y: Any) -> None:
        replace(self, iterations=1).fit(X, y)

    def _fit(self, X: Any, y: Any) -> tuple[np.ndarray, int]:
        fits = {"cuML": _cuml, "PyTorch": _torch, "optax": _optax, "scikit-learn": _sklearn}
        fits["JAX"] = _fit_by_newton
        weights, bias, iterations = fits[self.library](self, X, y)
        return self._as_fits(on_host(weights), on_host(bias)), int(iterations)


def _cuml(peer: Peer, X: jax.Array, y: jax.Array) -> Fit:
    cuml, cupy, case = import_module("cuml"), import_module("cupy"), peer.case
    penalty = {0: "l2", 1: "l1"}.get(case.l1_ratio, "elasticnet")  # type: ignore[call-overload]
    estimator = cuml.LogisticRegression(
        penalty=penalty if case.alpha else None,
        C=1 / (case.alpha or 1),
        l1_ratio=case.l1_ratio if penalty == "elasticnet" else None,
        fit_intercept=case.intercept,
        tol=peer.tol,
        max_iter=peer.iterations,
        lbfgs_memory=_MEMORY,
    )
    return _fitted(estimator.fit(cupy.from_dlpack(X), cupy.from_dlpack(y)), peer)


def _sklearn(peer: Peer, X: jax.Array, y: jax.Array) -> Fit:
    tensors = import_module(peer.solver.split()[-1])
    limits = {"tol": peer.tol, "max_iter": peer.iterations}
    estimator = sklearn_estimator(peer.case.alpha, fit_intercept=peer.case.intercept, **limits)
    with sklearn.config_context(array_api_dispatch=True):
        return _fitted(estimator.fit(tensors.from_dlpack(X), tensors.from_dlpack(y)), peer)


def _fitted(estimator: Any, peer: Peer) -> Fit:
    iterations = np.max(on_host(getattr(estimator, "n_iter_", peer.iterations)))
    return on_host(estimator.coef_).T, estimator.intercept_, iterations


def _torch(peer: Peer, features: jax.Array, labels: jax.Array) -> Fit:
    torch = import_module("torch")
    X, y, losses = torch.from_dlpack(features), torch.from_dlpack(labels), torch.nn.functional
    n_classes = int(y.max()) + 1
    classes, y = ((), y.to(X.dtype)) if n_classes == 2 else ((n_classes,), y.long())
    weights = X.new_zeros((X.shape[1], *classes), requires_grad=True)
    bias = X.new_zeros(classes or (1,), requires_grad=peer.case.intercept)
    optimizer = torch.optim.LBFGS(
        [weights, bias] if peer.case.intercept else [weights],
        max_iter=peer.iterations,
        max_eval=25 * peer.iterations,
        tolerance_grad=peer.tol,
        tolerance_change=0,
        history_size=_MEMORY,
        line_search_fn="strong_wolfe",
    )

    def objective() -> Any:
        optimizer.zero_grad()
        mean = losses.cross_entropy if classes else losses.binary_cross_entropy_with_logits
        value = mean(X @ weights + bias, y) + peer.case.alpha / len(y) / 2 * (weights**2).sum()
        value.backward()
        return value.detach()

    optimizer.step(objective)
    return weights, bias, optimizer.state[weights]["n_iter"]


def _fit_by_newton(peer: Peer, X: jax.Array, y: jax.Array) -> Fit:
    return _run_newton(peer.case.intercept, X, y, peer.case.alpha, peer.tol, peer.iterations)


@partial(jax.jit, static_argnums=0)
def _run_newton(has_bias: bool, X: Any, y: Any, alpha: Any, tol: Any, max_step_count: Any) -> Fit:
    """Take full Newton steps in one compiled loop. A GPU forms the Hessian in TF32."""
    penalty = jnp.append(jnp.full(X.shape[1], alpha, X.dtype), 1 - has_bias)

    def take_step(carry: Any) -> Any:
        theta, _, step_count = carry
        p = jax.nn.sigmoid(jnp.matmul(X, theta[:-1], precision="highest") + theta[-1])
        residuals, curvatures = p - y, p * (1 - p)
        gradient = jnp.matmul(residuals, X, precision="highest")
        gradient = jnp.append(gradient, has_bias * residuals.sum()) + penalty * theta
        border = has_bias * jnp.matmul(curvatures, X)[:, None]
        gram = jnp.matmul(X.T * curvatures, X, precision="default")
        hessian = jnp.block([[gram, border], [border.T, curvatures.sum()]]) + jnp.diag(penalty)
        step = jax.scipy.linalg.solve(hessian, gradient, assume_a="pos")
        return theta - step, (gradient * step).sum() / len(y), step_count + 1

    def is_running(carry: Any) -> Any:
        _, decrement, step_count = carry
        return (decrement > tol) & (step_count < max_step_count)

    start = jnp.zeros_like(penalty), jnp.array(jnp.inf, X.dtype), 0
    theta, _, step_count = jax.lax.while_loop(is_running, take_step, start)
    return theta[:-1], theta[-1], step_count


def _optax(peer: Peer, X: jax.Array, y: jax.Array) -> Fit:
    n_classes = int(y.max()) + 1
    classes, case = () if n_classes == 2 else (n_classes,), peer.case
    return _lbfgs(classes, case.intercept, X, y, case.alpha, peer.tol, peer.iterations)


@partial(jax.jit, static_argnums=(0, 1))
def _lbfgs(
    classes: tuple[int, ...], has_bias: bool, X: Any, y: Any, alpha: Any, tol: Any, most: Any
) -> Fit:
    """The whole fit is one compiled loop, as optax's guide has it."""

    def objective(params: Any) -> Any:
        z = X @ params[0] + has_bias * params[1]
        losses = (
            optax.softmax_cross_entropy_with_integer_labels(z, y)
            if classes
            else optax.sigmoid_binary_cross_entropy(z, y.astype(z.dtype))
        )
        return losses.mean() + alpha / len(y) / 2 * (params[0] ** 2).sum()

    def step(carry: Any) -> Any:
        params, state = carry
        value, gradient = optax.value_and_grad_from_state(objective)(params, state=state)
        updates, state = optimizer.update(
            gradient, state, params, value=value, grad=gradient, value_fn=objective
        )
        return optax.apply_updates(params, updates), state

    def goes_on(carry: Any) -> Any:
        count, gradient = (optax.tree.get(carry[1], name) for name in ("count", "grad"))
        return (count == 0) | ((count < most) & (optax.tree.norm(gradient, ord="inf") > tol))

    optimizer = optax.lbfgs(memory_size=_MEMORY)
    start = jnp.zeros((X.shape[1], *classes), X.dtype), jnp.zeros(classes, X.dtype)
    (weights, bias), state = jax.lax.while_loop(goes_on, step, (start, optimizer.init(start)))
    return weights, bias, optax.tree.get(state, "count")
