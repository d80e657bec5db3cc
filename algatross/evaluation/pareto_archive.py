"""The best front found so far, scored against fixed opponents.

Two fixed sets of episodes are used. *Validation* episodes decide which teams are kept. *Test*
episodes, on which no team is ever bred or kept, give the scores that users see.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from algatross.core.snapshot import Record
from algatross.pareto.dominance import non_dominated_rows
from algatross.pareto.indicators import hypervolume
from algatross.policies.front import Front
from algatross.policies.teams import Teams

Scores = NDArray[np.float64]


@dataclass(frozen=True)
class ParetoArchive:
    kept: Front
    """In order of id, with their test scores."""
    validation: Scores
    reference_point: Scores
    config_hash: int
    """A hash of all that the scores depend on. When a resume changes it, they are taken again."""
    tried: Mapping[int, Scores] = field(default_factory=dict)
    """By id, the validation episodes of the last offer's newcomers, kept or not. Not saved."""

    @property
    def shown(self) -> NDArray[np.int64]:
        """The kept teams that are not dominated on the test episodes, by the first objective."""
        gains = self.kept.scores * self.kept.signs
        rows = non_dominated_rows(gains)
        return rows[np.argsort(-gains[rows, 0], kind="stable")]

    def metrics(self) -> dict[str, float]:
        front = self.kept.only(self.shown)
        best = (front.scores * front.signs).max(0) * front.signs
        return {
            "hypervolume": hypervolume(front.scores, self.reference_point, front.signs),
            "front_size": len(front.teams),
            **{f"best/{name}": x for name, x in zip(front.objectives, best.tolist(), strict=True)},
        }

    def to_record(self) -> Record:
        shown = self.shown
        hidden = np.setdiff1d(np.arange(len(self.validation)), shown)
        record = self.kept.only(shown).to_record()
        corner = dict(zip(self.kept.objectives, self.reference_point.tolist(), strict=True))
        return replace(
            record,
            state={**record.state, "reference_point": corner, "conditions": self.config_hash},
            arrays={
                **record.arrays,
                **self.kept.teams[hidden].to_arrays("reserve"),
                "reserve.scores": self.kept.scores[hidden],
                "validation": self.validation,
            },
        )

    @classmethod
    def from_record(cls, record: Record) -> Self:
        front = Front.from_record(record)
        arrays: Mapping[str, Any] = record.arrays
        teams = front.teams + Teams.from_arrays(arrays, "reserve")
        scores = np.concatenate([front.scores, arrays["reserve.scores"]])
        return cls(
            replace(front, teams=teams, scores=scores).only(np.argsort(teams.ids)),
            arrays["validation"],
            np.array(list(record.state["reference_point"].values())),
            record.state["conditions"],
        )
