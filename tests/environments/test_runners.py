from dataclasses import replace

import pytest
import torch
from gymnasium import spaces

from algatross.core.errors import EnvError, RunError
from algatross.core.protocol import Wrapper
from algatross.core.seeding import SeedStream
from algatross.environments.native.tag import SimpleTag
from algatross.environments.runners import RolloutCollector, VecEnvCache
from algatross.policies.controllers import NetworkController, RandomController, ScriptedController
from algatross.policies.distributions import ActionHead
from algatross.policies.stacked import CPU
from tests.support.learners import Learners, constant_genome, named, policy_for
from tests.support.toy_worlds import Echo, Timetable, source_of, vector

THREE = ("agent_0", "agent_1", "agent_2")


def all_cells(env):
    return torch.arange(len(env.spec.agents) * env.num_worlds)[None]


def random_collector(env, seed=0, period=None):
    controller = RandomController(ActionHead(env.spec.action_codecs[0], CPU), all_cells(env))
    return RolloutCollector(env, [controller], seed, ["reward"], period)


def constant(env, outputs, exploring=False, **settings):
    policy = policy_for(vector(2), env.spec.action_spaces[0], **settings)
    genomes = constant_genome(policy, outputs)[None]
    return RolloutCollector(
        env, [NetworkController(policy, genomes, all_cells(env), exploring)], 0, []
    )


class Faulty(Wrapper):
    """Spoils the result of its third step."""

    def __init__(self, spoil, lengths=(9, 9)):
        super().__init__(Echo(2, agents=THREE, lengths=lengths, longest=9))
        self.spoil, self.steps = spoil, 0

    def step(self, actions):
        self.steps += 1
        result = self.inner.step(actions)
        return self.spoil(result) if self.steps == 3 else result


def replace_observation(result, **fields):
    return replace(result, observation=replace(result.observation, **fields))


def corrupt(values, bad):
    """Return `values` with the entry for agent 2 in world 1 set to `bad`."""
    values = values.clone()
    values[..., 2, 1] = bad
    return values


def nan_observation(result):
    return replace_observation(result, features=corrupt(result.observation.features, torch.nan))


def infinite_reward(result):
    return replace(result, utilities={"reward": corrupt(result.utilities["reward"], torch.inf)})


def test_two_units_of_two_worlds_have_four_starts_that_a_rerun_repeats():
    def starts():
        worlds = VecEnvCache(source_of(Echo), CPU)
        seeds = [SeedStream(0, unit).next_seed() for unit in ("evader", "hunter")]
        rollouts = [random_collector(worlds.batch(2), seed).collect(1) for seed in seeds]
        return [luck for each in rollouts for luck in each.features[0, 1, 0].tolist()]

    assert len(set(starts())) == 4
    assert starts() == starts()


@pytest.mark.parametrize("source", [source_of(Echo), source_of(SimpleTag, max_cycles=4)])
def test_replaying_a_position_replays_its_episodes_on_used_worlds(source):
    worlds = VecEnvCache(source, CPU)

    def play(stream):
        rollout = random_collector(worlds.batch(3), stream.next_seed()).collect(10)
        return torch.cat([rollout.features.flatten(), rollout.actions.flatten()])

    stream = SeedStream(5, "prey")
    first, second = play(stream), play(stream)
    assert stream.position == 2
    assert not torch.equal(first, second)
    assert torch.equal(play(SeedStream(5, "prey", position=1)), second)
    assert not torch.equal(play(SeedStream(6, "prey", position=1)), second)


@pytest.mark.parametrize("source", [source_of(Echo), source_of(SimpleTag, max_cycles=4)])
def test_short_rollouts_carry_on_as_one_long_one(source):
    whole = random_collector(source.make(4, CPU, False)).collect(15)
    collector = random_collector(source.make(4, CPU, False))
    parts = [collector.collect(3) for _ in range(5)]
    assert whole.done.sum(0).min() >= 2
    for field in ("features", "actions", "utilities", "done"):
        assert torch.equal(torch.cat([getattr(p, field) for p in parts]), getattr(whole, field))


@pytest.mark.parametrize("env", [Echo(2, lengths=[2, 2]), SimpleTag(2, max_cycles=2)])
def test_every_episode_of_every_world_starts_differently(env):
    assert random_collector(env).collect(8).features[::2, :, 0].sum(1).unique().numel() == 8


def test_worlds_a_period_apart_get_the_same_episodes_and_noise():
    rollout = random_collector(Echo(6), period=3).collect(12)
    for values in (rollout.features, rollout.actions):
        assert torch.equal(values[..., :3], values[..., 3:])
        assert not torch.equal(values[..., 0], values[..., 1])


def test_only_the_rows_of_the_world_that_ends_are_reset():
    learners = Learners(Echo(2, agents=THREE, lengths=[2, 6]), policy={"actor": "gru"})
    rollout = learners.collector.collect(2)
    cleared = (learners.controller.state == 0).all(1).view(3, 2)
    assert cleared.tolist() == [[True, False]] * 3
    assert rollout.finals[1][0].tolist() == [[2, 2]] * 3
    assert learners.collector.collect(1).features[0, 0].tolist() == [[0, 2]] * 3


def test_memory_stands_still_while_an_agent_waits_and_is_cleared_when_it_dies():
    learners = Learners(Timetable(1, plan={"a": "aawa.a"}), policy={"actor": "gru"})
    states = []
    for _ in range(4):
        learners.collector.collect(1)
        states.append(learners.controller.state)
    assert states[1].any()
    assert torch.equal(states[2], states[1])
    assert not states[3].any()


def test_run_episodes_plays_one_episode_in_each_world_and_then_stops():
    rollout, live = random_collector(Echo(3, lengths=[1, 11, 4], longest=1000)).run_episodes(
        torch.tensor([0])
    )
    assert live.sum(0).tolist() == [1, 11, 4]
    assert len(live) < 32
    assert rollout.features[:11, :, 0, 1].tolist() == [[t] for t in range(11)]


def test_a_watcher_sees_every_state_from_the_first_to_the_last():
    seen = []
    random_collector(Echo(1, lengths=[3])).run_episodes(watch=lambda env: seen.append(int(env.t)))
    assert seen == [0, 1, 2, 3]


def test_each_controller_acts_in_its_own_cells():
    env, policy = Echo(2, agents=THREE), policy_for(vector(2), vector(1))
    genomes = torch.stack([constant_genome(policy, [value]) for value in (1.0, 2.0)])
    controllers = [
        NetworkController(policy, genomes, torch.tensor([[5, 0], [1, 2]])),
        ScriptedController(torch.tensor([[3, 4]])),
    ]
    actions = RolloutCollector(env, controllers, 0, []).collect(1).actions
    assert actions[0, 0].tolist() == [[1, 2], [2, -7], [-7, 1]]


@pytest.mark.parametrize("exploring", [False, True])
def test_the_environment_gets_actions_in_its_own_units_and_bounds(exploring):
    env = Echo(1, actions=spaces.Box(10, 20, (2,)))
    actions = constant(env, [0.0, 3.0], exploring, log_std_init=-10).collect(1).actions
    assert actions.flatten().tolist() == pytest.approx([15, 20], abs=0.01)


def test_masks_hold_for_random_exploring_and_greedy_play():
    env = Echo(500, actions=spaces.Discrete(3), allowed=[1, 0, 1])
    for collector in (random_collector(env), constant(env, [0.0, 0.0, 0.0], exploring=True)):
        counts = torch.bincount(collector.collect(4).actions.flatten().long())
        assert counts[1] == 0
        assert (counts / 2000).tolist() == pytest.approx([0.5, 0, 0.5], abs=0.03)
    assert constant(env, [0.0, 9.0, 1.0]).collect(1).actions.unique().tolist() == [2]


@pytest.mark.parametrize("rewards", [[[3, 0]], [[True, False]]])
def test_integer_and_boolean_rewards_are_floats(rewards):
    utilities = (
        random_collector(Timetable(1, plan={"a": "aa"}, rewards=rewards)).collect(2).utilities
    )
    assert utilities.dtype == torch.float32
    assert utilities.flatten().tolist() == rewards[0]


@pytest.mark.parametrize(
    "play",
    [
        lambda p: p.collect(5),
        lambda p: p.collect(3),
        lambda p: (p.collect(2), p.collect(2)),
        RolloutCollector.run_episodes,
    ],
    ids=["mid-rollout", "last step", "later rollout", "evaluation"],
)
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (nan_observation, "observation of agent 'agent_2' is nan at step 3 of world 1"),
        (infinite_reward, "utility 'reward' of agent 'agent_2' is inf at step 3 of world 1"),
    ],
)
def test_a_number_that_is_not_finite_is_named_by_agent_step_and_field(play, spoil, message):
    with pytest.raises(EnvError, match=message):
        play(Learners(Faulty(spoil)).collector)


def test_nan_in_a_final_observation_is_found_though_a_reset_follows():
    with pytest.raises(EnvError, match="observation of agent 'agent_2' is nan at step 3"):
        random_collector(Faulty(nan_observation, lengths=(9, 3))).collect(5)


def test_what_a_finished_world_returns_is_not_read():
    _, live = random_collector(Faulty(nan_observation, lengths=(9, 2))).run_episodes()
    assert live.sum(0).tolist() == [9, 2]


@pytest.mark.parametrize("actions", [vector(1), spaces.Discrete(3)])
def test_diverged_weights_are_reported_and_the_environment_is_not_blamed(actions):
    env, policy = Echo(2, agents=THREE, actions=actions), policy_for(vector(2), actions)
    genomes = policy.new_genome(0).repeat(3, 1)
    named(policy, genomes)["actor.head.bias"][1] = torch.nan
    controller = NetworkController(policy, genomes, torch.arange(6).view(3, 2), exploring=True)
    with pytest.raises(RunError, match=r"weights of agent 'agent_1' .* Lower learner\.lr"):
        RolloutCollector(env, [controller], 0, ["reward"]).collect(2)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda r: 1 / 0, r"raised ZeroDivisionError.* in step\(\), at step 3"),
        (lambda r: replace(r, utilities={}), r"raised KeyError\('reward'\).* at step 3"),
        (lambda r: replace(r, utilities={"reward": 1.0}), "'reward'.* must be a tensor"),
        (lambda r: replace(r, terminated=r.done), r"terminated.*\(2,\) at step 3.*\(3, 2\)"),
        (lambda r: replace(r, done=r.done.float()), "done.*torch.float32.*torch.bool"),
        (
            lambda r: replace_observation(r, features=r.observation.features.mT),
            r"observation.*\(2, 2, 3\)",
        ),
        (
            lambda r: replace_observation(r, features=r.observation.features.double()),
            "observation.*float32",
        ),
        (lambda r: replace_observation(r, alive=r.done), r"alive.*must have \(3, 2\)"),
    ],
)
def test_a_faulty_environment_gets_an_error_that_names_the_fault(spoil, message):
    with pytest.raises(EnvError, match=message):
        random_collector(Faulty(spoil)).collect(4)


def test_an_environment_may_update_its_own_state_in_place_across_collectors():
    class InPlace(Echo):
        def reset(self, seeds, where=None):
            self.t.mul_(1 if where is not None else 0)
            return super().reset(seeds, where)

    env = InPlace(2)
    assert torch.equal(
        random_collector(env).collect(5).features, random_collector(env).collect(5).features
    )


def test_batches_are_reused_and_each_is_closed_once():
    closed = []

    class Closing(Echo):
        def close(self):
            closed.append(self.num_worlds)

    worlds = VecEnvCache(source_of(Closing), CPU)
    favourite = worlds.batch(100)
    for size in range(1, 10):
        worlds.batch(size)
        assert worlds.batch(100) is favourite
    assert closed == [1, 2, 3, 4]
    worlds.close()
    assert sorted(closed) == [*range(1, 10), 100]
