"""Scores scripted and random teams on each habitat scenario, and times the scoring of networks.

    python scripts/benchmarks/habitat.py

Every team has 7 rovers, 7 excavators and 6 drones, of 12 possible agents of each type.
"""

import time
from dataclasses import replace

import numpy as np
import torch
from marks import print_table

from algatross.config.environment import EnvConfig
from algatross.config.learning import PolicyConfig
from algatross.environments.catalogue import open_environment
from algatross.environments.native.habitat_layouts import SCENARIOS
from algatross.environments.runners import RolloutCollector, VecEnvCache
from algatross.evaluation.rollout_spec import RolloutSpec
from algatross.evaluation.task import EvalTask
from algatross.evaluation.validation import ObjectiveSpec
from algatross.policies.mixture import Opponent
from algatross.policies.stacked import stacked_policy
from algatross.policies.teams import PolicyPool, PolicySpec, Teams

AGENTS = tuple(range(36))
PRESENT = np.concatenate([np.arange(12) < count for count in (7, 7, 6)])
ROLLOUT = RolloutSpec(AGENTS, {}, 256, 1000, absent=np.flatnonzero(~PRESENT).tolist())
UTILITIES = ("share_counted", "coarse", "fine")


def open_scenario(name: str) -> VecEnvCache:
    config = EnvConfig(name="habitat", params={"scenario": name})
    return VecEnvCache(open_environment(config), torch.device("cpu"))


def score(envs: VecEnvCache, player: Opponent) -> list[str]:
    spec = replace(ROLLOUT, seats=(), opponents=dict.fromkeys(AGENTS, player))
    controllers, chosen = spec.make_opponents(envs, 1), spec.choose_agents(envs, 1)
    collector = RolloutCollector(envs.batch(256), controllers, spec.seed, UTILITIES, None, chosen)
    return [f"{x:.3f}" for x in collector.run_episodes()[0].utilities[:, :, 0].sum(0).mean(1)]


def measure_rate(envs: VecEnvCache) -> float:
    """Return the best of three rates, in world steps a second, for 16 teams and 64 episodes."""
    spaces = zip(envs.spec.observation_spaces, envs.spec.action_spaces, strict=True)
    policies = [PolicySpec.of(*pair, PolicyConfig()) for pair in spaces]
    members = [stacked_policy(x).new_genome(a).numpy()[None] for a, x in enumerate(policies)]
    teams = replace(Teams.of(members, AGENTS), present=PRESENT[None])[[0] * 16]
    objectives = [ObjectiveSpec(name, AGENTS) for name in UTILITIES[1:]]
    task, rates = (
        EvalTask(replace(ROLLOUT, episodes=64), objectives, PolicyPool(teams, [], policies)),
        [],
    )
    for _ in range(3):
        started = time.process_time()
        rates.append(task.run(envs).env_steps / (time.process_time() - started))
    return max(rates)


def main() -> None:
    torch.set_num_threads(1)
    rows = []
    for name in SCENARIOS:
        envs = open_scenario(name)
        rate = f"{round(measure_rate(envs), -3):,.0f}"
        rows.append([f"`{name}`", *score(envs, "scripted"), score(envs, "random")[0], rate])
    print_table(
        ["Scenario", "Scripted: share", "`coarse`", "`fine`", "Random: share", "Steps a second"],
        rows,
    )


if __name__ == "__main__":
    main()
