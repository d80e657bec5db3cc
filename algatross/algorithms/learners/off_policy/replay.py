"""Uniform replay with n-step returns. L counts the agents that one learner trains."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from algatross.algorithms.learners.assignment import Assignment
from algatross.algorithms.learners.central import world_view
from algatross.algorithms.learners.off_policy.encoding import ActionEncoding
from algatross.core.errors import ConfigError
from algatross.core.rollout import Rollout
from algatross.core.spec import EnvSpec

_DEFAULT_STEPS, _DEFAULT_BYTES = 100_000, 2**30


@dataclass(frozen=True)
class Moment:
    """N worlds, just before a step."""

    features: Tensor  # (O, A, N)
    world: Tensor  # (F, N), in `world_space`
    mask: Tensor  # (M, L, N) bool
    acting: Tensor  # (L, N), 0 or 1


@dataclass(frozen=True)
class Batch:
    """An agent's target is `returns + discounts * value(later)`."""

    now: Moment
    actions: tuple[Tensor, ...]
    """Each agent's (size, N) `ActionEncoding`, all 0 where it did not act."""
    present: Tensor  # (L, N), 0 or 1
    returns: Tensor  # (L, N)
    discounts: Tensor  # (L, N)
    later: Moment


class ReplayLayout:
    """The sizes of a learner's replay."""

    def __init__(self, assignment: Assignment, spec: EnvSpec) -> None:
        config, count = assignment.learner, len(assignment.agents)
        codecs = [spec.action_codecs[a] for a in assignment.agents]
        self.mask_size = max(codec.mask_size for codec in codecs)
        features = spec.observation_size * len(spec.agents)
        self.moment = [features, spec.state_size, self.mask_size * count, count]
        self.actions = [codec.continuous + codec.mask_size for codec in codecs]
        self.widths = {
            "before": sum(self.moment) + sum(self.actions) + count,
            "after": sum(self.moment),
            "outcomes": 3 * count + 1,
        }
        step_bytes, rollout = 4 * sum(self.widths.values()), config.num_envs * config.rollout_steps
        default = max(rollout, min(_DEFAULT_STEPS, _DEFAULT_BYTES // step_bytes))
        steps, key = config.buffer_size or default, ("learner", "buffer_size")
        if steps < rollout:
            raise ConfigError(
                f"replay must hold a whole rollout, which is {rollout} steps. Raise this, or "
                "lower num_envs or rollout_steps.",
                key,
            )
        self.length = steps // config.num_envs


class Replay:
    """A ring of the latest steps of every world, in (length, B, ·) tables.

    `before` holds what was seen, the actions and who was present; `after` what was truly seen
    next; `outcomes` each agent's reward, whether it lives on and whether it is discounted, and
    last whether the world's next row carries on from this one. The newest rows never do.
    """

    def __init__(self, assignment: Assignment, spec: EnvSpec, device: torch.device) -> None:
        self.spec, self.config, self.agents = spec, assignment.learner, assignment.agents
        self.layout = ReplayLayout(assignment, spec)
        self.encodings = [ActionEncoding(spec.action_codecs[a], device) for a in self.agents]
        self.length, self.worlds = self.layout.length, self.config.num_envs
        self.tables = {
            name: torch.zeros(self.length, self.worlds, width, device=device)
            for name, width in self.layout.widths.items()
        }
        self.written = 0
        """Rows so far, with those that have been overwritten."""
        self._own = torch.tensor(self.agents, device=device)
        window = min(self.config.n_step, spec.max_steps)
        self._window = torch.arange(window, device=device)[:, None] * self.worlds
        self._cut_short: Tensor | None = None  # (L, B), in the newest row

    def __len__(self) -> int:
        """The world steps that it holds."""
        return min(self.written, self.length) * self.worlds

    def add(self, rollout: Rollout, rewards: Tensor, follows: bool) -> None:
        """Store a rollout and its (T, A, B) rewards. It `follows` if no step lies between."""
        assert rollout.features is not None
        own, steps = self._own, len(rewards)
        acting, terminated = rollout.acting[:, own], rollout.terminated[:, own]
        present = rollout.present[:, own]
        cut_short = rollout.truncated[:, own] | rollout.done[:, None]
        mask = acting.new_ones(steps, self.layout.mask_size, *acting.shape[1:])
        if rollout.mask is not None:
            mask = rollout.mask[:, : self.layout.mask_size, own]
        if follows and self._cut_short is not None:
            self._join(self._cut_short, mask[0])
        self._cut_short = cut_short[-1]

        # A final observation comes without a mask or a turn, so the last ones stand in.
        next_acting = torch.cat([acting[1:], rollout.acting_next[None, own]])
        next_acting = (acting & ~terminated).where(cut_short, next_acting)
        next_mask = mask.where(cut_short[:, None], torch.cat([mask[1:], mask[-1:]]))
        states, next_states = rewards.new_zeros(2, steps, 0, self.worlds)
        if rollout.states is not None:
            states, next_states = rollout.states, _next(rollout.states, rollout.final_states)
        actions = [
            encode(rollout.actions[:, :, a]).where(acting[:, place, None], 0)
            for place, (a, encode) in enumerate(zip(self.agents, self.encodings, strict=True))
        ]
        carries_on = ~cut_short.any(1, keepdim=True)
        carries_on[-1] = False
        columns = {
            "before": [rollout.features, states, mask, acting, *actions, present],
            "after": [_next(rollout.features, rollout.finals), next_states, next_mask, next_acting],
            "outcomes": [rewards[:, own], ~terminated, next_acting | cut_short, carries_on],
        }
        self._write(
            {
                name: torch.cat([part.flatten(1, -2).float() for part in parts], 1).mT
                for name, parts in columns.items()
            }
        )

    def sample(self, generator: torch.Generator) -> Batch:
        shape, device = (self.config.batch_size,), self._own.device
        return self.batch(torch.randint(len(self), shape, generator=generator, device=device))

    def batch(self, places: Tensor) -> Batch:
        """The steps at (N,) places, where world b's row r is place r·B + b.

        A window ends early at an episode's end, at a truncation and at the newest row.
        """
        count, window = len(self.agents), (places + self._window) % (self.length * self.worlds)
        outcomes = self._read("outcomes", window.flatten()).unflatten(1, window.shape)
        rewards, lives, discounted, carries_on = outcomes.split(count)  # (L or 1, n, N)
        inside = _products_before(carries_on)
        factors = (lives * (1 + (self.config.gamma - 1) * discounted) - 1) * inside + 1
        weights = _products_before(factors)
        last = window.gather(0, inside.sum(1).long() - 1)[0]
        sizes = [sum(self.layout.moment), *self.layout.actions, count]
        now, *actions, present = self._read("before", places).split(sizes)
        return Batch(
            self._moment(now),
            tuple(actions),
            present,
            returns=(rewards * weights * inside).sum(1),
            discounts=weights[:, -1] * factors[:, -1],
            later=self._moment(self._read("after", last)),
        )

    def state(self) -> dict[str, Tensor]:
        filled = {name: table[: self.written] for name, table in self.tables.items()}
        return filled | {"written": torch.tensor([self.written])}

    def load_state(self, state: Mapping[str, Tensor]) -> None:
        """If `buffer_size` or `num_envs` has changed, the newest steps that fit are kept."""
        written, (rows, worlds, _) = int(state["written"]), state["outcomes"].shape
        if worlds == self.worlds and rows == min(written, self.length):
            for name, table in self.tables.items():
                table[:rows] = state[name]
            self.written = written
        elif kept := min(rows * worlds // self.worlds, self.length):
            newest = -(-kept * self.worlds // worlds)
            tables = {}
            for name in self.tables:  # Worlds are laid end to end, and cut into new ones.
                by_world = state[name].roll(-written, 0)[-newest:].transpose(0, 1).flatten(0, 1)
                cut = by_world[: kept * self.worlds].view(self.worlds, kept, -1)
                tables[name] = cut.transpose(0, 1).to(self._own.device)
            tables["outcomes"][-1, :, -1] = 0
            self._write(tables)

    def _join(self, cut_short: Tensor, mask: Tensor) -> None:
        """Let the newest rows carry on into the next, now that its (M, L, B) mask is known."""
        row = (self.written - 1) % self.length
        self.tables["outcomes"][row, :, -1] = ~cut_short.any(0)
        stored = self.tables["after"][row].T.split(self.layout.moment)[2]
        stored.copy_(stored.unflatten(0, mask.shape[:2]).where(cut_short, mask).flatten(0, 1))

    def _write(self, tables: Mapping[str, Tensor]) -> None:
        steps = len(tables["outcomes"])
        rows = (self.written + torch.arange(steps, device=self._own.device)) % self.length
        for name, table in self.tables.items():
            table.index_copy_(0, rows[-self.length :], tables[name][-self.length :])
        self.written += steps

    def _read(self, name: str, places: Tensor) -> Tensor:
        return self.tables[name].flatten(0, 1).index_select(0, places).T.contiguous()

    def _moment(self, values: Tensor) -> Moment:
        features, state, mask, acting = values.split(self.layout.moment)
        features = features.unflatten(0, (self.spec.observation_size, -1))
        world = world_view(self.spec, features, state if len(state) else None)
        return Moment(features, world, mask.view(self.layout.mask_size, *acting.shape) > 0, acting)


def _next(values: Tensor, finals: Mapping[int, Tensor]) -> Tensor:
    """What truly followed each step: never the start of the next episode."""
    return torch.stack([finals[t] if t in finals else values[t + 1] for t in range(len(values))])


def _products_before(factors: Tensor) -> Tensor:
    """Along axis 1, the product of all earlier entries."""
    return torch.cat([torch.ones_like(factors[:, :1]), factors[:, :-1]], 1).cumprod(1)
