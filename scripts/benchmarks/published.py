"""Trains the field's benchmarks, and scores each team in the task's own package.

    python scripts/benchmarks/published.py                       # every config, three seeds each
    python scripts/benchmarks/published.py foraging/qmix         # some of them
    python scripts/benchmarks/published.py --runs experiments/a  # only score these run folders

Scoring uses nothing of Algatross but `load_team` and `Team.act`, so it also checks the adapters. A
team plays greedily, as it is at the end of its run, on seeds that training has not used.
"""

import argparse
import json
import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import yaml

import algatross

CONFIGS = (
    *("foraging/qmix", "foraging/mappo", "foraging/small_qmix", "foraging/small_vdn"),
    *("mamujoco/halfcheetah_happo", "smax/3m_qmix", "smax/3m_mappo", "rware/ippo"),
    "pictures/pistonball",
)
SEEDS = (1000, 1001, 1002)
FIRST_EPISODE = 10**6


def play_gymnasium(team: algatross.Team | None, env: dict[str, Any]) -> Iterator[float]:
    """Yield the sum of all agents' rewards in each episode of foraging or of the warehouse."""
    task = env["name"].partition("/")[2]
    module, episodes = ("rware", 50) if task.startswith("rware") else ("lbforaging", 1000)
    game = gymnasium.make(f"{module}:{task}", disable_env_checker=True, **env["params"])
    game.action_space.seed(0)
    for episode in range(episodes):
        observations, _ = game.reset(seed=FIRST_EPISODE + episode)
        total, is_over = 0.0, False
        while not is_over:
            actions = game.action_space.sample()
            if team:
                actions = list(team.act(dict(zip(team.agents, observations, strict=True))).values())
            observations, rewards, is_over, *_ = game.step(actions)
            total += sum(rewards)
        yield total


def play_parallel(team: algatross.Team | None, game: Any, episodes: int) -> Iterator[float]:
    """Yield the agents' mean return in each episode of a PettingZoo parallel environment."""
    for number, agent in enumerate(game.possible_agents):
        game.action_space(agent).seed(number)
    for episode in range(episodes):
        (observations, _), total = game.reset(seed=FIRST_EPISODE + episode), 0.0
        while game.agents:
            at_random = {agent: game.action_space(agent).sample() for agent in game.agents}
            observations, rewards, *_ = game.step(team.act(observations) if team else at_random)
            total += statistics.fmean(rewards.values())
        yield total


def play_mamujoco(team: algatross.Team | None, env: dict[str, Any]) -> Iterator[float]:
    from gymnasium_robotics import mamujoco_v1

    robot, division = env["name"].partition("/")[2].split("-")
    return play_parallel(team, mamujoco_v1.parallel_env(robot, division, **env["params"]), 20)


def play_pistonball(team: algatross.Team | None, env: dict[str, Any]) -> Iterator[float]:
    import supersuit
    from pettingzoo.butterfly import pistonball_v6

    game = pistonball_v6.parallel_env(**env["params"])
    for wrapper in env["wrappers"]:
        game = getattr(supersuit, wrapper["name"])(game, **wrapper["params"])
    return play_parallel(team, game, 50)


def play_smax(team: algatross.Team | None, env: dict[str, Any]) -> Iterator[float]:
    """Yield 1 for each battle that is won. One in which both sides are wiped out is not."""
    import jax
    from jaxmarl.environments.smax import HeuristicEnemySMAX, map_name_to_scenario

    scenario = map_name_to_scenario(env["name"].partition("/")[2])
    game, generator = HeuristicEnemySMAX(scenario=scenario), np.random.default_rng(0)
    for episode in range(1000):
        keys = iter(jax.random.split(jax.random.PRNGKey(FIRST_EPISODE + episode), 128))
        (observations, state), is_over = game.reset(next(keys)), False
        if team:
            team.reset()
        while not is_over:
            seen, masks = jax.device_get((observations, game.get_avail_actions(state)))
            actions = {x: int(generator.choice(np.flatnonzero(masks[x]))) for x in game.agents}
            if team:
                given = {x: {"observation": seen[x], "action_mask": masks[x]} for x in game.agents}
                actions = team.act(given)
            observations, state, _, dones, _ = game.step_env(next(keys), state, actions)
            is_over = bool(dones["__all__"])
        alive = np.asarray(state.state.unit_alive)
        yield float(alive[: game.num_allies].any() and not alive[game.num_allies :].any())


def score(run: Path, at_random: bool = False) -> float:
    """Return the mean score of a run's team, or of random play in its task."""
    env = yaml.safe_load((run / "config.yml").read_text("utf-8"))["env"]
    players = {"gymnasium": play_gymnasium, "mamujoco": play_mamujoco, "smax": play_smax}
    play = players.get(env["name"].partition("/")[0], play_pistonball)
    return statistics.fmean(play(None if at_random else algatross.load_team(run), env))


def report(name: str, runs: list[Path]) -> None:
    """Print the score of each run of one config, with their mean, steps and time."""
    lasts = [json.loads((run / "metrics.jsonl").read_text().splitlines()[-1]) for run in runs]
    scores = [score(run) for run in runs]
    print(
        f"{name}: {statistics.fmean(scores):.4g} ({', '.join(f'{x:.4g}' for x in scores)}), "
        f"random {score(runs[0], at_random=True):.3g}, "
        f"{max(last['env_steps'] for last in lasts):,} steps, "
        f"{statistics.fmean(last['seconds'] for last in lasts) / 60:.1f} minutes a run",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("configs", nargs="*", default=CONFIGS, help="names under config/")
    parser.add_argument("--runs", nargs="+", type=Path, help="finished runs of one config")
    arguments = parser.parse_args()
    if arguments.runs:
        report(arguments.runs[0].name, arguments.runs)
        return
    folder = Path(__file__).parents[2] / "config"
    for name in arguments.configs:
        on_one_core = ["ray.address=inline", "env.workers=1", "plot_interval_epochs=0"]
        runs = [algatross.train(folder / f"{name}.yml", [*on_one_core, f"seed={x}"]) for x in SEEDS]
        report(name, runs)


if __name__ == "__main__":
    main()
