"""Saves a league in the folders of its sides' mainlands, and reads it back."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from algatross.coevolution.hall_of_fame import HallOfFame
from algatross.coevolution.league import League, LeaguePlan
from algatross.coevolution.payoffs import PayoffTable
from algatross.core.snapshot import Record, Table
from algatross.runs.fronts import HALL, LEAGUE

_COUNTERS = ("granted", "spent", "panel_epoch", "panel_steps")
_TABLE_ARRAYS = ("rows", "columns", "blocks")


def add_league(record: Record, plan: LeaguePlan, league: League, name: str) -> Record:
    """Return a side's record with its hall of fame, and with the tables whose rows are its own."""
    hall = league.halls[name]
    arrays = hall.to_arrays(HALL)
    state: dict[str, Any] = {key: getattr(league, key) for key in _COUNTERS} | {"tables": {}}
    for pairing in plan.pairings:
        if pairing.first.name == name:
            table = league.tables[pairing.seed]
            own = {"is_noisy": table.is_noisy, "episode_steps": table.episode_steps}
            state["tables"][str(pairing.seed)] = own
            arrays |= {f"{LEAGUE}.{pairing.seed}.{k}": getattr(table, k) for k in _TABLE_ARRAYS}
    rivals = league.list_scores(plan, name)
    state["rivals"] = [rival for rival, _ in rivals]
    arrays |= {f"{LEAGUE}.scores.{number}": scores for number, (_, scores) in enumerate(rivals)}
    measured = [f"score/{objective}" for objective in plan.sides[name].objectives]
    members = zip(_list_teams(hall), hall.equilibrium.tolist(), hall.scores.tolist(), strict=True)
    cells = [
        [*team, rival, *opponent, *scores[row, column].tolist()]
        for rival, scores in rivals
        for row, team in enumerate(_list_teams(hall))
        for column, opponent in enumerate(_list_teams(league.halls[rival]))
    ]
    tables = {
        "hall_of_fame.csv": Table(
            ["team", "epoch", "equilibrium", *measured], [[*x, y, *z] for x, y, z in members]
        ),
        "payoffs.csv": Table(
            ["team", "epoch", "against", "opponent", "opponent_epoch", *measured], cells
        ),
    }
    return Record(
        {**record.state, LEAGUE: state}, {**record.arrays, **arrays}, record.table, tables
    )


def read_league(plan: LeaguePlan, records: Mapping[str, Record]) -> League:
    """Undo `add_league`. A league starts afresh if one of its sides has no hall.

    A table is dropped if a resume has changed what its scores depend on.
    """
    if not all(LEAGUE in records[name].state for name in plan.sides):
        return League()
    halls, tables = {}, {}
    for name, side in plan.sides.items():
        state, arrays = records[name].state[LEAGUE], records[name].arrays
        halls[name] = hall = HallOfFame.from_arrays(arrays, HALL)
        if len(hall.rates) != len(side.signs):
            blank = HallOfFame.create(hall.teams, len(side.signs))
            scores = np.zeros((len(hall), len(side.signs)))
            halls[name] = replace(hall, scores=scores, rates=blank.rates, preference=blank.rates)
        for seed, own in state["tables"].items():
            saved: dict[str, Any] = {key: arrays[f"{LEAGUE}.{seed}.{key}"] for key in _TABLE_ARRAYS}
            tables[int(seed)] = PayoffTable(**saved, **own)
    return League(halls, tables, **{key: state[key] for key in _COUNTERS})


def _list_teams(hall: HallOfFame) -> list[list[int]]:
    return np.c_[hall.teams.ids, hall.epochs].tolist()
