"""One controller's share of a rollout."""

from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from algatross.backends import cpu
from algatross.core.controller import gather
from algatross.core.rollout import Rollout
from algatross.policies.controllers import NetworkController


@dataclass(frozen=True)
class Experience:
    """T steps of P learners in N cells each. A critic's has no actions."""

    features: Tensor  # (P, O, T, N)
    finals: dict[int, Tensor]
    """(P, O, N) true next features, for the steps after which `features` may not have them."""
    rewards: Tensor  # (T, P, N)
    acting: Tensor  # (T, P, N)
    terminated: Tensor  # (T, P, N)
    truncated: Tensor  # (T, P, N)
    acting_next: Tensor  # (P, N)
    mask: Tensor | None = None  # (P, M, T, N)
    raw_actions: Tensor | None = None  # (P, D, T, N)
    outputs: Tensor | None = None  # (P, ·, T, N), of the network that played
    first_state: Tensor | None = None  # (P, H, N)

    def part(self, number: int, of: int) -> "Experience":
        """One of several equal runs of cells, such as one agent's."""

        def cut(x: Any) -> Any:
            if isinstance(x, dict):
                return {t: cut(final) for t, final in x.items()}
            return None if x is None else x.chunk(of, -1)[number]

        return Experience(**{name: cut(x) for name, x in vars(self).items()})


def experience_in(
    cells: Tensor, rollout: Rollout, rewards: Tensor, features: Tensor, finals: dict[int, Tensor]
) -> Experience:
    return Experience(
        features,
        finals,
        rewards=gather(rewards, cells),
        acting=gather(rollout.acting, cells),
        terminated=gather(rollout.terminated, cells),
        truncated=gather(rollout.truncated | rollout.done[:, None], cells),
        acting_next=gather(rollout.acting_next, cells),
    )


def by_learner(values: Tensor, rows: int, cells: Tensor) -> Tensor:
    """The first `rows` of (T, ·, A, B) values, as the (P, rows, T, N) of (P, N) cells."""
    if not cpu.accept(values):
        return gather(values[:, :rows], cells).permute(2, 1, 0, 3).contiguous()
    from algatross.backends.cpu.samples import regroup

    source, places = values.flatten(2).numpy(), cells.contiguous().numpy()
    assert rows <= source.shape[1]
    assert places.max() < source.shape[2]
    result = values.new_empty(len(cells), rows, len(values), cells.shape[1])
    regroup(source, places, result.numpy())
    return result


def take_experience(controller: NetworkController, rollout: Rollout, rewards: Tensor) -> Experience:
    """What an exploring controller lived through, given (T, A, B) rewards. Empties its record."""
    assert rollout.features is not None
    cells, policy = controller.cells, controller.policy
    raw, outputs, states = zip(*controller.decisions, strict=True)
    controller.decisions = []
    size, mask_size = policy.observations.size, policy.head.mask_size

    finals = {t: gather(x[:size], cells).transpose(0, 1) for t, x in rollout.finals.items()}
    masks = rollout.mask if mask_size else None
    return replace(
        experience_in(cells, rollout, rewards, by_learner(rollout.features, size, cells), finals),
        mask=None if masks is None else by_learner(masks, mask_size, cells),
        raw_actions=torch.stack(raw, 2),
        outputs=torch.stack(outputs, 2),
        first_state=None if states[0] is None else states[0].clone(),  # Out of inference mode.
    )
