from typing import get_args

import pytest
import torch

from algatross.config.goals import Objective
from algatross.environments.native.tag import SimpleTag
from algatross.environments.runners import VecEnvCache
from algatross.evaluation.objectives import measure_objective
from algatross.evaluation.rollout_spec import RolloutSpec
from algatross.evaluation.task import EvalTask
from algatross.evaluation.validation import ObjectiveSpec
from algatross.policies.stacked import CPU
from tests.support.toy_worlds import Echo, Timetable, source_of

# `early` leaves after two steps and is then paid 10; `never` does not take part.
TASK = {
    "plan": {"early": "aa..", "full": "aaaa", "never": "...."},
    "rewards": [[3, 1, 0, 10], [-2, -8, -1, -5], [0, 0, 0, 0]],
}
BY_TIME = {"sum": (14, -16), "mean": (2, -4), "last": (1, -5), "min": (1, -8), "max": (3, -1)}
BY_AGENTS = {"mean": lambda both: sum(both) / 2, "sum": sum, "min": min, "max": max}


def scores(source, objective_specs, episodes=2):
    everyone = range(len(source.spec.agents))
    task = EvalTask(RolloutSpec(everyone, {}, episodes, 0), objective_specs)
    return task.run(VecEnvCache(source, CPU))


def choices(field):
    return get_args(Objective.model_fields[field].annotation)


@pytest.mark.parametrize("time", choices("time"))
@pytest.mark.parametrize("agents", choices("agents"))
def test_an_objective_reduces_over_time_and_then_over_the_agents_that_took_part(time, agents):
    found = scores(source_of(Timetable, **TASK), [ObjectiveSpec("reward", (0, 1, 2), time, agents)])
    assert found.means.tolist() == [[BY_AGENTS[agents](BY_TIME[time])]]


def test_a_discount_counts_from_the_first_step():
    found = scores(source_of(Timetable, **TASK), [ObjectiveSpec("reward", (0,), discount=0.5)])
    assert found.means.item() == 3 + 1 / 2 + 0 / 4 + 10 / 8


def test_a_discount_needs_a_sum():
    with pytest.raises(ValueError, match="applies only to `time: sum`"):
        Objective(goal="max", time="last", discount=0.9)


def test_two_episodes_stand_for_all_only_if_they_go_alike():
    def probe(source, seed):
        seats = range(len(source.spec.agents))
        task = EvalTask(RolloutSpec(seats, {}, 50, 0), [ObjectiveSpec("reward", (0,))], None, seed)
        return task.run(VecEnvCache(source, CPU))

    same = probe(source_of(Timetable, **TASK), 1)
    assert (same.is_noisy, same.env_steps, same.episodes.tolist()) == (False, 8, [[[14]] * 50])
    # No prey is tagged in one step, but the worlds look different.
    varied = probe(source_of(SimpleTag, max_cycles=1), 1)
    assert (varied.is_noisy, varied.env_steps) == (True, 52)


def test_each_measure_reads_its_own_agents_and_nobody_gives_zero():
    objective_specs = [ObjectiveSpec("reward", (a,), "min", "max") for a in range(3)]
    assert scores(source_of(Timetable, **TASK), objective_specs).means.tolist() == [[1, -8, 0]]


def test_each_measure_reads_its_own_utility():
    source = source_of(SimpleTag, max_cycles=3)
    objective_specs = [
        ObjectiveSpec(name, (0,)) for name in ("effort", "closest_ally_distance", "effort")
    ]
    apart = [scores(source, [objective_spec]).means.item() for objective_spec in objective_specs]
    assert scores(source, objective_specs).means.tolist() == [apart]
    assert apart[0] != apart[1]


@pytest.mark.parametrize(
    ("time", "expected"), {"sum": 3, "mean": 1.5, "last": 2, "min": 1, "max": 2}.items()
)
def test_steps_after_the_end_of_an_episode_are_not_read(time, expected):
    values = torch.tensor([1, 2, torch.nan]).view(3, 1, 1)
    live = torch.tensor([[True], [True], [False]])
    present = torch.ones(3, 1, 1, dtype=torch.bool)
    assert (
        measure_objective(
            ObjectiveSpec("reward", (0,), time), {"reward": values}, present, live
        ).item()
        == expected
    )


def test_unequal_episodes_weigh_the_same_and_only_their_own_steps_are_counted():
    class Clock(Echo):
        def step(self, actions):
            return super().step(self.for_all(self.t + 1.0)[None])

    source = source_of(Clock, lengths=[2, 10], longest=40)
    found = scores(source, [ObjectiveSpec("reward", (0,), "mean")])
    assert found.episodes.tolist() == [[[1.5], [5.5]]]
    assert (found.means.item(), found.env_steps) == (3.5, 12)
