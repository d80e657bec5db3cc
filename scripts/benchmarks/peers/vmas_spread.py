"""VMAS's simple_spread, changed into mpe2's, so that networks and returns can be compared.

VMAS's own has 14 inputs, 9 actions, a fifth of the force, and a reward about six times the size.
"""

import torch
from torch import Tensor
from vmas.scenarios.mpe.simple_spread import Scenario
from vmas.simulator.core import Agent, Landmark, Sphere, World
from vmas.simulator.dynamics.common import Dynamics
from workload import ACTIONS, AGENTS

_RADIUS = 0.15
# VMAS turns actions 0 to 4 into 0, -2, -1, 1 and 2.
_FORCES = 5 * torch.tensor([[-1.0, 0], [1, 0], [0, 0], [0, -1], [0, 1]])


class FivePushes(Dynamics):
    needed_action_size = 1

    def process_action(self) -> None:
        self.agent.state.force = _FORCES[self.agent.action.u[:, 0].round().long() + 2]


class Spread(Scenario):
    def __init__(self, nearest: bool) -> None:
        super().__init__()
        self.nearest = nearest

    def make_world(self, batch_dim: int, device: torch.device) -> World:
        world = World(batch_dim, device)
        for i in range(AGENTS):
            agent = Agent(
                f"agent_{i}",
                shape=Sphere(_RADIUS),
                rotatable=False,
                dynamics=FivePushes(),
                discrete_action_nvec=[ACTIONS],
                u_range=2.0,
            )
            world.add_agent(agent)
            world.add_landmark(Landmark(f"landmark_{i}", collide=False))
        return world

    def pre_step(self) -> None:
        """mpe2 moves a body by its old velocity, and VMAS by its new one."""
        self._ends = [a.state.pos + self.world.dt * a.state.vel for a in self.world.agents]

    def post_step(self) -> None:
        for agent, end in zip(self.world.agents, self._ends, strict=True):
            agent.state.pos = end
        agents = torch.stack(self._ends)
        landmarks = torch.stack([each.state.pos for each in self.world.landmarks])
        coverage = (agents[:, None] - landmarks).norm(dim=-1).amin(0).sum(0)
        collisions = ((agents[:, None] - agents).norm(dim=-1) < 2 * _RADIUS).sum(1) - 1
        self._rewards = -0.5 * (coverage + collisions)

    def reward(self, agent: Agent) -> Tensor:
        return self._rewards[self.world.agents.index(agent)]

    def observation(self, agent: Agent) -> Tensor:
        parts = [agent.state.vel, agent.state.pos]
        for kind in (self.world.landmarks, [a for a in self.world.agents if a is not agent]):
            places = torch.stack([each.state.pos - agent.state.pos for each in kind], 1)
            if self.nearest:
                places = places.take_along_dim(places.norm(dim=2, keepdim=True).argsort(1), 1)
            parts.append(places.flatten(1))
        messages = torch.zeros(self.world.batch_dim, 2 * (AGENTS - 1))
        return torch.cat([*parts, messages], 1)
