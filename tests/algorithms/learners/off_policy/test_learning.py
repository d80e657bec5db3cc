import math

import pytest
import torch
from gymnasium import spaces

from algatross.algorithms.learners.off_policy import hasac
from algatross.algorithms.learners.off_policy.had3qn import JointQ
from tests.support.learners import named
from tests.support.off_policy import (
    ALGORITHMS,
    Matrix,
    Signs,
    Treadmill,
    greedy_rewards,
    managed,
    trained,
)
from tests.support.toy_worlds import Cue, Echo, Timetable, source_of

BOX = spaces.Box(10, 20, (1,))
QUICK = {"gradient_steps": 8, "tau": 0.2, "critic_lr": 0.02}
STEADY = {"lr": 0.003, "critic_lr": 0.01, "batch_size": 128}
DEEP = {"hidden": [32, 32], "activation": "relu"}


def reaches(manager, goal):
    """Whether the greedy team's rewards meet `goal` within 30 rollouts."""
    return any(trained(manager, 2) and goal(greedy_rewards(manager)) for _ in range(15))


def signs(algorithm, **params):
    return source_of(Signs, discrete=algorithm == "had3qn", **params)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_each_learns_to_act_for_a_reward_that_only_its_critic_can_foresee(algorithm):
    """The best is 1 a step. Random numbers earn −0.9, and random choices 0.5."""
    settings = QUICK | {"n_step": 1, "tau": 0.5, "policy_delay": 1} | STEADY
    manager, _ = managed(algorithm, signs(algorithm, delayed=True), settings, policy=DEEP)
    assert min(greedy_rewards(manager)) < 0.7
    assert reaches(manager, lambda rewards: min(rewards) > 0.85)


@pytest.mark.parametrize(
    ("algorithm", "pooling"),
    [("maddpg", {"team_reward": "own"}), ("hasac", {"teams": [["left"], ["right"]]})]
    + [("had3qn", each) for each in ({"team_reward": "own"}, {"teams": [["right"], ["left"]]})],
)
def test_rivals_each_serve_their_own_reward_in_any_unit(algorithm, pooling):
    """Each gains by repeating its sign, though both would do better if neither did."""
    source = signs(algorithm, rivals=True, unit=1000.0)
    manager, _ = managed(
        algorithm, source, QUICK | STEADY | {"gamma": 0, "temperature": 50}, policy=DEEP, **pooling
    )
    assert reaches(manager, lambda rewards: rewards == pytest.approx([-1000, -1000], abs=150))


@pytest.mark.parametrize(
    ("actions", "masked", "enumerated"),
    [
        (spaces.Discrete(3), True, 32),
        (spaces.Discrete(3), True, 0),
        (spaces.Tuple([BOX, spaces.MultiDiscrete([3, 4])]), False, 32),
    ],
)
def test_hasac_learns_every_kind_of_action(actions, masked, enumerated, monkeypatch):
    monkeypatch.setattr(hasac, "_ENUMERATED", enumerated)
    source = source_of(Cue, actions=actions, masked=masked)
    manager, _ = managed("hasac", source, QUICK | {"temperature": 0.02})
    trained(manager, 10)
    assert greedy_rewards(manager)[0] > 0.85


@pytest.mark.parametrize("algorithm", ["hasac", "had3qn"])
def test_a_shared_policy_learns_in_turn_based_play(algorithm):
    class Turns(Timetable):
        """Choosing 1 pays the mover, but only in the step after."""

        owed = 0

        def step(self, actions):
            paid, self.owed = self.owed * (self.t > 0), actions[0] * self.observe().acting
            result = super().step(actions)
            result.utilities["reward"] = self.for_all(paid)
            return result

    source = source_of(Turns, plan={"p_0": "awaww", "p_1": "wawaw"})
    policy = {"hidden": [16], "share": "all"}
    manager, _ = managed(algorithm, source, QUICK, policy=policy, team_reward="own")
    trained(manager, 5)
    assert greedy_rewards(manager, 5) == pytest.approx([2 / 5, 2 / 5])


@pytest.mark.parametrize(
    ("algorithm", "actions"), [("maddpg", BOX), ("had3qn", spaces.Discrete(2))]
)
@pytest.mark.parametrize(("truncates", "value"), [(True, 2), (False, (1.75 + 1.5 + 1) / 3)])
def test_values_reach_their_fixed_point(algorithm, actions, truncates, value):
    source = source_of(Treadmill, actions=actions, truncates=truncates, has_state=not truncates)
    manager, _ = managed(algorithm, source, QUICK | {"gamma": 0.5, "n_step": 2, "rollout_steps": 3})
    assert trained(manager, 5)["solo/value"] == pytest.approx(value, abs=0.05)


def test_hasac_adds_the_teams_entropy_to_what_follows():
    """Uniform play is best, and earns 1 and α·log 2 a step: Q = 1 + γ·(Q + α·log 2)."""
    source = source_of(Treadmill, actions=spaces.Discrete(2), truncates=True)
    settings = {"gamma": 0.5, "n_step": 1, "temperature": 1, "temperature_lr": 0}
    manager, _ = managed("hasac", source, QUICK | settings)
    assert trained(manager, 10)["solo/value"] == pytest.approx(2 + math.log(2), abs=0.1)


def test_hasacs_temperature_holds_a_share_of_the_entropy_that_the_mask_allows():
    source = source_of(Echo, actions=spaces.Discrete(4), allowed=[1, 1, 0, 0])
    settings = {"gamma": 0, "temperature": 2, "temperature_lr": 0.15, "target_entropy_share": 0.7}
    manager, _ = managed("hasac", source, QUICK | settings)
    assert trained(manager, 16)["agent_0/entropy"] == pytest.approx(0.7 * math.log(2), abs=0.04)


@pytest.mark.parametrize(("temperature", "favourite", "chance"), [(5, 0, 0.985), (10, 2, 0.956)])
@pytest.mark.slow
def test_enough_entropy_leads_out_of_the_poor_equilibrium(temperature, favourite, chance):
    """The chances are the fixed points of exact soft responses from (0.6, 0.2, 0.2)."""
    payoffs = [[5, -20, -20], [-20, 10, -20], [-20, -20, 20]]
    settings = {"temperature": temperature, "temperature_lr": 0, "lr": 0, "gradient_steps": 120}
    settings |= {"num_envs": 256, "warmup_steps": 512, "batch_size": 128, "critic_lr": 0.03}
    policy = {"hidden": [16], "actor": {"name": "mlp", "params": {"hidden": []}}}
    source = source_of(Matrix, payoffs=payoffs)
    manager, learner = managed("hasac", source, settings, policy=policy)
    logits = [named(p, learner.genomes[n])["actor.head.bias"] for n, p in learner.policies.items()]
    for each in logits:
        each.copy_(torch.tensor([0.6, 0.2, 0.2]).log())
    trained(manager, 1)  # The critic alone, so that the actors start from a true one.
    learner.config = learner.config.model_copy(update={"lr": 0.06, "critic_lr": 0.002})
    trained(manager, 1)
    played = manager.collect(20).actions[:, 0]
    assert (played == favourite).float().mean().item() == pytest.approx(chance, abs=0.02)


def test_had3qn_responds_in_turn_where_responding_at_once_would_fail():
    """From (0, 0) both would switch, and earn −1."""
    settings = {"epsilon": 1, "lr": 0, "gradient_steps": 60, "critic_lr": 0.02}
    manager, learner = managed("had3qn", source_of(Matrix, payoffs=[[0, 2], [2, -1]]), settings)
    for name, policy in learner.policies.items():
        named(policy, learner.genomes[name])["actor.head.bias"][0, 0] = 0.03
    trained(manager, 1)
    assert greedy_rewards(manager) == [0, 0]
    learner.config = learner.config.model_copy(update={"lr": 0.002, "gradient_steps": 40})
    trained(manager, 1)
    assert greedy_rewards(manager) == [2, 2]


def test_a_joint_qs_responses_are_its_values_up_to_scale_and_shift():
    generator = torch.Generator().manual_seed(0)
    table = JointQ(torch.randn(1, 3 * (1 + 9 + 24), 5, generator=generator), [2, 3, 4])
    actions = [torch.randint(n, (5,), generator=generator) for n in (2, 3, 4)]
    values = [table.at([actions[0], torch.full((5,), x), actions[2]])[1] for x in range(3)]
    gaps = [x[1:] - x[0] for x in (torch.stack(values), table.responses(1, actions))]
    torch.testing.assert_close(gaps[0] / gaps[0].norm(), gaps[1] / gaps[1].norm())


@pytest.mark.parametrize("algorithm", ["hasac", "maddpg", "had3qn"])
def test_a_replaced_policy_stays_as_it_is(algorithm):
    manager, learner = managed(algorithm, signs(algorithm))
    trained(manager, 1)
    before = {name: genome.clone() for name, genome in learner.genomes.items()}
    manager.replace_policy("left", "random")
    assert all(name.startswith("right/") for name in trained(manager, 1))
    assert [name for name in before if before[name].equal(learner.genomes[name])] == ["left"]
