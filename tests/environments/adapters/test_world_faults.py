"""Worlds whose environment raises, or whose helper is lost or slow, play on as if nothing had."""

import pytest
import torch

from algatross.config.environment import EnvConfig
from algatross.core.errors import EnvError, EnvLost, Fault
from algatross.distributed import retries
from algatross.environments.adapters import dispatcher, world_placement
from algatross.environments.catalogue import open_environment
from tests.support.helpers import eventually
from tests.support.playing import CPU, assert_same_rollout, random_playback, random_rollout

NAME = "tests.support.simulators:Flaky"


@pytest.fixture(autouse=True)
def _no_pauses(monkeypatch):
    monkeypatch.setattr(retries.Retries, "pause", lambda _: None)


def flaky(folder, workers=1, retries=3, **params):
    config = EnvConfig(name=NAME, params={"folder": str(folder), **params}, workers=workers)
    return open_environment(config, retries=retries)


@pytest.mark.parametrize(
    ("order", "workers", "said"),
    [
        ("raise", 1, "ConnectionError"),
        ("raise", 2, "Playing its episode again (1/3)"),
        ("exit", 3, "lost (exit status -9)"),
        ("stop", 2, "lost (it did not answer)"),
    ],
)
def test_a_fault_costs_only_the_episodes_that_it_meets(
    order, workers, said, tmp_path, caplog, monkeypatch
):
    monkeypatch.setattr(dispatcher, "PATIENCE_SECONDS", 0.5 if order == "stop" else 60)
    calm, source = random_rollout(flaky(tmp_path), 15, worlds=5), flaky(tmp_path, workers)
    (tmp_path / order).touch()
    assert_same_rollout(random_rollout(source, 15, worlds=5), calm)
    assert (said in caplog.text, (tmp_path / order).exists()) == (True, False)
    assert "info.total" in source.spec.utilities


def test_an_environment_that_raises_again_at_the_same_place_fails_for_good(tmp_path):
    source = flaky(tmp_path)
    for name in ("raise1", "raise2", "raise3"):
        (tmp_path / name).touch()
    with pytest.raises(EnvError, match=r"at step 3 of .* ConnectionError") as raised:
        random_rollout(source, 5)
    assert not isinstance(raised.value, Fault)
    assert [path.name for path in tmp_path.glob("raise*")] == ["raise3"]


def test_with_no_retries_the_first_error_is_final(tmp_path):
    source = flaky(tmp_path, retries=0)
    (tmp_path / "raise").touch()
    with pytest.raises(EnvError, match="ConnectionError"):
        random_rollout(source, 5)


def test_the_trial_is_played_again_too(tmp_path):
    (tmp_path / "raise").touch()
    assert flaky(tmp_path).spec.utilities == ("reward_0", "reward_1", "info.total")


def test_an_episode_that_cannot_be_played_again_is_a_fault_of_the_epoch(tmp_path):
    source = flaky(tmp_path, forgets=True)
    (tmp_path / "raise").touch()
    with pytest.raises(EnvLost, match=r"ConnectionError.* goes differently"):
        random_rollout(source, 5)


def test_worlds_move_in_mid_episode_to_a_helper_that_has_come(tmp_path, monkeypatch):
    calm = random_rollout(flaky(tmp_path, length=40), 30, worlds=4)
    monkeypatch.setattr(dispatcher, "ASSIGN_SECONDS", 0)
    monkeypatch.setattr(dispatcher, "MOVE_SECONDS", 0)
    env = flaky(tmp_path, 2, length=40).make(4, CPU, False)
    with monkeypatch.context() as patch:
        patch.setattr(world_placement.WorldPlacement, "_find_helpers", lambda *_: [])
        collector = random_playback(env)
        first = collector.collect(10)
    assert not any(env.dispatcher.owners)
    rest = collector.collect(20)
    assert sum(map(bool, env.dispatcher.owners)) == 2
    env.close()
    assert torch.cat([first.utilities, rest.utilities]).equal(calm.utilities)


def test_a_slow_helper_gets_fewer_worlds(tmp_path):
    env = flaky(tmp_path, 3).make(9, CPU, False)
    placement = env.dispatcher._placement
    assert eventually(lambda: len(set(placement.assign(9))) == 3)
    _, quick, slow = dict.fromkeys(placement.assign(9))
    for helper, seconds in ((None, 0.1), (quick, 0.11), (slow, 0.4)):
        for _ in range(50):
            placement.record(helper, "step", 1, seconds)
    owners = placement.assign(9)
    env.close()
    assert [owners.count(each) for each in (None, quick, slow)] == [4, 4, 1]
