"""All of these share one scenario with one set of rules, as each other one is compiled anew."""

import subprocess
import sys
from importlib.util import find_spec

import pytest
import torch

from algatross.config.environment import EnvConfig
from algatross.core.errors import ConfigError
from algatross.environments.adapters import smax
from algatross.environments.catalogue import open_environment
from algatross.environments.checker import check_environment

needs_jaxmarl = pytest.mark.skipif(not find_spec("jaxmarl"), reason="the smax extra is missing")
CPU = torch.device("cpu")
EAST, WEST, STOP, ATTACK = 1, 3, 4, 5
LIMIT = 16
# An enemy that never shoots can be beaten by a few lines, and a wall still kills.
RULES = {"max_steps": LIMIT, "enemy_shoots": False}


def config(**params):
    return EnvConfig(name="smax/3m", params=RULES | params)


def charge(seen):
    """Shoot the first enemy in range. Failing that, walk east."""
    targets = seen.mask[ATTACK:]
    return torch.where(targets.any(0), ATTACK + targets.int().argmax(0), EAST)


def episodes(seeds, policy, **params):
    env = open_environment(config(**params)).make(len(seeds), CPU, False)
    seen, steps = env.reset(torch.tensor(seeds)), []
    while not (steps and steps[-1].done.all()):
        steps.append(env.step(policy(seen).expand(3, len(seeds))[None].float()))
        seen = steps[-1].observation
    return steps


def total(steps, name):
    return sum(step.utilities[name] for step in steps)


@needs_jaxmarl
@pytest.mark.system
@pytest.mark.slow
def test_a_won_battle_is_terminated_and_counted_once():
    steps = episodes(list(range(8)), charge)
    won = total(steps, "battle_won")[0] == 1
    assert won.any()
    assert total(steps, "enemies_killed")[:, won].eq(3).all()
    assert torch.allclose(total(steps, "damage_dealt")[:, won], torch.tensor(1.0))
    assert torch.allclose(
        total(steps, "reward"), total(steps, "damage_dealt") + total(steps, "battle_won")
    )
    assert sum(step.terminated for step in steps)[:, won].eq(1).all()
    assert not sum(step.truncated for step in steps)[:, won].any()


@needs_jaxmarl
@pytest.mark.slow
def test_a_unit_that_walks_into_the_wall_dies_and_the_rest_are_truncated_where_they_stand():
    steps = episodes([5], lambda seen: torch.tensor([[WEST], [STOP], [STOP]]))
    assert len(steps) == LIMIT
    (death,) = [t for t, step in enumerate(steps) if step.terminated.any()]
    assert steps[death].terminated[:, 0].tolist() == [True, False, False]
    assert steps[death].observation.alive[:, 0].tolist() == [False, True, True]
    assert steps[death].observation.mask[:, 0, 0].nonzero().tolist() == [[STOP]]
    assert total(steps, "allies_lost").eq(1).all()
    assert total(steps, "damage_taken")[0, 0] == pytest.approx(1 / 3)
    last = steps[-1]
    assert last.truncated[:, 0].tolist() == [False, True, True]
    # A new battle would have the first unit's health, which leads the state, at 1.
    assert last.observation.state[0, 0] == 0


@needs_jaxmarl
@pytest.mark.slow
def test_with_keep_dead_every_unit_ends_with_the_battle():
    steps = episodes([5], lambda seen: torch.tensor([[WEST], [STOP], [STOP]]), keep_dead=True)
    assert total(steps, "allies_lost").eq(1).all()
    assert not any(step.terminated.any() for step in steps)
    assert steps[-1].truncated.all()


@needs_jaxmarl
@pytest.mark.slow
def test_an_episode_depends_on_its_seed_alone_and_no_batch_size_compiles_again():
    seed = 2**40 + 7
    alone = episodes([seed], charge)
    crowd = episodes([*range(smax.STEP_CHUNK + 4), seed], charge)
    for own, among in zip(alone, crowd, strict=False):
        assert torch.equal(own.observation.features[..., 0], among.observation.features[..., -1])
        assert torch.equal(own.utilities["reward"][:, 0], among.utilities["reward"][:, -1])
    starts = crowd[0].observation.state
    assert not torch.equal(starts[:, 7], starts[:, -1])
    simulator = open_environment(config()).make(1, CPU, False)._simulator
    assert [call.args[0]._cache_size() for call in (simulator.reset, simulator.step)] == [1, 1]


@needs_jaxmarl
@pytest.mark.slow
def test_adapter_keeps_the_protocol():
    report = check_environment(config())
    assert report.problems == ()
    assert (report.spec.types, report.spec.state_size) == ({"ally": (0, 1, 2)}, 72)


@needs_jaxmarl
@pytest.mark.slow
def test_picture_has_allies_on_the_left_and_enemies_on_the_right():
    env = open_environment(config()).make(1, CPU, True)
    env.reset(torch.tensor([0]))
    picture = env.render().astype(int)
    blueness = picture[..., 2] - picture[..., 0]
    assert blueness[:, :240].max() > 100 > -100 > blueness[:, 240:].min()


@needs_jaxmarl
@pytest.mark.system
@pytest.mark.slow
def test_opening_prints_nothing_compiles_no_step_and_leaves_the_streams_alone():
    script = (
        "import io, sys, torch\n"
        "from algatross.config.environment import EnvConfig\n"
        "from algatross.environments.adapters.smax import open_source\n"
        "sys.stdout = sys.stderr = own = io.StringIO()\n"
        "battles = open_source(EnvConfig(name='smax/2s3z')).make(1, 'cpu', False)\n"
        "assert sys.stdout is sys.stderr is own and not own.getvalue()\n"
        "assert battles._simulator.step.args[0]._cache_size() == 0\n"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    assert result.stdout == b""


@needs_jaxmarl
def test_unknown_scenario_is_refused():
    with pytest.raises(ConfigError, match="Did you mean '5m_vs_6m'"):
        open_environment(EnvConfig(name="smax/5m_v_6m"))


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"max_step": 5}, "Did you mean 'max_steps'"),
        ({"attack_mode": "nearest"}, "closest, random"),
        ({"unit_type_health": [45]}, "at least 6"),
    ],
)
def test_bad_parameter_is_refused(params, message):
    with pytest.raises(ConfigError, match=message) as caught:
        open_environment(config(**params))
    assert caught.value.key == ("env", "params", *params)


def test_missing_extra_names_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "jaxmarl.environments.smax", None)
    with pytest.raises(ConfigError, match=r'pip install "jaxmarl<0.3,>=0.2"'):
        open_environment(config())
