"""The keys of `learner` that only off-policy algorithms read."""

from typing import Annotated

from pydantic import Field

from algatross.config.base import Count, Fraction, Natural, NonNegative, Number, Positive, Settings


class OffPolicySettings(Settings):
    """Settings for replay, target networks and exploration, which are part of `learner`."""

    buffer_size: Count | None = None
    """The number of world steps that the replay buffer holds. By default it is 100,000, or as
    many as fit in 1 GiB if that is fewer."""
    warmup_steps: Natural = 1000
    """An off-policy learner plays at random for this many world steps before its first gradient
    step."""
    batch_size: Count = 256
    """The number of world steps drawn from the replay buffer for each gradient step."""
    gradient_steps: Count | None = None
    """The number of gradient steps that an off-policy learner takes after each rollout. By
    default it takes one for every 16 world steps, or every 32 under QMIX and VDN."""
    n_step: Count = 3
    """An off-policy critic's target sums this many steps of reward before it bootstraps."""
    tau: Annotated[Positive, Field(le=1)] = 0.02
    """Each update of a target network moves it this share of the way to the trained network."""
    exploration_noise: Positive | None = None
    """The standard deviation of DDPG's and TD3's exploration noise, in units of half the
    action's range. By default it is exp(`policy.log_std_init`)."""
    saturation_penalty: NonNegative = 1e-3
    """The weight of a penalty on a DDPG or TD3 actor's squared outputs. It keeps tanh from
    saturating, where its gradient vanishes."""
    target_noise: NonNegative = 0.2
    """The standard deviation of the noise on TD3's target actions, in units of half the action's
    range."""
    target_noise_clip: NonNegative = 0.5
    """The noise on TD3's target actions is clipped to this size, in the same units."""
    policy_delay: Count = 2
    """TD3 updates its critics this many times for each update of its actors and targets."""
    temperature: Positive = 0.05
    """The initial value of HASAC's entropy weight α, in the reward's units."""
    temperature_lr: NonNegative = 0.005
    """The learning rate of HASAC's log α, which adapts to hold the entropy at its target. 0
    keeps α fixed."""
    target_entropy: Annotated[Number, Field(le=0.69)] = -1.0
    """HASAC's target entropy for each dimension of a continuous action, in nats, with the action
    scaled to [−1, 1]. Uniform play has an entropy of log 2."""
    target_entropy_share: Annotated[NonNegative, Field(lt=1)] = 0.4
    """HASAC's target entropy for each discrete choice, as a share of the greatest entropy that
    its action mask allows."""
    epsilon: Fraction = 0.1
    """The chance that an agent of HAD3QN, QMIX or VDN explores with a random action."""
    epsilon_steps: Count = 50_000
    """Under QMIX and VDN, the chance of a random action falls linearly from 1 to `epsilon` over
    this many world steps."""
    sequence_steps: Count = 8
    """QMIX and VDN draw their batches from replay in sequences of this many steps. A recurrent
    actor's gradient reaches no further back."""
    td_lambda: Fraction = 0.6
    """The λ of the returns that QMIX and VDN learn from. 0 gives one-step targets."""
