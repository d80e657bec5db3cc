"""The leagues of a run's mainlands, as the driver keeps them."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from algatross.algorithms.genetic.mo_aim.epoch_task import Standing
from algatross.algorithms.genetic.mo_aim.mainlands.state import MainlandState
from algatross.algorithms.genetic.mo_aim.plan import ArchipelagoPlan, MainlandPlan
from algatross.coevolution.hall_of_fame import HallOfFame
from algatross.coevolution.league import League
from algatross.coevolution.records import add_league, read_league
from algatross.core.seeding import generator
from algatross.core.snapshot import Record, Snapshot
from algatross.evaluation.task import fit_episodes
from algatross.policies.front import Front
from algatross.policies.mixture import Chances, Mixture

_RESCORING_SHARE = 0.08
"""Scoring the fronts again, against new panels, takes at most about this share of the steps."""
_PANEL_SIZE = 16


class Leagues:
    """Holds each league's state, and says whom the units meet because of it."""

    def __init__(self, plan: ArchipelagoPlan, snapshot: Snapshot | None) -> None:
        self._plan, self._mainlands = plan, {each.name: each for each in plan.mainlands}
        self.states = [
            read_league(each, snapshot.mainlands) if snapshot else League() for each in plan.leagues
        ]
        self._numbers = {name: n for n, each in enumerate(plan.leagues) for name in each.sides}

    def make_opponent(self, mainland: str) -> Mixture | None:
        """Return a mainland as other sides meet it in training, if it has a hall of fame yet."""
        hall = self._get_hall(mainland)
        return self._mix(mainland, hall, hall.training) if hall else None

    def make_standing(self, plan: MainlandPlan) -> Standing | None:
        """Return what a mainland needs to know of its league, if it is in one."""
        if not plan.is_in_league:
            return None
        if not (own := self._get_hall(plan.name)):
            even = np.full(len(plan.signs), 1 / len(plan.signs))
            return Standing(even, even, {}, {})
        league = self.states[self._numbers[plan.name]]
        halls = {name: league.halls[name] for name in plan.judges.values()}
        panels = {name: self._mix(name, hall, hall.panel) for name, hall in halls.items()}
        by_agent = {a: panels[name] for a, name in plan.judges.items()}
        return Standing(
            own.preference, own.rates, by_agent, dict.fromkeys(halls, league.panel_epoch)
        )

    def renew_panels(self, mainlands: Mapping[str, MainlandState], epoch: int, steps: int) -> None:
        """Draw new opponents for a league's fronts, if it can afford to score them all again.

        A run whose epochs no budget sizes also does so whenever their number has doubled.
        """
        for number, (plan, league) in enumerate(zip(self._plan.leagues, self.states, strict=True)):
            cost = sum(self._estimate_rescoring(name, mainlands[name]) for name in plan.sides)
            credit = _RESCORING_SHARE * (steps - league.panel_steps) / len(self.states)
            is_stale = self._plan.config.epoch_steps is None and epoch >= 2 * league.panel_epoch
            if (
                cost <= credit
                or is_stale
                or not all(hall.panel.any() for hall in league.halls.values())
            ):
                rng = generator(self._plan.config.seed, "panel", number, epoch)
                size = min(_PANEL_SIZE, plan.hall_size // 2)
                halls = {name: hall.renew_panel(size, rng) for name, hall in league.halls.items()}
                self.states[number] = replace(
                    league, halls=halls, panel_epoch=epoch, panel_steps=steps
                )

    def add_to_record(self, mainland: str, record: Record) -> Record:
        """Return a mainland's record with its part of its league, if it is in one."""
        if (number := self._numbers.get(mainland)) is None:
            return record
        return add_league(record, self._plan.leagues[number], self.states[number], mainland)

    def _get_hall(self, mainland: str) -> HallOfFame | None:
        number = self._numbers.get(mainland)
        return None if number is None else self.states[number].halls.get(mainland)

    def _mix(self, mainland: str, hall: HallOfFame, chances: Chances) -> Mixture:
        plan = self._mainlands[mainland]
        front = Front(plan.slots, plan.sources, {}, hall.teams, hall.scores)
        return Mixture.of_teams(front.policy_pool, chances, mainland)

    def _estimate_rescoring(self, mainland: str, state: MainlandState) -> float:
        plan, archive = self._mainlands[mainland], state.archive
        if not plan.judges or archive is None:
            return 0
        config, length = plan.config.front, archive.episode_steps
        return (
            (len(archive.validation) + 1)
            * fit_episodes(config.episodes, config.steps, length)
            * length
        )
