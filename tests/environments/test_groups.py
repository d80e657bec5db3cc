from dataclasses import replace

import numpy as np
import pytest
import torch
from gymnasium import spaces

from algatross.core.errors import ConfigError
from algatross.core.protocol import BatchedEnv, EnvSource, Observation, Transition
from algatross.core.spec import EnvSpec
from algatross.environments.groups import GroupedEnv, with_groups
from algatross.environments.native.tag import SimpleTag

CPU = torch.device("cpu")
SEEDS = torch.tensor([0, 1])
SPEC = EnvSpec(
    agents=["ann", "bob", "cy", "di"],
    observation_spaces=[
        spaces.Box(1, 2, (2,)),
        spaces.Box(1, 2, (1,)),
        spaces.Dict(b=spaces.Discrete(3), a=spaces.Box(1, 2, (2,))),
        spaces.Box(1, 2, (3,)),
    ],
    action_spaces=[
        spaces.Dict(aim=spaces.Box(-1, 1, (2,)), fire=spaces.Discrete(3)),
        spaces.Discrete(2),
        spaces.Tuple([spaces.MultiDiscrete([2, 4]), spaces.Box(5, 6, (1,))]),
        spaces.Box(0, 1, (2,)),
    ],
    max_steps=3,
    utilities=("reward", "info.load"),
    state_size=1,
    declared_types={"scout": ["ann", "bob"], "medic": ["cy"]},
)
PAIR = {"pair": ["cy", "ann"]}


def pad(vectors, rows):
    columns = [np.pad(vector, (0, rows - len(vector))) for vector in vectors]
    return torch.tensor(np.array(columns).T)[..., None].expand(-1, -1, 2)


class Mixed(BatchedEnv):
    """Agents of unlike spaces, each of which terminates at its own step or is cut off at 3."""

    spec = SPEC

    def __init__(self, num_worlds, device, last_steps=(9, 9, 9, 9)):
        super().__init__(num_worlds, device)
        self.last_steps = torch.tensor(last_steps)[:, None].expand(-1, 2)
        for seed, space in enumerate(SPEC.observation_spaces):
            space.seed(seed)
        self.raw = [space.sample() for space in SPEC.observation_spaces]
        self.masks = [[False, True, True], [True, False], [False, True] * 3, []]

    def observe(self):
        features = [c.encode(raw) for c, raw in zip(SPEC.observation_codecs, self.raw, strict=True)]
        alive = (self.steps < self.last_steps) & (self.steps < 3)
        mask = pad(self.masks, 6).bool()
        return Observation(pad(features, 5), alive, None, mask, torch.full((1, 2), 7.0))

    def reset(self, seeds, where=None):
        self.steps = 0
        return self.observe()

    def step(self, actions):
        self.actions = actions
        self.steps += 1
        reward = torch.tensor([1.0, 10, 100, 1000])[:, None] * (self.steps <= self.last_steps)
        return Transition(
            self.observe(),
            {"reward": reward, "info.load": -reward},
            self.last_steps == self.steps,
            (self.last_steps > 3) & (self.steps == 3),
            torch.full((2,), self.steps == 3),
        )


def source(cls=Mixed, **params):
    return EnvSource(cls(1, CPU, **params).spec, lambda n, device, _: cls(n, device, **params))


def start(groups=PAIR, **params):
    env = with_groups(source(**params), groups).make(2, CPU, False)
    return env, env.reset(SEEDS)


def idle(env):
    return torch.zeros(env.spec.action_size, len(env.spec.agents), env.num_worlds)


def test_with_no_groups_the_source_is_unchanged():
    plain = source()
    assert with_groups(plain, {}) is plain


def test_spaces_are_tuples_in_member_order():
    spec = with_groups(source(), PAIR).spec
    assert list(spec.agents) == ["pair", "bob", "di"]
    assert spec.groups == {"pair": ("cy", "ann")}
    assert spec.types == {"pair": (0,), "scout": (1,), "di": (2,)}
    for after, before in [
        (spec.observation_spaces, SPEC.observation_spaces),
        (spec.action_spaces, SPEC.action_spaces),
    ]:
        assert list(after) == [spaces.Tuple([before[2], before[0]]), before[1], before[3]]


def test_features_and_masks_are_laid_out_as_the_codecs_do():
    env, seen = start()
    raw, masks = env.inner.raw, env.inner.masks
    for a, expected in enumerate([(raw[2], raw[0]), raw[1], raw[3]]):
        codec = env.spec.observation_codecs[a]
        assert seen.features[: codec.size, a, 1].tolist() == codec.encode(expected).tolist()
    assert seen.features.shape == (env.spec.observation_size, 3, 2)
    assert seen.mask[:, 0, 1].tolist() == masks[2] + masks[0]
    assert seen.mask[:2, 1, 1].tolist() == masks[1]
    assert seen.state.eq(7).all()


def test_each_member_gets_its_part_of_a_hybrid_action():
    env, _ = start()
    ann = {"aim": np.array([-0.5, 0.25]), "fire": 2}
    cy = (np.array([1, 3]), np.array([5.5]))
    di = np.array([0.75, 0.125])
    joint = zip(env.spec.action_codecs, [(cy, ann), 1, di], strict=True)
    env.step(pad([codec.encode(action) for codec, action in joint], env.spec.action_size))
    own = zip(SPEC.action_codecs, [ann, 1, cy, di], strict=True)
    assert torch.equal(env.inner.actions, pad([c.encode(action) for c, action in own], 3))


def test_utilities_are_summed_and_the_members_own_are_kept():
    env, _ = start()
    step = env.step(idle(env))
    assert step.utilities["reward"][:, 0].tolist() == [101, 10, 1000]
    assert step.utilities["info.load"][:, 0].tolist() == [-101, -10, -1000]
    assert step.group_info("pair", world=1) == {
        "_group_rewards": [100, 1],
        "_group_info": [{"load": -100}, {"load": -1}],
    }


def test_members_vector_rewards_are_kept_as_vectors():
    env, _ = start()
    step = env.step(idle(env))
    reward = step.members.utilities["reward"]
    members = replace(step.members, utilities={"reward_0": reward, "reward_1": 2 * reward})
    rewards = replace(step, members=members).group_info("pair")["_group_rewards"]
    assert [vector.tolist() for vector in rewards] == [[100, 200], [1, 2]]


def test_a_group_outlives_a_member_and_ends_with_the_last():
    env, first = start(last_steps=(1, 1, 2, 9))
    one, two, three = (env.step(idle(env)) for _ in range(3))
    assert one.observation.alive[:, 0].tolist() == [True, False, True]
    assert one.terminated[:, 0].tolist() == [False, True, False]
    assert torch.equal(one.observation.features[:5], first.features[:5])
    assert one.observation.features[5:, 0].eq(0).all()
    assert one.observation.mask[6:, 0, 0].tolist() == [True, False, False]
    assert two.terminated[:, 0].tolist() == [True, False, False]
    assert two.utilities["reward"][0, 0] == 100
    assert not two.observation.alive[0].any()
    assert not three.terminated.any()
    assert three.truncated[:, 0].tolist() == [False, False, True]


@pytest.mark.parametrize("last_step", [1, 3])
def test_a_group_is_truncated_if_a_member_was_cut_short(last_step):
    env, first = start(last_steps=(last_step, 9, 9, 9))
    last = [env.step(idle(env)) for _ in range(3)][-1]
    assert last.truncated[0].all()
    assert not last.terminated[0].any()
    assert torch.equal(last.observation.features[:5, 0], first.features[:5, 0])


def test_grouped_tag_plays_the_same_scripted_episode():
    groups = {"pack": ["adversary_2", "adversary_0"]}
    env = with_groups(source(SimpleTag, continuous_actions=True), groups).make(2, CPU, False)
    plain = SimpleTag(2, continuous_actions=True)
    env.reset(SEEDS), plain.reset(SEEDS)
    for _ in range(25):
        step, own = env.step(env.scripted_actions()), plain.step(plain.scripted_actions())
        assert torch.equal(step.truncated[0], own.done)
    assert torch.equal(env.inner.position, plain.position)
    assert np.array_equal(env.render(1), plain.render(1))


def test_grouping_never_reads_a_value_on_the_host():
    """Meta tensors have no values, so anything that would wait for a GPU raises."""

    def meta(record):
        tensors = {name: x for name, x in vars(record).items() if torch.is_tensor(x)}
        return replace(record, **{name: x.to("meta") for name, x in tensors.items()})

    class OnMeta(Mixed):
        def observe(self):
            return meta(super().observe())

        def step(self, actions):
            step = super().step(actions)
            return replace(meta(step), utilities={"reward": step.utilities["reward"].to("meta")})

    env = GroupedEnv(OnMeta(2, "meta"), PAIR)
    env.reset(SEEDS)
    assert env.step(idle(env).to("meta")).utilities["reward"].is_meta


@pytest.mark.parametrize(
    ("groups", "message", "key"),
    [
        ({"g": ["ann", "bobb", "ed"]}, r"\['bobb', 'ed'\].*Did you mean 'bob'", ("g", 1)),
        ({"g": ["ann"], "h": ["cy", "ann"]}, "'ann' is in both 'g' and 'h'", ("h", 1)),
        ({"g": ["ann", "ann"]}, "'ann' is twice in 'g'", ("g", 1)),
        ({"bob": ["ann", "cy"]}, "'bob' is already an agent's name", ("bob",)),
        ({"g": []}, "'g' is empty", ("g",)),
    ],
)
def test_groups_that_do_not_fit_are_refused(groups, message, key):
    with pytest.raises(ConfigError, match=message) as caught:
        with_groups(source(), groups)
    assert caught.value.key == ("env", "agent_groups", *key)


def test_agents_that_take_turns_cannot_be_grouped():
    class Turns(Mixed):
        def observe(self):
            acting = torch.tensor([[True], [False], [True], [False]]).expand(4, 2)
            return replace(super().observe(), acting=acting)

    with pytest.raises(ConfigError, match="ann, bob take turns"):
        with_groups(source(Turns), {"g": ["ann", "bob"]})
