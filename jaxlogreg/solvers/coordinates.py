"""How a solver's flat vector `theta` stands for the weights and the bias of centred columns."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Tie:
    """One of the terms (the weights, then the bias) as a combination of the others.

    Centred columns need a bias even in a model with no intercept, where it must equal
    `origin . weights`. `theta` then leaves one term out. Leaving out the one that this equation
    weighs most keeps the Hessian as well conditioned as it is with an intercept.
    """

    index: int
    combination: np.ndarray

    @classmethod
    def through(cls, origin: np.ndarray) -> "Tie":
        normal = np.append(origin, -1.0)
        index = int(np.abs(normal).argmax())
        return cls(index, -np.delete(normal, index) / normal[index])

    @property
    def is_zero(self) -> bool:
        """Whether it only holds the bias at 0, as it does if no column is centred."""
        return not self.combination.any()

    def fixed(self, free: np.ndarray) -> np.ndarray:
        """The tied term, from an array whose first axis is the other terms."""
        return np.tensordot(self.combination, free, 1)

    def terms(self, free: np.ndarray) -> np.ndarray:
        return np.insert(free, self.index, self.fixed(free), axis=0)

    def free(self, terms: np.ndarray) -> np.ndarray:
        return np.delete(terms, self.index, axis=0)

    def pulled_back(self, derivative: np.ndarray) -> np.ndarray:
        """The chain rule through `terms`."""
        return self.free(derivative) + np.multiply.outer(self.combination, derivative[self.index])
