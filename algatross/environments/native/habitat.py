"""The `habitat` task of Dixit and Tumer (GECCO 2023). `docs/native-tasks.md` has its rules."""

import math
from typing import Annotated, Literal

import numpy as np
import torch
from gymnasium import spaces
from numpy.typing import NDArray
from torch import Tensor

from algatross.backends import cpu
from algatross.backends.cpu.layouts import HabitatRules
from algatross.config.base import AnyCase, Bodies, Count
from algatross.core.protocol import BatchedEnv, Observation, Transition
from algatross.core.spec import EnvSpec
from algatross.environments.native.habitat_layouts import SCENARIOS
from algatross.environments.randomness import hash_counters, uniform

STRIDE, REACH, START = 2.0, 2.0, 2.0
"""The longest move along an axis, the radius of a visit, and the agents' spread at the start."""
UNMARKED, MARKED, DUG, COUNTED = range(4)
FINE_SITES = 10
"""The objective `fine` stops rising at this many sites."""
TYPES = ("rover", "excavator", "drone")
_TEAM_UTILITIES = ("reward", "coarse", "fine", "share_counted")
_OWN_UTILITIES = ("coarse_visited", "fine_visited", "agent_distance", "site_distance", "effort")
_FAR = 1e6
_COLOURS = ("#1f77b4", "#d62728", "#2ca02c")


class Habitat(BatchedEnv):
    """Rovers mark sites, excavators dig the marked ones, and drones report those that are dug.

    Its own state has the B worlds on the first axis, since the CPU kernel plays them one by one.

    Args:
        scenario: The map, and the layout of its sites.
        num_rovers: The number of possible rovers. `composition` may field fewer.
        num_excavators: The number of possible excavators.
        num_drones: The number of possible drones.
        num_sites: The number of sites, K.
        coupling: How many rovers must be at a site at once to mark it, and excavators to dig it.
        max_cycles: The number of steps in an episode.
    """

    capturable = True
    position: Tensor
    """The (B, A, 2) positions of the agents: rovers, then excavators, then drones."""
    radius: Tensor
    """The (B, A) distances within which they sense."""
    sites: Tensor
    """The (B, K, 2) positions of the sites, with the coarse ones first."""
    values: Tensor
    """The (B, K) values of the sites."""
    status: Tensor
    """The (B, K) stage that each site has reached, from `UNMARKED` to `COUNTED`."""

    def __init__(
        self,
        num_worlds: int,
        device: torch.device | str = "cpu",
        scenario: Annotated[
            Literal["flock", "volatile", "constrained", "dispersed", "variegated"], AnyCase
        ] = "flock",
        num_rovers: Bodies = 12,
        num_excavators: Bodies = 12,
        num_drones: Bodies = 12,
        num_sites: Bodies = 48,
        coupling: Bodies = 3,
        max_cycles: Count = 60,
    ) -> None:
        super().__init__(num_worlds, device)
        self._scenario = own = SCENARIOS[scenario]
        counts = (num_rovers, num_excavators, num_drones)
        kinds = [kind for kind, count in enumerate(counts) for _ in range(count)]
        curve = [n * math.exp(-n / FINE_SITES) for n in range(FINE_SITES + 1)]
        self._rules = HabitatRules(
            np.array(kinds),
            np.array(curve, np.float32),
            own.count_coarse(num_sites),
            coupling,
            own.mark_steps or 2**31 - 1,
            *np.array([own.side / 2, STRIDE, REACH], np.float32),
        )
        self._kinds = torch.eye(len(TYPES), device=self.device)[kinds]  # (A, types)
        self._curve = torch.tensor(curve, device=self.device)
        self._is_coarse = torch.arange(num_sites, device=self.device) < self._rules.coarse
        self._others = ~torch.eye(len(kinds), dtype=torch.bool, device=self.device)
        self.position = self._kinds.new_zeros(num_worlds, len(kinds), 2)
        self.sites = self._kinds.new_zeros(num_worlds, num_sites, 2)
        self.radius, self.values = self.position[..., 0], self.sites[..., 0]
        self.status = self._ages = torch.zeros_like(self.values, dtype=torch.int32)
        self._visited = self._others.new_zeros(num_worlds, len(kinds), num_sites)
        self._never = self._others.new_zeros(len(kinds), num_worlds)
        self._alive = ~self._never
        self._steps = torch.zeros(num_worlds, dtype=torch.int64, device=self.device)
        self.spec = EnvSpec(
            agents=tuple(f"{x}_{i}" for x, n in zip(TYPES, counts, strict=True) for i in range(n)),
            observation_spaces=[spaces.Box(0, np.inf, (20 if kind else 28,)) for kind in kinds],
            action_spaces=[spaces.Box(-STRIDE, STRIDE, (2,))] * len(kinds),
            max_steps=max_cycles,
            utilities=(*_TEAM_UTILITIES, *_OWN_UTILITIES),
            fixed_length=True,
            scripted=True,
        )

    def reset(self, seeds: Tensor, where: Tensor | None = None) -> Observation:
        where = torch.ones_like(seeds, dtype=torch.bool) if where is None else where
        rows, agents = where[:, None], len(self._kinds)
        draws = uniform(hash_counters(seeds, torch.zeros_like(seeds)), 3 * agents)
        draws = draws.view(3, agents, -1).permute(2, 1, 0)
        sites, values = self._scenario.draw(seeds, self.values.shape[1])
        self.position = (START * (2 * draws[..., :2] - 1)).where(rows[..., None], self.position)
        self.radius = (5 + 3 * draws[..., 2]).where(rows, self.radius)
        self.sites = sites.permute(2, 1, 0).where(rows[..., None], self.sites)
        self.values = values.T.where(rows, self.values)
        self.status, self._ages = self.status * ~rows, self._ages * ~rows
        self._visited, self._steps = self._visited & ~rows[..., None], self._steps * ~where
        self._alive = ~self._never if self.chosen_agents is None else self.chosen_agents
        return self.observe()

    def observe(self) -> Observation:
        """Return what the agents sense now. Call it after setting the state by hand."""
        features = self._run_kernel(None)[0] if self._is_compiled else self._sense()[0]
        return Observation(features, self.chosen_agents)

    def step(self, actions: Tensor) -> Transition:
        if actions.shape != (2, *self._alive.shape):
            raise ValueError(f"The actions have the wrong shape, {tuple(actions.shape)}.")
        features, values = self._run_kernel(actions) if self._is_compiled else self._move(actions)
        self._steps = self._steps + 1
        done = self._steps >= self.spec.max_steps
        utilities = dict(zip(self.spec.utilities, values, strict=True))
        observation = Observation(features, self.chosen_agents)
        return Transition(observation, utilities, self._never, done & self._alive, done)

    def scripted_actions(self) -> Tensor:
        """Form as many full squads as the team allows, and give each a sector of the map.

        A squad goes to its sector's nearest site that has not been counted, and then helps the
        others. It knows where all sites are, which no trained team does.
        """
        members = self._alive.T[..., None] * self._kinds  # (B, A, types)
        counts, coupling = members.sum(1), self._rules.coupling
        squads = (counts[:, :2] // coupling).amin(1).minimum(counts[:, 2]).clamp_min(1)[:, None]
        squad = ((members.cumsum(1) - 1) * members).sum(2) % squads
        mates = ((squad[..., None] == squad[:, None]) & self._alive.T[:, None]).float()
        centres = mates @ self.position / mates.sum(2, keepdim=True).clamp_min(1)
        turns = torch.atan2(self.sites[..., 1], self.sites[..., 0]) / (2 * math.pi) % 1
        is_foreign = (turns * squads).floor()[:, None] != squad[..., None]
        costs = _measure(centres, self.sites)[1] + 1e3 * is_foreign
        nearest = (costs + _FAR * (self.status == COUNTED)[:, None]).argmin(2)
        aims = self.sites.gather(1, nearest[..., None].expand(-1, -1, 2))
        return (aims - self.position).clamp(-STRIDE, STRIDE).permute(2, 1, 0).contiguous()

    def render(self, world: int = 0) -> NDArray[np.uint8]:
        from PIL import Image, ImageDraw

        # Draw at twice the final size, for smooth edges.
        picture, scale = Image.new("RGB", (800, 800), "white"), 760 / self._scenario.side
        pen = ImageDraw.Draw(picture)
        pen.rectangle([20, 20, 780, 780], outline="lightgray", width=2)

        def pixel(point: Tensor) -> tuple[float, float]:
            return 400 + scale * float(point[0]), 400 - scale * float(point[1])

        for site, point in enumerate(self.sites[world].cpu()):
            fill = (None, "#ffbf00", "#8c564b", "#eeeeee")[int(self.status[world, site])]
            outline = "#eeeeee" if self.status[world, site] == COUNTED else "black"
            shape = (pixel(point), 7 + 2 * float(self.values[world, site]))
            pen.regular_polygon(shape, 4 if self._is_coarse[site] else 3, 0, fill, outline, 2)
        for agent in self._alive[:, world].nonzero()[:, 0].tolist():
            centre, kind = pixel(self.position[world, agent]), self._rules.kinds[agent]
            if TYPES[kind] == "drone":
                pen.circle(centre, scale * float(self.radius[world, agent]), outline="#b5dfb5")
            pen.circle(centre, 7, _COLOURS[kind])
        return np.asarray(picture.reduce(2))

    @property
    def _is_compiled(self) -> bool:
        return cpu.ENABLED and self.position.is_cpu and self.position.dtype == torch.float32

    def _run_kernel(self, actions: Tensor | None) -> tuple[Tensor, Tensor]:
        """Take a step unless there are no actions. Return the features and the utilities."""
        from algatross.backends.cpu.habitat import BLOCK, play

        agents, sites = self._visited.shape[1:]
        names = ("position", "radius", "sites", "values", "status", "_ages", "_visited")
        for name in names:
            setattr(self, name, getattr(self, name).contiguous())
        rows = self.spec.observation_size + len(self.spec.utilities)
        out = torch.empty(rows, *self._alive.shape)
        moves = out[:0] if actions is None else actions.float().contiguous()
        play(
            self._rules,
            *(getattr(self, name).numpy() for name in names),
            self._alive.contiguous().numpy(),
            moves.numpy(),
            np.empty((BLOCK, agents, rows), np.float32),
            np.empty((3, sites), np.int32),
            np.empty(agents, np.int32),
            out.numpy(),
        )
        return out[: self.spec.observation_size], out[self.spec.observation_size :]

    def _move(self, actions: Tensor) -> tuple[Tensor, Tensor]:
        """Take a step in torch. Return the (O, A, B) features and the (U, A, B) utilities."""
        rules, alive, before = self._rules, self._alive.T[..., None], self.status
        moves = actions.permute(2, 1, 0).clamp(-STRIDE, STRIDE).where(alive, 0)
        self.position = (self.position + moves).clamp(-float(rules.half), float(rules.half))
        distances = _measure(self.position, self.sites)[1].where(alive, _FAR)
        at_site = (distances <= REACH) & (before != COUNTED)[:, None]
        visits = (at_site & ~self._visited) * self.values[:, None]
        self._visited = self._visited | at_site

        rovers, excavators, _ = (self._kinds.T @ at_site.float() >= rules.coupling).unbind(1)
        is_covered = (self._kinds.T @ (distances <= self.radius[..., None]).float())[:, 2] > 0
        self._ages = (self._ages + 1) * ~rovers
        is_marked = rovers | ((before == MARKED) & (self._ages <= rules.mark_steps))
        status = before.where(before >= DUG, is_marked * (1 + excavators.int()))
        self.status = status + ((status == DUG) & is_covered)

        is_new = (self.status == COUNTED) & (before != COUNTED)
        coarse = (self.values * (is_new & self._is_coarse)).sum(1)
        earlier, later = (
            self._curve[((x == COUNTED) & ~self._is_coarse).sum(1).clamp_max(FINE_SITES)]
            for x in (before, self.status)
        )
        team = coarse + later - earlier, coarse, later - earlier, is_new.float().mean(1)
        features, nearest = self._sense()
        visited = [(visits * kind).sum(2) for kind in (self._is_coarse, ~self._is_coarse)]
        own = *visited, *nearest, moves.norm(dim=2) / STRIDE
        values = [*(x.expand_as(self._alive) for x in team), *(x.T for x in own)]
        return features, torch.stack(values) * self._alive

    def _sense(self) -> tuple[Tensor, list[Tensor]]:
        """Return the features, and the (B, A) distances to the nearest agent and site."""
        alive, status = self._alive.T, self.status[:, None]
        is_rover, _, is_drone = self._kinds.T.bool()[..., None]
        marked = (status == MARKED) | ((status == DUG) & is_drone)
        sizes = torch.stack([self._is_coarse, ~self._is_coarse])[:, None, None]
        by_site = torch.cat([marked & sizes, (status == UNMARKED) & is_rover & sizes])
        others = self._others & alive[:, None]
        parts, nearest = [], []
        for points, weights, counted in (
            (self.position, self._kinds.T[:, None, None] * others, others),
            (self.sites, by_site * self.values[:, None], status != COUNTED),
        ):
            offsets, distances = _measure(self.position, points)
            strengths = (distances <= self.radius[..., None]) / distances.clamp_min(1)
            west, south = (offsets < 0).unbind(3)
            quadrants = torch.stack([~west & ~south, west & ~south, ~west & south, west & south])
            parts.append(torch.einsum("cbak,qbak->cqab", weights * strengths, quadrants.float()))
            least = distances.where(counted, _FAR).amin(2)
            nearest.append(least.where(least < _FAR, 0))
        return torch.cat(parts).flatten(0, 1) * self._alive, nearest


def _measure(origins: Tensor, points: Tensor) -> tuple[Tensor, Tensor]:
    """Return the (B, A, N, 2) vectors from each origin to each point, and their lengths."""
    offsets = points[:, None] - origins[:, :, None]
    return offsets, offsets.square().sum(3).sqrt()
