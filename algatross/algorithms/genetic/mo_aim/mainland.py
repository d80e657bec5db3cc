"""One mainland's state between epochs."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from algatross.algorithms.genetic.mo_aim.mainlands.refinement.scheduler import RefinementScheduler
from algatross.core.snapshot import Record
from algatross.evaluation.pareto_archive import ParetoArchive
from algatross.policies.teams import Teams

_PLAIN = ("elites", "next_id", "position", "migrants", "steady")


@dataclass(frozen=True)
class Mainland:
    teams: Teams
    """The elites, best first, then the children and migrants that have not been scored yet."""
    elites: int
    logits: NDArray[np.float64]
    """The topology's, one for each island."""
    next_id: int
    position: int = 0
    """Of the mainland's tape."""
    pareto_archive: ParetoArchive | None = None
    migrants: int = 0
    """So many of the last teams have just come from the islands."""
    climbers: RefinementScheduler | None = None
    steady: bool = False
    """Whether a team's scores hardly vary from one episode to the next."""

    def to_record(self) -> Record:
        assert self.pareto_archive is not None
        record = self.pareto_archive.to_record()
        own = {name: getattr(self, name) for name in _PLAIN}
        climbers = self.climbers.to_arrays() if self.climbers else {}
        return replace(
            record,
            state={**record.state, **own, "logits": self.logits.tolist()},
            arrays={**record.arrays, **self.teams.to_arrays("teams"), **climbers},
        )

    @classmethod
    def from_record(cls, record: Record) -> Self:
        state, arrays = record.state, record.arrays
        return cls(
            Teams.from_arrays(arrays, "teams"),
            logits=np.array(state["logits"]),
            pareto_archive=ParetoArchive.from_record(record),
            climbers=RefinementScheduler.from_arrays(arrays) if "climbers.ids" in arrays else None,
            **{name: state[name] for name in _PLAIN},
        )
