"""The best front that a mainland has found so far, scored against fixed opponents.

Two fixed sets of episodes are used. *Validation* episodes decide which teams are kept. *Test*
episodes, on which no team is ever bred or kept, give the scores that users see.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from algatross.core.snapshot import Record
from algatross.pareto.constraints import find_most_feasible, sum_violations
from algatross.pareto.dominance import non_dominated_rows
from algatross.pareto.indicators import expected_utility, hypervolume
from algatross.policies.front import Front, stack_bounds
from algatross.policies.teams import Teams

Scores = NDArray[np.float64]


@dataclass(frozen=True)
class ParetoArchive:
    """The N teams that are non-dominated on the validation episodes, with M objectives.

    All scores are in the objectives' own units and signs. With constraints the teams are all
    feasible, or else there is just the one that comes nearest.
    """

    kept: Front
    """The teams in order of id, with their test scores."""
    validation: Scores
    """The (N, M) scores of those teams on the validation episodes."""
    reference_point: Scores
    """The (M,) corner from which hypervolume is measured."""
    config_hash: int
    """A hash of every setting that the scores depend on. If a resume changes it, the teams are
    scored again."""
    is_noisy: bool = True
    """Whether any team's episodes have differed. Until then, two stand for all in validation."""
    violation: float = 0.0
    """How far the only team is from being feasible on the validation episodes, or 0 if it is."""
    episode_steps: float = 0.0
    """The mean length of the episodes of the teams that were last offered, or 0 if unknown."""
    tried: Mapping[int, Scores] = field(default_factory=dict)
    """By id, the (E, M) validation scores of each new team in the last offer, whether or not it was
    kept. This is not saved."""

    @property
    def reported_rows(self) -> NDArray[np.int64]:
        """The rows of `kept` that `front.csv` reports, with the best on the first objective first.

        They are the teams that are also feasible and non-dominated on the test episodes.
        """
        kept = self.kept
        signed = kept.scores * kept.signs
        rows = find_most_feasible(sum_violations(kept.violations, stack_bounds(kept.constraints)))
        rows = rows[non_dominated_rows(signed[rows])]
        return rows[np.argsort(-signed[rows, 0], kind="stable")]

    def compute_metrics(self) -> dict[str, float]:
        """Return the reported front's indicators, its size and its best on each objective."""
        front = self.kept.only(self.reported_rows)
        best = (front.scores * front.signs).max(0) * front.signs
        volume = hypervolume(front.scores, self.reference_point, front.signs)
        missed = zip(front.constraints, front.violations[0].tolist(), strict=True)
        return {
            "hypervolume": 0.0 if front.violations.any() else volume,
            "expected_utility": expected_utility(front.scores, front.signs),
            "front_size": len(front.teams),
            **{f"best/{name}": x for name, x in zip(front.objectives, best.tolist(), strict=True)},
            **{f"violation/{name}": amount for name, amount in missed},
            **{f"count/{kind}": float(counts.mean()) for kind, counts in front.counts.items()},
        }

    def to_record(self) -> Record:
        """Return what a checkpoint holds. Kept teams that are not reported go under `reserve`."""
        reported = self.reported_rows
        hidden = np.setdiff1d(np.arange(len(self.validation)), reported)
        record = self.kept.only(reported).to_record()
        corner = dict(zip(self.kept.objectives, self.reference_point.tolist(), strict=True))
        return replace(
            record,
            state={
                **record.state,
                "reference_point": corner,
                "conditions": self.config_hash,
                "noisy": self.is_noisy,
                "violation": self.violation,
                "episode_steps": self.episode_steps,
            },
            arrays={
                **record.arrays,
                **self.kept.teams[hidden].to_arrays("reserve"),
                "reserve.scores": self.kept.all_scores[hidden],
                "validation": self.validation,
            },
        )

    @classmethod
    def from_record(cls, record: Record) -> Self:
        """Undo `to_record`."""
        front = Front.from_record(record)
        arrays: Mapping[str, Any] = record.arrays
        teams = front.teams + Teams.from_arrays(arrays, "reserve")
        scores = np.concatenate([front.all_scores, arrays["reserve.scores"]])
        return cls(
            replace(front, teams=teams).scored(scores).only(np.argsort(teams.ids)),
            arrays["validation"],
            np.array(list(record.state["reference_point"].values())),
            record.state["conditions"],
            record.state.get("noisy", True),
            record.state.get("violation", 0.0),
            record.state.get("episode_steps", 0.0),
        )
