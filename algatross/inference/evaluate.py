"""Scores saved teams on episodes that training never saw."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from algatross.config.environment import EnvConfig
from algatross.config.goals import EQUILIBRIUM, Reference, Selector
from algatross.core.errors import InputError
from algatross.core.seeding import derive
from algatross.core.spec import EnvSpec
from algatross.evaluation import validation
from algatross.evaluation.rollout_spec import RolloutSpec
from algatross.evaluation.task import EvalResult, EvalTask, fill_in_means
from algatross.inference.loaded_run import LoadedRun
from algatross.policies.front import Front
from algatross.runs.folder import RunFolder
from algatross.runs.fronts import select_fronts
from algatross.runs.trust import allow_networks

# The work is split into the same tasks wherever it runs, so the scores do not depend on where.
_EPISODES_PER_TASK, _TEAMS_PER_TASK = 128, 8
_CONFIDENCE = 0.95


@dataclass(frozen=True)
class Score:
    """One team's result in an evaluation. `algatross evaluate --json` prints these fields."""

    mainland: str
    epoch: int
    team: int | str
    """Its id, or `equilibrium`."""
    episodes: int
    objectives: dict[str, float]
    """The mean of each objective over the episodes."""
    standard_errors: dict[str, float | None]
    intervals: dict[str, tuple[float, float] | None]
    """Student's 95% confidence interval of each mean, or None after a single episode."""
    against: dict[str, Any] | None
    """In cross-play, this names the other run, its mainland and team, and the agents it plays."""
    constraints: dict[str, float] = field(default_factory=dict)
    """The mean of what each constraint measures."""
    feasible: bool = True
    """Whether all of those means are within their bounds."""


@dataclass(frozen=True)
class _Pairing:
    """A mainland's selected teams, with the tasks that score them against one set of opponents."""

    mainland: str
    front: Front
    against: dict[str, Any] | None
    tasks: list[list[EvalTask]]
    """The tasks form a grid: a row for each block of teams, a column for each block of episodes."""


class Evaluation:
    """An evaluation of saved teams, as `algatross evaluate` runs it.

    The constructor checks the request and plans the tasks. No episode is played until `scores` is
    called.

    Args:
        loaded_run: The checkpoint and its environment.
        selector: Which mainlands and teams to score.
        episodes: How many episodes each team plays.
        opponents: Who plays an agent or an agent type, in place of the run's `eval_opponents`.
        seed: Another value gives other episodes.
        rival: For cross-play, the other run. Every team meets each selected team of that run.
    """

    def __init__(
        self,
        loaded_run: LoadedRun,
        selector: Selector,
        episodes: int,
        opponents: Mapping[str, Reference],
        seed: int = 0,
        rival: Reference | None = None,
    ) -> None:
        self._loaded_run, self._episodes, self._seed = loaded_run, episodes, seed
        self._pairings: list[_Pairing] = []
        self._is_default = not (opponents or rival)
        loaded = {
            name: each if each.policy or each.parts != [each] else loaded_run.load_opponent(each)
            for name, each in opponents.items()
        }
        rivals, unused = self._load_rivals(rival) if rival else {}, set(opponents)
        fronts = select_fronts(loaded_run.checkpoint, selector)
        specs = {name: loaded_run.open_worlds(name).spec for name in fronts}
        # An opponent may be for the task of only some of the mainlands.
        strangers = {
            k for k in loaded if not any(validation.has_agents(x, k) for x in specs.values())
        }
        for (name, front), spec in zip(fronts.items(), specs.values(), strict=True):
            loaded_run.check_trust(front)
            for against, rival_seats in (
                _pair_with_rivals(front, rivals, rival) if rival else [(None, {})]
            ):
                own = {
                    k: x
                    for k, x in loaded.items()
                    if validation.has_agents(spec, k) or k in strangers
                }
                rollout_spec, scored = loaded_run.make_rollout_spec(
                    front, name, {**rival_seats, **own}, 1, 0
                )
                self._pairings.append(
                    _Pairing(name, scored, against, self._make_tasks(spec, rollout_spec, scored))
                )
                unused -= {
                    opponent
                    for opponent in own
                    if {*validation.find_agents(spec, opponent, ())} - {*rollout_spec.seats}
                }
        if not self._pairings:
            raise InputError(
                "--cross-play: the two runs train one and the same agent, so they cannot meet. "
                "Evaluate each by itself."
            )
        if unused:
            raise InputError(
                f"opponent {min(unused)}: that is the whole team to be scored. Name another."
            )

    @property
    def notes(self) -> list[str]:
        """Messages that say why these scores will differ from those of `front.csv`."""
        against = {x.mainland: x.front.against for x in self._pairings if x.front.against}
        return [
            f"The front.csv of '{name}' was scored against the hall of fame of "
            f"{', '.join(map(repr, rivals))}. These scores are against random play. Name other "
            "opponents with --opponent."
            for name, rivals in against.items()
            if self._is_default
        ]

    def scores(
        self, run: Callable[[EnvConfig, list[EvalTask]], list[EvalResult]] | None = None
    ) -> list[Score]:
        """Play all episodes, and return a score for each team and each rival that it met.

        By default the tasks run in this process. Pass `run` to execute them elsewhere; it must
        return their results in the same order.
        """
        loaded_run, played, scores = self._loaded_run, [], []
        for name, pairings in groupby(self._pairings, lambda each: each.mainland):
            tasks = [task for pairing in pairings for row in pairing.tasks for task in row]
            worlds = loaded_run.open_worlds(name)
            played += (
                run(loaded_run.get_env(name), tasks) if run else [x.run(worlds) for x in tasks]
            )
        results = iter(played)
        for pairing in self._pairings:
            rows = [
                np.concatenate([next(results).measured for _ in row], 1) for row in pairing.tasks
            ]
            for team, episodes in zip(
                _list_teams(pairing.front), np.concatenate(rows), strict=True
            ):
                scores.append(self._score(pairing, team, episodes))
        return scores

    def _load_rivals(self, rival: Reference) -> dict[str, Front]:
        run = RunFolder(str(rival.run), self._loaded_run.config.log_dir)
        fronts = select_fronts(run.checkpoint(rival.epoch), rival)
        for front in fronts.values():
            allow_networks(run, front, self._loaded_run.trust)
        return fronts

    def _make_tasks(
        self, env_spec: EnvSpec, rollout_spec: RolloutSpec, front: Front
    ) -> list[list[EvalTask]]:
        loaded_run, total = self._loaded_run, self._episodes
        objectives = [
            spec
            for measures in (front.objectives, front.constraints)
            for spec in validation.resolve_objectives(env_spec, measures, rollout_spec.seats, ())
        ]
        blocks = [
            (
                min(_EPISODES_PER_TASK, total - start),
                derive(loaded_run.config.seed, "evaluate", self._seed, start),
            )
            for start in range(0, total, _EPISODES_PER_TASK)
        ]
        pools = [
            front.only(slice(start, start + _TEAMS_PER_TASK)).population
            for start in range(0, len(_list_teams(front)), _TEAMS_PER_TASK)
        ]
        return [
            [
                EvalTask(replace(rollout_spec, episodes=n, seed=seed), objectives, pool)
                for n, seed in blocks
            ]
            for pool in pools
        ]

    def _score(self, pairing: _Pairing, team: int | str, episodes: NDArray[np.float64]) -> Score:
        """Summarise one team's scores, given as (episodes, objectives and then constraints)."""
        counts, episodes = (~np.isnan(episodes)).sum(0), fill_in_means(episodes)
        measured = pairing.front.only([0]).scored(episodes.mean(0, keepdims=True))
        constraints = {name: float(measured.columns[name][0]) for name in measured.constraints}
        episodes = episodes[:, : len(measured.objectives)]
        names, count, means = list(pairing.front.objectives), len(episodes), episodes.mean(0)
        errors: list[Any] = [None] * len(names)
        intervals: list[Any] = [None] * len(names)
        for m in np.flatnonzero(counts[: len(names)] > 1):
            # Only the episodes that have a value count. The others lie on the mean.
            n = counts[m]
            errors[m] = float(episodes[:, m].std(ddof=count - n + 1) / np.sqrt(n))
            half_width = float(stdtrit(n - 1, (1 + _CONFIDENCE) / 2)) * errors[m]
            intervals[m] = (float(means[m] - half_width), float(means[m] + half_width))
        objectives, *rest = (
            dict(zip(names, x, strict=True)) for x in (means.tolist(), errors, intervals)
        )
        epoch = self._loaded_run.checkpoint.epoch
        return Score(
            pairing.mainland,
            epoch,
            team,
            count,
            objectives,
            rest[0],
            rest[1],
            pairing.against,
            constraints,
            not measured.violations.any(),
        )


def _list_teams(front: Front) -> list[int | str]:
    return front.teams.ids.tolist() if front.chances is None else [EQUILIBRIUM]


def _pair_with_rivals(
    front: Front, rivals: Mapping[str, Front], rival: Reference
) -> Iterator[tuple[dict[str, Any], dict[str, Front]]]:
    """Yield each rival team's description, and a mapping from the agents it plays to that team.

    A rival plays the agents that `front` leaves free. If the other run has trained none of those,
    the two runs share one team, and the rival plays every second agent of it.
    """
    team_agents = [slot.agent for slot in front.slots]
    seats = {name: [slot.agent for slot in other.slots] for name, other in rivals.items()}
    places = {name: [a for a in agents if a not in team_agents] for name, agents in seats.items()}
    if not any(places.values()):
        places = {
            name: [a for a in agents if a in team_agents[1::2]] for name, agents in seats.items()
        }
    for name, agents in places.items():
        for row, team in enumerate(_list_teams(rivals[name]) if agents else ()):
            against = {"run": rival.run, "mainland": name, "team": team, "agents": agents}
            players = rivals[name] if team == EQUILIBRIUM else rivals[name].only([row])
            yield against, dict.fromkeys(agents, players)
