"""The `policy` and `learner` blocks."""

from dataclasses import dataclass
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
from algatross.config.off_policy import OffPolicySettings

ROLLOUTS = ("num_envs", "rollout_steps", "updates_per_epoch")
SCHEDULE = ("schedule_steps", "final_lr_share")
Activation = Annotated[Literal["tanh", "relu", "elu"], AnyCase]


class PolicyConfig(Settings):
    """The networks of one agent."""

    hidden: Annotated[tuple[Count, ...], OneOrMany] = (64, 64)
    """Widths of the hidden layers."""
    activation: Activation = "tanh"
    """What follows each hidden layer."""
    actor: Component = Component(name="mlp")
    """`mlp` (also named `cnn`), `gru`, `attention`, `nearest`, or a subclass of
    `algatross.Network`. The built-in ones put a small CNN before each picture."""
    critic: Component = Component(name="mlp")
    """`mlp`, `attention`, or a subclass of `algatross.Network` that is not recurrent."""
    normalise_observations: bool = True
    """Standardise observations by running statistics, which are saved with the weights."""
    share: Annotated[Literal["none", "type", "all"], AnyCase] | None = None
    """Which agents of a learner share a network. By default each `type` does under `ippo`,
    `mappo` and the baselines, and `none` under the rest."""
    log_std_init: Annotated[Number, Field(ge=-10, le=5)] = -0.5
    """The log of a continuous action's first deviation, in half-ranges."""


@dataclass(frozen=True)
class Rates:
    """What a schedule gives at one moment."""

    actor: float
    critic: float
    entropy: float
    share: float
    """Of the first learning rate."""


class _Common(Settings):
    num_envs: Count = 16
    """Worlds per learner or candidate."""
    rollout_steps: Count = 32
    """Steps per world between updates. Episodes carry on from one rollout to the next."""
    updates_per_epoch: Count | None = None
    """The updates in an epoch of a single-team learner. By default there are 20, or more until
    every world has finished two episodes."""
    lr: NonNegative = 1e-3
    """Adam's learning rate."""
    critic_lr: NonNegative | None = None
    """The critic's, if it differs."""
    gamma: Fraction = 0.97
    """The discount per decision."""
    max_grad_norm: Positive = 0.5
    """Each actor's and each critic's gradient is clipped to this norm."""
    schedule_steps: Count | None = None
    """World steps over which the learning rates, and `max_kl`, fall in a line to `final_lr_share`.
    It has no tie to the stopping point, so training on changes nothing that went before."""
    final_lr_share: Fraction = 0.0
    """The share of the learning rates that is left at the end of the schedule."""


class _OnPolicy(Settings):
    gae_lambda: Fraction = 0.9
    """The λ of generalised advantage estimation."""
    clip: Positive = 0.2
    """How far a probability ratio may move from 1 before it earns nothing."""
    entropy_coef: NonNegative = 0.005
    """The weight of the entropy bonus."""
    final_entropy_coef: NonNegative | None = None
    """That weight at the end of the schedule. By default it stays as it is."""
    kl_coef: NonNegative = 0.0
    """The weight of a penalty on divergence from the policy that played."""
    kl_target: Positive | None = None
    """Adapt `kl_coef` after each update, to hold the divergence near this."""
    critic_values: Annotated[Literal["agent", "team"], AnyCase] = "agent"
    """Whether a centralised critic values each `agent`, or the whole `team` at once, which is
    cheaper and needs a pooled reward."""
    max_kl: Positive = 0.01
    """HATRPO's trust region."""
    sgd_epochs: Count = 4
    """Passes over each rollout."""
    minibatches: Count = 4
    """Gradient steps per pass."""
    precision: Annotated[Literal["float32", "bf16"], AnyCase] = "float32"
    """`bf16` rounds the operands of a gradient step's matrix products. Weights, Adam's moments,
    sums and rollouts stay float32. It needs a GPU, or a CPU with bf16 instructions."""


class LearnerConfig(OffPolicySettings, _OnPolicy, _Common):
    """The gradient learner. Each algorithm reads its own part of these."""

    def rates_at(self, env_steps: int) -> Rates:
        done = min(env_steps / self.schedule_steps, 1) if self.schedule_steps else 0
        share = 1 + done * (self.final_lr_share - 1)
        critic = self.lr if self.critic_lr is None else self.critic_lr
        final = self.entropy_coef if self.final_entropy_coef is None else self.final_entropy_coef
        entropy = self.entropy_coef + done * (final - self.entropy_coef)
        return Rates(self.lr * share, critic * share, entropy, share)
