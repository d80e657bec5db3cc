"""The `policy` and `learner` blocks."""

from typing import Annotated, Literal

from pydantic import Field

from algatross.config.base import (
    AnyCase,
    Component,
    Count,
    Fraction,
    NonNegative,
    Number,
    OneOrMany,
    Positive,
    Settings,
)

Activation = Annotated[Literal["tanh", "relu", "elu"], AnyCase]


class PolicyConfig(Settings):
    """The networks of one agent."""

    hidden: Annotated[tuple[Count, ...], OneOrMany] = (64, 64)
    """Widths of the hidden layers."""
    activation: Activation = "tanh"
    """What follows each hidden layer."""
    actor: Component = Component(name="mlp")
    """`mlp`, `gru`, or a subclass of `algatross.Network`."""
    critic: Component = Component(name="mlp")
    """`mlp`, or a subclass of `algatross.Network` that is not recurrent."""
    normalise_observations: bool = True
    """Standardise observations by running statistics, which are saved with the weights."""
    log_std_init: Annotated[Number, Field(ge=-10, le=5)] = -0.5
    """The log of a continuous action's first deviation, in half-ranges."""


class LearnerConfig(Settings):
    """PPO."""

    lr: NonNegative = 1e-3
    """Adam's learning rate."""
    gamma: Fraction = 0.97
    """The discount per decision."""
    gae_lambda: Fraction = 0.9
    """The λ of generalised advantage estimation."""
    clip: Positive = 0.2
    """How far a probability ratio may move from 1 before it earns nothing."""
    entropy_coef: NonNegative = 0.005
    """The weight of the entropy bonus."""
    kl_coef: NonNegative = 0.0
    """The weight of a penalty on divergence from the policy that played."""
    kl_target: Positive | None = None
    """Adapt `kl_coef` after each update, to hold the divergence near this."""
    max_grad_norm: Positive = 0.5
    """Each actor's and each critic's gradient is clipped to this norm."""
    num_envs: Count = 16
    """Worlds per learner or candidate."""
    rollout_steps: Count = 32
    """Steps per world between updates. Episodes carry on from one rollout to the next."""
    sgd_epochs: Count = 4
    """Passes over each rollout."""
    minibatches: Count = 4
    """Gradient steps per pass."""
    updates_per_epoch: Count | None = None
    """For a plain learner. By default 20, or more until every world has finished two episodes."""
