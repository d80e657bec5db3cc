import pytest
import torch

from algatross.environments.native.harvest import Harvest

STAY, LEFT, RIGHT = 0, 1, 2


def make_scene(scout, miner, logger):
    """Make a world with ore at (−0.5, 0) and (−1, 1), and timber at (0.5, 0) and (1, −1)."""
    env = Harvest(1, num_scouts=1, num_sites=2)
    env.reset(torch.zeros(1, dtype=torch.int64))
    env.sites = torch.tensor([[[-0.5, -1], [0.5, 1]], [[0, 1], [0, -1]]])[..., None]
    env.position = torch.tensor([[scout, miner, logger], [0.0] * 3])[..., None]
    return env


def step(env, *moves):
    result = env.step(torch.tensor(moves).float()[None, :, None])
    earned = {name: x[:, 0].tolist() for name, x in result.utilities.items() if x.any()}
    return earned, result.observation.features[..., 0].T


def test_a_site_is_revealed_by_a_scout_then_collected_once_by_its_own_class():
    env = make_scene(scout=-0.3, miner=-0.1, logger=-0.5)
    earned, seen = step(env, STAY, STAY, STAY)
    assert earned == {}
    assert seen[0].tolist() == pytest.approx([-0.3, 0, 0, 0, 0, -0.2, 0, 1, 0.8, 0, 1])
    assert seen[1, :8].tolist() == pytest.approx([-0.1, 0, -0.2, 0, 1, 0, 0, 0])
    earned, seen = step(env, LEFT, STAY, STAY)
    assert earned == {"ore_revealed": [1, 1, 1], "effort": [1, 0, 0]}
    assert seen[0, 5:8].tolist() == pytest.approx([-0.62, 1, 1])
    assert seen[1, 5:8].tolist() == pytest.approx([-0.4, 0, 1])
    assert seen[2, 5:8].tolist() == [0, 0, 0]
    assert step(env, STAY, LEFT, STAY)[0] == {"effort": [0, 1, 0]}
    assert step(env, STAY, LEFT, STAY)[0] == {
        "reward": [1] * 3,
        "ore": [1] * 3,
        "effort": [0, 1, 0],
    }
    assert step(env, STAY, STAY, STAY)[0] == {}


def test_a_collector_gets_nothing_from_a_hidden_site():
    assert step(make_scene(scout=0.0, miner=-0.5, logger=0.5), STAY, STAY, STAY)[0] == {}


def play_harvest(scouts, idle=(), follow=None):
    env, sums = Harvest(64, num_scouts=scouts), torch.zeros(2)
    seen = env.reset(torch.arange(64))
    for _ in range(env.spec.max_steps):
        actions = env.scripted_actions()
        if follow:
            x, y = seen.features[follow : follow + 2, :scouts]
            actions[0, :scouts] = torch.stack([0 * x, -x, x, -y, y]).argmax(0)
        actions[0, list(idle)] = STAY
        result = env.step(actions)
        seen = result.observation
        sums += torch.stack([result.utilities[name].mean() for name in ("ore", "timber")])
    assert result.done.all()
    return sums


def test_every_class_is_needed():
    assert play_harvest(2).min() > 6
    assert play_harvest(2, idle=[0, 1]).max() < 1
    assert play_harvest(2, idle=[2])[0] < 1 < play_harvest(2, idle=[2])[1]
    assert play_harvest(2, idle=[3])[1] < 1


def test_one_scout_serves_either_resource_at_the_cost_of_the_other():
    assert play_harvest(1, follow=5).tolist() == pytest.approx([10, 0], abs=1)
    assert play_harvest(1, follow=8).tolist() == pytest.approx([0, 10], abs=1)
