"""One controller's share of a rollout."""

from dataclasses import dataclass

import torch
from torch import Tensor

from algatross.environments.runners import Rollout
from algatross.policies.controllers import NetworkController, gather


@dataclass(frozen=True)
class Experience:
    """T steps of P learners in N cells each."""

    features: Tensor  # (P, O, T, N)
    finals: dict[int, Tensor]
    """(P, O, N) true next features, for the steps after which `features` may not have them."""
    mask: Tensor | None  # (P, M, T, N)
    raw_actions: Tensor  # (P, D, T, N)
    outputs: Tensor  # (P, ·, T, N), of the network that played
    first_state: Tensor | None  # (P, H, N)
    rewards: Tensor  # (T, P, N)
    acting: Tensor  # (T, P, N)
    terminated: Tensor  # (T, P, N)
    truncated: Tensor  # (T, P, N)
    acting_next: Tensor  # (P, N)


def take_experience(controller: NetworkController, rollout: Rollout, rewards: Tensor) -> Experience:
    """What an exploring controller lived through, given (T, A, B) rewards. Empties its record."""
    assert rollout.features is not None
    cells, policy = controller.cells, controller.policy
    raw, outputs, states = zip(*controller.decisions, strict=True)
    controller.decisions = []
    size, mask_size = policy.observations.size, policy.head.mask_size

    def by_learner(values: Tensor) -> Tensor:  # (T, F, A, B) to (P, F, T, N)
        return gather(values, cells).permute(2, 1, 0, 3).contiguous()

    return Experience(
        features=by_learner(rollout.features[:, :size]),
        finals={t: gather(x[:size], cells).transpose(0, 1) for t, x in rollout.finals.items()},
        mask=by_learner(rollout.mask[:, :mask_size])
        if rollout.mask is not None and mask_size
        else None,
        raw_actions=torch.stack(raw, 2),
        outputs=torch.stack(outputs, 2),
        first_state=states[0],
        rewards=gather(rewards, cells),
        acting=gather(rollout.acting, cells),
        terminated=gather(rollout.terminated, cells),
        truncated=gather(rollout.truncated | rollout.done[:, None], cells),
        acting_next=gather(rollout.acting_next, cells),
    )
