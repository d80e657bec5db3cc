"""The public parts from which a subclass of `algatross.Learner` is built."""

from algatross.algorithms.learners.adam import StackedAdam
from algatross.algorithms.learners.on_policy.advantages import generalised_advantages
from algatross.algorithms.learners.on_policy.batches import flat, mean_over
from algatross.algorithms.learners.on_policy.experience import Experience, take_experience
from algatross.core.rollout import Rollout

__all__ = [
    "Experience",
    "Rollout",
    "StackedAdam",
    "flat",
    "generalised_advantages",
    "mean_over",
    "take_experience",
]
