"""A uniform replay buffer with n-step returns, for several agents in several worlds.

In shapes, A counts all of the environment's agents, and L those that one learner trains, in the
order of `assignment.agents`. B counts the worlds, and N the steps in a batch.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from algatross.algorithms.learners.assignment import Assignment
from algatross.algorithms.learners.central import get_global_state
from algatross.algorithms.learners.off_policy.encoding import ActionEncoding
from algatross.config.learning import LearnerConfig
from algatross.core.errors import ConfigError, InputError
from algatross.core.late_rewards import LateRewardsInReplay
from algatross.core.rollout import Rollout, pack_features, unpack_features
from algatross.core.spec import EnvSpec

_DEFAULT_STEPS, _DEFAULT_BYTES = 100_000, 2**30


@dataclass(frozen=True)
class ReplayObservation:
    """What could be seen in N stored world steps, at one point in time.

    Attributes:
        features: (O, A, N) observations of all the environment's agents, not normalised. Agent `a`
            has the first `spec.observation_codecs[a].size` entries of `features[:, a]`.
        global_state: (F, N) global states for a centralised critic. If the environment has none,
            this is the concatenation of all observations.
        mask: (M, L, N) booleans, true for the allowed options. Agent `a` has the first
            `spec.action_codecs[a].mask_size` of them. All are true if the environment has no mask.
        acting: (L, N) floats, 1 where the agent acts and 0 where it is dead or waits for its turn.
    """

    features: Tensor
    global_state: Tensor
    mask: Tensor
    acting: Tensor


@dataclass(frozen=True)
class ReplayBatch:
    """N world steps drawn from a `ReplayBuffer`, each with the data of all L agents.

    The n-step target of an agent's value is `returns + discounts * value(next_observations)`.

    Attributes:
        observations: What was seen before each step.
        actions: A (size, N) tensor for each of the L agents. It holds the continuous entries,
            scaled so that −1 and 1 are the bounds, and then each discrete choice as a one-hot
            vector. It is all 0 where the agent did not act.
        present: (L, N) floats, 1 where the agent was alive before the step or after it.
        returns: (L, N) discounted sums of the rewards of up to `n_step` steps.
        discounts: (L, N) factors for the value that follows those steps. A factor is 0 if the agent
            terminated, and otherwise has one γ for each further turn of the agent's.
        next_observations: What was seen after the last of those steps. At the end of an episode
            this is its final observation, never the first one of the next episode.
    """

    observations: ReplayObservation
    actions: tuple[Tensor, ...]
    present: Tensor
    returns: Tensor
    discounts: Tensor
    next_observations: ReplayObservation


class ReplayLayout:
    """The sizes of a replay buffer's tables. It raises ConfigError if a rollout would not fit."""

    def __init__(self, assignment: Assignment, spec: EnvSpec) -> None:
        config, count = assignment.learner, len(assignment.agents)
        codecs = [spec.action_codecs[a] for a in assignment.agents]
        self.mask_size = max(codec.mask_size for codec in codecs)
        features = spec.observation_size * len(spec.agents)
        self.packed = features if spec.observes_bytes else 0
        """The number of features that are kept apart as bytes, which is all of them or none."""
        self.observation_widths = [features - self.packed, spec.state_size]
        self.observation_widths += [self.mask_size * count, count]
        self.actions = [codec.continuous + codec.mask_size for codec in codecs]
        self.widths = {
            "before": sum(self.observation_widths) + sum(self.actions) + count,
            "after": sum(self.observation_widths),
            "outcomes": 3 * count + 1,
        }
        step_bytes = 4 * sum(self.widths.values()) + 2 * self.packed
        self.length = fit_capacity(config, step_bytes) // config.num_envs


def fit_capacity(config: LearnerConfig, step_bytes: int) -> int:
    """Return the number of steps that replay holds, or raise ConfigError if that is too few."""
    rollout = config.num_envs * config.rollout_steps
    steps = config.buffer_size or max(rollout, min(_DEFAULT_STEPS, _DEFAULT_BYTES // step_bytes))
    if steps < rollout:
        raise ConfigError(
            f"replay must hold a whole rollout, which is {rollout} steps. Raise this, or "
            "lower num_envs or rollout_steps.",
            ("learner", "buffer_size"),
        )
    return steps


class ReplayBuffer:
    """Stores the latest steps of every world, and samples them uniformly with n-step returns.

    One buffer serves all the agents of a learner, and stores whole world steps, so it suits
    independent and centralised critics alike. It handles truncation, agents that die, and agents
    that take turns, and adds a reward that comes after its agent has left to that agent's last
    step. Pictures are stored as bytes. Its sizes come from the `learner` keys in `settings`.

    Args:
        assignment: What the learner trains, as given to its constructor.
        spec: The environment's spec.
        device: The device on which steps are stored, which must be that of the rollouts.

    Example:
        In a subclass of `algatross.Learner` that has made `self.buffer`::

            def update(self, rollout, rewards, env_steps, seed, frozen):
                self.buffer.add(rollout, rewards)
                batch = self.buffer.sample(torch.Generator(self.device).manual_seed(seed))
                ...

        The learner's `replay` returns `self.buffer.state()`, and its `load_replay` calls
        `self.buffer.load_state`, so that a run resumes exactly.
    """

    settings: ClassVar[tuple[str, ...]] = ("buffer_size", "batch_size", "n_step", "gamma")
    """The keys of `learner` that the buffer reads. Include them in your learner's `settings`."""

    def __init__(self, assignment: Assignment, spec: EnvSpec, device: torch.device) -> None:
        self.check(assignment, spec)
        self._spec, self._config, self._agents = spec, assignment.learner, assignment.agents
        self._layout = ReplayLayout(assignment, spec)
        self._encodings = [ActionEncoding(spec.action_codecs[a], device) for a in self._agents]
        self._length, self._worlds = self._layout.length, self._config.num_envs
        # The ring is three (length, B, ·) tables. `before` holds the observation, the actions and
        # who was present. `after` holds the true next observation. `outcomes` holds each agent's
        # reward, whether it lives on and whether it is discounted, and last whether the world's
        # next row continues this one. The newest rows are never continued.
        self._tables = {
            name: torch.zeros(self._length, self._worlds, width, device=device)
            for name, width in self._layout.widths.items()
        }
        for name in ("before.bytes", "after.bytes") if self._layout.packed else ():
            shape = self._length, self._worlds, self._layout.packed
            self._tables[name] = torch.zeros(shape, dtype=torch.uint8, device=device)
        self._late_rewards = LateRewardsInReplay(self._config.gamma)
        self._written = 0
        """The number of rows written so far, including those that have been overwritten."""
        self._agent_indices = torch.tensor(self._agents, device=device)
        window = min(self._config.n_step, spec.max_steps)
        self._window = torch.arange(window, device=device)[:, None] * self._worlds
        self._last_truncated: Tensor | None = None  # (L, B) flags of the newest row

    @staticmethod
    def check(assignment: Assignment, spec: EnvSpec) -> None:
        """Refuse settings that a buffer cannot serve, without allocating one.

        Call it from `Learner.check`, so that the user hears of a mistake before training starts.

        Args:
            assignment: What the learner trains.
            spec: The environment's spec.

        Raises:
            ConfigError: If `buffer_size` is less than one rollout, or an action has no finite
                bounds.
        """
        for a in assignment.agents:
            codec = spec.action_codecs[a]
            if not np.isfinite([codec.low, codec.high]).all():
                raise ConfigError(
                    "replay stores actions relative to their bounds, but those of "
                    f"'{spec.agents[a]}' are unbounded. Give the Box finite bounds.",
                    ("algorithm",),
                )
        ReplayLayout(assignment, spec)

    @property
    def steps_added(self) -> int:
        """The number of world steps added so far, including those that have been overwritten."""
        return self._written * self._worlds

    def __len__(self) -> int:
        """Return the number of world steps that the buffer holds now."""
        return min(self._written, self._length) * self._worlds

    def add(self, rollout: Rollout, rewards: Tensor, continues: bool = False) -> None:
        """Store a rollout. Once the buffer is full, it overwrites the oldest steps.

        Args:
            rollout: The rollout that `Learner.update` was given.
            rewards: The (T, A, B) rewards of all agents.
            continues: Whether the rollout begins just where the previously added one ended. In
                `algatross.train` that holds for all but the first after each `Learner.begin`. If it
                is false, returns are bootstrapped at the end of the previous rollout, and the
                action mask of its last step stands in for the next one.

        Raises:
            InputError: If the rollout or the rewards have another number of agents or worlds.
        """
        assert rollout.features is not None
        shape = (len(rollout.done), len(self._spec.agents), self._worlds)
        if rewards.shape != shape or rollout.acting.shape != shape:
            raise InputError(
                f"ReplayBuffer.add needs a rollout and rewards of shape (T, {shape[1]} agents, "
                f"{shape[2]} worlds), but got {tuple(rollout.acting.shape)} and "
                f"{tuple(rewards.shape)}. Pass those that the learner's update was given."
            )
        agents, steps = self._agent_indices, len(rewards)
        acting, terminated = rollout.acting[:, agents], rollout.terminated[:, agents]
        present = rollout.present[:, agents]
        truncated = rollout.truncated[:, agents] | rollout.done[:, None]
        mask = acting.new_ones(steps, self._layout.mask_size, *acting.shape[1:])
        if rollout.mask is not None:
            mask = rollout.mask[:, : self._layout.mask_size, agents]
        if continues and self._last_truncated is not None:
            self._link_newest_rows(self._last_truncated, mask[0])
        self._last_truncated = truncated[-1]

        # A final observation has no mask and no turn, so those of the step before it are used.
        next_acting = torch.cat([acting[1:], rollout.acting_next[None, agents]])
        next_acting = (acting & ~terminated).where(truncated, next_acting)
        next_mask = mask.where(truncated[:, None], torch.cat([mask[1:], mask[-1:]]))
        states, next_states = rewards.new_zeros(2, steps, 0, self._worlds)
        if rollout.states is not None:
            states, next_states = rollout.states, _next_values(rollout.states, rollout.final_states)
        actions = [
            encode(rollout.actions[:, :, a]).where(acting[:, position, None], 0)
            for position, (a, encode) in enumerate(zip(self._agents, self._encodings, strict=True))
        ]
        continued = ~truncated.any(1, keepdim=True)
        continued[-1] = False
        rewards = self._credit_late_rewards(rollout, rewards[:, agents], continues)
        columns = {
            "before": [states, mask, acting, *actions, present],
            "after": [next_states, next_mask, next_acting],
            "outcomes": [rewards, ~terminated, next_acting | truncated, continued],
        }
        seen = {"before": rollout.features, "after": _next_values(rollout.features, rollout.finals)}
        tables = {}
        for name, features in seen.items():
            if self._layout.packed:
                tables[f"{name}.bytes"] = pack_features(features).flatten(1, -2).mT
            else:
                columns[name].insert(0, features)
        for name, parts in columns.items():
            tables[name] = torch.cat([part.flatten(1, -2).float() for part in parts], 1).mT
        self._write(tables)

    def _credit_late_rewards(self, rollout: Rollout, rewards: Tensor, continues: bool) -> Tensor:
        """Return the (T, L, B) rewards to store, and add to those of earlier rows what is owed."""
        if not continues:
            self._late_rewards.forget()
        if not rollout.agents_leave:
            return rewards
        agents, done = self._agent_indices, rollout.done[:, None]
        left = (rollout.terminated | rollout.truncated)[:, agents] & ~done
        rows = self._written + torch.arange(len(done), device=done.device)[:, None, None]
        rewards, owed = self._late_rewards.credit(
            rewards, rollout.present[:, agents], left, done, rows
        )
        if owed:
            rows, amounts = owed
            a, b = ((amounts != 0) & (rows >= self._written - self._length)).nonzero().unbind(1)
            self._tables["outcomes"][rows[a, b] % self._length, b, a] += amounts[a, b]
        return rewards

    def sample(self, generator: torch.Generator) -> ReplayBatch:
        """Draw `batch_size` of the stored world steps, uniformly and with replacement.

        Args:
            generator: A generator on the buffer's device. For exact resumes, seed it with the seed
                that `Learner.update` was given.

        Returns:
            The steps, with their n-step returns.

        Raises:
            InputError: If the buffer is empty.
        """
        if not len(self):
            raise InputError("The replay buffer is empty. Add a rollout before you sample.")
        shape, device = (self._config.batch_size,), self._agent_indices.device
        return self._gather(torch.randint(len(self), shape, generator=generator, device=device))

    def _gather(self, indices: Tensor) -> ReplayBatch:
        """Return the steps at (N,) indices, where row r of world b has index r·B + b.

        An n-step window ends early at an episode's end, at a truncation and at the newest row.
        """
        count, window = len(self._agents), (indices + self._window) % (self._length * self._worlds)
        outcomes = self._read("outcomes", window.flatten()).unflatten(1, window.shape)
        rewards, alive, discounted, continued = outcomes.split(count)  # (L or 1, n, N)
        inside = _products_before(continued)
        factors = (alive * (1 + (self._config.gamma - 1) * discounted) - 1) * inside + 1
        weights = _products_before(factors)
        last = window.gather(0, inside.sum(1).long() - 1)[0]
        sizes = [sum(self._layout.observation_widths), *self._layout.actions, count]
        observations, *actions, present = self._read("before", indices).split(sizes)
        return ReplayBatch(
            self._unpack_observations(observations, "before", indices),
            tuple(actions),
            present,
            returns=(rewards * weights * inside).sum(1),
            discounts=weights[:, -1] * factors[:, -1],
            next_observations=self._unpack_observations(self._read("after", last), "after", last),
        )

    def state(self) -> dict[str, Tensor]:
        """Return the buffer's contents for `Learner.replay`. They are views, not copies."""
        filled = {name: table[: self._written] for name, table in self._tables.items()}
        return filled | {"written": torch.tensor([self._written])}

    def load_state(self, state: Mapping[str, Tensor]) -> None:
        """Fill a new buffer with what `state` returned.

        If `buffer_size` or `num_envs` has changed, the newest steps that fit are kept.

        Args:
            state: What `Learner.load_replay` was given. If it is empty, as it is in a fork that
                changes the rewards, the buffer stays empty.
        """
        if "written" not in state or not len(state["written"]):
            return
        if (packed := self._layout.packed) and "before.bytes" not in state:
            state = dict(state)  # The first release kept pictures as floats, in the same tables.
            for name in ("before", "after"):
                state[f"{name}.bytes"] = pack_features(state[name][..., :packed])
                state[name] = state[name][..., packed:]
        written, (rows, worlds, _) = int(state["written"]), state["outcomes"].shape
        if worlds == self._worlds and rows == min(written, self._length):
            for name, table in self._tables.items():
                table[:rows] = state[name]
            self._written = written
        elif kept := min(rows * worlds // self._worlds, self._length):
            newest = -(-kept * self._worlds // worlds)
            tables = {}
            for name in self._tables:  # Worlds are laid end to end, and cut into new ones.
                by_world = state[name].roll(-written, 0)[-newest:].transpose(0, 1).flatten(0, 1)
                cut = by_world[: kept * self._worlds].view(self._worlds, kept, -1)
                tables[name] = cut.transpose(0, 1).to(self._agent_indices.device)
            tables["outcomes"][-1, :, -1] = 0
            self._write(tables)

    def _link_newest_rows(self, truncated: Tensor, mask: Tensor) -> None:
        """Mark the newest rows as continued, and give them their true next (M, L, B) mask."""
        row = (self._written - 1) % self._length
        self._tables["outcomes"][row, :, -1] = ~truncated.any(0)
        stored = self._tables["after"][row].T.split(self._layout.observation_widths)[2]
        stored.copy_(stored.unflatten(0, mask.shape[:2]).where(truncated, mask).flatten(0, 1))

    def _write(self, tables: Mapping[str, Tensor]) -> None:
        steps = len(tables["outcomes"])
        rows = (
            self._written + torch.arange(steps, device=self._agent_indices.device)
        ) % self._length
        for name, table in self._tables.items():
            table.index_copy_(0, rows[-self._length :], tables[name][-self._length :])
        self._written += steps

    def _read(self, name: str, indices: Tensor) -> Tensor:
        return self._tables[name].flatten(0, 1).index_select(0, indices).T.contiguous()

    def _unpack_observations(
        self, values: Tensor, table: str, indices: Tensor
    ) -> ReplayObservation:
        features, state, mask, acting = values.split(self._layout.observation_widths)
        if self._layout.packed:
            features = unpack_features(self._read(f"{table}.bytes", indices))
        features = features.unflatten(0, (self._spec.observation_size, -1))
        global_state = get_global_state(self._spec, features, state if len(state) else None)
        return ReplayObservation(
            features, global_state, mask.view(self._layout.mask_size, *acting.shape) > 0, acting
        )


def _next_values(values: Tensor, finals: Mapping[int, Tensor]) -> Tensor:
    """Return what truly followed each step, which is never the start of the next episode."""
    return torch.stack([finals[t] if t in finals else values[t + 1] for t in range(len(values))])


def _products_before(factors: Tensor) -> Tensor:
    """Return the product of all earlier entries along axis 1."""
    return torch.cat([torch.ones_like(factors[:, :1]), factors[:, :-1]], 1).cumprod(1)
