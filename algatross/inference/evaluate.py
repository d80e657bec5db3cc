"""Scores saved teams on episodes that training never saw."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from algatross.config.goals import Reference, Selector
from algatross.core.errors import InputError
from algatross.core.seeding import derive
from algatross.evaluation import validation
from algatross.evaluation.rollout_spec import RolloutSpec
from algatross.evaluation.task import EvalResult, EvalTask
from algatross.inference.loaded_run import LoadedRun
from algatross.policies.front import Front
from algatross.runs.folder import RunFolder
from algatross.runs.fronts import select_fronts
from algatross.runs.trust import allow_networks

# The work is cut in the same way wherever it runs, so the numbers are the same.
_EPISODES, _TEAMS = 128, 8
_CONFIDENCE = 0.95


@dataclass(frozen=True)
class Score:
    mainland: str
    epoch: int
    team: int
    episodes: int
    objectives: dict[str, float]
    standard_errors: dict[str, float | None]
    intervals: dict[str, tuple[float, float] | None]
    """Student's 95% interval of each mean. One episode gives none."""
    against: dict[str, Any] | None
    """In cross-play: the other run, its mainland and team, and the agents that it plays."""


@dataclass(frozen=True)
class _Pairing:
    mainland: str
    front: Front
    against: dict[str, Any] | None
    tasks: list[list[EvalTask]]
    """By teams, then by episodes."""


class Evaluation:
    """Making one checks all that was asked for. `scores` plays it."""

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
        sides = {name: x if x.policy else loaded_run.visitors(x) for name, x in opponents.items()}
        rivals, unseated = self._rivals(rival) if rival else {}, set(opponents)
        for name, front in select_fronts(loaded_run.checkpoint, selector).items():
            loaded_run.vet(front)
            for against, seated in _crossings(front, rivals, rival) if rival else [(None, {})]:
                rollout_spec, own = loaded_run.make_rollout_spec(
                    front, name, {**seated, **sides}, 1, 0
                )
                self._pairings.append(
                    _Pairing(name, own, against, self._make_tasks(rollout_spec, own))
                )
                unseated -= {
                    each
                    for each in opponents
                    if validation.find_agents(loaded_run.spec, each, ())
                    & rollout_spec.opponents.keys()
                }
        if not self._pairings:
            raise InputError(
                "--cross-play: the two runs train one and the same agent, so they cannot meet. "
                "Evaluate each by itself."
            )
        if unseated:
            raise InputError(
                f"opponent {min(unseated)}: that is the whole team to be scored. Name another."
            )

    def scores(
        self, run: Callable[[list[EvalTask]], list[EvalResult]] | None = None
    ) -> list[Score]:
        """Play all episodes. `run` may have the tasks run elsewhere than in this process."""
        tasks = [task for each in self._pairings for row in each.tasks for task in row]
        results = iter(run(tasks) if run else (task.run(self._loaded_run.worlds) for task in tasks))
        scores = []
        for each in self._pairings:
            rows = [np.concatenate([next(results).episodes for _ in row], 1) for row in each.tasks]
            for team, played in zip(
                each.front.teams.ids.tolist(), np.concatenate(rows), strict=True
            ):
                scores.append(self._score(each, team, played))
        return scores

    def _rivals(self, rival: Reference) -> dict[str, Front]:
        run = RunFolder(str(rival.run), self._loaded_run.config.log_dir)
        fronts = select_fronts(run.checkpoint(rival.epoch), rival)
        for front in fronts.values():
            allow_networks(run, front, self._loaded_run.trust)
        return fronts

    def _make_tasks(self, rollout_spec: RolloutSpec, front: Front) -> list[list[EvalTask]]:
        loaded_run, total = self._loaded_run, self._episodes
        objective_specs = validation.resolve_objectives(
            loaded_run.spec, front.objectives, rollout_spec.seats, ()
        )
        blocks = [
            (
                min(_EPISODES, total - start),
                derive(loaded_run.config.seed, "evaluate", self._seed, start),
            )
            for start in range(0, total, _EPISODES)
        ]
        policy_pools = [
            replace(front.policy_pool, teams=front.teams[start : start + _TEAMS])
            for start in range(0, len(front.teams), _TEAMS)
        ]
        return [
            [
                EvalTask(replace(rollout_spec, episodes=n, seed=seed), objective_specs, x)
                for n, seed in blocks
            ]
            for x in policy_pools
        ]

    def _score(self, pairing: _Pairing, team: int, played: NDArray[np.float64]) -> Score:
        names, count, means = list(pairing.front.objectives), len(played), played.mean(0)
        errors: list[Any] = [None] * len(names)
        intervals: list[Any] = [None] * len(names)
        if count > 1:
            spread = played.std(0, ddof=1) / np.sqrt(count)
            reach = stdtrit(count - 1, (1 + _CONFIDENCE) / 2) * spread
            errors = spread.tolist()
            intervals = list(zip((means - reach).tolist(), (means + reach).tolist(), strict=True))
        objectives, *rest = (
            dict(zip(names, x, strict=True)) for x in (means.tolist(), errors, intervals)
        )
        epoch = self._loaded_run.checkpoint.epoch
        return Score(
            pairing.mainland, epoch, team, count, objectives, rest[0], rest[1], pairing.against
        )


def _crossings(
    front: Front, rivals: Mapping[str, Front], rival: Reference
) -> Iterator[tuple[dict[str, Any], dict[str, Front]]]:
    """Each team of the other run, in the seats that `front` leaves free.

    If it has none for those, the two runs share the team, and take its agents in turn.
    """
    own = [slot.agent for slot in front.slots]
    seats = {name: [slot.agent for slot in each.slots] for name, each in rivals.items()}
    places = {name: [a for a in agents if a not in own] for name, agents in seats.items()}
    if not any(places.values()):
        places = {name: [a for a in agents if a in own[1::2]] for name, agents in seats.items()}
    for name, agents in places.items():
        for row, team in enumerate(rivals[name].teams.ids.tolist() if agents else ()):
            against = {"run": rival.run, "mainland": name, "team": team, "agents": agents}
            yield against, dict.fromkeys(agents, rivals[name].only([row]))
