"""Makes a policy explore again, when it is given another goal or other opponents."""

from typing import NamedTuple

import torch
from torch import Tensor

from algatross.algorithms.learners.on_policy.experience import Experience
from algatross.algorithms.learners.on_policy.ppo import StackedPPO
from algatross.core.controller import gather_cells
from algatross.core.rollout import Rollout
from algatross.policies.controllers import NetworkController

_MIN_ENTROPY = 0.5
"""Training starts with at least this share of the most entropy that discrete choices can have."""
_SOFTENINGS, _SOFTENING = 20, 0.8


class Choices(NamedTuple):
    """The fields of an `Experience` that say how a policy has chosen."""

    outputs: Tensor
    mask: Tensor | None
    acting: Tensor


def copy_choices(controller: NetworkController, rollout: Rollout) -> Choices:
    """Return a controller's choices in a rollout, and leave them for its learner too."""
    outputs = torch.stack([each for _, each, _ in controller.decisions], 2)
    mask, size = rollout.mask, controller.policy.head.mask_size
    if mask is not None:
        mask = gather_cells(mask[:, :size], controller.cells).permute(2, 1, 0, 3) if size else None
    return Choices(outputs, mask, gather_cells(rollout.acting, controller.cells))


def restore_entropy(ppo: StackedPPO, experience: Experience | Choices) -> None:
    """Shrink the logits of actors that have stopped exploring. Their greedy choices stay."""
    policy, genomes, outputs = ppo.policy, ppo.genomes, experience.outputs
    head, layer = policy.head, policy.actor.last_layer
    if not head.mask_size or layer is None or outputs is None:
        return
    mask = None if experience.mask is None else experience.mask.flatten(2)
    counted = experience.acting.transpose(0, 1).flatten(1)

    def entropy(factors: Tensor) -> Tensor:
        logs = head.logits(outputs.flatten(2) * factors, mask).log_softmax(2)
        return (-(logs.exp() * logs).sum((1, 2)) * counted).sum(1)[:, None, None]

    factors = genomes.new_ones(len(genomes), 1, 1)
    wanted = _MIN_ENTROPY * entropy(0 * factors)
    for _ in range(_SOFTENINGS):
        factors = factors.where(entropy(factors) >= wanted, factors * _SOFTENING)
    actor = policy.weights(genomes[:, : policy.trained_size]).actor
    actor[f"{layer}.weight"][:, head.continuous :] *= factors
    if f"{layer}.bias" in actor:
        actor[f"{layer}.bias"][:, head.continuous :] *= factors[:, 0]
