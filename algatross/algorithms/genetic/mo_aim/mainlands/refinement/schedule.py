"""How refinement moves from exploring to polishing in the course of a run."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Schedule:
    """The settings of training at a `progress` from 0 to 1."""

    progress: float

    @property
    def least_entropy(self) -> float:
        """The share of their greatest entropy that discrete choices should keep."""
        return float(np.interp(self.progress, (0, 1), (0.7, 0.06)))

    @property
    def rate_share(self) -> float:
        """The share of the learner's own learning rate at which actors train."""
        return float(np.interp(self.progress, (0.6, 1), (1, 0.3)))

    @property
    def end_share(self) -> float:
        """The share of the episodes that may go to the ends of the front."""
        return float(np.interp(self.progress, (0.5, 0.7), (0.85, 0.15)))
