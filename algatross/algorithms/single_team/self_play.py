"""The hall of fame of a single team, whose earlier snapshots are its opponents."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from algatross.algorithms.epoch_size import compute_progress
from algatross.algorithms.single_team.plan import TEAM, SingleTeamPlan
from algatross.coevolution.hall_of_fame import HallOfFame
from algatross.coevolution.league import League, LeaguePlan, LeagueResult, LeagueTask
from algatross.coevolution.payoffs import Pairing, Side
from algatross.coevolution.records import add_league, read_league
from algatross.core.seeding import derive
from algatross.core.snapshot import Record, Snapshot
from algatross.environments.runners import VecEnvCache
from algatross.evaluation import validation
from algatross.policies.mixture import Mixture, Opponent
from algatross.policies.teams import Floats, PolicyPool, Teams


class SelfPlay:
    """Keeps snapshots of a team, whose ids are their epochs, and says which of them it meets.

    In the payoff table the snapshots play the team's seats as rows, and the opponents' as columns.
    """

    def __init__(self, plan: SingleTeamPlan, envs: VecEnvCache, snapshot: Snapshot | None) -> None:
        self._plan, self._envs, config = plan, envs, plan.config
        self.has_table = config.coevolution.method != "latest"
        self._slots = {p.name: plan.seats.index(p.agents[0]) for p in plan.policies}
        learning = self._make_side(plan.seats, list(range(len(plan.seats))))
        opposing = self._make_side(
            tuple(plan.earlier), [self._slots[x] for x in plan.earlier.values()]
        )
        task = config.env.model_dump(mode="json", exclude={"workers"})
        others = [each.label for each in plan.opponents.values()]
        seed = derive(config.seed, task, [*config.reward], dict(plan.earlier), others)
        self._league_plan = LeaguePlan(
            [Pairing(learning, opposing, seed)], config.coevolution, config.self_play.snapshots
        )
        self._league = read_league(self._league_plan, snapshot.mainlands) if snapshot else League()
        if snapshot and not self._league.halls:
            self._league = League({TEAM: self._gather_snapshots(snapshot)})

    def list_snapshots(self, policy: str) -> dict[int, Floats]:
        """Return a policy's snapshots by epoch, with the newest first, if they are opponents."""
        if policy not in self._plan.earlier.values():
            return {}
        teams = self._league.halls[TEAM].teams[::-1]
        size = next(x.policy_source.size for x in self._plan.policies if x.name == policy)
        genomes = teams.genomes[:, self._slots[policy], :size]
        return dict(zip(teams.ids.tolist(), genomes, strict=True))

    def make_opponents(self) -> dict[int, Opponent]:
        """Return who plays each agent that has an `earlier` entry, in the next epoch."""
        plan, hall = self._plan, self._league.halls[TEAM]
        opponents: dict[int, Opponent] = {}
        policies = [each.policy_source.policy for each in plan.policies]
        for agent_type, agents in self._envs.spec.types.items():
            references = {a: each for a, each in plan.self_play.items() if a in agents}
            pools: dict[str, Opponent] = {}
            for a, reference in references.items():
                teams = hall.teams.members([self._slots[plan.earlier[a]]])
                label = next(part.label for part in reference.parts if part.evolves)
                pool = PolicyPool(
                    teams[::-1][: self._league_plan.hall_size], [agent_type], policies
                )
                pools[label] = pool
                if self.has_table and hall.training.any():
                    pools[label] = Mixture.of_teams(replace(pool, teams=teams), hall.training, TEAM)
            opponents |= validation.resolve_opponents(references, plan.external_teams, pools)
        return opponents

    def end_epoch(self, genomes: list[Floats], epoch: int, before: int, after: int) -> LeagueResult:
        """Take a snapshot if one is due, and update the table.

        `before` and `after` are the run's world steps at the two ends of the epoch's training.
        """
        plan, config = self._plan, self._plan.config
        team = replace(plan.make_front(genomes).teams, ids=np.array([epoch]))
        entrants = team[: int(epoch % config.self_play.interval_epochs == 0)]
        if self.has_table:
            steps = config.epoch_steps or (after - before) / (1 - config.coevolution.payoff_share)
            others = validation.resolve_opponents(plan.opponents, plan.external_teams)
            progress = compute_progress(config, epoch + 1, before)
            result = LeagueTask(
                self._league_plan, self._league, {TEAM: entrants}, [others], epoch, steps, progress
            ).run(self._envs)
        else:
            hall = self._league.halls.get(TEAM) or HallOfFame.create(team, len(plan.objectives))
            hall = hall.admit(entrants, epoch).only(slice(-self._league_plan.hall_size, None))
            result = LeagueResult(League({TEAM: hall}), 0, {TEAM: {}})
        self._league = result.league
        return result

    def add_to_record(self, record: Record) -> Record:
        """Return the team's record with the hall and its table. Plain snapshots need neither."""
        return (
            add_league(record, self._league_plan, self._league, TEAM) if self.has_table else record
        )

    def _make_side(self, seats: tuple[int, ...], members: list[int]) -> Side:
        plan = self._plan
        return Side(
            TEAM,
            seats,
            validation.make_slots(self._envs.spec, seats),
            members,
            [each.policy_source.policy for each in plan.policies],
            {name: validation.ObjectiveSpec(name, seats) for name in plan.objectives},
            np.array([each.sign for each in plan.objectives.values()]),
            weights=np.abs([*plan.config.reward.values()]),
        )

    def _gather_snapshots(self, snapshot: Snapshot) -> HallOfFame:
        """Return a hall of the snapshots that are saved with the policies, or else of the team."""
        saved: dict[str, Mapping[int, Floats]] = {}
        for name, record in snapshot.islands.items():
            epochs = [snapshot.epoch, *record.state["snapshots"]]
            saved[name] = dict(zip(epochs, record.arrays["members.genomes"], strict=True))
        listed = {x for record in snapshot.islands.values() for x in record.state["snapshots"]}
        hall = None
        for epoch in sorted(listed) or [snapshot.epoch]:
            own = [saved[x.name] for x in self._plan.policies]
            team: Teams = self._plan.make_front(
                [x.get(epoch, x[snapshot.epoch]) for x in own]
            ).teams
            hall = hall or HallOfFame.create(team, len(self._plan.objectives))
            hall = hall.admit(replace(team, ids=np.array([epoch])), epoch)
        assert hall is not None
        return hall
