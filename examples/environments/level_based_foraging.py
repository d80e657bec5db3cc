"""Level-based foraging (Christianos et al. 2020) as a PettingZoo environment, with more utilities.

The rules and the reward are those of the `lbforaging` package, which must be installed.

algatross train examples/environments/level_based_foraging.yml
"""

from typing import Any

import gymnasium
import numpy as np
from pettingzoo import ParallelEnv

ByAgent = dict[str, Any]
MOVES, LOAD = (1, 2, 3, 4), 5


class LevelBasedForaging(ParallelEnv):
    """In a `coop` task, food is collected only when all the foragers load it at once.

    Each forager's info gives three more utilities. `moves` is 1 for a step in which it tries to
    move. `approach` is the number of cells by which it has come nearer to the first food that it
    observes. `tried` is 1 the first time that it loads at each food, with or without help.
    """

    def __init__(self, task: str = "Foraging-8x8-2p-2f-coop-v3") -> None:
        self.metadata = {"name": "level_based_foraging"}
        self.game: Any = gymnasium.make(f"lbforaging:{task}").unwrapped
        self.possible_agents = [f"forager_{i}" for i in range(self.game.n_agents)]
        self.max_cycles = self.game.spec.kwargs["max_episode_steps"]

    def observation_space(self, agent: str) -> gymnasium.Space:
        return self.game.observation_space[0]

    def action_space(self, agent: str) -> gymnasium.Space:
        return self.game.action_space[0]

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[ByAgent, ByAgent]:
        # The package keeps new foragers off the cells where the last episode's have stopped.
        for player in self.game.players:
            player.position = None
        observations, _ = self.game.reset(seed=seed)
        self.agents = list(self.possible_agents)
        self._tried: set[tuple[str, int, int]] = set()
        return dict(zip(self.agents, observations, strict=True)), {a: {} for a in self.agents}

    def step(self, actions: ByAgent) -> tuple[ByAgent, ...]:
        agents, foods = self.agents, np.argwhere(self.game.field).tolist()
        before = self._measure_distances(foods)
        observations, rewards, is_over, _, _ = self.game.step([int(actions[a]) for a in agents])
        infos = {}
        for agent, old, new in zip(agents, before, self._measure_distances(foods), strict=True):
            count = len(self._tried)
            if actions[agent] == LOAD:
                self._tried |= {(agent, *x) for x, far in zip(foods, new, strict=True) if far == 1}
            infos[agent] = {
                "moves": float(actions[agent] in MOVES),
                "approach": float(old[0] - new[0]),
                "tried": float(len(self._tried) - count),
            }
        is_cleared = not self.game.field.any()
        self.agents = [] if is_over else agents
        return (
            dict(zip(agents, observations, strict=True)),
            dict(zip(agents, rewards, strict=True)),
            dict.fromkeys(agents, is_cleared),
            dict.fromkeys(agents, bool(is_over) and not is_cleared),
            infos,
        )

    def _measure_distances(self, foods: list[list[int]]) -> list[list[int]]:
        """Return the distance from each forager to each food, in cells."""
        places = [player.position for player in self.game.players]
        return [[abs(row - y) + abs(column - x) for y, x in foods] for row, column in places]
