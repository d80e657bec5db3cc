"""A replay buffer of sequences of steps, for recurrent networks and for λ-returns.

In shapes, A counts all of the environment's agents, and L those that one learner trains, in the
order of `assignment.agents`. B counts the worlds, N the sequences of a batch, and T their rows.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from algatross.algorithms.learners.assignment import Assignment
from algatross.algorithms.learners.central import get_global_state
from algatross.algorithms.learners.off_policy.replay import ReplayObservation, fit_capacity
from algatross.core.errors import InputError
from algatross.core.late_rewards import LateRewardsInReplay
from algatross.core.rollout import Rollout, pack_features, unpack_features
from algatross.core.spec import EnvSpec
from algatross.policies.stacked import stacked_policy


@dataclass(frozen=True)
class SequenceBatch:
    """N sequences of T rows from a `SequenceBuffer`.

    A row is either a step, or the observation that followed the last step of an episode. So the
    row after a step always holds its true next observation. A sequence may span several episodes.

    Attributes:
        observations: What was seen in each row. Its last axis has T·N entries, row by row.
        actions: (T, D, L, N) actions, as the environment took them.
        rewards: (T, L, N) rewards. Those that come after a whole team has left are also added,
            discounted, to the step in which it left.
        present: (T, L, N) booleans, true where the agent was alive before the step or after it.
        terminated: (T, L, N) booleans, true where the agent's trajectory ends for good.
        ended: (T, L, N) booleans, true where the agent's memory is cleared after the row.
        is_step: (T, N) booleans, true where the row is a step. Other rows serve only to bootstrap.
        first_state: The (H, L, N) recurrent states that the agents had when they played the first
            row. An agent's own state is at the start of the H axis, which may be empty.
    """

    observations: ReplayObservation
    actions: Tensor
    rewards: Tensor
    present: Tensor
    terminated: Tensor
    ended: Tensor
    is_step: Tensor
    first_state: Tensor


class _Layout:
    """The shapes of what a row holds. It raises ConfigError if a rollout would not fit."""

    def __init__(self, assignment: Assignment, spec: EnvSpec) -> None:
        count, config = len(assignment.agents), assignment.learner
        policies = [stacked_policy(plan.policy_source.policy) for plan in assignment.policies]
        self.columns: dict[str, tuple[tuple[int, ...], torch.dtype]] = {
            "features": (
                (spec.observation_size, len(spec.agents)),
                torch.uint8 if spec.observes_bytes else torch.float32,
            ),
            "state": ((spec.state_size,), torch.float32),
            "memory": ((max(p.actor.state_size for p in policies), count), torch.float32),
            "actions": ((spec.action_size, count), torch.float32),
            "rewards": ((count,), torch.float32),
            "mask": ((max(p.head.mask_size for p in policies), count), torch.bool),
            "flags": ((4, count), torch.bool),  # acting, present, terminated, ended
            "is_step": ((), torch.bool),
        }
        row_bytes = sum(
            torch.Size(shape).numel() * dtype.itemsize for shape, dtype in self.columns.values()
        )
        self.length = max(fit_capacity(config, row_bytes) // config.num_envs, 2)


class SequenceBuffer:
    """Stores the latest steps of every world, and samples sequences of them uniformly.

    It stores each observation once, pictures as bytes, and the recurrent state with which each step
    was played (Kapturowski et al. 2019). Its sizes come from the `learner` keys in `settings`. The
    last observation of an episode takes a row of `buffer_size`, as a step does.

    Args:
        assignment: What the learner trains, as given to its constructor.
        spec: The environment's spec.
        device: The device on which steps are stored, which must be that of the rollouts.
    """

    settings: ClassVar[tuple[str, ...]] = ("buffer_size", "batch_size", "sequence_steps", "gamma")
    """The keys of `learner` that the buffer reads. Include them in your learner's `settings`."""

    def __init__(self, assignment: Assignment, spec: EnvSpec, device: torch.device) -> None:
        layout, self._config = _Layout(assignment, spec), assignment.learner
        self._spec, self._agents = spec, list(assignment.agents)
        self._length, worlds = layout.length, self._config.num_envs
        # Each world has its own ring, since its episodes end at their own times.
        self._tables = {
            name: torch.zeros(worlds, self._length, *shape, dtype=dtype, device=device)
            for name, (shape, dtype) in layout.columns.items()
        }
        self._written = torch.zeros(worlds, dtype=torch.int64, device=device)
        self._worlds = torch.arange(worlds, device=device)
        self._teams = [list(map(self._agents.index, team)) for team in assignment.own_teams]
        self._late_rewards = LateRewardsInReplay(self._config.gamma)
        self._unfinished: tuple[Tensor, Tensor, Tensor] | None = None
        """Which worlds' newest rows await a next row, its features, and their true `ended`."""

    @staticmethod
    def check(assignment: Assignment, spec: EnvSpec) -> None:
        """Raise ConfigError for settings that a buffer cannot serve, without allocating one.

        Args:
            assignment: What the learner trains.
            spec: The environment's spec.
        """
        _Layout(assignment, spec)

    def __len__(self) -> int:
        """Return the number of rows that the buffer holds now."""
        return int(self._written.clamp_max(self._length).sum())

    def add(
        self, rollout: Rollout, rewards: Tensor, states: Tensor | None, continues: bool = False
    ) -> None:
        """Store a rollout. Once the buffer is full, it overwrites the oldest rows.

        Args:
            rollout: The rollout that `Learner.update` was given.
            rewards: The (T, A, B) rewards of all agents.
            states: The (T, H, L, B) recurrent states before each step, or None if there are none.
            continues: Whether the worlds are those of the rollout before, which holds for all but
                the first after each `Learner.begin`. Otherwise that one's last step is not learnt.
        """
        assert rollout.features is not None
        done, agents, tables = rollout.done, self._agents, self._tables
        features = rollout.features
        self._link_newest_rows(features[0] if continues else None)
        acting, present, terminated, truncated = (
            flags[:, agents]
            for flags in (rollout.acting, rollout.present, rollout.terminated, rollout.truncated)
        )
        # Memory runs on into the row of an episode's last observation, and is cleared after it.
        ended, is_step = (terminated | truncated) & ~done[:, None], torch.ones_like(done)
        self._unfinished = ~done[-1], rollout.finals[len(done) - 1], ended[-1].clone()
        ended[-1], is_step[-1] = ~done[-1], done[-1]
        steps = {
            "features": features,
            "actions": rollout.actions[:, :, agents],
            "rewards": rewards[:, agents],
            "flags": torch.stack([acting, present, terminated, ended], 1),
            "is_step": is_step,
            "mask": is_step.new_ones(len(done), *tables["mask"].shape[2:], len(self._worlds)),
        }
        if rollout.mask is not None:
            steps["mask"] = rollout.mask[:, : tables["mask"].shape[2], agents]
        steps |= {} if rollout.states is None else {"state": rollout.states}
        steps |= {} if states is None else {"memory": states}
        counts = 1 + done.long()
        rows = self._written + counts.cumsum(0) - counts
        if rollout.agents_leave:
            steps["rewards"] = self._credit_late_rewards(steps["rewards"], rollout, rows)
        self._written = self._written + counts.sum(0)
        self._write(steps, rows, torch.ones_like(done))

        if ends := done.any(1).nonzero()[:, 0].tolist():
            # A last observation has no mask, so that of the step before it is used.
            finals = {name: x[ends] for name, x in steps.items() if name != "features"}
            lives_on = (present & ~terminated)[ends]
            never = torch.zeros_like(lives_on)
            finals |= {
                "features": torch.stack([rollout.finals[t] for t in ends]),
                "rewards": torch.zeros_like(finals["rewards"]),
                "flags": torch.stack([lives_on, lives_on, never, ~never], 1),
                "is_step": never[:, 0],
            }
            if rollout.states is not None:
                finals["state"] = torch.stack([rollout.final_states[t] for t in ends])
            self._write(finals, rows[ends] + 1, done[ends])

    def sample(self, generator: torch.Generator) -> SequenceBatch:
        """Draw about `batch_size` steps, in sequences of `sequence_steps` and one row more.

        Args:
            generator: A generator on the buffer's device. For exact resumes, seed it with the seed
                that `Learner.update` was given.

        Returns:
            The sequences.

        Raises:
            InputError: If the buffer is empty.
        """
        held, device = self._written.clamp_max(self._length), self._worlds.device
        if not held.all():
            raise InputError("The replay buffer is empty. Add a rollout before you sample.")
        steps = min(self._config.sequence_steps, self._config.batch_size, self._length - 1)
        count = self._config.batch_size // steps
        worlds = torch.randint(len(held), (count,), generator=generator, device=device)
        back = (torch.rand(count, generator=generator, device=device) * held[worlds]).long()
        rows = (self._written[worlds] - 1 - back) + torch.arange(steps + 1, device=device)[:, None]
        # The newest row is never a step, so a sequence that would run past it repeats it.
        rows = rows.minimum(self._written[worlds] - 1) % self._length + worlds * self._length

        def read(name: str, indices: Tensor = rows) -> Tensor:  # (rows, N) to (..., rows·N)
            values = self._tables[name].flatten(0, 1).index_select(0, indices.flatten())
            return values.movedim(0, -1).contiguous()

        def by_row(values: Tensor) -> Tensor:  # (..., rows·N) to (rows, ..., N)
            return values.unflatten(-1, rows.shape).movedim(-2, 0)

        features, flags = unpack_features(read("features")), read("flags")
        state = get_global_state(
            self._spec, features, read("state") if self._spec.state_size else None
        )
        return SequenceBatch(
            ReplayObservation(features, state, read("mask"), flags[0].float()),
            by_row(read("actions")),
            by_row(read("rewards")),
            present=by_row(flags[1]),
            terminated=by_row(flags[2]),
            ended=by_row(flags[3]),
            is_step=by_row(read("is_step")),
            first_state=read("memory", rows[0]),
        )

    def state(self) -> dict[str, Tensor]:
        """Return the buffer's contents for `Learner.replay`. They are views, not copies."""
        filled = int(self._written.max())
        return {name: x[:, :filled] for name, x in self._tables.items()} | {
            "written": self._written
        }

    def load_state(self, state: Mapping[str, Tensor]) -> None:
        """Fill a new buffer with what `state` returned.

        If `buffer_size` or `num_envs` has changed, the newest rows that fit are kept.

        Args:
            state: What `Learner.load_replay` was given. If it is empty, as it is in a fork that
                changes the rewards, the buffer stays empty.
        """
        if "written" not in state or not state["written"].any():
            return
        written, (worlds, rows) = state["written"], state["is_step"].shape
        if worlds == len(self._worlds) and rows == min(int(written.max()), self._length):
            for name, table in self._tables.items():
                table[:, :rows] = state[name]
            self._written = written.to(self._worlds.device)
            return
        kept = min(rows, int(written.min()), self._length)
        sources = torch.arange(len(self._worlds))[:, None] % worlds
        newest = (written[sources] - kept + torch.arange(kept)) % rows
        for name, table in self._tables.items():
            table[:, :kept] = state[name][sources, newest]
        self._written.fill_(kept)

    def _link_newest_rows(self, features: Tensor | None) -> None:
        """Make steps of the newest rows, if the (O, A, B) `features` are what followed them."""
        if features is not None and self._unfinished is not None:
            is_open, expected, ended = self._unfinished
            if features[..., is_open].equal(expected[..., is_open]):
                newest = self._worlds[is_open], (self._written[is_open] - 1) % self._length
                self._tables["is_step"][newest] = True
                self._tables["flags"][*newest, 3] = ended.T[is_open]
                return
        self._late_rewards.forget()

    def _credit_late_rewards(self, rewards: Tensor, rollout: Rollout, rows: Tensor) -> Tensor:
        """Add what is paid once a whole team has left to the step in which its last member did."""
        done, present = rollout.done[:, None], rollout.present[:, self._agents]
        stays = present & ~rollout.terminated[:, self._agents]
        for team in self._teams:
            present[:, team], stays[:, team] = (x[:, team].any(1, True) for x in (present, stays))
        left = present & ~stays & ~done
        rewards, owed = self._late_rewards.credit(rewards, present, left, done, rows[:, None])
        if owed:
            rows, amounts = owed
            a, b = ((amounts != 0) & (rows >= self._written - self._length)).nonzero().unbind(1)
            self._tables["rewards"][b, rows[a, b] % self._length, a] += amounts[a, b]
        return rewards

    def _write(self, columns: Mapping[str, Tensor], rows: Tensor, chosen: Tensor) -> None:
        """Write the `chosen` (T, B) entries of (T, ..., B) columns into their (T, B) rows."""
        steps, worlds = (chosen & (rows >= self._written - self._length)).nonzero().unbind(1)
        places = worlds, rows[steps, worlds] % self._length
        for name, values in columns.items():
            table, taken = self._tables[name], values.movedim(-1, 1)[steps, worlds]
            table[places] = pack_features(taken) if table.dtype == torch.uint8 else taken
