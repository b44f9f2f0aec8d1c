import numpy as np
import pytest
from numpy.testing import assert_array_equal

from jaxlogreg.rows.highest import Highest


@pytest.mark.parametrize("most", [1, 3000, 150_000, 500_000])
def test_the_highest_rows_are_those_that_a_sort_finds(most):
    values = np.random.default_rng(0).standard_normal(700_001)
    best = np.argsort(-values)[:most]
    assert_array_equal(Highest.of(most, 5, values).indices, 5 + np.sort(best[values[best] > 0]))


def test_the_work_of_merging_grows_no_faster_than_the_rows(monkeypatch):
    sizes, argpartition = [], np.argpartition
    monkeypatch.setattr(np, "argpartition", lambda a, k: sizes.append(len(a)) or argpartition(a, k))
    monkeypatch.setattr("jaxlogreg.rows.highest._AT_ONCE", 1000)
    Highest.of(20_000, 0, np.ones(1_000_000), seed=0)
    assert 0 < sum(sizes) < 2_000_000
