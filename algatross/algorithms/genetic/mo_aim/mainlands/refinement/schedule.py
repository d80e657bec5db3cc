"""How refinement moves from exploring to polishing in the course of a run."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Schedule:
    """The settings of training at a `progress` from 0 to 1."""

    progress: float
    meets_rivals: bool = False
    """Whether the opponents keep changing. Training then never settles down to polishing."""

    @property
    def least_entropy(self) -> float:
        """The share of their greatest entropy that discrete choices should keep."""
        return float(np.interp(self._settling, (0, 1), (0.7, 0.06)))

    @property
    def most_bonus(self) -> float:
        """The greatest entropy bonus with which that share is kept."""
        return 0.3 if self.meets_rivals else 0.1

    @property
    def rate_share(self) -> float:
        """The share of the learner's own learning rate at which actors train."""
        return float(np.interp(self._settling, (0.6, 1), (1, 0.3)))

    @property
    def end_share(self) -> float:
        """The share of the episodes that may go to the ends of the front."""
        return float(np.interp(self.progress, (0.5, 0.7), (0.85, 0.15)))

    @property
    def _settling(self) -> float:
        return 0 if self.meets_rivals else self.progress
