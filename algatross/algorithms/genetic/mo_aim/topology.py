"""The topology says which island feeds which mainland, and how much."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from algatross.algorithms.genetic.component import SearchComponent, State
from algatross.config.evolution import TopologyConfig

Vector = NDArray[np.float64]


@dataclass(frozen=True)
class Links:
    """The archipelago, as one mainland's topology sees it."""

    epoch: int
    """The epoch that has just ended. It is 0 too when the mainland gets its first teams."""
    mainland: int
    """This mainland's place in `mainlands`."""
    mainlands: Sequence[str]
    """The names of all mainlands."""
    islands: Sequence[str]
    """The names of all islands."""
    by_type: Mapping[str, list[int]]
    """For each agent type in the mainland's teams, the places of the islands that play it."""
    feeds: NDArray[np.bool_] | None = None
    """A (mainlands, islands) matrix of whether each island can supply each mainland."""


class Topology(SearchComponent, ABC):
    """Says how much a mainland draws on each island. Subclass it, and name it under `topology`.

    Each mainland has an instance of its own.

    Attributes:
        config: The mainland's `topology` block.
        logits: One number for each island, which `topology.csv` shows if it is set.

    Example:
        class Uniform(algatross.Topology):
            def weigh(self, links):
                return np.ones(len(links.islands))
    """

    slot = "topology"
    settings: ClassVar[Collection[str]] = ("credit",)
    config = TopologyConfig()
    logits: Vector | None = None

    @abstractmethod
    def weigh(self, links: Links) -> Vector:
        """Return a weight of 0 or more for each of `links.islands`.

        A slot's migrant comes from an island of the slot's type, with a chance in proportion to
        these weights. So each type in `links.by_type` needs at least one weight above 0.
        """

    def allot(self, links: Links) -> Vector | None:
        """Return the share of each island's policies that goes to this mainland, or None.

        With `composition`, the make-ups of teams of migrants follow these shares. With None, which
        is the default, they are near those of the elites.
        """
        return None

    def update(self, links: Links, credit: Vector) -> None:
        """Learn from an epoch, just before `weigh` is called for its migrants.

        Args:
            links: The archipelago.
            credit: A (mainlands, islands) matrix of how well each island's members did on each
                mainland in this epoch, as `topology.credit` defines it.
        """


class SoftmaxTopology(Topology):
    """Keeps a softmax over each type's islands, and moves it toward those that earn most credit."""

    settings = ("credit", "lr", "entropy", "softmax_reset_interval")
    unsaved = ("logits",)

    def weigh(self, links: Links) -> Vector:
        if self.logits is None:
            self.logits = np.zeros(len(links.islands))
        shares = np.zeros_like(self.logits)
        for islands in links.by_type.values():
            shares[islands] = np.exp(_log_softmax(self.logits[islands]))
        return shares

    def update(self, links: Links, credit: Vector) -> None:
        """Take a gradient step on Σ pᵢ·creditᵢ + ν·H(p), or return to uniform when that is due."""
        config = self.config
        is_reset = links.epoch and links.epoch % config.softmax_reset_interval == 0
        if self.logits is None or is_reset:
            self.logits = np.zeros(len(links.islands))
        for islands in () if is_reset else links.by_type.values():
            log_p = _log_softmax(self.logits[islands])
            p, gain = np.exp(log_p), credit[links.mainland, islands] - config.entropy * log_p
            self.logits[islands] += config.lr * p * (gain - p @ gain)

    def state(self) -> dict[str, Any]:
        assert self.logits is not None
        return super().state() | {"logits": self.logits.tolist()}

    def load_state(self, state: State) -> None:
        super().load_state(state)
        self.logits = np.array(state["logits"], np.float64)


class Allocation(Topology):
    """Keeps each island's softmax over the mainlands, as the paper does.

    Each mainland's instance holds the whole matrix of logits, and they all update it alike.
    """

    settings = ("credit", "lr", "entropy")
    unsaved = ("logits",)

    def __init__(self) -> None:
        self.matrix: Vector | None = None

    def weigh(self, links: Links) -> Vector:
        return self.allot(links) + 1e-300

    def allot(self, links: Links) -> Vector:
        shares = np.exp(self._compute_log_shares(links))
        assert self.matrix is not None
        self.logits = self.matrix[links.mainland]
        return shares[links.mainland]

    def update(self, links: Links, credit: Vector) -> None:
        """Take a gradient step on each island's expected credit, plus ν times its entropy."""
        logs = self._compute_log_shares(links)
        shares, gain = np.exp(logs), credit - self.config.entropy * logs
        self.matrix = self.matrix + self.config.lr * shares * (gain - (shares * gain).sum(0))

    def _compute_log_shares(self, links: Links) -> Vector:
        assert links.feeds is not None
        if self.matrix is None:
            self.matrix = np.zeros(links.feeds.shape)
        return _log_softmax(np.where(links.feeds, self.matrix, -1e9))


def _log_softmax(logits: Vector) -> Vector:
    return logits - np.logaddexp.reduce(logits)
