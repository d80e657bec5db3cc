from dataclasses import replace

import pytest
import torch

from algatross.core.errors import ConfigError, EnvError
from algatross.core.protocol import EnvSource, Wrapper
from algatross.environments import utilities
from algatross.environments.native.spread import SimpleSpread
from algatross.environments.utilities import register_utility, with_registered_utilities

SEEDS = torch.tensor([1, 2])
PUSH_RIGHT = torch.full((1, 3, 2), 2.0)
SPREAD = EnvSource(SimpleSpread(1).spec, lambda worlds, device, _: SimpleSpread(worlds, device))


@pytest.fixture(autouse=True)
def nothing_registered(monkeypatch):
    monkeypatch.setattr(utilities, "_registered", {})


def start(source=SPREAD):
    env = with_registered_utilities(source).make(2, torch.device("cpu"), False)
    env.reset(SEEDS)
    return env


def test_with_no_plugin_the_source_is_unchanged():
    assert with_registered_utilities(SPREAD) is SPREAD


def test_function_sees_the_step_and_the_environments_own_utilities():
    register_utility("speed_up", lambda step: step.after[0] - step.before[0])
    register_utility("twice", lambda step: 2 * step.utilities["reward"])
    register_utility("pushes", lambda step: step.actions[0] > 0)
    env = start()
    assert env.spec.utilities == (*SPREAD.spec.utilities, "speed_up", "twice", "pushes")
    assert with_registered_utilities(SPREAD).spec.utilities == env.spec.utilities
    env.step(PUSH_RIGHT)
    got = env.step(PUSH_RIGHT).utilities
    assert got["speed_up"].median() == pytest.approx(0.875 - 0.5)
    assert torch.equal(got["twice"], 2 * got["reward"])
    assert got["pushes"].dtype == torch.float32
    assert got["pushes"].eq(1).all()


def test_before_is_the_new_start_in_a_world_that_was_reset():
    register_utility("speed_before", lambda step: step.before[0])
    env = start()
    env.step(PUSH_RIGHT)
    env.reset(SEEDS, torch.tensor([True, False]))
    speed = env.step(PUSH_RIGHT).utilities["speed_before"]
    assert speed[:, 0].eq(0).all()
    assert speed[:, 1].gt(0).all()


def test_absent_agents_earn_nothing_and_show_no_action():
    class FirstIsAbsent(Wrapper):
        def reset(self, seeds, where=None):
            return self.marked(super().reset(seeds, where))

        def step(self, actions):
            result = super().step(actions)
            return replace(result, observation=self.marked(result.observation))

        def marked(self, observation):
            return replace(observation, alive=torch.tensor([[False], [True], [True]]).expand(3, 2))

    register_utility("all_actions", lambda step: step.actions[0].sum(0).expand(3, 2))
    env = start(EnvSource(SPREAD.spec, lambda *args: FirstIsAbsent(SPREAD.make(*args))))
    assert env.step(PUSH_RIGHT).utilities["all_actions"][:, 0].tolist() == [0, 4, 4]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda step: 1 / 0, "'odd' raised ZeroDivisionError"),
        (lambda step: step.after[0].T, r"'odd' returned shape \(2, 3\).* here \(3, 2\)"),
        (lambda step: 1.0, "'odd' returned <class 'float'>"),
    ],
)
def test_a_faulty_function_is_named_but_only_when_it_is_used(function, message):
    register_utility("odd", function)
    got = start().step(PUSH_RIGHT).utilities
    assert got["reward"].shape == (3, 2)
    with pytest.raises(EnvError, match=message):
        got["odd"]


def test_a_name_that_the_environment_has_is_refused():
    register_utility("effort", lambda step: step.after[0])
    with pytest.raises(ConfigError, match="'effort', which the environment has"):
        with_registered_utilities(SPREAD)


def test_two_functions_cannot_share_a_name():
    register_utility("mine", lambda step: step.after[0])
    with pytest.raises(ConfigError, match="'mine' is already registered"):
        register_utility("mine", lambda step: step.after[1])


def test_a_function_that_is_defined_again_replaces_itself():
    for value in (1.0, 2.0):

        def constant(step, value=value):
            return torch.full((3, 2), value)

        register_utility("constant", constant)
    assert start().step(PUSH_RIGHT).utilities["constant"].eq(2).all()


@pytest.mark.parametrize(("name", "function"), [("info.load", abs), ("", abs), ("load", 3)])
def test_a_bad_name_or_function_is_refused(name, function):
    with pytest.raises(ConfigError, match=r"cannot name|needs a function"):
        register_utility(name, function)
