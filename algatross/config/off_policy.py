"""The keys of `learner` that only off-policy algorithms read."""

from typing import Annotated

from pydantic import Field

from algatross.config.base import Count, Fraction, Natural, NonNegative, Number, Positive, Settings


class OffPolicySettings(Settings):
    buffer_size: Count | None = None
    """World steps that replay holds. By default 100,000, or as many as fit in 1 GiB."""
    warmup_steps: Natural = 1000
    """World steps of random play before an off-policy learner's first gradient step."""
    batch_size: Count = 256
    """World steps drawn from replay for each gradient step."""
    gradient_steps: Count | None = None
    """Off-policy gradient steps after each rollout. By default one for every 16 world steps."""
    n_step: Count = 3
    """Steps of reward in an off-policy critic's target, before it bootstraps."""
    tau: Annotated[Positive, Field(le=1)] = 0.02
    """The share of the way that a target network moves to the trained one, each time."""
    exploration_noise: Positive | None = None
    """The deviation of DDPG's and TD3's exploration, in half-ranges. By default it is
    exp(`policy.log_std_init`)."""
    saturation_penalty: NonNegative = 1e-3
    """The weight of a DDPG or TD3 actor's squared outputs, which keeps tanh's gradient alive."""
    target_noise: NonNegative = 0.2
    """The deviation of the noise on TD3's target actions, in half-ranges."""
    target_noise_clip: NonNegative = 0.5
    """The most that this noise can be."""
    policy_delay: Count = 2
    """TD3's critic steps for each step of its actors and targets."""
    temperature: Positive = 0.05
    """HASAC's first weight of entropy, α, in the reward's units."""
    temperature_lr: NonNegative = 0.005
    """How fast log α moves to hold the entropy at its target. 0 keeps α fixed."""
    target_entropy: Annotated[Number, Field(le=0.69)] = -1.0
    """HASAC's target for each continuous entry, in nats of half-ranges. Uniform play has log 2."""
    target_entropy_share: Annotated[NonNegative, Field(lt=1)] = 0.4
    """HASAC's target for each choice, as a share of the most that its mask allows."""
    epsilon: Fraction = 0.1
    """The chance that a HAD3QN agent explores with a random action."""
