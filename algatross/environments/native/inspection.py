"""The `inspection` task, in which spacecraft trade the surface that they see against fuel.

The chief is a sphere of radius 1 m at the origin of Hill's frame, with N points on its surface.
"""

import math
from typing import Annotated

import numpy as np
import torch
from gymnasium import spaces
from numpy.typing import NDArray
from pydantic import Field
from torch import Tensor

from algatross.config.base import MOST_BODIES, Bodies, Count, Positive
from algatross.core.errors import ConfigError
from algatross.core.protocol import BatchedEnv, LazyUtilities, Observation, Transition
from algatross.core.spec import EnvSpec
from algatross.environments.randomness import uniform

MEAN_MOTION = 0.001027  # rad/s
MASS = 12.0  # kg
START_RANGE = (50.0, 100.0)  # m
START_SPEED = 1.6 * MEAN_MOTION  # m/s, at most
CRASH_RANGE = 15.0  # m
MAX_RANGE = 800.0  # m
# Light grazes this far past the terminator, as for a ray that starts 10 µm above the surface.
LIT_ABOVE = -0.00447
POINT_REWARD = 0.01
FUEL_COST = 0.1  # per m/s
# How strongly the direction of unseen points favours those near the deputy.
FOCUS = 4.0


def surface_points(count: int) -> Tensor:
    """Return (count, 3) unit vectors on rings of latitude, spread about evenly over a sphere."""
    rings = max(1, round(math.sqrt(math.pi * count) / 2))
    polar = (torch.arange(rings, dtype=torch.float64) + 0.5) * math.pi / rings
    shares = count * polar.sin() / polar.sin().sum()
    sizes = shares.floor()
    # Round the remainders, so that mirrored rings tie exactly on every machine.
    by_remainder = (sizes - shares).round(decimals=9).argsort(stable=True)
    sizes[by_remainder[: count - int(sizes.sum())]] += 1
    azimuth = torch.cat([torch.arange(size, dtype=size.dtype) / size for size in sizes])
    return _direction(polar.repeat_interleave(sizes.long()), 2 * math.pi * azimuth).T


def propagator(seconds: float) -> Tensor:
    """Return the (6, 9) matrix of an exact Clohessy–Wiltshire step of this many seconds.

    It maps position, velocity and a constant thrust to the next position and velocity.
    """
    n = MEAN_MOTION
    rates = torch.zeros(9, 9, dtype=torch.float64)
    rates[:3, 3:6] = torch.eye(3)
    rates[3:6, 6:] = torch.eye(3, dtype=torch.float64) / MASS
    rates[3, 0], rates[3, 4], rates[4, 3], rates[5, 2] = 3 * n * n, 2 * n, -2 * n, -n * n
    return torch.linalg.matrix_exp(rates * seconds)[:6]


def _direction(polar: Tensor, azimuth: Tensor) -> Tensor:
    """Return the (3, ...) unit vectors that have these spherical angles."""
    return torch.stack([polar.sin() * azimuth.cos(), polar.sin() * azimuth.sin(), polar.cos()])


def _length(vectors: Tensor) -> Tensor:
    return vectors.square().sum(0).sqrt_()


def _normalise(vectors: Tensor) -> Tensor:
    return vectors / _length(vectors).clamp_min_(1e-12)


class Inspection(BatchedEnv):
    """Deputy spacecraft fly round a chief to see its sunlit surface, using little fuel.

    It follows the multi-agent inspection task of AFRL's `safe-autonomy-sims`. `time_limit` and
    `time_step` are in seconds, and `max_thrust` is in newtons on each axis. The state has torch's
    default dtype, which is float32 unless a test asks for float64.
    """

    capturable = True
    motion: Tensor
    """The (6, A, B) state of the deputies: position in m, then velocity in m/s."""
    unseen: Tensor
    """(N, B) values that are 1 until the point has been inspected, and then 0."""

    def __init__(
        self,
        num_worlds: int,
        device: torch.device | str = "cpu",
        num_deputies: Bodies = 2,
        num_points: Annotated[Count, Field(le=100 * MOST_BODIES)] = 100,
        time_limit: Positive = 1000.0,
        time_step: Positive = 1.0,
        max_thrust: Positive = 1.0,
    ) -> None:
        super().__init__(num_worlds, device)
        steps = round(time_limit / time_step)
        if not math.isclose(steps * time_step, time_limit):
            raise ConfigError(
                f"{time_limit:g} s is not a whole number of steps of {time_step:g} s. Make "
                f"time_limit a multiple of time_step, such as {max(steps, 1) * time_step:g}.",
                ("env", "params", "time_limit"),
            )
        self._time_step, self._max_thrust = time_step, max_thrust
        dtype = torch.get_default_dtype()
        self.points = surface_points(num_points).to(self.device, dtype).contiguous()
        self._propagator = propagator(time_step).to(self.device, dtype)
        self._shape = (num_deputies, num_worlds)
        self._steps = torch.zeros(num_worlds, dtype=torch.int64, device=self.device)
        self._first_angle = self.points.new_zeros(num_worlds)
        self.motion = self.points.new_zeros(6, *self._shape)
        self.unseen = self.points.new_ones(num_points, num_worlds)
        self._inspect()

        low = np.array([-np.inf] * 6 + [0, 0, -1, -1, -1], np.float32)
        high = np.array([np.inf] * 6 + [2 * np.pi, num_points, 1, 1, 1], np.float32)
        self.spec = EnvSpec(
            agents=tuple(f"deputy_{i}" for i in range(num_deputies)),
            observation_spaces=[spaces.Box(low, high)] * num_deputies,
            action_spaces=[spaces.Box(-max_thrust, max_thrust, (3,))] * num_deputies,
            max_steps=steps,
            utilities=(
                *("reward", "observed_points", "own_points", "coverage", "delta_v"),
                *("success", "crash", "out_of_bounds", "range"),
            ),
            scripted=True,
        )

    def reset(self, seeds: Tensor, where: Tensor | None = None) -> Observation:
        if where is None:
            where = torch.ones_like(seeds, dtype=torch.bool)
        elif where.is_cpu and not where.any():  # On a GPU, `any` would wait for the device.
            return self._observation
        draws = uniform(seeds, 6 * self._shape[0] + 1, self.points.dtype)
        size, polar, azimuth = draws[1:].view(3, 2, *self._shape)
        near, far = START_RANGE
        heading = _direction((1 - 2 * polar).acos(), 2 * math.pi * azimuth)
        motion = torch.cat(
            [heading[:, 0] * (near + (far - near) * size[0]), heading[:, 1] * START_SPEED * size[1]]
        )
        return self.place(motion, 2 * math.pi * draws[0], where)

    def place(self, motion: Tensor, sun_angle: Tensor, where: Tensor) -> Observation:
        """Start episodes from (6, A, B) `motion` and (B,) `sun_angle` in the marked worlds."""
        self.motion = motion.where(where, self.motion)
        self._first_angle = sun_angle.where(where, self._first_angle)
        self._steps = self._steps * ~where
        self.unseen = self.unseen.maximum(where.to(self.unseen.dtype))
        self._inspect()
        return self._observation

    def step(self, actions: Tensor) -> Transition:
        thrust = actions.clamp(-self._max_thrust, self._max_thrust).to(self.motion.dtype)
        start, unseen, count = self.motion[:3], self.unseen, self._count
        self.motion = (self._propagator @ torch.cat([self.motion, thrust]).flatten(1)).view_as(
            self.motion
        )
        self._steps = self._steps + 1
        self._inspect()

        # Test the nearest point of the whole move, so that no step can jump the keep-out zone.
        move = self.motion[:3] - start
        along = -(start * move).sum(0) / move.square().sum(0).clamp_min_(1e-12)
        crash = _length(start.addcmul(move, along.clamp_(0, 1))) < CRASH_RANGE
        lost = self._range > MAX_RANGE
        if self.chosen_agents is not None:
            crash, lost = crash & self.chosen_agents, lost & self.chosen_agents
        success = self._count == len(self.points)
        terminated = (crash | lost).any(0) | success
        done = terminated | (self._steps >= self.spec.max_steps)

        found = self._count - count

        def delta_v() -> Tensor:
            return thrust.abs().sum(0) * (self._time_step / MASS)

        def reward() -> Tensor:
            return POINT_REWARD * found + success - FUEL_COST * delta_v() - crash.float()

        utilities = {
            "reward": reward,
            "observed_points": lambda: found.expand(self._shape),
            "own_points": lambda: self._share_points(unseen - self.unseen),
            "coverage": lambda: (self._count / len(self.points)).expand(self._shape),
            "delta_v": delta_v,
            "success": lambda: success.float().expand(self._shape),
            "crash": crash.float,
            "out_of_bounds": lost.float,
            "range": lambda: self._range,
        }
        return Transition(
            self._observation,
            LazyUtilities(utilities),
            terminated.expand(self._shape),
            (done ^ terminated).expand(self._shape),
            done,
        )

    def scripted_actions(self) -> Tensor:
        """Circle at 40 m towards the unseen points, or else towards where the sun will rise."""
        position, velocity = self.motion[:3], self.motion[3:]
        outward = _normalise(position)
        dawn = self._sun_direction(self._angle + math.pi / 2)[:, None]
        target = self._unseen_direction + 0.3 * dawn
        sideways = target - outward * (target * outward).sum(0)
        # Fly slowly enough to brake within a few metres, and to inspect several times on the way.
        speed = min(0.3, 10 / self._time_step, math.sqrt(10 * self._max_thrust / MASS))
        wanted_velocity = speed * (
            _normalise(sideways) + outward * ((40 - self._range) / 20).clamp(-1, 1)
        )
        thrust = MASS * (wanted_velocity - velocity) / max(self._time_step, 20)
        return thrust.clamp(-self._max_thrust, self._max_thrust).float()

    def render(self, world: int = 0) -> NDArray[np.uint8]:
        from algatross.environments.native.inspection_picture import draw

        sun = self._sun_direction(self._angle)[:, world]
        parts = (self.motion[:3, :, world].T, sun, self.points, self.unseen[:, world] == 0)
        deputies, light, points, seen = (part.cpu().numpy() for part in parts)
        if self.chosen_agents is not None:
            deputies = deputies[self.chosen_agents[:, world].cpu().numpy()]
        seconds = float(self._steps[world]) * self._time_step
        return draw(deputies, light, points, seen, points @ light > LIT_ABOVE, CRASH_RANGE, seconds)

    @staticmethod
    def _sun_direction(angle: Tensor) -> Tensor:
        return torch.stack([angle.cos(), -angle.sin(), torch.zeros_like(angle)])

    def _project_points(self, vectors: Tensor) -> Tensor:
        """Return the (N, A, B) dot products of the surface points with (3, A, B) `vectors`."""
        if self.chosen_agents is not None:  # A deputy that takes no part sees nothing.
            vectors = vectors * self.chosen_agents
        return (self.points @ vectors.flatten(1)).view(-1, *self._shape)

    def _share_points(self, found: Tensor) -> Tensor:
        """Split each of the (N, B) newly `found` points among the deputies that see it.

        Returns the (A, B) total of each deputy.
        """
        sees = self._project_points(self.motion[:3]).ge_(1)
        return (sees * (found / sees.sum(1).clamp_min_(1))[:, None]).sum(0)

    def _inspect(self) -> None:
        """Mark the lit points in view as seen, and update the observation.

        Calling this twice changes nothing. The flags for points are floats that are compared in
        place, because that is several times faster on a CPU.
        """
        position = self.motion[:3]
        elapsed = self._steps.to(position.dtype) * self._time_step
        self._angle = (self._first_angle + MEAN_MOTION * elapsed) % (2 * math.pi)
        self._range = _length(position)
        lit = (self.points @ self._sun_direction(self._angle)).gt_(LIT_ABOVE).mul_(self.unseen)
        heights = self._project_points(position)
        found = heights.amax(1).ge_(1).mul_(lit)
        self.unseen = self.unseen - found
        self._count = len(self.points) - self.unseen.sum(0)

        weights = heights.mul_(FOCUS / self._range.clamp_min(1)).exp_().mul_((lit - found)[:, None])
        self._unseen_direction = _normalise(self.points.T @ weights.flatten(1)).view_as(position)
        shared = torch.stack([self._angle, self._count])[:, None].expand(2, *self._shape)
        features = torch.cat([self.motion, shared, self._unseen_direction.clamp(-1, 1)])
        self._observation = Observation(features.float(), self.chosen_agents)
