"""The controllers that choose actions at random, by a script, or with a policy network."""

import torch
from torch import Tensor

from algatross.core.controller import Controller, Turn, gather_cells
from algatross.core.late_rewards import LateRewards
from algatross.policies.cpu_kernel import CompiledActor, can_use_kernels, dense_layout
from algatross.policies.distributions import ActionHead
from algatross.policies.gpu_kernel import compute_outputs
from algatross.policies.stacked import StackedPolicy


class RandomController(Controller):
    """Chooses uniformly among the allowed actions."""

    stochastic = True

    def __init__(self, head: ActionHead, cells: Tensor) -> None:
        super().__init__(cells)
        self._head = head

    def act(self, turn: Turn) -> Tensor:
        noise = self.select_cells(turn.noise, self._head.size)
        assert noise is not None
        mask = self.select_cells(turn.observation.mask, self._head.mask_size)
        return self._head.to_env(self._head.uniform(mask, noise))


class ScriptedController(Controller):
    """Follows the environment's hand-written policy, `BatchedEnv.scripted_actions`."""

    def act(self, turn: Turn) -> Tensor:
        return gather_cells(turn.env.scripted_actions(), self.cells).transpose(0, 1)


class Actor:
    """The actor networks of K genomes, as a function from observations to raw actions.

    A raw action is not yet scaled to the environment's units (see `ActionHead`).
    """

    def __init__(self, policy: StackedPolicy, genomes: Tensor) -> None:
        self.policy = policy
        self.genomes = genomes[:, : policy.size]
        self.weights = policy.weights(genomes[:, : policy.trained_size])
        self.scaling = policy.input_scaling(self.genomes)

    def initial_state(self, count: int, columns: int) -> Tensor | None:
        """Return a (count, state_size, columns) state of zeros, or None if it is not recurrent."""
        size = self.policy.actor.state_size
        return torch.zeros(count, size, columns, device=self.policy.device) if size else None

    def __call__(
        self, features: Tensor, state: Tensor | None, mask: Tensor | None, noise: Tensor | None
    ) -> tuple[Tensor, Tensor, Tensor | None]:
        """Return the raw actions, the network's outputs and its next state.

        All arguments and results are (K, ·, N). Without `noise`, the actions are greedy.
        """
        inputs = self.scaling(features)
        outputs = compute_outputs(self.policy, "actor", self.genomes, inputs)
        if outputs is None:
            outputs, state = self.policy.actor.stacked(self.weights.actor, inputs, state)
        return self.policy.head.choose(outputs, self.weights.log_std, mask, noise), outputs, state


class NetworkController(Controller):
    """Acts with K genomes, of which genome k plays the cells in row k of `cells`.

    Args:
        policy: The architecture that the genomes share.
        genomes: The (K, G) genomes.
        cells: The (K, N) cells to act in, where agent a in world b is cell a·B + b.
        exploring: Whether to sample actions, and record them in `decisions` for a learner.
            Otherwise the actions are greedy.
    """

    def __init__(
        self, policy: StackedPolicy, genomes: Tensor, cells: Tensor, exploring: bool = False
    ) -> None:
        super().__init__(cells)
        self.stochastic = exploring
        self.policy = policy
        self.load(genomes)
        self.state = self.actor.initial_state(*cells.shape)
        self.decisions: list[tuple[Tensor, Tensor, Tensor | None]] = []
        """For each step, the raw actions, the network's outputs, and its state before the step."""
        self.late_rewards: LateRewards | None = None
        """Keeps the last decisions of agents that have left, if a learner has asked for that."""

    def load(self, genomes: Tensor) -> None:
        """Switch to the weights in (K, G) `genomes`, and keep the recurrent state."""
        self.actor, self._compiled = Actor(self.policy, genomes), None
        # The kernel bypasses `act`, so it cannot serve a subclass that overrides it.
        default_act = type(self).act is NetworkController.act
        if (
            default_act
            and can_use_kernels(genomes)
            and dense_layout(self.policy, "actor") is not None
        ):
            self._compiled = CompiledActor(self.policy, genomes, self.actor.scaling, self.cells)

    def write(self, turn: Turn, actions: Tensor) -> None:
        if self._compiled is None:
            super().write(turn, actions)
            return
        noise = turn.noise if self.stochastic else None
        if decision := self._compiled(
            turn.observation.features, turn.observation.mask, noise, actions
        ):
            self.decisions.append((*decision, None))

    def act(self, turn: Turn) -> Tensor:
        head = self.policy.head
        features = gather_cells(
            turn.observation.features[: self.policy.observations.size], self.cells
        )
        noise = self.select_cells(turn.noise, head.size) if self.stochastic else None
        mask = self.select_cells(turn.observation.mask, head.mask_size)
        raw, outputs, state = self.actor(features.transpose(0, 1), self.state, mask, noise)
        if self.stochastic:
            self.decisions.append((raw, outputs, self.state))
        if state is not None and self.state is not None and turn.acting is not None:
            state = state.where(gather_cells(turn.acting, self.cells)[:, None], self.state)
        self.state = state
        return head.to_env(raw)

    def checksums(self) -> Tensor:
        return self.actor.genomes.sum(1)

    def skip(self) -> None:
        if self.stochastic:
            head, (count, columns) = self.policy.head, self.cells.shape
            raw, outputs = (torch.zeros(count, n, columns) for n in (head.size, head.outputs))
            self.decisions.append((raw, outputs, self.state))

    def has_memory(self) -> bool:
        return self.state is not None

    def forget(self, ended: Tensor) -> None:
        if self.state is not None:
            self.state = self.state.masked_fill(gather_cells(ended, self.cells)[:, None], 0)
