"""The particle physics that `simple_tag` and `simple_spread` share. It follows mpe2 1.2."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import zip_longest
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

# These parameters of mpe2's tasks are not implemented here. Giving one runs the task on mpe2.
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
_FAR = 1e6


@dataclass(frozen=True)
class Body:
    """The size, colour and physics of a disc. A landmark uses only the first three fields."""

    radius: float
    colour: tuple[int, int, int]
    solid: bool = True
    acceleration: float = 5.0
    top_speed: float = 1e9


def length(vectors: Tensor) -> Tensor:
    """Return the Euclidean lengths of (2, ...) vectors."""
    x, y = vectors
    return (x * x).addcmul_(y, y).sqrt_()


class ParticleEnv(BatchedEnv):
    """The base class of tasks in which A agents move in a plane among L fixed landmarks.

    An entity is an agent or a landmark. There are E = A + L of them, with the agents first. A
    subclass implements `utilities`, `observed_velocities` and `scripted_push`. The state has
    torch's default dtype, which is float32 unless a test asks for float64.

    Args:
        num_worlds: The number of worlds, B.
        device: The device on which the state lives.
        agents: The body of each agent, by name.
        landmarks: The body of each landmark.
        landmark_range: Landmarks start within this distance of the centre on each axis.
        max_cycles: The number of steps in an episode.
        continuous_actions: Whether an action is five amounts in [0, 1], or one of five choices:
            stay, left, right, down and up.
    """

    capturable = True
    position: Tensor
    """The (2, E, B) positions of all entities."""
    velocity: Tensor
    """The (2, A, B) velocities of the agents."""
    push: Tensor
    """The (2, A, B) last movement actions, before the agents' accelerations are applied."""
    offset: Tensor
    """The (2, E, A, B) vectors from each agent to each entity."""
    distance: Tensor
    """The (E, A, B) lengths of those vectors."""
    _state: NDArray[np.float32] | None
    """All of the above in one array while the CPU kernel steps them, and otherwise None."""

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
        self._never_terminated = torch.zeros(n, num_worlds, dtype=torch.bool, device=self.device)
        self._utilities = LazyUtilities({**self.utilities(), "effort": self._effort})

        rows = [self._observed_rows(agent) for agent in range(n)]
        blank = 2 * (n + len(bodies) + len(bodies) * n)
        width = max(map(len, rows))
        padded = [
            [blank if r is None else r for r in agent_rows] + [blank] * (width - len(agent_rows))
            for agent_rows in rows
        ]
        self._rows = torch.tensor(padded, device=self.device).T.flatten()
        self._blank = self.constant(0).expand(1, num_worlds)
        action_space = spaces.Box(0, 1, (5,)) if continuous_actions else spaces.Discrete(5)
        self.spec = EnvSpec(
            agents=tuple(agents),
            observation_spaces=[
                spaces.Box(-np.inf, np.inf, (len(agent_rows),)) for agent_rows in rows
            ],
            action_spaces=[action_space] * n,
            max_steps=max_cycles,
            utilities=tuple(self._utilities),
            fixed_length=True,
            scripted=True,
        )

    @abstractmethod
    def utilities(self) -> dict[str, Callable[[], Tensor]]:
        """Return, by name, a function that computes each (A, B) utility from the present state."""

    def compiled_utilities(self, *arrays: Any) -> None:
        """Compute the utilities with the task's CPU kernel.

        `arrays` are the physics, a state, and a (U·A, B) array to fill in. Only a class that
        defines this method itself is stepped by kernels, because a subclass may have other rules.
        """
        raise NotImplementedError

    @abstractmethod
    def observed_velocities(self, agent: int) -> Sequence[int | None]:
        """Return the agents whose velocities end the observation of `agent`.

        An entry of None puts two zeros in the observation.
        """

    @abstractmethod
    def scripted_push(self) -> Tensor:
        """Return the (2, A, B) direction in which the hand-written policy pushes each agent."""

    def constant(self, values: object) -> Tensor:
        """Convert `values` to a tensor with the environment's dtype and device."""
        return torch.tensor(values, dtype=torch.get_default_dtype(), device=self.device)

    def reset(self, seeds: Tensor, where: Tensor | None = None) -> Observation:
        where = torch.ones_like(seeds, dtype=torch.bool) if where is None else where
        draws = uniform(seeds, 2 * len(self._bodies), self.position.dtype)
        fresh = (2 * draws - 1).view(self.position.shape) * self._range
        self._steps = self._steps * ~where
        return self.place(fresh.where(where, self.position), self.velocity.where(~where, 0))

    def place(self, position: Tensor, velocity: Tensor) -> Observation:
        """Set the (2, E, B) positions and (2, A, B) velocities, and return the observation."""
        self.position, self.velocity, self._state = position, velocity, None
        self.offset = position[:, :, None] - position[:, None, : self.n_agents]
        self.distance = length(self.offset)
        if (chosen := self.chosen_agents) is not None:
            # An agent that takes no part is far from everything, and is observed as zeros.
            entities = torch.cat([chosen, torch.ones_like(position[0, self.n_agents :]).bool()])
            pairs = entities[:, None] & chosen
            self.offset, self.distance = self.offset * pairs, self.distance.where(pairs, _FAR)
            self.velocity = velocity = velocity * chosen
        table = torch.cat(
            [part.flatten(0, -2) for part in (velocity, position, self.offset, self._blank)]
        )
        features = table.index_select(0, self._rows).view(-1, self.n_agents, self.num_worlds)
        return Observation(features.float(), chosen)

    def step(self, actions: Tensor) -> Transition:
        utilities: Mapping[str, Tensor] = self._utilities
        cpu_float32 = self.position.is_cpu and self.position.dtype == torch.float32
        has_kernel = "compiled_utilities" in vars(type(self)) and self.chosen_agents is None
        if cpu_float32 and cpu.ENABLED and has_kernel:
            observation, utilities = self._move_compiled(actions)
        else:
            observation = self._move(actions)
        self._steps = self._steps + 1
        done = self._steps >= self.spec.max_steps
        return Transition(
            observation,
            utilities,
            self._never_terminated,
            done.expand_as(self._never_terminated),
            done,
        )

    def _move(self, actions: Tensor) -> Observation:
        """Advance the physics by one step in torch."""
        if self._continuous:
            actions = actions.clamp(0, 1).to(self.position.dtype)
            self.push = actions[2::2] - actions[1::2]
        else:
            self.push = self._moves[:, actions[0].long()]
        # The floor, a force of 1e-14 newtons, keeps softplus out of slow denormal numbers.
        overlap = ((self.reach - self.distance) / CONTACT_MARGIN).clamp_min_(-30)
        strength = torch.nn.functional.softplus(overlap, threshold=40) * self._stiffness
        contact = (self.offset * (strength / self.distance.clamp_min(1e-12))).sum(1)
        velocity = self.velocity * (1 - DAMPING) + (self.push * self._acceleration - contact) * DT
        velocity = velocity * (self._top_speed / length(velocity)).clamp_max_(1)
        position = self.position.clone()
        position[:, : self.n_agents].add_(self.velocity, alpha=DT)
        return self.place(position, velocity)

    def _move_compiled(self, actions: Tensor) -> tuple[Observation, Mapping[str, Tensor]]:
        """Advance the physics by one step, and compute the utilities, with the CPU kernels."""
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
        for name, (rows, shape) in self._state_layout.items():
            setattr(self, name, torch.from_numpy(state[rows].reshape(shape)))
        by_name = utilities.reshape(-1, n, worlds)
        getters = {
            name: partial(torch.from_numpy, values)
            for name, values in zip(names, by_name, strict=True)
        }
        return Observation(torch.from_numpy(features.reshape(-1, n, worlds))), LazyUtilities(
            getters
        )

    @cached_property
    def _state_layout(self) -> dict[str, tuple[slice, torch.Size]]:
        """The rows that each attribute takes in the kernel's state array, and its shape."""
        parts, start = {}, 0
        for name in ("velocity", "position", "offset", "_blank", "distance", "push"):
            shape = getattr(self, name).shape
            parts[name] = slice(start, start := start + shape[:-1].numel()), shape
        return parts

    @cached_property
    def _physics(self) -> "Physics":
        """The task's constants, in the form that the CPU kernels take."""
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
        amounts[0] = 0.25  # Stand still unless the push is stronger than this.
        return amounts.argmax(0, keepdim=True).float()

    def render(self, world: int = 0) -> NDArray[np.uint8]:
        from PIL import Image, ImageDraw

        side = 720  # Draw at twice the final size, for smooth edges.
        centres = self.position[:, :, world].T.cpu().numpy()
        scale = side / 2 / max(1.3, float(np.abs(centres).max()) + 0.1)
        picture = Image.new("RGB", (side, side), "white")
        pen = ImageDraw.Draw(picture)
        pen.rectangle([side / 2 - scale] * 2 + [side / 2 + scale] * 2, outline="lightgray", width=2)
        absent = [] if self.chosen_agents is None else (~self.chosen_agents[:, world]).tolist()
        for body, (x, y), is_absent in reversed(list(zip_longest(self._bodies, centres, absent))):
            if is_absent:
                continue
            pen.circle(
                (side / 2 + x * scale, side / 2 - y * scale), body.radius * scale, body.colour
            )
        return np.asarray(picture.reduce(2))

    def _effort(self) -> Tensor:
        return self.push.square().sum(0)

    def _observed_rows(self, agent: int) -> list[int | None]:
        """List the rows of the table in `place` that make up an agent's observation."""
        n, e = self.n_agents, len(self._bodies)

        def velocity(other: int | None) -> list[int | None]:
            return [None, None] if other is None else [other, n + other]

        rows = [*velocity(agent), 2 * n + agent, 2 * n + e + agent]
        for entity in [*range(n, e), *(other for other in range(n) if other != agent)]:
            rows += [2 * (n + e) + (axis * e + entity) * n + agent for axis in (0, 1)]
        return rows + [row for other in self.observed_velocities(agent) for row in velocity(other)]
