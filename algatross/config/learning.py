"""The schema of the `policy` and `learner` blocks."""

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
    """The widths of the hidden layers."""
    activation: Activation = "tanh"
    """The activation function after each hidden layer."""
    actor: Component = Component(name="mlp")
    """The actor's network: `mlp` (also named `cnn`), `gru`, `attention`, `nearest`, or a subclass
    of `algatross.Network`. The built-in ones pass each picture in an observation through a small
    CNN."""
    critic: Component = Component(name="mlp")
    """The critic's network: `mlp`, `attention`, or a subclass of `algatross.Network` that is not
    recurrent."""
    normalise_observations: bool = True
    """Whether observations are standardised by running statistics, which are saved with the
    weights."""
    share: Annotated[Literal["none", "type", "all"], AnyCase] | None = None
    """Which agents of a learner share a network. The default is `type` under `ippo`, `mappo`, the
    baselines and MO-AIM's refinement, and `none` under the other algorithms."""
    log_std_init: Annotated[Number, Field(ge=-10, le=5)] = -0.5
    """The log of a continuous action's initial standard deviation, in units of half the action's
    range."""


@dataclass(frozen=True)
class Rates:
    """The learning rates and the entropy weight at one point of the schedule."""

    actor: float
    critic: float
    entropy: float
    share: float
    """The share of the initial learning rates that is left."""


class _Common(Settings):
    num_envs: Count = 16
    """The number of worlds (copies of the environment) in which each learner or candidate plays.
    On a GPU the default may be higher."""
    rollout_steps: Count = 32
    """The number of steps that each world takes between updates. Episodes carry on from one rollout
    to the next."""
    updates_per_epoch: Count | None = None
    """The number of updates in an epoch of a single-team learner or of `momappo`. By default there
    are 20, or more until every world has finished two episodes."""
    lr: NonNegative = 1e-3
    """Adam's learning rate."""
    critic_lr: NonNegative | None = None
    """The critic's learning rate. By default it is `lr`."""
    gamma: Fraction = 0.97
    """The discount factor for each decision of an agent."""
    max_grad_norm: Positive = 0.5
    """Each actor's and each critic's gradient is clipped to this norm."""
    schedule_steps: Count | None = None
    """The learning rates and `max_kl` fall linearly to `final_lr_share` over this many world steps.
    The schedule does not depend on the stopping point, so training for longer changes nothing that
    went before."""
    final_lr_share: Fraction = 0.0
    """The share of the learning rates that is left at the end of the schedule."""


class _OnPolicy(Settings):
    gae_lambda: Fraction = 0.9
    """The λ of generalised advantage estimation."""
    clip: Positive = 0.2
    """PPO's clip range, which is how far a probability ratio may move from 1 before the objective
    stops rewarding it."""
    entropy_coef: NonNegative = 0.005
    """The weight of the entropy bonus."""
    final_entropy_coef: NonNegative | None = None
    """The weight of the entropy bonus at the end of the schedule. By default it does not change."""
    kl_coef: NonNegative = 0.0
    """The weight of a penalty on the KL divergence from the policy that collected the rollout."""
    kl_target: Positive | None = None
    """If this is set, `kl_coef` adapts after each update to hold the KL divergence near it."""
    critic_values: Annotated[Literal["agent", "team"], AnyCase] = "agent"
    """Whether a centralised critic values each `agent`, or the whole `team` at once, which is
    cheaper and needs a pooled reward."""
    max_kl: Positive = 0.01
    """The size of HATRPO's trust region, as a KL divergence."""
    sgd_epochs: Count = 4
    """The number of passes over each rollout."""
    minibatches: Count = 4
    """The number of gradient steps in each pass."""
    precision: Annotated[Literal["float32", "bf16"], AnyCase] = "float32"
    """`bf16` rounds the operands of a gradient step's matrix products. Weights, Adam's moments,
    sums and rollouts stay float32. It needs a GPU, or a CPU with bf16 instructions."""


class LearnerConfig(OffPolicySettings, _OnPolicy, _Common):
    """The settings of the gradient learner. Each algorithm reads only some of them."""

    def rates_at(self, env_steps: int) -> Rates:
        """Return the scheduled rates after the run has taken `env_steps` world steps."""
        done = min(env_steps / self.schedule_steps, 1) if self.schedule_steps else 0
        share = 1 + done * (self.final_lr_share - 1)
        critic = self.lr if self.critic_lr is None else self.critic_lr
        final = self.entropy_coef if self.final_entropy_coef is None else self.final_entropy_coef
        entropy = self.entropy_coef + done * (final - self.entropy_coef)
        return Rates(self.lr * share, critic * share, entropy, share)
