import json
import os
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxlogreg as jl
from jaxlogreg.models import model_file
from tests.oracle import make_data
from tests.tables.sample import FRAME, make_frame

MODEL = jl.fit(FRAME, target="churn").with_threshold(0.3)
KEPT = Path(__file__).with_name("model_files")


@pytest.fixture
def path(tmp_path):
    MODEL.save(tmp_path / "model")
    return tmp_path / "model"


def rewritten(path, change):
    with np.load(path) as archive:
        arrays = dict(archive)
    described = json.loads(arrays["jaxlogreg"].tobytes())
    change(described, arrays)
    arrays["jaxlogreg"] = np.frombuffer(json.dumps(described).encode(), np.uint8)
    np.savez(path.with_name("other.npz"), **arrays)
    return path.with_name("other.npz")


def test_a_table_model_comes_back_whole(path):
    loaded = jl.load(path)
    assert_array_equal(loaded.predict_proba(FRAME), MODEL.predict_proba(FRAME))
    assert_array_equal(loaded.predict(FRAME) == "yes", MODEL.predict_proba(FRAME) >= 0.3)
    assert loaded.summary() == MODEL.summary()


@pytest.mark.parametrize("labels", [[False, True], np.int8([-1, 1]), [0.0, 1.0], ["1", "2"]])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_an_array_model_comes_back_whole(labels, fit_intercept, tmp_path):
    X, y = make_data()
    model = jl.fit(X, np.array(labels)[y], fit_intercept=fit_intercept)
    model.save(tmp_path / "model.npz")
    loaded = jl.load(tmp_path / "model.npz")
    assert_array_equal(loaded.predict(X), model.predict(X), strict=True)
    assert loaded.coefficients == model.coefficients


@pytest.mark.parametrize("version", range(1, model_file.VERSION + 1))
def test_every_version_still_opens(version):
    rows = KEPT / f"version{version}.csv"
    model, expected = jl.load(rows.with_suffix(".npz")), pd.read_csv(rows)
    assert_allclose(model.predict_proba(rows), expected["probability"], atol=1e-9)
    assert model.predict(rows).tolist() == expected["prediction"].tolist()


def test_it_holds_no_training_rows(tmp_path):
    frame = make_frame(20_000).assign(name=[f"Person {row}" for row in range(20_000)])
    jl.fit(frame, target="churn").save(tmp_path / "model.npz")
    with np.load(tmp_path / "model.npz", allow_pickle=False) as archive:
        content = b"".join(archive[name].tobytes() for name in archive)
    assert len(content) < 4000
    assert b"Person" not in content


def test_a_crash_leaves_the_old_file(path, monkeypatch):
    def crash(_descriptor):
        raise OSError("No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", crash)
    with pytest.raises(OSError, match="No space"):
        MODEL.with_threshold(0.9).save(path)
    assert [each.read_bytes() for each in path.parent.iterdir()] == [before]


def test_replacing_keeps_a_file_private(path):
    path.chmod(0o600)
    MODEL.save(path)
    assert path.stat().st_mode & 0o777 == 0o600


def test_damage_anywhere_is_an_error_or_harmless(path):
    content = path.read_bytes()
    for size in range(2, len(content), 97):
        path.write_bytes(content[:size])
        with pytest.raises(ValueError, match="truncated or damaged"):
            jl.load(path)
    for position in range(0, len(content), 3):
        path.write_bytes(content[:position] + b"\xa5" + content[position + 1 :])
        try:
            loaded = jl.load(path)
        except ValueError:
            continue
        assert loaded.coefficients == MODEL.coefficients


def test_foreign_and_newer_files(path):
    np.savez(path.with_name("arrays.npz"), weights=np.ones(3))
    path.with_name("model.pkl").write_bytes(pickle.dumps([1]))
    for name in ("arrays.npz", "model.pkl"):
        with pytest.raises(ValueError, match="not a jaxlogreg model"):
            jl.load(path.with_name(name))
    with pytest.raises(ValueError, match=r"version 99.*Upgrade"):
        jl.load(rewritten(path, lambda described, _: described.update(version=99)))
    with pytest.raises(ValueError, match="damaged"):
        jl.load(rewritten(path, lambda _, arrays: arrays.update(weights=np.ones(2))))
