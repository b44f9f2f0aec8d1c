from typing import NamedTuple

import numpy as np
import polars as pl
import pytest

from jaxlogreg import Params
from jaxlogreg.resources.wire import from_bytes, to_bytes


class Foreign(NamedTuple):
    value: int


def test_values_come_back_as_they_were():
    value = {
        (1, "a"): [None, 2.5, float("inf"), np.array(["x", 1], object), pl.DataFrame({"a": ["b"]})],
        "params": Params(np.eye(2, dtype=np.float32), np.float64(3)),
    }
    assert repr(from_bytes(to_bytes(value))) == repr(value)


def test_only_the_packages_own_records_are_built():
    with pytest.raises(ValueError, match="not a record of jaxlogreg"):
        from_bytes(to_bytes(Foreign(1)))
