import numpy as np
import pytest
from numpy.testing import assert_array_equal

from jaxlogreg.inputs.splitting import class_counts, folds_of, held_out


def in_parts(split, labels, cuts, *settings):
    totals, parts = class_counts(labels, 4), np.split(labels, cuts)
    before = np.cumsum([0 * totals, *(class_counts(part, 4) for part in parts)], axis=0)
    return np.concatenate(
        [split(p, b, totals, *settings) for p, b in zip(parts, before[:-1], strict=True)]
    )


@pytest.mark.parametrize("seed", range(20))
def test_splits_are_even_in_each_class_however_the_rows_are_parted(seed):
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.arange(4).repeat(rng.integers(2, 300, 4)))
    cuts, totals = np.sort(rng.integers(1, len(labels), 5)), np.bincount(labels)
    n_folds, share = int(rng.integers(2, 8)), rng.uniform(0.01, 0.99)

    folds = folds_of(labels, 0, totals, n_folds, seed)
    assert_array_equal(in_parts(folds_of, labels, cuts, n_folds, seed), folds)
    for rows in [slice(None), *(labels == label for label in range(4))]:
        assert np.ptp(np.bincount(folds[rows], minlength=n_folds)) <= 1

    held = held_out(labels, 0, totals, share, seed)
    assert_array_equal(in_parts(held_out, labels, cuts, share, seed), held)
    assert_array_equal(np.bincount(labels[held]), np.clip(np.round(share * totals), 1, totals - 1))


@pytest.mark.parametrize("share", [0.2, 0.7])
def test_every_row_has_its_chance(share):
    labels = np.arange(400) % 2 == 0
    chances = np.mean([held_out(labels, 0, np.array([200, 200]), share, s) for s in range(300)], 0)
    assert np.abs(chances - share).max() < 0.15
