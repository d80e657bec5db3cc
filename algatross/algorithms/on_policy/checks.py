"""Checks that a policy can be built, run and trained, before any training."""

from collections.abc import Callable

from algatross.algorithms.on_policy.ppo import check_minibatches
from algatross.config.learning import LearnerConfig, PolicyConfig
from algatross.environments.spec import EnvSpec
from algatross.errors import ConfigError, Key
from algatross.policies.stacked import StackedPolicy
from algatross.policies.teams import PolicySpec


def checked_policy(
    spec: EnvSpec,
    agent: int,
    config: PolicyConfig,
    learner: LearnerConfig,
    cells: int,
    key: Callable[..., Key],
) -> tuple[PolicySpec, StackedPolicy]:
    """The policy of `agent`, which acts in `cells` places at once. `key` locates a setting."""
    described = PolicySpec.of(spec.observation_spaces[agent], spec.action_spaces[agent], config)
    try:
        check_minibatches(learner, cells * learner.rollout_steps)
        return described, StackedPolicy(described)
    except ConfigError as error:
        path = error.key if error.key[:1] == ("learner",) else ("policy", *error.key)
        raise ConfigError(str(error), key(*path)) from error
