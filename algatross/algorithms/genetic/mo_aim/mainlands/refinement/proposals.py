"""Shares out a mainland's steps of evaluation among the ways of proposing teams to its front."""

from dataclasses import dataclass, field

import numpy as np

OPERATORS = ("refined", "imitations", "blends")
_MEMORY = 0.7
"""The share of an operator's record that outlasts an epoch."""
_MAX_TEAMS = 64
"""The most teams that an operator proposes in an epoch."""


@dataclass
class ProposalShares:
    """Gives each operator a share in proportion to the hypervolume that its teams have added.

    An operator's record fades, so one that has failed is tried again from time to time.
    """

    credit: dict[str, float] = field(default_factory=lambda: dict.fromkeys(OPERATORS, 0.0))
    """The world steps that each operator may still spend. They carry over between epochs."""
    offered: dict[str, float] = field(default_factory=lambda: dict.fromkeys(OPERATORS, 0.0))
    gains: dict[str, float] = field(default_factory=lambda: dict.fromkeys(OPERATORS, 0.0))
    cost: float = 0.0
    """The world steps that scoring one team took most recently."""

    def grant(self, steps: float, operators: list[str]) -> None:
        """Begin an epoch, by sharing `steps` among the operators that are in use."""
        if not operators:
            return
        usual = sum(self.gains.values()) / (sum(self.offered.values()) + 1) or 1
        rates = np.array([(self.gains[x] + usual) / (self.offered[x] + 1) for x in operators])
        for name, share in zip(operators, (rates / rates.sum()).tolist(), strict=True):
            # What it has left unspent is not saved up, beyond the cost of a team.
            self.credit[name] = min(self.credit[name], self.cost) + share * steps
            self.offered[name] *= _MEMORY
            self.gains[name] *= _MEMORY

    def count_affordable(self, operator: str) -> int:
        """Return the number of teams that an operator may propose now."""
        return int(np.clip(self.credit[operator] // self.cost, 0, _MAX_TEAMS))

    def record(self, operator: str, offered: int, gain: float, steps: int) -> None:
        """Note what became of an operator's teams, and what scoring them took."""
        self.credit[operator] -= steps
        self.offered[operator] += offered
        self.gains[operator] += gain
        self.cost = max(steps / offered, 1.0)
