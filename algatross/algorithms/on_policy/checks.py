"""Checks that a policy can be built, run and trained, before any training."""

from collections.abc import Callable

import torch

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
        policy = StackedPolicy(described)
    except ConfigError as error:
        raise ConfigError(str(error), key("policy", *error.key)) from error
    if policy.critic.state_size:
        raise ConfigError("a critic cannot be recurrent. Use mlp.", key("policy", "critic"))
    weights = policy.weights(policy.new_genome(0)[None, : policy.trained_size])
    for role, outputs in (("actor", policy.head.outputs), ("critic", 1)):
        network, name = getattr(policy, role), getattr(config, role).name
        state = torch.zeros(1, network.state_size, 3) if network.state_size else None
        inputs = torch.zeros(1, policy.observations.size, 3)
        try:
            shape = network.stacked(getattr(weights, role), inputs, state)[0].shape
        except Exception as error:
            raise ConfigError(f"running '{name}' raised {error!r}.", key("policy", role)) from error
        if shape != (1, outputs, 3):
            raise ConfigError(
                f"'{name}' must return `outputs` numbers a row, here {outputs}.",
                key("policy", role),
            )
    recurrent = policy.actor.state_size > 0
    parts = cells if recurrent else cells * learner.rollout_steps
    if learner.minibatches > parts:
        raise ConfigError(
            f"a rollout has only {parts} {'sequences' if recurrent else 'samples'} to share out. "
            "Lower this, or raise learner.num_envs.",
            key("learner", "minibatches"),
        )
    return described, policy
