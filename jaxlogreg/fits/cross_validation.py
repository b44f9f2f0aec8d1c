"""Fits every fold at every strength of the penalty, and scores the rows that each left out."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import jax
import numpy as np

from jaxlogreg.analysis.ranking import Ranking
from jaxlogreg.core.arrays import Array, jit_on_device, namespace
from jaxlogreg.core.family import family
from jaxlogreg.core.logistic import Params
from jaxlogreg.data.indexing import compare_equal, select_columns
from jaxlogreg.errors import warn_unless_converged
from jaxlogreg.fits.checkpoints import Checkpoints
from jaxlogreg.fits.dataset import Dataset
from jaxlogreg.inputs.labels import Labels, class_totals
from jaxlogreg.inputs.splitting import class_counts, folds_of
from jaxlogreg.options import FitOptions
from jaxlogreg.resources.foreign import on_host
from jaxlogreg.rows.block import Block
from jaxlogreg.rows.held import HeldRows
from jaxlogreg.rows.logits import part_outputs
from jaxlogreg.rows.source import Rows
from jaxlogreg.solvers.computations import for_models, summed_loss
from jaxlogreg.solvers.outcome import Solution, Validation
from jaxlogreg.solvers.path import Folds, solve_path

Scoring = Callable[[np.ndarray, Labels, np.ndarray | None], float]

_ALPHAS = np.logspace(4, -4, 17)
_FOLDS = 5
_EXTENSIONS, _FALLING = 6, 1e-5  # Each adds four decades, if the last step gained that share.
_FOLDS_AT_ONCE = 10  # Each holds a weight for every row.
_MOST_WEIGHTS = 1 << 20  # In all the solutions of the folds that are fitted at once.


def count_models(options: FitOptions) -> int:
    """Return how many models a fit with these options solves, without extensions of the grid."""
    if options.alpha != "auto":
        return 1
    return len(options.alphas or _ALPHAS) * (options.cv or _FOLDS)


def choose_alpha(
    dataset: Dataset, options: FitOptions, checkpoints: Checkpoints
) -> tuple[Validation, Params | None]:
    """Also gives a fold's optimum at the best alpha, as a start, if one is at hand."""
    folds = stratified_folds(dataset, options.cv or _FOLDS, options.seed)
    tried: dict[float, float] = {}
    starts: dict[float, Params] = {}
    new = options.alphas or _ALPHAS.tolist()
    for _ in range(_EXTENSIONS + 1):
        losses = []
        for first, some in _groups(dataset, folds, new):
            stage = f"folds from {first}, alphas from {new[0]}"
            if (found := checkpoints.recalled(stage)) is None:
                solutions = fit_folds(dataset, options, new, some)
                warn_unless_converged(each.outcome for fold in solutions for each in fold)
                checkpoints.keep(stage, found := _held_out_losses(dataset, solutions, some))
                best = int(found.sum(axis=0).argmin())
                starts[new[best]] = solutions[0][best].params
            losses.append(found)
        tried |= zip(new, np.concatenate(losses).mean(axis=0).tolist(), strict=True)
        alphas = sorted(tried, reverse=True)
        validation = Validation(alphas, [tried[alpha] for alpha in alphas])
        if options.alphas or not (new := _beyond(validation)):
            break
    return validation, starts.get(validation.best_alpha)


def _beyond(validation: Validation) -> list[float]:
    """More alphas, past an end of the grid at which the loss is lowest and still falling."""
    alphas, losses = validation
    for end, inner in ((0, 1), (-1, -2)):
        falls = np.diff(losses[end :: inner - end][:5])
        # Columns in tiny units only begin to matter at the end, so the falls are slight but grow.
        is_quickening = (falls[:-1] > 2 * falls[1:]).all() and falls[-1] > 0
        if losses[end] == min(losses) and (is_quickening or falls[0] > _FALLING * losses[inner]):
            return (alphas[end] * (alphas[end] / alphas[inner]) ** np.arange(1, 9)).tolist()
    return []


def stratified_folds(dataset: Dataset, n_folds: int, seed: int) -> Folds:
    """Rows of weight 0 are in no fold."""
    class_count = len(dataset.classes)
    before, totals = dataset.rows.running_totals(
        lambda part: class_counts(part.labels, class_count, part.weights)
    )
    if (n_rows := totals.sum()) < n_folds:
        raise ValueError(f"{n_folds} folds need at least as many rows, and there are {n_rows}.")

    def compute_masks(part: HeldRows) -> Array:
        folds = folds_of(part.labels, before[part.first_row], totals, n_folds, seed, part.weights)
        return _create_masks(folds, fold_count=n_folds)

    return _create_folds(dataset.rows, n_folds, compute_masks)


def given_folds(rows: Rows, splits: Sequence[np.ndarray]) -> Folds:
    """From the rows that each fold fits."""
    counts = [np.bincount(split, minlength=rows.n_rows).astype(np.float32) for split in splits]
    masks = np.stack(counts).T
    return _create_folds(rows, len(splits), lambda part: part.send_row_array(masks[part.span]))


def _create_folds(rows: Rows, count: int, compute_masks: Callable[[HeldRows], Array]) -> Folds:
    """Cache the masks of rows in one piece or on a device, since they cost several passes."""
    cached: dict[int, Array] = {}

    def get_masks(part: HeldRows) -> Array:
        if (masks := cached.get(part.first_row)) is None:
            masks = compute_masks(part)
        if isinstance(rows, HeldRows) or isinstance(masks, jax.Array):
            cached[part.first_row] = masks
        return masks

    return Folds(count, get_masks)


@jit_on_device
def _create_masks(folds: Array, *, fold_count: int) -> Array:
    return (folds != np.arange(fold_count)[:, None]).astype(np.float32).T


def _groups(dataset: Dataset, folds: Folds, alphas: Sequence[float]) -> Iterator[tuple[int, Folds]]:
    """The folds that are fitted at once, after the position of the first of them."""
    n_weights = len(alphas) * dataset.rows.n_columns * (dataset.rows.n_classes or 1)
    size = int(np.clip(_MOST_WEIGHTS // n_weights, 1, _FOLDS_AT_ONCE))
    return ((first, folds.only(slice(first, first + size))) for first in range(0, folds.size, size))


def fit_folds(
    dataset: Dataset, options: FitOptions, alphas: Sequence[float], folds: Folds
) -> list[list[Solution]]:
    """For each fold, a solution for each alpha."""
    if not (totals := dataset.rows.folded(partial(_fitted_totals, folds))).all():
        absent = dataset.classes.tolist()[totals.min(axis=0).argmin()]
        raise ValueError(
            f"A fold leaves no row of class {absent!r} to fit. Cross-validation needs rows of "
            "every class in at least two folds."
        )
    settings = options.tol, options.max_passes, options.seed
    with dataset.posed(options, 1.0) as problem:
        groups = _groups(dataset, folds, alphas)
        return [fold for _, some in groups for fold in solve_path(problem, alphas, some, *settings)]


def _fitted_totals(folds: Folds, part: HeldRows) -> np.ndarray:
    weights = part.times(folds.masks(part)).weights
    by_fold = (select_columns(weights, fold) for fold in range(folds.size))
    return np.array([class_totals(part.labels, column, part.n_classes) for column in by_fold])


def _held_out_losses(dataset: Dataset, solutions: list[list[Solution]], folds: Folds) -> np.ndarray:
    """A row for each fold, and a column for each alpha."""
    models = [_stacked(dataset, fold) for fold in solutions]

    def sums(part: HeldRows) -> np.ndarray:
        """The held-out weight, and then the losses."""
        found, masks = np.zeros((folds.size, 1 + len(solutions[0]))), folds.masks(part)
        for fold in range(folds.size):
            held = part.select_rows(compare_equal(select_columns(masks, fold), 0))
            if held.n_rows:
                found[fold] = held.in_double().sum(_sum_weight_and_losses, models[fold])
        return found

    with jax.enable_x64(True):
        totals = dataset.rows.folded(sums)
    return totals[:, 1:] / totals[:, :1]


def _sum_weight_and_losses(block: Block, models: Params) -> Array:
    xp = namespace(block.labels)
    folds = xp.zeros(models.weights.shape[-1])
    losses = for_models(summed_loss)(block._replace(weights=block.weights[:, None]), folds, models)
    return xp.append(block.weights.sum(), losses)


def score_folds(
    dataset: Dataset, solutions: list[list[Solution]], held: Sequence[np.ndarray], scoring: Scoring
) -> np.ndarray:
    """A row for each fold, whose rows are `held` out, and a column for each alpha."""
    scores = np.empty((len(held), len(solutions[0])))
    for fold, rows in enumerate(held):
        with jax.enable_x64(True):
            part = dataset.rows.take(np.sort(rows), np.ones(len(rows)))
        weights = on_host(part.weights)[: len(rows)] if dataset.rows.extent.has_weights else None
        if weights is not None and not weights.any():
            raise ValueError("A fold leaves out only rows of weight 0, so it cannot be scored.")
        logits = part_outputs(_stacked(dataset, solutions[fold]), part)[: len(rows)]
        labels = Labels(dataset.classes, on_host(part.labels)[: len(rows)])
        scores[fold] = [scoring(each, labels, weights) for each in np.moveaxis(logits, -1, 0)]
    return scores


def _stacked(dataset: Dataset, solutions: list[Solution]) -> Params:
    """In the columns' own units, along a last axis."""
    fits = [each.params for each in solutions]
    fits = fits if dataset.units is None else [*map(dataset.units.to_original, fits)]
    return Params(*(None if p[0] is None else np.stack(p, -1) for p in zip(*fits, strict=True)))


def _neg_log_loss(logits: np.ndarray, labels: Labels, weights: np.ndarray | None) -> float:
    losses = family(logits, labels.values).cross_entropy(logits, labels.values)
    return -float(np.average(losses, weights=weights))


def _accuracy(logits: np.ndarray, labels: Labels, weights: np.ndarray | None) -> float:
    predicted = logits.argmax(axis=1) if labels.n_classes else logits > 0
    return float(np.average(predicted == labels.values, weights=weights))


def _roc_auc(logits: np.ndarray, labels: Labels, weights: np.ndarray | None) -> float:
    if labels.n_classes:
        raise ValueError("roc_auc is for two classes. Use roc_auc_ovr or neg_log_loss.")
    if not (totals := labels.totals(weights)).all():
        absent = labels.classes.tolist()[totals.argmin()]
        raise ValueError(f"A fold leaves out no row of class {absent!r}, so it has no ROC AUC.")
    return Ranking.of(logits, labels.values, weights).roc_auc()


# The commonest of scikit-learn's scorers, which cost more there than our fits do.
SCORINGS: dict[str, Scoring] = {
    "neg_log_loss": _neg_log_loss,
    "accuracy": _accuracy,
    "roc_auc": _roc_auc,
}
