"""One mainland's state between epochs."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from algatross.algorithms.genetic.mo_aim.climbers import Climbers
from algatross.evaluation.ledger import Ledger
from algatross.policies.teams import Teams
from algatross.runs.snapshot import Record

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
    ledger: Ledger | None = None
    migrants: int = 0
    """So many of the last teams have just come from the islands."""
    climbers: Climbers | None = None
    steady: bool = False
    """Whether a team's scores hardly vary from one episode to the next."""

    def to_record(self) -> Record:
        assert self.ledger is not None
        record = self.ledger.to_record()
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
            ledger=Ledger.from_record(record),
            climbers=Climbers.from_arrays(arrays) if "climbers.ids" in arrays else None,
            **{name: state[name] for name in _PLAIN},
        )
