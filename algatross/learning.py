"""The public parts from which a subclass of `algatross.Learner` is built.

A learner is constructed with an `Assignment`, which has a `PolicyPlan` for each network. Its
`update` is given a `Rollout`, returns `LearnerMetrics`, and can step weights with `StackedAdam`.

An on-policy learner extracts an `Experience` with `take_experience`, and turns it into samples with
`generalised_advantages`, `flat` and `mean_over`. An off-policy learner adds rollouts to a
`ReplayBuffer`, and samples a `ReplayBatch`, which holds two `ReplayObservation` objects.

A learner of action values, such as QMIX, explores with an `EpsilonGreedyController`, samples a
`SequenceBatch` from a `SequenceBuffer`, and trains each network as a `TargetedNetwork`.
`get_global_state` gives what a centralised network sees.
"""

from algatross.algorithms.learners.adam import StackedAdam
from algatross.algorithms.learners.assignment import Assignment, PolicyPlan
from algatross.algorithms.learners.base import LearnerMetrics
from algatross.algorithms.learners.central import get_global_state
from algatross.algorithms.learners.off_policy.q_networks import (
    EpsilonGreedyController,
    TargetedNetwork,
)
from algatross.algorithms.learners.off_policy.replay import (
    ReplayBatch,
    ReplayBuffer,
    ReplayObservation,
)
from algatross.algorithms.learners.off_policy.sequences import SequenceBatch, SequenceBuffer
from algatross.algorithms.learners.on_policy.advantages import generalised_advantages
from algatross.algorithms.learners.on_policy.batches import flat, mean_over
from algatross.algorithms.learners.on_policy.experience import Experience, take_experience
from algatross.core.rollout import Rollout

__all__ = [
    "Assignment",
    "EpsilonGreedyController",
    "Experience",
    "LearnerMetrics",
    "PolicyPlan",
    "ReplayBatch",
    "ReplayBuffer",
    "ReplayObservation",
    "Rollout",
    "SequenceBatch",
    "SequenceBuffer",
    "StackedAdam",
    "TargetedNetwork",
    "flat",
    "generalised_advantages",
    "get_global_state",
    "mean_over",
    "take_experience",
]
