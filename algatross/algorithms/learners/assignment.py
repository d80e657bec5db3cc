"""Says what a learner is to train. It is plain data."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from algatross.config.learning import LearnerConfig, PolicyConfig
from algatross.policies.front import PolicySource
from algatross.policies.teams import Floats


@dataclass(frozen=True)
class PolicyPlan:
    """One network, and the indices of the `agents` of one `type` that share it."""

    policy_source: PolicySource
    agents: tuple[int, ...]
    type: str
    inherited: Floats | None = field(default=None, compare=False)
    """The (N, G) genomes of another run, if there is a warm start."""

    @property
    def name(self) -> str:
        """The policy's name, under which a learner keeps its genomes."""
        return self.policy_source.name


@dataclass(frozen=True)
class Assignment:
    """The policies that one learner trains, with the config's `policy` and `learner` blocks."""

    algorithm: str
    policy: PolicyConfig
    learner: LearnerConfig
    policies: tuple[PolicyPlan, ...]
    teams: tuple[tuple[int, ...], ...]
    """All of the environment's agents, by team."""
    team_reward: str
    """How rewards are pooled within a team: `own`, `sum` or `mean`."""
    seed: int
    params: Mapping[str, Any] = field(default_factory=dict)
    """The checked keyword arguments for the learner's constructor."""

    @property
    def agents(self) -> tuple[int, ...]:
        """The indices of the agents that it trains."""
        return tuple(sorted(a for policy in self.policies for a in policy.agents))

    @property
    def own_teams(self) -> list[tuple[int, ...]]:
        """The agents that it trains, by team."""
        teams = (tuple(a for a in team if a in self.agents) for team in self.teams)
        return [team for team in teams if team]
