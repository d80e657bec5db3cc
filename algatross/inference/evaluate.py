"""Scores saved teams on episodes that training never saw."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from os import PathLike

import numpy as np

from algatross.config.goals import Reference, Selector
from algatross.errors import InputError
from algatross.evaluation import rules
from algatross.evaluation.objectives import score_teams
from algatross.inference.stage import Stage
from algatross.runs.folder import RunFolder
from algatross.runs.fronts import mainland_name, select, within
from algatross.seeding import derive


@dataclass(frozen=True)
class Score:
    mainland: str
    epoch: int
    team: int
    episodes: int
    objectives: dict[str, float]
    standard_errors: dict[str, float]


def evaluate(
    run: str | PathLike[str],
    selector: Selector,
    episodes: int,
    opponents: Mapping[str, Reference],
    seed: int = 0,
    trust_code: bool = False,
) -> list[Score]:
    """Every team that the selector leaves: all of all mainlands, or one if it has a preference."""
    with closing(Stage(RunFolder(run), selector.epoch, trust_code)) as stage:
        narrowed = selector != Selector(epoch=selector.epoch)
        checkpoint, scores = stage.checkpoint, []
        names = (
            [mainland_name(checkpoint, selector.mainland)]
            if narrowed
            else checkpoint.units["mainlands"]
        )
        seated = set(opponents)
        for name in names:
            front = stage.mainland(name)
            front = (
                select(front, selector)
                if selector.preference
                else front.only(within(front, selector))
            )
            key = derive(stage.config.seed, "evaluate", seed)
            match, front = stage.match(front, name, opponents, episodes, key)
            seated -= {
                each
                for each in opponents
                if rules.positions_of(stage.spec, each, ()) & match.others.keys()
            }
            measures = rules.measures_of(stage.spec, front.objectives, match.seats, ())
            played = score_teams(match, front.bench, measures).episodes
            errors = played.std(1) / np.sqrt(max(episodes - 1, 1))
            for team, *columns in zip(
                front.teams.ids.tolist(), played.mean(1), errors, strict=True
            ):
                means, spread = (
                    dict(zip(front.objectives, c.tolist(), strict=True)) for c in columns
                )
                scores.append(Score(name, checkpoint.epoch, team, episodes, means, spread))
    if seated:
        raise InputError(
            f"opponent {min(seated)}: that is the whole team to be scored. Name another."
        )
    return scores
