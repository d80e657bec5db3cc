"""Gymnasium tasks with several agents, multi-agent MuJoCo and wrappers, against their packages."""

import ctypes.util
import importlib.util
import os

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces

import algatross
from algatross.config.loader import read_tree, to_config
from algatross.core.errors import ConfigError, InputError
from algatross.environments.catalogue import needs_trust
from algatross.inference.loaded_run import LoadedRun
from algatross.runs.folder import RunFolder
from tests.support.commands import launch
from tests.support.playing import CPU, assert_same_rollout, opened, random_rollout, started

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")
ODD = "tests.support.odd_envs"
FORAGING = "Foraging-5x5-2p-1f-v3"
needs_supersuit = pytest.mark.skipif(
    not importlib.util.find_spec("supersuit"), reason="SuperSuit has no wheel for this machine"
)


@pytest.mark.parametrize(
    ("task", "params", "seed", "terminates"),
    [
        (f"lbforaging:{FORAGING}", {}, 3, True),
        ("lbforaging:Foraging-8x8-2p-2f-coop-v3", {}, 3, False),
        ("rware:rware-tiny-2ag-v2", {"max_steps": 20}, 3, False),
    ],
)
def test_each_entry_of_a_tuple_is_an_agent(task, params, seed, terminates):
    name = f"gymnasium/{task.partition(':')[2]}"
    source, original = opened(name, params), gymnasium.make(task, **params).unwrapped
    assert (source.spec.agents, source.notes) == (("agent_0", "agent_1"), ())
    assert not needs_trust(name)
    (env, seen), (observations, _) = started(source, [seed]), original.reset(seed=seed)
    generator, done, steps = np.random.default_rng(0), False, 0
    while not done:
        np.testing.assert_array_equal(seen.features[..., 0].T, observations)
        actions = generator.integers(original.action_space[0].n, size=2)
        result = env.step(torch.tensor(actions).float()[None, :, None])
        observations, rewards, done, *_ = original.step(tuple(actions))
        np.testing.assert_allclose(result.utilities["reward"][:, 0], rewards, rtol=1e-6)
        seen, steps = result.observation, steps + 1
        assert result.done.item() == done
    # The packages call their time limits terminations.
    assert (result.terminated.all(), result.truncated.all()) == (terminates, not terminates)
    assert terminates or steps == source.spec.max_steps


@pytest.mark.parametrize(("task", "shape"), [(FORAGING, (5, 5)), ("rware-tiny-2ag", (11, 10))])
def test_the_grid_tasks_are_drawn_with_no_display(task, shape):
    env = opened(f"gymnasium/{task}", max_steps=5).make(1, CPU, True)
    pictures = [env.reset(torch.tensor([seed])) and env.render() for seed in (0, 1)]
    assert pictures[0].shape == (48 * shape[0], 48 * shape[1], 3)
    assert (pictures[0] != pictures[1]).any()


def test_agents_may_share_an_observation_and_end_one_by_one():
    source = opened(f"{ODD}:Pair", {"one_leaves": True})
    assert list(source.spec.action_spaces) == [spaces.Discrete(2), spaces.Discrete(3)]
    rollout = random_rollout(source, 3)
    assert rollout.acting[..., 0].tolist() == [[True, True], [False, True], [False, True]]
    assert rollout.utilities[:, 0, 1].equal(rollout.actions[:, 0, 1])
    assert rollout.utilities[:, 1, 1, 0].tolist() == [1, 2, 3]
    assert opened(f"{ODD}:Pair", {"pooled": True}).spec.agents == ("agent_0",)


@pytest.mark.parametrize("pooled", [False, True])
def test_a_mask_in_a_shared_info_is_obeyed_from_the_first_step(pooled):
    source = opened(f"{ODD}:MaskedPair", {"pooled": pooled})
    actions = random_rollout(source, 6).actions.flatten(1)
    assert actions.unique(dim=0).tolist() == [[1, 2]]


def test_a_users_own_id_needs_no_package_though_it_is_named_like_a_known_one(monkeypatch):
    spec = gymnasium.envs.registration.EnvSpec("MiniGrid-Mine-v0", f"{ODD}:Pair")
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    assert len(opened("gymnasium/minigrid-mine").spec.agents) == 2


def test_mamujoco_is_played_as_gymnasium_robotics_plays_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = opened("mamujoco/HalfCheetah-2x3", max_steps=4)
    env, seen = started(source, [7])
    assert list(tmp_path.iterdir()) == []  # MuJoCo would log its warnings there.

    from gymnasium_robotics import mamujoco_v1

    original = mamujoco_v1.parallel_env("HalfCheetah", "2x3")
    original.reset(seed=7)
    actions = torch.linspace(-1, 1, 6).view(3, 2, 1)
    result = env.step(actions)
    by_agent = {agent: actions[:, a, 0].numpy() for a, agent in enumerate(original.agents)}
    observations, rewards, *_ = original.step(by_agent)
    seen = result.observation
    np.testing.assert_allclose(seen.features[..., 0].T, list(observations.values()), rtol=1e-6)
    np.testing.assert_allclose(seen.state[:, 0], original.state(), rtol=1e-6)
    assert result.utilities["reward"][0].item() == pytest.approx(rewards["agent_0"])


@pytest.mark.parametrize(
    ("name", "missing", "message"),
    [
        ("gymnasium/Foraging-8x8-2p-2f-coop-v2", "", "Did you mean 'Foraging-8x8-2p-2f-coop-v3'"),
        ("gymnasium/rware:rware-tinny-2ag-v2", "", "Did you mean 'rware-tiny-2ag-v2'"),
        ("mamujoco/HalfCheetah-3x2", "", "Did you mean 'HalfCheetah-"),
        ("gymnasium/rware-huge-2ag-v2", "rware", "Run: pip install rware"),
        (f"gymnasium/lbforaging:{FORAGING}", "lbforaging", "Run: pip install lbforaging"),
        ("mamujoco/Ant-4x2", "gymnasium_robotics", "Run: pip install gymnasium-robotics"),
    ],
)
def test_a_wrong_id_gets_the_nearest_name_or_the_package(name, missing, message, monkeypatch):
    find = importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda x: None if x == missing else find(x))
    with pytest.raises(ConfigError, match=message):
        opened(name)


def wrapper(name, **params):
    return {"name": name, "params": params}


@pytest.mark.parametrize(
    ("name", "wrappers", "size", "rewards"),
    [
        ("gymnasium/CartPole-v1", [wrapper("FrameStackObservation", stack_size=3)], 12, [1]),
        (
            "gymnasium/CartPole-v1",
            [wrapper("gymnasium.wrappers:ClipReward", max_reward=0.5)],
            4,
            [0.5],
        ),
        ("mo_gymnasium/deep-sea-treasure-v0", [wrapper("LinearReward", weight=[0, 2])], 2, [-2]),
        (f"{ODD}:Vector", [wrapper(f"{ODD}:Doubled", factor=3)], 2, [3, 9]),
        (
            f"{ODD}:BareInfo",
            [f"{ODD}:Doubled", wrapper("ClipRewardParallelV1", max_reward=1.5)],
            2,
            [1.5],
        ),
        (
            f"{ODD}:BareInfo",
            [wrapper("ClipRewardParallelV1", max_reward=1.5), f"{ODD}:Doubled"],
            2,
            [2],
        ),
        pytest.param(
            "pettingzoo/simple_spread",
            [
                wrapper("frame_stack_v1", stack_size=2),
                wrapper("supersuit:clip_reward_v0", lower_bound=0, upper_bound=0),
            ],
            36,
            [0],
            marks=needs_supersuit,
        ),
    ],
)
def test_wrappers_of_each_library_apply_in_order(name, wrappers, size, rewards):
    source = opened(name, wrappers=wrappers)
    paid = random_rollout(source, 1).utilities[0, :, 0, 0].tolist()
    assert source.spec.observation_size == size
    assert [
        x for x, key in zip(paid, source.spec.utilities, strict=True) if "." not in key
    ] == rewards


def test_momalands_central_agent_is_one_agent():
    source = opened("momaland/moitem_gathering", wrappers="CentraliseAgent")
    assert source.spec.agents == ("agent_0",)
    assert random_rollout(source, 2).utilities.shape[1] == 3


def test_worker_processes_wrap_and_divide_a_task_alike():
    wrappers = [wrapper("TimeLimit", max_episode_steps=4)]
    alone, shared = (opened(f"gymnasium/{FORAGING}", wrappers=wrappers, workers=n) for n in (1, 2))
    rollout = random_rollout(alone, 6, worlds=4)
    assert rollout.done[3].any()
    assert_same_rollout(rollout, random_rollout(shared, 6, worlds=4))


@pytest.mark.parametrize(
    ("name", "given", "message", "key"),
    [
        ("gymnasium/CartPole-v1", "TimeLimt", "Did you mean 'TimeLimit'", (0, "name")),
        ("gymnasium/CartPole-v1", "TimeLimit", "'max_episode_steps' is required", (0, "params")),
        (
            "gymnasium/CartPole-v1",
            wrapper("ClipReward", most=1),
            "unknown parameter",
            (0, "params", "most"),
        ),
        ("gymnasium/CartPole-v1", "ClipAction", "making 'ClipAction' raised", (0,)),
        ("gymnasium/CartPole-v1", "os:system", "is not a wrapper", (0, "name")),
        (
            "Clock",
            "ClipAction",
            "wraps Gymnasium environments, and this is a parallel",
            (0, "name"),
        ),
        ("simple_spread", "ClipAction", "has no use for it", ()),
        ("vmas/balance", "ClipAction", "has no use for it", ()),
    ],
)
def test_a_wrapper_that_cannot_be_used_is_refused_with_its_cause(name, given, message, key):
    with pytest.raises(ConfigError, match=message) as refused:
        opened(name, wrappers=[given])
    assert refused.value.key == ("env", "wrappers", *key)


def test_a_users_wrapper_in_a_run_folder_needs_trust(tmp_path):
    env = {"name": "pettingzoo/simple_spread", "wrappers": [f"{ODD}:Doubled"], "workers": 1}
    config = {"algorithm": "ippo", "env": env, "epochs": 0, "front": {"episodes": 1}}
    run = algatross.train(config | {"ray": {"address": "inline"}, "log_dir": str(tmp_path)})
    with pytest.raises(InputError, match="odd_envs:Doubled"):
        LoadedRun.from_folder(RunFolder(run), None, False)
    with pytest.raises(InputError, match="odd_envs:Doubled"):
        algatross.train({"checkpoint_folder": str(run), "epochs": 1})


def test_wrappers_change_a_configs_hash_only_when_there_are_some():
    plain, wrapped = (
        to_config(read_tree({"env": {"name": "x"} | more})).dump_for_hash()["env"]
        for more in ({}, {"wrappers": "ClipAction"})
    )
    assert wrapped.keys() - plain.keys() == {"wrappers"}


@pytest.mark.system
@pytest.mark.skipif(not ctypes.util.find_library("EGL"), reason="MuJoCo needs OpenGL to draw")
def test_mamujoco_is_drawn_with_no_display():
    script = (
        "import torch; from tests.support.playing import CPU, opened\n"
        "env = opened('mamujoco/Swimmer-2x1', max_steps=2).make(1, CPU, True)\n"
        "env.reset(torch.tensor([0])); print(env.render().shape, env.render().std() > 1)"
    )
    plain = {key: x for key, x in os.environ.items() if "DISPLAY" not in key and key != "MUJOCO_GL"}
    output, errors = launch("-c", script, env=plain).communicate(timeout=100)
    assert output.strip() == "(480, 480, 3) True", errors
