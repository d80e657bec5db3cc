import importlib
from pathlib import Path

import pytest

PEERS = Path(__file__).parents[2] / "scripts/benchmarks/peers"


@pytest.fixture
def load(monkeypatch):
    monkeypatch.syspath_prepend(PEERS)
    return importlib.import_module


def points(load, seconds, returns):
    pairs = enumerate(zip(seconds, returns, strict=True), 1)
    return [load("trials").Point(100 * n, t, t, x) for n, (t, x) in pairs]


def test_both_shapes_do_the_same_work_in_an_update(load):
    shapes = [load("contestants").Task(f"spread_{x}", 0).workload() for x in ("1x256", "32x8")]
    assert [(each.learners, each.update_steps) for each in shapes] == [(1, 6400), (32, 6400)]
    weights, first_layers = 2 * (18 * 64 + 64 * 64) + 64 * 5 + 64, 2 * 18 * 64
    assert {each.flops for each in shapes} == {3 * (26 * weights - 8 * first_layers)}


def test_steps_that_only_score_teams_are_not_counted(load, tmp_path):
    module = load("contestants")
    launch = module.launch_of("algatross", module.Task("spread_32x8", 0), tmp_path, tmp_path)
    assert launch.read({"epoch": 2, "env_steps": 999_999}) == (2 * 20 * 6400, None)


def test_a_rate_leaves_out_the_first_reports_and_waits_for_its_span(load):
    rate, reports = load("measures").rate, points(load, [10, 12, 13, 14], [None] * 4)
    assert rate(reports, 2) == 100
    assert rate(reports, 3) is rate(reports[:1], 1) is rate([], 1) is None


def test_one_lucky_update_does_not_win_the_race(load):
    reports = points(load, range(7), [-15, -9, -9.5, -11, -10.5, -9, -8])
    assert load("measures").arrival(reports, 200, -10) == reports[5]
    assert load("measures").arrival(reports[:5], 200, -10) is None
