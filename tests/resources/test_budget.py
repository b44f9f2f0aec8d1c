import logging

import pytest

import jaxlogreg as jl
from jaxlogreg.resources import budget
from tests.oracle import assert_optimal, make_data
from tests.scale.cases import in_batches


@pytest.fixture
def control_groups(tmp_path, monkeypatch):
    """Gives a function that lays out Linux's files for them."""
    monkeypatch.setattr(budget, "_CGROUPS", tmp_path)
    monkeypatch.setattr(budget, "_MEMBERSHIPS", tmp_path / "memberships")

    def lay_out(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")
        budget._cgroup_limits.cache_clear()

    yield lay_out
    budget._cgroup_limits.cache_clear()


@pytest.mark.parametrize(
    ("memberships", "limit", "others"),
    [
        ("0::/job/step", "job/memory.max", {"job/step/memory.max": "max"}),
        ("4:memory:/docker/1\n3:cpu:/", "memory/memory.limit_in_bytes", {}),
    ],
)
def test_a_containers_limit_starts_streaming(memberships, limit, others, control_groups, caplog):
    X, y = make_data(400_000)
    for spare, is_streamed in [(10**10, False), (10**8, True)]:
        control_groups(
            {"memberships": memberships, limit: budget.resident_bytes() + spare} | others
        )
        with caplog.at_level(logging.INFO):
            assert_optimal(jl.fit(in_batches(X, y, size=50_000)), X, y)
        assert ("cached on disk" in caplog.text) == is_streamed


def test_a_process_that_is_over_its_budget_already(monkeypatch):
    monkeypatch.setattr(budget, "resident_bytes", lambda: 2 * 10**9)
    with pytest.warns(jl.DataWarning, match="already holds 2.0 GB"):
        assert jl.fit(in_batches(*make_data()), memory="1GB").converged
