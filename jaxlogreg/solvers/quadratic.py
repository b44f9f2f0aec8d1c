"""A Hessian that can be solved on any subset of the coordinates, as an L1 penalty needs."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.linalg

_DAMPING = 1e-12  # Times the diagonal. Under a pure L1 penalty the Hessian may be singular.
_LEAST_BEND = 0.2  # Powell's bound on how far one step may flatten an estimate of the Hessian.


@dataclass(frozen=True)
class Quadratic:
    """An estimate H of the Hessian of the smooth part of an objective."""

    matrix: np.ndarray

    @property
    def diagonal(self) -> np.ndarray:
        return self.matrix.diagonal()

    def times(self, vector: np.ndarray) -> np.ndarray:
        return self.matrix @ vector

    def solve(self, free: np.ndarray, vector: np.ndarray) -> np.ndarray:
        """x, zero where `free` is false, for which H x = `vector` where it is true."""
        solution, damping, indices = np.zeros(len(free)), _DAMPING, np.flatnonzero(free)
        diagonal = self.diagonal[indices]
        while len(indices) and damping < 1e3:
            part = self.matrix.take(indices, 0).take(indices, 1)
            np.fill_diagonal(part, diagonal * (1 + damping))
            _, solved, failed = scipy.linalg.lapack.dposv(part.T, vector[indices], overwrite_a=True)
            if not failed:
                solution[indices] = solved
                break
            damping *= 1000  # A float32 Gram matrix may be slightly indefinite.
        return solution

    def corrected(self, step: np.ndarray, change: np.ndarray) -> "Quadratic":
        """The BFGS update, once `step` has been seen to change the gradient by `change`."""
        expected = self.matrix @ step
        expected_bend, bend = step @ expected, step @ change
        if not expected_bend > 0:
            return self
        if bend < _LEAST_BEND * expected_bend:
            share = (1 - _LEAST_BEND) * expected_bend / (expected_bend - bend)
            change, bend = share * change + (1 - share) * expected, _LEAST_BEND * expected_bend
        pair = np.stack([change, expected])
        return replace(self, matrix=self.matrix + (pair.T / [bend, -expected_bend]) @ pair)
