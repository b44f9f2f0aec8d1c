"""The function that a solver minimises, over one flat float64 vector `theta`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from jaxlogreg.core import multinomial
from jaxlogreg.core.logistic import Params
from jaxlogreg.core.penalty import l1_penalty, l2_penalty
from jaxlogreg.rows.source import Rows
from jaxlogreg.solvers import computations
from jaxlogreg.solvers.coordinates import Tie

_TETHER = 0.05  # A fifth of one row's greatest curvature.


class NotFinite(ArithmeticError):
    """A sum over the rows was NaN or infinite at a point where finite data gives a number."""


class Point(NamedTuple):
    theta: np.ndarray
    value: float
    gradient: np.ndarray  # Of all but the L1 penalty.
    tails: float  # The sum of the fourth powers of X w.

    @property
    def is_finite(self) -> bool:
        return bool(np.isfinite(self.value) and np.isfinite(self.gradient).all())


class Moments(NamedTuple):
    """Sums over the rows, weighted by their curvatures. Each has a column for each logit."""

    diagonal: np.ndarray  # Of each term's square.
    sums: np.ndarray  # Of each term.
    totals: np.ndarray  # Of 1.


@dataclass(frozen=True, eq=False)
class Objective:
    """summed loss + theta . (penalty * theta) / 2 + lasso . |theta| + tilt . theta

    The loss is summed, not averaged, so that it is in units of log-likelihood: a gap of g above
    the minimum means that no coefficient is off by more than sqrt(2 g) standard errors.

    The terms are the weights of the scaled columns, then the bias, less any that `tie` fixes.
    That one's penalty is not diagonal in `theta`, so it is counted with the loss. With more than
    two classes, `theta` has a number for each class of the first term, then of the second.
    """

    rows: Rows
    penalty: np.ndarray
    tie: Tie | None = None
    tied_penalty: float = 0.0
    tilt: np.ndarray | None = None
    lasso: np.ndarray | None = None
    is_working_set: bool = False  # Its columns were picked in order to form their Hessian.
    is_stand_in: bool = False  # Its Hessian is to serve for far more rows than its own.
    watcher: Callable[[np.ndarray], None] | None = None  # Is shown `theta` before each step.

    @property
    def size(self) -> int:
        return len(self.penalty)

    @property
    def n_logits(self) -> int:
        return self.rows.n_classes or 1

    def on(self, rows: Rows) -> "Objective":
        return replace(self, rows=rows)

    def pulled(self, theta: np.ndarray, strength: float) -> "Objective":
        """With a further L2 penalty on the distance from `theta`, less a constant."""
        tilt = (0 if self.tilt is None else self.tilt) - strength * theta
        return replace(self, penalty=self.penalty + strength, tilt=tilt)

    def tilted(self, point: Point) -> "Objective":
        """With the gradient that `point` has, as a sample that is to stand for all the rows."""
        tilted = replace(self, tilt=point.gradient - self.at(point.theta).gradient)
        # A tilt can outweigh an L1 penalty, and leave no minimum where a column is rare.
        return tilted if self.lasso is None else tilted.pulled(point.theta, _TETHER)

    def by_term(self, theta: np.ndarray) -> np.ndarray:
        """`theta`, or a matrix with one in each column, with an axis for the classes if needed."""
        if self.rows.n_classes is None:
            return theta
        return theta.reshape(-1, self.rows.n_classes, *theta.shape[1:])

    def params(self, theta: np.ndarray) -> Params:
        terms = self.by_term(theta) if self.tie is None else self.tie.terms(self.by_term(theta))
        return Params(terms[:-1], terms[-1])

    def theta(self, params: Params) -> np.ndarray:
        terms = stacked(params)
        return (terms if self.tie is None else self.tie.free(terms)).ravel()

    def at(self, theta: np.ndarray) -> Point:
        """The value and the gradient, in one pass."""
        sums = self.rows.sum(computations.loss_and_gradient, self.params(theta), hot=True)
        loss, loss_gradient, tails = sums
        value = loss + l2_penalty(theta, self.penalty)
        gradient = self.pulled_back(loss_gradient, theta) + self.penalty * theta
        if self.tie is not None:
            value += l2_penalty(self.tie.fixed(self.by_term(theta)), self.tied_penalty)
        if self.tilt is not None:
            value, gradient = value + self.tilt @ theta, gradient + self.tilt
        if self.lasso is not None:
            value += l1_penalty(theta, self.lasso)
        return Point(theta, float(value), gradient, float(tails.sum()))

    def slope(self, point: Point, direction: np.ndarray, side: int) -> float:
        """The derivative along `direction`, just after the point (1) or just before it (-1)."""
        if self.lasso is None:
            return float(point.gradient @ direction)
        signs = np.sign(np.where(point.theta != 0, point.theta, side * direction))
        return float((point.gradient + self.lasso * signs) @ direction)

    def prepare(self) -> None:
        self.rows.prepare(computations.loss_and_gradient, self.params(np.zeros(self.size)))

    def checked_at(self, theta: np.ndarray) -> Point:
        """`at`, for a starting point. This is how the check for NaN rides on the first pass."""
        point = self.at(theta)
        if not point.is_finite:
            raise NotFinite
        return point

    def loss_hessian(self, theta: np.ndarray, rarity: np.ndarray | None = None) -> np.ndarray:
        """With a `rarity` for each number of `theta`, it is from `thinned_hessian`'s sample."""
        params, classes = self.params(theta), np.eye(self.n_logits)

        def grams() -> np.ndarray:
            if rarity is None:
                return self.grams(computations.hessian, theta)
            sizes = Params(*map(np.abs, self.params(rarity)))
            return self.grams(computations.thinned_hessian, theta, sizes)

        if self.n_logits > 1 and not (self.rows.extent.has_offsets or params.weights.any()):
            # All rows then bend alike.
            (p,) = np.asarray(multinomial.softmax(params.bias[None]))
            (gram,) = self.grams(computations.mean_class_hessian, theta)
            hessian = np.kron(gram, (np.diag(p) - np.outer(p, p)) / np.mean(p * (1 - p)))
        else:
            hessian = self.assembled(grams())
        return hessian if self.tie is None else hessian + np.kron(self.tied_hessian, classes)

    def assembled(self, grams: np.ndarray) -> np.ndarray:
        """One matrix over `theta`, from a Gram matrix for each pair of classes."""
        if self.rows.n_classes is None:
            return grams[0]
        first, second = np.eye(self.n_logits)[computations.class_pairs(self.n_logits)]
        contrasts = (first - second)[:, :, None] * (first - second)[:, None]
        blocks = np.tensordot(grams, contrasts, (0, 0))
        return blocks.transpose(0, 2, 1, 3).reshape(self.size, self.size)

    def grams(self, computation: Callable[..., Any], theta: np.ndarray, *args: Any) -> np.ndarray:
        """The computation's stack of Gram matrices, over the terms."""
        inner, last = self.rows.sum(computation, self.params(theta), *args)
        grams = np.empty((len(inner), inner.shape[1] + 1, inner.shape[1] + 1))
        grams[:, :-1, :-1] = inner
        grams[:, -1] = grams[:, :, -1] = stacked(last).T
        if self.tie is None:
            return grams
        return np.stack([self.tie.pulled_back(self.tie.pulled_back(gram).T) for gram in grams])

    @property
    def tied_hessian(self) -> np.ndarray | float:
        """The tied penalty's part in any one class's Hessian."""
        if self.tie is None:
            return 0.0
        return self.tied_penalty * np.outer(self.tie.combination, self.tie.combination)

    def loss_hessian_diagonal(self, theta: np.ndarray) -> np.ndarray:
        if self.tie is None or self.tie.is_zero:
            terms = stacked(self.rows.sum(computations.hessian_diagonal, self.params(theta)))
            return (terms if self.tie is None else self.tie.free(terms)).ravel()
        return self.curvature_moments(theta).diagonal.ravel()

    def curvature_moments(self, theta: np.ndarray) -> Moments:
        params, tie = self.params(theta), self.tie
        last = len(params.weights)
        axes = [
            np.arange(last + 1) == index for index in sorted({tie.index if tie else last, last})
        ]
        computation = computations.hessian_diagonal_and_columns
        found = self.rows.sum(computation, params, [Params(axis[:-1], axis[-1]) for axis in axes])
        squares, *columns = (stacked(each).reshape(-1, self.n_logits) for each in found)
        if tie is None:
            return Moments(squares, columns[-1], squares[-1])
        corner = squares[tie.index] + self.tied_penalty
        mixed = 2 * tie.free(columns[0]) + np.multiply.outer(tie.combination, corner)
        diagonal = tie.free(squares) + mixed * tie.combination[:, None]
        return Moments(diagonal, tie.pulled_back(columns[-1]), squares[-1])

    def loss_hessian_product(self, theta: np.ndarray, directions: np.ndarray) -> np.ndarray:
        arguments = self.params(theta), self.params(directions)
        return self.pulled_back(self.rows.sum(computations.hessian_product, *arguments), directions)

    def bend(self, before: np.ndarray, after: np.ndarray) -> float:
        """The loss's mean curvature along a step, times the step's length squared."""
        ends = self.params(before), self.params(after)
        return float(self.rows.sum(computations.secant_curvature, *ends).sum())

    def pulled_back(self, derivative: Params, theta: np.ndarray) -> np.ndarray:
        """A derivative of the loss in `theta`'s terms, with that of the tied penalty at `theta`."""
        terms = stacked(derivative)
        if self.rows.n_classes is not None:  # Adding to every class's logit changes nothing.
            terms -= terms.mean(axis=1, keepdims=True)
        if self.tie is not None:
            terms[self.tie.index] += self.tied_penalty * self.tie.fixed(self.by_term(theta))
            terms = self.tie.pulled_back(terms)
        return terms.reshape(theta.shape)


def stacked(params: Params) -> np.ndarray:
    """The weights, and then the bias, along the first axis."""
    return np.concatenate([params.weights, np.asarray(params.bias)[None]])
