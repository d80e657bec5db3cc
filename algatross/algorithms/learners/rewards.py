"""The reward that an island or a single team trains on, and the returns that it has earned."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from algatross.core.rollout import Rollout


class Rewards:
    """A weighted sum of utilities, pooled within each team."""

    def __init__(
        self,
        weights: Mapping[str, float],
        pooling: str,
        teams: Sequence[Sequence[int]],
        device: torch.device,
    ) -> None:
        self.utilities = list(weights)
        self.weights = torch.tensor(list(weights.values()), device=device)[:, None, None]
        self._pooling: Tensor | None = None
        if pooling != "own":
            mates = [next(team for team in teams if a in team) for a in range(sum(map(len, teams)))]
            shares = torch.tensor([[float(a in team) for a in range(len(mates))] for team in mates])
            self._pooling = (shares / shares.sum(1, True) if pooling == "mean" else shares).to(
                device
            )

    def own(self, rollout: Rollout) -> Tensor:
        """Return each agent's own (T, A, B) reward."""
        return (rollout.utilities * self.weights).sum(1)

    def __call__(self, rollout: Rollout) -> Tensor:
        """Return the (T, A, B) rewards that learners train on."""
        return self.pool(self.own(rollout))

    def pool(self, own: Tensor) -> Tensor:
        """Share (T, A, B) rewards within each team."""
        return own if self._pooling is None else self._pooling @ own


class Returns:
    """Each agent's mean return over the episodes that have ended."""

    def __init__(self) -> None:
        self._open: Tensor | float = 0.0  # (A, B): earned so far in unfinished episodes
        self._closed: Tensor | float = 0.0  # (A,)
        self._episodes: Tensor | int = 0

    def add(self, rewards: Tensor, done: Tensor) -> None:
        """Count (T, A, B) rewards, given where episodes end in (T, B)."""
        ends_later = (done.flip(0).cumsum(0).flip(0) > 0)[:, None]
        self._closed = self._closed + (
            (rewards * ends_later).sum(0) + self._open * ends_later[0]
        ).sum(1)
        self._open = (rewards * ~ends_later).sum(0) + self._open * ~ends_later[0]
        self._episodes = self._episodes + done.sum()

    def means(self) -> list[float] | None:
        """Return each agent's mean return, or None if no episode has ended."""
        episodes = int(self._episodes)
        return (torch.as_tensor(self._closed) / episodes).tolist() if episodes else None
