"""A reward that comes after its agent has left goes to that agent's last action."""

from unittest import mock

import pytest
import torch
from gymnasium import spaces

import algatross
from algatross.algorithms.genetic.mo_aim.mainlands.refinement.vector_critic import VectorCritic
from algatross.algorithms.learners.on_policy.advantages import generalised_advantages
from algatross.algorithms.learners.on_policy.experience import take_experience
from algatross.core.protocol import Observation, Transition
from algatross.core.spec import EnvSpec
from tests.support.off_policy import managed, trained
from tests.support.toy_worlds import Timetable, Toy, source_of, vector

# The scout leaves in its second step, and is paid 8 three steps later.
PLAN = {"scout": "aa....", "base": "aaaaaa"}
LATE = source_of(Timetable, plan=PLAN, rewards=[[0, 1, 0, 0, 8, 0], [0] * 6])
OWN = {"teams": [["scout"], ["base"]]}


class Scout(Toy):
    """The scout names a coin and leaves. It is paid 1 for that in the last of six steps."""

    def __init__(self, num_worlds, device="cpu"):
        super().__init__(num_worlds, device)
        self.owed = torch.zeros(num_worlds)
        self.spec = EnvSpec(("scout", "base"), [vector(1)] * 2, [spaces.Discrete(2)] * 2, 6)

    def observe(self):
        coin = (self.seeds % 2).float() * (self.t == 0)
        return Observation(self.for_all(coin)[None], torch.stack([self.t == 0, self.t < 6]))

    def step(self, actions):
        self.owed = (actions[0, 0] == self.seeds % 2).float().where(self.t == 0, self.owed)
        self.t = self.t + 1
        done = self.t >= 6
        rewards = {"reward": torch.stack([self.owed * done, 0 * self.owed])}
        ended = torch.stack([self.t == 1, done])
        return Transition(self.observe(), rewards, ended, torch.zeros_like(ended), done)


@pytest.mark.parametrize("steps", [1, 2, 3, 4, 6])
def test_the_last_action_is_a_sample_once_with_all_of_its_rewards(steps):
    """Only in the first episode is it not yet known that rewards come late."""
    learner = {"num_envs": 1, "rollout_steps": steps, "gamma": 0.5, "minibatches": 1}
    manager, ippo = managed("ippo", LATE, learner, **OWN)
    found = []
    for _ in range(24 // steps):
        rollout = manager.collect()
        seen = take_experience(ippo.controllers["scout"], rollout, manager.rewards(rollout))
        manager._unlearnt, zeros = None, torch.zeros_like(seen.rewards)
        flags = seen.acting, seen.terminated, seen.truncated, seen.acting_next
        returns, samples = generalised_advantages(
            seen.rewards, zeros, zeros, *flags, gamma=0, lam=0
        )
        is_last = samples & (seen.features[:, 0].transpose(0, 1) == 1)
        found += returns[is_last].tolist()
    assert found[-4:] == [1 + 8 / 2**3] * 4
    assert found[:-4] == [1] * (steps < 5)


@pytest.mark.parametrize("steps", [1, 2, 4, 6])
@pytest.mark.parametrize("algorithm", ["had3qn", "vdn"])
def test_replay_stores_it_with_the_step_of_leaving(algorithm, steps):
    learner = {"num_envs": 1, "rollout_steps": steps, "gamma": 0.5, "warmup_steps": 99}
    manager, own = managed(algorithm, LATE, learner, **OWN)
    trained(manager, 12 // steps)
    stored = own.replay()
    rewards = stored["rewards"][0, :, 0] if algorithm == "vdn" else stored["outcomes"][:, 0, 0]
    assert rewards[1] == rewards[7 + (algorithm == "vdn")] == 1 + 8 / 2**3


@pytest.mark.parametrize(
    ("algorithm", "policy"),
    [
        *((name, {}) for name in ("ippo", "mappo", "happo", "cleanrl_ppo", "had3qn", "qmix")),
        ("ippo", {"actor": "gru"}),
    ],
)
@pytest.mark.sample(2)
def test_it_is_learnt_from_even_when_it_comes_rollouts_later(algorithm, policy):
    learner = {"rollout_steps": 2, "minibatches": 1, "gradient_steps": 4, "epsilon_steps": 1}
    learner |= {"epsilon": 0.5, "tau": 0.5}
    manager, _ = managed(
        algorithm, source_of(Scout), learner, policy={"hidden": [8]} | policy, **OWN
    )
    trained(manager, 18)
    assert manager.rewards(manager.collect(6, explore=False))[5, 0].mean() == 1


def test_refinement_learns_from_it(tmp_path):
    goal = {"utility": "reward", "goal": "max", "of": "scout"}
    config = {"env": f"{__name__}:Scout", "ray": {"address": "inline"}, "log_dir": str(tmp_path)}
    config |= {"epochs": 1, "warmup_iterations": 1, "candidate_updates": 1, "n_teams": 2}
    config |= {"policy": {"hidden": [8]}, "learner": {"rollout_steps": 4, "lr": 0.01}}
    config |= {"refinement": {"updates": 15}, "mainlands": {"m": {"objectives": {"coin": goal}}}}
    seen = []
    estimate = VectorCritic.estimate

    def watch(critic, experience, rewards, scaling):
        seen.append(rewards[:, :, 0][experience.acting & experience.terminated].mean())
        return estimate(critic, experience, rewards, scaling)

    with mock.patch.object(VectorCritic, "estimate", watch):
        algatross.train(config, progress=False)
    scouts = torch.stack(seen[::2]).nan_to_num()
    assert scouts[-3:].max() > 0.9 * 0.97**5
