"""Trains teams to repeat given episodes, by behaviour cloning. That takes no world steps."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from algatross.algorithms.genetic.mo_aim.mainlands.refinement.episodes import Episode
from algatross.algorithms.genetic.mo_aim.plan import MainlandPlan
from algatross.algorithms.learners.adam import StackedAdam
from algatross.core.rollout import unpack_features
from algatross.policies.stacked import StackedPolicy, stacked_policy
from algatross.policies.teams import Teams

_STEPS, _RATE = 100, 0.005
_MAX_SAMPLES = 128
"""A member imitates at most this many of an episode's decisions, which are evenly spaced."""
_CONFIDENCE = 0.6
"""Discrete actions are learnt once each has at least this probability."""


def imitate(plan: MainlandPlan, teams: Teams, episodes: Sequence[Episode]) -> Teams:
    """Return the teams, with each trained to act as in its episode. They have the same sources."""
    genomes = teams.genomes.copy()
    for source_id in np.unique(teams.source_ids):
        policy = stacked_policy(plan.sources[source_id].policy)
        rows, slots = (teams.source_ids == source_id).nonzero()
        samples = [
            _take_decisions(policy, episodes[row], plan.seats[slot])
            for row, slot in zip(rows, slots, strict=True)
        ]
        padded = [
            torch.nn.utils.rnn.pad_sequence(list(column), batch_first=True).mT
            for column in zip(*samples, strict=True)
        ]
        stack = torch.tensor(genomes[rows, slots, : policy.size])
        if padded[0].shape[2]:
            _clone(policy, stack, *padded)
        genomes[rows, slots, : policy.size] = stack.numpy()
    return replace(teams, genomes=genomes)


def _take_decisions(policy: StackedPolicy, episode: Episode, agent: int) -> list[Tensor]:
    """Return an agent's observations, raw actions, masks and weights, each as (decisions, ·).

    Of the decisions in one observation only the last is kept, which cuts loops out of the episode.
    """
    head, steps = policy.head, np.flatnonzero(episode.acting[:, agent])[::-1]
    features = episode.features[:, : policy.observations.size, agent]
    steps = np.sort(steps[np.unique(features[steps], axis=0, return_index=True)[1]])
    steps = steps[:: -(-len(steps) // _MAX_SAMPLES) or 1]
    raw, (middle, half_range) = torch.tensor(episode.actions[steps, :, agent]), head.scaling[:2]
    raw[:, : head.continuous] -= middle.T
    raw[:, : head.continuous] /= half_range.T.clamp_min(1e-12)
    mask = np.ones((len(steps), head.mask_size), bool)
    if episode.mask is not None:
        mask = episode.mask[steps, : head.mask_size, agent]
    parts = (
        unpack_features(torch.tensor(features[steps])),
        raw[:, : head.size],
        mask,
        torch.ones(len(steps), 1),
    )
    return [torch.as_tensor(part) for part in parts]


def _clone(
    policy: StackedPolicy,
    genomes: Tensor,
    features: Tensor,
    raw: Tensor,
    mask: Tensor,
    counted: Tensor,
) -> None:
    """Train (K, G) genomes in place to choose the `raw` actions. The rest are (K, ·, L)."""
    inputs, counted = policy.input_scaling(genomes)(features.contiguous()), counted[:, 0]
    weights = policy.weights(genomes[:, : policy.trained_size]).trainable()
    size = policy.actor_size - policy.head.continuous
    adam, log_std = StackedAdam(genomes[:, :size], 1.0), weights.log_std.detach()
    for _ in range(_STEPS):
        outputs, _ = policy.actor.stacked(weights.actor, inputs, None)
        log_probs, _ = policy.head.log_prob_and_entropy(outputs, log_std, mask, raw)
        losses = -log_probs * counted
        if not policy.head.continuous and losses.max() < -np.log(_CONFIDENCE):
            return
        parts = list(weights.actor.values())
        adam.step(torch.autograd.grad(losses.sum(), parts, materialize_grads=True), [_RATE])
