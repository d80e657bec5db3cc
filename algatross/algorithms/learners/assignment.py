"""What a learner is given to train. Plain data, with no torch."""

from dataclasses import dataclass, field

from algatross.config.learning import LearnerConfig, PolicyConfig
from algatross.policies.front import PolicySource
from algatross.policies.teams import Floats


@dataclass(frozen=True)
class PolicyPlan:
    """One network, and the agents that share it."""

    policy_source: PolicySource
    agents: tuple[int, ...]
    type: str
    inherited: Floats | None = field(default=None, compare=False)
    """(N, G) genomes of another run, to begin from."""

    @property
    def name(self) -> str:
        return self.policy_source.name


@dataclass(frozen=True)
class Assignment:
    """What one learner is to train."""

    algorithm: str
    policy: PolicyConfig
    learner: LearnerConfig
    policies: tuple[PolicyPlan, ...]
    teams: tuple[tuple[int, ...], ...]
    """All of the environment's agents, by team."""
    team_reward: str
    seed: int

    @property
    def agents(self) -> tuple[int, ...]:
        return tuple(sorted(a for policy in self.policies for a in policy.agents))

    @property
    def own_teams(self) -> list[tuple[int, ...]]:
        """The agents that it trains, by team."""
        teams = (tuple(a for a in team if a in self.agents) for team in self.teams)
        return [team for team in teams if team]
