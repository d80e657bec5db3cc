"""Moves a run's steps to whichever of evolution and refinement is adding to a mainland's front.

Evolution is the work of the islands, together with the selection among their migrants.
"""

from dataclasses import dataclass

import numpy as np

USUAL_SHARE = 0.3
"""The islands' share where a mainland's algorithm asks for none."""
_SELECTION_PART = 0.3
"""The part of evolution's steps that goes to selection."""
_LIMITS = (0.07, 0.9)
"""Each side keeps enough steps to show that it has begun to pay again."""
_MEMORY = 0.7
"""The share of the record that outlasts an epoch."""
_FULL_GAIN = 0.02
"""A larger gain counts as this one, or the first team to score would decide many epochs."""
_PRIOR, _DENSE_PRIOR = 0.002, 0.03
"""The gain that a side is assumed to have had. It is more for refinement with a dense reward."""


@dataclass
class Gains:
    """A fading record of the hypervolume that each side has added, and of its share of steps."""

    evolution: float = 0.0
    refinement: float = 0.0
    evolution_steps: float = 0.5
    refinement_steps: float = 0.5
    share: float = 0.5
    """Evolution's share of the next epoch."""

    @property
    def island_share(self) -> float:
        """The islands' share of the next epoch."""
        return self.share * (1 - _SELECTION_PART)

    @property
    def selection_share(self) -> float:
        """Selection's share of the next epoch."""
        return self.share * _SELECTION_PART

    def record(self, evolution: float, refinement: float, is_dense: bool) -> None:
        """End an epoch, and split the next in proportion to each side's gain for a step.

        The gains are shares of the front's hypervolume. `is_dense` is said of refinement's reward.
        """
        self.evolution = _MEMORY * self.evolution + min(evolution, _FULL_GAIN)
        self.refinement = _MEMORY * self.refinement + min(refinement, _FULL_GAIN)
        self.evolution_steps = _MEMORY * self.evolution_steps + self.share
        self.refinement_steps = _MEMORY * self.refinement_steps + 1 - self.share
        own = (self.evolution + _PRIOR) / self.evolution_steps
        other = (self.refinement + (_DENSE_PRIOR if is_dense else _PRIOR)) / self.refinement_steps
        self.share = float(np.clip(own / (own + other), *_LIMITS))
