"""One mainland's state between epochs."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from algatross.evaluation.ledger import Ledger
from algatross.policies.teams import Teams
from algatross.runs.snapshot import Record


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

    def to_record(self) -> Record:
        assert self.ledger is not None
        record = self.ledger.to_record()
        own = {"elites": self.elites, "next_id": self.next_id, "position": self.position}
        return replace(
            record,
            state={**record.state, **own, "logits": self.logits.tolist()},
            arrays={**record.arrays, **self.teams.to_arrays("teams")},
        )

    @classmethod
    def from_record(cls, record: Record) -> Self:
        state = record.state
        return cls(
            Teams.from_arrays(record.arrays, "teams"),
            state["elites"],
            np.array(state["logits"]),
            state["next_id"],
            state["position"],
            Ledger.from_record(record),
        )
