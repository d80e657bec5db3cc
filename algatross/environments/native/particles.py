"""The particle physics that tag and spread share, with the rules of mpe2 1.2."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from gymnasium import spaces
from numpy.typing import NDArray
from torch import Tensor

from algatross.backends import cpu
from algatross.core.protocol import BatchedEnv, LazyUtilities, Observation, Transition
from algatross.core.spec import EnvSpec
from algatross.environments.randomness import uniform

if TYPE_CHECKING:
    from algatross.backends.cpu.particles import Physics

# Parameters of mpe2's tasks that the native ones do not have.
MPE2_ONLY = frozenset(
    {
        "benchmark_data",
        "curriculum",
        "dynamic_rescaling",
        "knn_mode",
        "num_agent_neighbors",
        "num_landmark_neighbors",
        "radius",
        "render_mode",
        "terminate_on_success",
    }
)
DT = 0.1
DAMPING = 0.25
CONTACT_FORCE = 100.0
CONTACT_MARGIN = 0.001


@dataclass(frozen=True)
class Body:
    """A disc. Landmarks need only the first three fields."""

    radius: float
    colour: tuple[int, int, int]
    solid: bool = True
    acceleration: float = 5.0
    top_speed: float = 1e9


def length(vectors: Tensor) -> Tensor:
    """Norms over a leading axis of size 2."""
    x, y = vectors
    return (x * x).addcmul_(y, y).sqrt_()


class ParticleEnv(BatchedEnv):
    """A agents among L fixed landmarks. E = A + L counts both, agents first.

    State has torch's default dtype: float32, unless a test asks for float64.
    """

    capturable = True
    position: Tensor  # (2, E, B)
    velocity: Tensor  # (2, A, B)
    push: Tensor  # (2, A, B): the last movement action, before acceleration
    offset: Tensor  # (2, E, A, B): from each agent to each entity
    distance: Tensor  # (E, A, B)
    _state: NDArray[np.float32] | None
    """All of those in one array, while the kernel moves them."""

    def __init__(
        self,
        num_worlds: int,
        device: torch.device | str,
        agents: Mapping[str, Body],
        landmarks: Sequence[Body],
        landmark_range: float,
        max_cycles: int,
        continuous_actions: bool,
    ) -> None:
        super().__init__(num_worlds, device)
        self.n_agents = n = len(agents)
        self._bodies = bodies = [*agents.values(), *landmarks]
        self._continuous = continuous_actions
        self._acceleration = self.constant([[body.acceleration] for body in bodies[:n]])
        self._top_speed = self.constant([[body.top_speed] for body in bodies[:n]])
        self._range = self.constant([[1.0]] * n + [[landmark_range]] * len(landmarks))
        self._moves = self.constant([[0, -1, 1, 0, 0], [0, 0, 0, -1, 1]])
        self.reach = self.constant([[[e.radius + a.radius] for a in bodies[:n]] for e in bodies])
        self._stiffness = self.constant(
            [
                [[CONTACT_FORCE * CONTACT_MARGIN * (body.solid and e != a)] for a in range(n)]
                for e, body in enumerate(bodies)
            ]
        )
        self.position = self.constant(0).expand(2, len(bodies), num_worlds)
        self.velocity = self.push = self.position[:, :n]
        self._steps = torch.zeros(num_worlds, dtype=torch.int64, device=self.device)
        self._nobody = torch.zeros(n, num_worlds, dtype=torch.bool, device=self.device)
        self._utilities = LazyUtilities({**self.utilities(), "effort": self._effort})

        rows = [self._observed_rows(agent) for agent in range(n)]
        blank = 2 * (n + len(bodies) + len(bodies) * n)
        width = max(map(len, rows))
        padded = [
            [blank if r is None else r for r in own] + [blank] * (width - len(own)) for own in rows
        ]
        self._rows = torch.tensor(padded, device=self.device).T.flatten()
        self._blank = self.constant(0).expand(1, num_worlds)
        action_space = spaces.Box(0, 1, (5,)) if continuous_actions else spaces.Discrete(5)
        self.spec = EnvSpec(
            agents=tuple(agents),
            observation_spaces=[spaces.Box(-np.inf, np.inf, (len(own),)) for own in rows],
            action_spaces=[action_space] * n,
            max_steps=max_cycles,
            utilities=tuple(self._utilities),
            fixed_length=True,
            scripted=True,
        )

    @abstractmethod
    def utilities(self) -> dict[str, Callable[[], Tensor]]:
        """How to compute each (A, B) utility from the present state."""

    def compiled_utilities(self, *arrays: Any) -> None:
        """Call the task's kernel with the physics, a state, and (U·A, B) utilities to fill in.

        Only a class that defines this itself is stepped by kernels, since a subclass may differ.
        """
        raise NotImplementedError

    @abstractmethod
    def observed_velocities(self, agent: int) -> Sequence[int | None]:
        """Whose velocities end an agent's observation. None stands for two zeros."""

    @abstractmethod
    def scripted_push(self) -> Tensor:
        """(2, A, B): where the hand-written policy would push."""

    def constant(self, values: object) -> Tensor:
        return torch.tensor(values, dtype=torch.get_default_dtype(), device=self.device)

    def reset(self, seeds: Tensor, where: Tensor | None = None) -> Observation:
        where = torch.ones_like(seeds, dtype=torch.bool) if where is None else where
        draws = uniform(seeds, 2 * len(self._bodies), self.position.dtype)
        fresh = (2 * draws - 1).view(self.position.shape) * self._range
        self._steps = self._steps * ~where
        return self.place(fresh.where(where, self.position), self.velocity.where(~where, 0))

    def place(self, position: Tensor, velocity: Tensor) -> Observation:
        """Set the state, and observe it."""
        self.position, self.velocity, self._state = position, velocity, None
        self.offset = position[:, :, None] - position[:, None, : self.n_agents]
        self.distance = length(self.offset)
        table = torch.cat(
            [part.flatten(0, -2) for part in (velocity, position, self.offset, self._blank)]
        )
        features = table.index_select(0, self._rows).view(-1, self.n_agents, self.num_worlds)
        return Observation(features.float())

    def step(self, actions: Tensor) -> Transition:
        utilities: Mapping[str, Tensor] = self._utilities
        plain = self.position.is_cpu and self.position.dtype == torch.float32
        if plain and cpu.ENABLED and "compiled_utilities" in vars(type(self)):
            observation, utilities = self._move_compiled(actions)
        else:
            observation = self._move(actions)
        self._steps = self._steps + 1
        done = self._steps >= self.spec.max_steps
        return Transition(observation, utilities, self._nobody, done.expand_as(self._nobody), done)

    def _move(self, actions: Tensor) -> Observation:
        if self._continuous:
            actions = actions.clamp(0, 1).to(self.position.dtype)
            self.push = actions[2::2] - actions[1::2]
        else:
            self.push = self._moves[:, actions[0].long()]
        # The floor keeps softplus out of denormal numbers, which are slow; it is 1e-14 newtons.
        overlap = ((self.reach - self.distance) / CONTACT_MARGIN).clamp_min_(-30)
        strength = torch.nn.functional.softplus(overlap, threshold=40) * self._stiffness
        contact = (self.offset * (strength / self.distance.clamp_min(1e-12))).sum(1)
        velocity = self.velocity * (1 - DAMPING) + (self.push * self._acceleration - contact) * DT
        velocity = velocity * (self._top_speed / length(velocity)).clamp_max_(1)
        position = self.position.clone()
        position[:, : self.n_agents].add_(self.velocity, alpha=DT)
        return self.place(position, velocity)

    def _move_compiled(self, actions: Tensor) -> tuple[Observation, Mapping[str, Tensor]]:
        from algatross.backends.cpu.particles import step

        n, worlds, names = self.n_agents, self.num_worlds, self.spec.utilities
        if actions.shape != (self.spec.action_size, n, worlds):
            raise ValueError(f"The actions have the wrong shape, {tuple(actions.shape)}.")
        if self._state is None:
            parts = self.velocity, self.position, self.offset, self._blank, self.distance, self.push
            self._state = torch.cat([part.flatten(0, -2) for part in parts]).numpy()
        moves = np.ascontiguousarray(actions.numpy(), np.float32).reshape(-1, worlds)
        before, state = self._state, np.empty_like(self._state)
        features, utilities = (
            np.empty((k * n, worlds), np.float32) for k in (self.spec.observation_size, len(names))
        )
        step(self._physics, before, moves, state, features)
        self.compiled_utilities(self._physics, state, utilities)
        self._state = state
        for name, (rows, shape) in self._parts.items():
            setattr(self, name, torch.from_numpy(state[rows].reshape(shape)))
        by_name = utilities.reshape(-1, n, worlds)
        recipes = {
            name: partial(torch.from_numpy, x) for name, x in zip(names, by_name, strict=True)
        }
        return Observation(torch.from_numpy(features.reshape(-1, n, worlds))), LazyUtilities(
            recipes
        )

    @cached_property
    def _parts(self) -> dict[str, tuple[slice, torch.Size]]:
        """The rows of each attribute in the kernel's state, and its shape."""
        parts, start = {}, 0
        for name in ("velocity", "position", "offset", "_blank", "distance", "push"):
            shape = getattr(self, name).shape
            parts[name] = slice(start, start := start + shape[:-1].numel()), shape
        return parts

    @cached_property
    def _physics(self) -> "Physics":
        from algatross.backends.cpu.particles import Physics

        tables = self._acceleration, self._top_speed, self.reach, self._stiffness
        arrays = [table[..., 0].contiguous().numpy() for table in tables]
        constants = DT, DAMPING, CONTACT_MARGIN, bool(self._continuous)
        return Physics(*constants, arrays[0], arrays[1], arrays[2], arrays[3], self._rows.numpy())

    def scripted_actions(self) -> Tensor:
        push = self.scripted_push()
        push = push / push.abs().amax(0).clamp_min(1)
        x, y = push
        amounts = torch.stack([torch.zeros_like(x), -x, x, -y, y]).clamp_min(0)
        if self._continuous:
            return amounts.float()
        amounts[0] = 0.25  # Stand still unless the wish to move is stronger than this.
        return amounts.argmax(0, keepdim=True).float()

    def render(self, world: int = 0) -> NDArray[np.uint8]:
        from PIL import Image, ImageDraw

        side = 720  # Drawn at twice the size, for smooth edges.
        centres = self.position[:, :, world].T.cpu().numpy()
        scale = side / 2 / max(1.3, float(np.abs(centres).max()) + 0.1)
        picture = Image.new("RGB", (side, side), "white")
        pen = ImageDraw.Draw(picture)
        pen.rectangle([side / 2 - scale] * 2 + [side / 2 + scale] * 2, outline="lightgray", width=2)
        for body, (x, y) in reversed(list(zip(self._bodies, centres, strict=True))):
            pen.circle(
                (side / 2 + x * scale, side / 2 - y * scale), body.radius * scale, body.colour
            )
        return np.asarray(picture.reduce(2))

    def _effort(self) -> Tensor:
        return self.push.square().sum(0)

    def _observed_rows(self, agent: int) -> list[int | None]:
        """An agent's observation, as rows of the table that `place` builds."""
        n, e = self.n_agents, len(self._bodies)

        def velocity(other: int | None) -> list[int | None]:
            return [None, None] if other is None else [other, n + other]

        rows = [*velocity(agent), 2 * n + agent, 2 * n + e + agent]
        for entity in [*range(n, e), *(other for other in range(n) if other != agent)]:
            rows += [2 * (n + e) + (axis * e + entity) * n + agent for axis in (0, 1)]
        return rows + [row for other in self.observed_velocities(agent) for row in velocity(other)]
