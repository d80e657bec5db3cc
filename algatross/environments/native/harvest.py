"""The `harvest` task, for a team of three types of agent that depend on each other."""

import numpy as np
import torch
from gymnasium import spaces
from numpy.typing import NDArray
from torch import Tensor

from algatross.config.base import Bodies, Count
from algatross.core.protocol import BatchedEnv, LazyUtilities, Observation, Transition
from algatross.core.spec import EnvSpec
from algatross.environments.randomness import uniform

SCOUT_STEP, COLLECTOR_STEP = 0.08, 0.16
REACH = 0.15
"""An agent reveals or collects a site that is nearer than this."""
CAMP = 0.1
"""Agents start within this distance of the centre on each axis. Every site is further out in x."""
_FAR = 100.0
_COLOURS = {"scout": "#1f77b4", "miner": "#8c564b", "logger": "#2ca02c"}


class Harvest(BatchedEnv):
    """Scouts reveal sites, from which miners collect ore and loggers collect timber.

    No type of agent earns anything alone. Ore lies in the west and timber in the east, and a scout
    is slow, so a team with one scout must choose between them. In the shapes below, K is
    `num_sites`, the number of sites of each resource.
    """

    capturable = True
    position: Tensor
    """The (2, A, B) positions of the agents: scouts, then miners, then loggers."""
    sites: Tensor
    """The (2, resources, K, B) positions of the sites: ore, then timber."""
    hidden: Tensor
    """(resources, K, B) values that are 1 until a scout has revealed the site, and then 0."""
    waiting: Tensor
    """(resources, K, B) values that are 1 while the site is revealed but not yet collected."""

    def __init__(
        self,
        num_worlds: int,
        device: torch.device | str = "cpu",
        num_scouts: Bodies = 1,
        num_miners: Bodies = 1,
        num_loggers: Bodies = 1,
        num_sites: Bodies = 14,
        max_cycles: Count = 40,
    ) -> None:
        super().__init__(num_worlds, device)
        counts = {"scout": num_scouts, "miner": num_miners, "logger": num_loggers}
        self._kinds = [kind for kind, count in counts.items() for _ in range(count)]
        self._scouts, self._shape = num_scouts, (len(self._kinds), num_worlds)
        self._resource = self._constant([0] * num_miners + [1] * num_loggers).long()
        self._stride = self._constant(
            [[SCOUT_STEP if kind == "scout" else COLLECTOR_STEP] for kind in self._kinds]
        )
        self._moves = self._constant([[0, -1, 1, 0, 0], [0, 0, 0, -1, 1]])
        self._sides = self._constant([-1, 1])[:, None, None]
        self._collects = (self._resource[:, None] == self._constant([0, 1])).float()
        self._others = 1 - torch.eye(num_scouts, len(self._kinds), device=self.device)[..., None]
        self.position = self._moves.new_zeros(2, *self._shape)
        self.sites = self._moves.new_zeros(2, 2, num_sites, num_worlds)
        self.hidden = self.waiting = self.sites[0]
        self._steps = torch.zeros(num_worlds, dtype=torch.int64, device=self.device)
        self._never_terminated = torch.zeros(self._shape, dtype=torch.bool, device=self.device)
        self.spec = EnvSpec(
            agents=tuple(f"{kind}_{i}" for kind, count in counts.items() for i in range(count)),
            observation_spaces=[
                spaces.Box(-2, 2, (11 if kind == "scout" else 8,)) for kind in self._kinds
            ],
            action_spaces=[spaces.Discrete(5)] * len(self._kinds),
            max_steps=max_cycles,
            utilities=("reward", "ore", "timber", "ore_revealed", "timber_revealed", "effort"),
            fixed_length=True,
            scripted=True,
        )

    def reset(self, seeds: Tensor, where: Tensor | None = None) -> Observation:
        where = torch.ones_like(seeds, dtype=torch.bool) if where is None else where
        sizes = [2 * self._shape[0], *[2 * self.sites.shape[2]] * 2]
        camp, x, y = uniform(seeds, sum(sizes)).split(sizes)
        x = self._sides * (CAMP + (1 - CAMP) * x.view_as(self.hidden))
        sites = torch.stack([x, 2 * y.view_as(x) - 1])
        self.sites = sites.where(where, self.sites)
        self.position = (CAMP * (2 * camp - 1)).view_as(self.position).where(where, self.position)
        self.hidden, self.waiting = self.hidden.where(~where, 1), self.waiting.where(~where, 0)
        self._steps = self._steps * ~where
        return self._observe(*self._offsets_to_sites())

    def step(self, actions: Tensor) -> Transition:
        move = self._moves[:, actions[0].long()]
        self.position = self.position.addcmul(move, self._stride).clamp_(-1, 1)
        to_scouts, to_collectors = self._offsets_to_sites()
        found = _squared_length(to_scouts).amin(2).lt_(REACH**2).mul_(self.hidden)
        visited = (
            _squared_length(to_collectors).lt_(REACH**2)[:, None] * self._collects[..., None, None]
        )
        waiting = self.waiting + found
        collected = visited.amax(0).mul_(waiting)
        self.hidden, self.waiting = self.hidden - found, waiting - collected
        self._steps = self._steps + 1
        done = self._steps >= self.spec.max_steps
        utilities = {
            "reward": lambda: collected.sum((0, 1)).expand(self._shape),
            "ore": lambda: collected[0].sum(0).expand(self._shape),
            "timber": lambda: collected[1].sum(0).expand(self._shape),
            "ore_revealed": lambda: found[0].sum(0).expand(self._shape),
            "timber_revealed": lambda: found[1].sum(0).expand(self._shape),
            "effort": lambda: move.abs().sum(0),
        }
        observation = self._observe(to_scouts, to_collectors)
        return Transition(
            observation,
            LazyUtilities(utilities),
            self._never_terminated,
            done.expand(self._shape),
            done,
        )

    def scripted_actions(self) -> Tensor:
        """Send each agent to the nearest site it seeks. Scouts alternate between the resources."""
        aim = self._features[5:7].clone()
        aim[:, 1 : self._scouts : 2] = self._features[8:10, 1 : self._scouts : 2]
        x, y = aim
        return torch.stack([torch.zeros_like(x), -x, x, -y, y]).argmax(0, keepdim=True).float()

    def render(self, world: int = 0) -> NDArray[np.uint8]:
        from PIL import Image, ImageDraw

        # Draw at twice the final size, for smooth edges.
        picture = Image.new("RGB", (720, 720), "white")
        pen = ImageDraw.Draw(picture)

        def pixel(point: Tensor) -> tuple[float, float]:
            return 360 + 330 * float(point[0]), 360 - 330 * float(point[1])

        for resource, colour in enumerate((_COLOURS["miner"], _COLOURS["logger"])):
            for site, point in enumerate(self.sites[:, resource, :, world].T.cpu()):
                if self.hidden[resource, site, world]:
                    pen.regular_polygon((pixel(point), 14), 4, outline=colour, width=2)
                elif self.waiting[resource, site, world]:
                    pen.regular_polygon((pixel(point), 14), 4, fill=colour)
        for a, kind in enumerate(self._kinds):
            if self.chosen_agents is not None and not self.chosen_agents[a, world]:
                continue
            point = self.position[:, a, world]
            pen.circle(pixel(point), 330 * REACH, outline=_COLOURS[kind], width=2)
            pen.circle(pixel(point), 16, _COLOURS[kind])
        return np.asarray(picture.reduce(2))

    def _constant(self, values: object) -> Tensor:
        return torch.tensor(values, dtype=torch.float32, device=self.device)

    def _offsets_to_sites(self) -> tuple[Tensor, Tensor]:
        """Return the vectors from scouts to all sites, and from collectors to their resource's.

        They are (2, resources, K, scouts, B) and (2, collectors, K, B). An agent that takes no part
        is out of reach of every site.
        """
        chosen = self.chosen_agents
        position = self.position if chosen is None else self.position.where(chosen, -2)
        scouts, collectors = position.tensor_split([self._scouts], 1)
        return (
            self.sites[:, :, :, None] - scouts[:, None, None],
            self.sites[:, self._resource] - collectors[:, :, None],
        )

    def _observe(self, to_scouts: Tensor, to_collectors: Tensor) -> Observation:
        between = self.position[:, : self._scouts, None] - self.position[:, None]
        hidden = _nearest(to_scouts, self.hidden[:, :, None], 1).transpose(0, 1).flatten(0, 1)
        waiting = _nearest(to_collectors, self.waiting[self._resource], 1)
        sought = torch.cat([hidden, torch.cat([waiting, torch.zeros_like(waiting)])], 1)
        chosen = self.chosen_agents
        others = self._others if chosen is None else self._others * chosen[: self._scouts, None]
        self._features = torch.cat([self.position, _nearest(between, others, 0), sought])
        return Observation(self._features, chosen)


def _squared_length(offsets: Tensor) -> Tensor:
    x, y = offsets
    return (x * x).addcmul_(y, y)


def _nearest(offsets: Tensor, counted: Tensor, axis: int) -> Tensor:
    """Return the x and y of the shortest of (2, ...) `offsets`, and a flag that there is one.

    The search runs along `axis` of `counted`, over the offsets for which that is 1. If there are
    none, all three values are 0.
    """
    squares = _squared_length(offsets).add_(1 - counted, alpha=_FAR)
    chosen = squares.eq_(squares.amin(axis, keepdim=True)).mul_(counted)
    count = chosen.sum(axis)
    mean = (offsets * chosen).sum(axis + 1) / count.clamp_min(1)
    return torch.cat([mean, count.clamp_max(1)[None]])
