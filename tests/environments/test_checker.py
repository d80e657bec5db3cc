from dataclasses import replace

import numpy as np
import pytest
import torch
from gymnasium import spaces
from pettingzoo import ParallelEnv

from algatross.config import registry
from algatross.config.environment import EnvConfig
from algatross.core.errors import ConfigError
from algatross.core.protocol import BatchedEnv, Observation, Transition
from algatross.core.spec import EnvSpec
from algatross.environments import utilities
from algatross.environments.checker import check_environment
from algatross.environments.randomness import uniform


class Walk(ParallelEnv):
    """A sound environment of five steps. `fault` spoils the third step of `b`, or the seeding."""

    metadata = {"name": "walk"}
    possible_agents = ["a", "b"]

    def __init__(self, fault=None):
        self.fault = fault

    def observation_space(self, agent):
        return spaces.Dict(
            at=spaces.Box(0, 1, (2,)),
            light=spaces.Box(10, 255, (1,), np.uint8),
            room=spaces.Discrete(2),
            action_mask=spaces.MultiBinary(2),
        )

    def action_space(self, agent):
        return spaces.Discrete(2)

    def observe(self):
        return {
            agent: {"at": self.rng.random(2), "light": [10], "room": 1, "action_mask": [0, 1]}
            for agent in self.agents
        }

    def reset(self, seed=None, options=None):
        self.agents, self.t = list(self.possible_agents), 0
        seed = {"unseeded": None, "constant": 0}.get(str(self.fault), seed)
        self.rng = np.random if self.fault == "global" else np.random.default_rng(seed)
        return self.observe(), {agent: {} for agent in self.agents}

    def step(self, actions):
        self.t += 1
        observations, rewards = self.observe(), {agent: np.ones(2) for agent in self.agents}
        if self.t == 3 and isinstance(self.fault, dict):
            rewards["b"] = self.fault.get("reward", rewards["b"])
            observations["b"] |= {k: x for k, x in self.fault.items() if k != "reward"}
        if self.t == 3 and self.fault == "raises":
            raise KeyError("door")
        ends = [dict.fromkeys(self.agents, flag) for flag in (False, self.t == 5)]
        if self.t == 5:
            self.agents = []
        return observations, rewards, *ends, {agent: {"load": 1} for agent in observations}


class Drift(BatchedEnv):
    """A sound native environment of five steps, for subclasses to spoil."""

    spec = EnvSpec(["a", "b"], [spaces.Box(0, 9, (2,))] * 2, [spaces.Discrete(2)] * 2, max_steps=5)

    def __init__(self, num_worlds, device):
        super().__init__(num_worlds, device)
        self.x = torch.zeros(2, 2, num_worlds)
        self.t = torch.zeros(num_worlds, dtype=torch.int64)

    def draw(self, seeds):
        return uniform(seeds, 4).view(2, 2, -1)

    def reset(self, seeds, where=None):
        where = torch.ones_like(seeds, dtype=torch.bool) if where is None else where
        self.x, self.t = self.draw(seeds).where(where, self.x), self.t * ~where
        return self.observe()

    def observe(self):
        return Observation(self.x, mask=torch.ones_like(self.x, dtype=torch.bool))

    def step(self, actions):
        self.x, self.t = self.x + actions, self.t + 1
        done = self.t >= 5
        cut = done.expand(2, -1)
        return Transition(self.observe(), {"reward": self.x[0]}, cut & False, cut, done)


def make_faulty(observe=None, step=None, **members):
    """Return a `Drift` whose results take the fields that `observe` and `step` return."""

    def changed(method, change):
        def call(self, *arguments):
            result = method(self, *arguments)
            return replace(result, **change(self, result)) if change else result

        return call

    members |= {"observe": changed(Drift.observe, observe), "step": changed(Drift.step, step)}
    return type("Spoilt", (Drift,), members)


class InPlace(Drift):
    def step(self, actions):
        self.x += actions
        return super().step(0 * actions)


class SpoilsActions(Drift):
    def step(self, actions):
        return super().step(actions.mul_(0.5))


class FailsWhenDone(Drift):
    def step(self, actions):
        assert (self.t < 5).all()
        return super().step(actions)


@pytest.fixture
def check(monkeypatch):
    def run(cls, **settings):
        monkeypatch.setitem(registry._registered["env"], "mine", cls)
        return check_environment(EnvConfig(name="mine", **settings))

    return run


def assert_only_problem(report, kind, *words):
    assert not report.ok
    assert [problem.kind for problem in report.problems] == [kind]
    text = " ".join(str(report).split())
    for word in (*words, "1 problem found"):
        assert word in text


@pytest.mark.parametrize("cls", [Walk, Drift])
def test_sound_environments_have_no_problem_and_no_note(check, cls):
    report = check(cls)
    assert (report.ok, report.notes) == (True, ())
    assert report.steps >= 5 * report.episodes >= 60


@pytest.mark.parametrize(
    ("fault", "kind", "words"),
    [
        ({"at": [0.5, 1.25]}, "bounds", ["['at'] of 'b' at step 3 is 1.25 at entry 1", "Widen"]),
        ({"light": [3]}, "bounds", ["['light'] of 'b' at step 3 is 3 ", "[10, 255]"]),
        ({"room": 2}, "bounds", ["'b'", "step 3", "['room']", "Widen"]),
        ({"at": [0.5]}, "shape", ["'b'", "step 3", "['at']", "change the space"]),
        ({"at": [0.5, np.nan]}, "nan", ["observation of 'b'", "step 3", "division by zero"]),
        ({"reward": np.array([1, np.inf])}, "nan", ["reward of 'b'", "step 3", "overflow"]),
        ({"action_mask": [0, 0]}, "mask", ["'b'", "step 3", "Always allow one"]),
        ({"reward": np.ones(3)}, "reward", ["reward of 'b'", "step 3", "length the same"]),
        ("raises", "error", ["KeyError('door')", "step 3", "test_checker.py"]),
        ("unseeded", "seed", ["same seed and actions gave another episode", "from its seed"]),
        ("global", "seed", ["reset() ignores its seed", "from its seed"]),
    ],
)
def test_mistake_in_a_python_environment_is_reported_with_its_cure(check, fault, kind, words):
    assert_only_problem(check(Walk, params={"fault": fault}), kind, *words)


def test_a_task_that_seeds_do_not_change_gets_a_note(check):
    report = check(Walk, params={"fault": "constant"})
    assert report.ok
    assert "ignores its seed" in report.notes[0]


@pytest.mark.parametrize(
    ("cls", "kind", "words"),
    [
        (make_faulty(lambda e, o: {"features": -e.x}), "bounds", ["'a' at step 0", "[0, 9]"]),
        (make_faulty(lambda e, o: {"features": e.x.mT}), "shape", ["(2, 3, 2)", "here (2, 2, 3)"]),
        (make_faulty(lambda e, o: {"features": e.x.numpy()}), "shape", ["`features` is a ndarray"]),
        (make_faulty(lambda e, o: {"features": e.x.double()}), "shape", ["torch.float64"]),
        (
            make_faulty(lambda e, o: {"features": e.x.where(e.t != 3, torch.nan)}),
            "nan",
            ["observation of 'a' at step 3 is nan"],
        ),
        (
            make_faulty(lambda e, o: {"mask": o.mask & (e.t != 2)}),
            "mask",
            ["'a' at step 2 is empty"],
        ),
        (make_faulty(lambda e, o: {"mask": None} if e.t.any() else {}), "protocol", ["or never"]),
        (make_faulty(lambda e, o: {"state": e.x[0]}), "protocol", ["state_size is 0"]),
        (
            make_faulty(lambda e, o: {"alive": ~o.mask[0], "acting": o.mask[0]}),
            "protocol",
            ["acts, but is not alive"],
        ),
        (make_faulty(step=lambda e, t: {"utilities": {}}), "protocol", ["no utility 'reward'"]),
        (make_faulty(step=lambda e, t: {"utilities": {"reward": e.x}}), "shape", ["here (2, 3)"]),
        (
            make_faulty(step=lambda e, t: {"utilities": {"reward": e.x[0] / (e.t - 4)}}),
            "nan",
            ["utility 'reward' of 'a' at step 4 is inf"],
        ),
        (
            make_faulty(step=lambda e, t: {"done": t.done.float()}),
            "shape",
            ["`done`", "torch.bool"],
        ),
        (make_faulty(step=lambda e, t: {"done": t.done & False}), "protocol", ["max_steps, 5"]),
        (
            make_faulty(step=lambda e, t: {"truncated": t.terminated}),
            "protocol",
            ["neither terminated"],
        ),
        (
            make_faulty(spec=replace(Drift.spec, max_steps=6, fixed_length=True)),
            "protocol",
            ["done at step 5, but the spec promises 6"],
        ),
        (
            make_faulty(spec=replace(Drift.spec, scripted=True)),
            "error",
            ["scripted_actions() raised"],
        ),
        (
            make_faulty(reset=lambda e, seeds, where=None: e.x),
            "protocol",
            ["reset() gave a Tensor"],
        ),
        (make_faulty(draw=lambda e, seeds: torch.rand(e.x.shape)), "seed", ["another episode"]),
        (
            make_faulty(draw=lambda e, seeds: uniform(seeds[0] + torch.arange(3), 4).view(2, 2, 3)),
            "seed",
            ["in another world of the batch"],
        ),
        (InPlace, "protocol", ["`features` tensor was changed", "clone()"]),
        (SpoilsActions, "protocol", ["changed its actions"]),
        (FailsWhenDone, "error", ["done and not yet reset", "AssertionError"]),
    ],
)
def test_breach_of_the_batched_protocol_is_reported(check, cls, kind, words):
    assert_only_problem(check(cls), kind, *words, "Cure: ")


def test_a_reset_that_ignores_where_is_reported(check):
    report = check(make_faulty(reset=lambda e, seeds, where=None: Drift.reset(e, seeds)))
    assert "`where` did not mark" in report.problems[0].message


def test_what_a_finished_world_returns_is_not_checked(check):
    assert check(make_faulty(lambda e, o: {"features": e.x.where(e.t <= 5, torch.nan)})).ok


def test_several_mistakes_are_reported_at_once(check):
    report = check(make_faulty(lambda e, o: {"features": -e.x, "mask": ~o.mask}))
    assert [problem.kind for problem in report.problems] == ["bounds", "mask"]
    assert "2 problems found" in str(report)


def test_a_plugins_utility_is_checked_too(check, monkeypatch):
    monkeypatch.setattr(utilities, "_registered", {"ratio": lambda step: step.after[0] / 0})
    assert_only_problem(check(Drift), "nan", "utility 'ratio' of 'a' at step 1")


def test_a_group_is_described_and_its_member_is_blamed(check):
    fault = {"fault": {"at": [2, 0]}}
    report = check(Walk, params=fault, agent_groups={"both": ["b", "a"]}, types={"duo": ["both"]})
    assert_only_problem(report, "bounds", "Type duo", "both = b, a", "Tuple(Dict(", "of 'b'")


def test_report_lists_agents_types_spaces_and_utilities():
    text = " ".join(str(check_environment(EnvConfig(name="simple_tag"))).split())
    for part in (
        "Type adversary agents: adversary_0, adversary_1, adversary_2",
        "Type agent agents: agent_0 observation: Box(-inf, inf, (14,), float32)",
        "action: Discrete(5)",
        "Utilities: reward, tag_score,",
        "exactly 25 steps",
        "No problems found",
    ):
        assert part in text


def test_a_bad_config_is_raised_and_not_reported():
    with pytest.raises(ConfigError, match="Did you mean 'simple_tag'"):
        check_environment(EnvConfig(name="simple_tagg"))


@pytest.mark.parametrize(
    "name",
    [
        "simple_spread",
        "inspection",
        "harvest",
        "pettingzoo/mpe2.simple_tag_v4",
        "pettingzoo/classic.tictactoe_v3",
        "momaland/moitem_gathering",
        "momaland/moconnect4",
        "vmas/balance",
    ],
)
def test_supported_environments_are_clean(name):
    if name.startswith("momaland"):
        pytest.importorskip("momaland")
    report = check_environment(EnvConfig(name=name, max_steps=10))
    assert report.problems == ()
    assert report.episodes > 0
