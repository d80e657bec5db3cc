"""The public parts from which a subclass of `algatross.Learner` is built."""

from algatross.algorithms.adam import StackedAdam
from algatross.algorithms.on_policy.advantages import generalised_advantages
from algatross.algorithms.on_policy.batches import flat, mean_over
from algatross.algorithms.on_policy.experience import Experience, take_experience
from algatross.environments.runners import Rollout

__all__ = [
    "Experience",
    "Rollout",
    "StackedAdam",
    "flat",
    "generalised_advantages",
    "mean_over",
    "take_experience",
]
