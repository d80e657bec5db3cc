"""Games of two players whose exploitability can be worked out exactly, as PettingZoo tasks."""

import random
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete
from pettingzoo import AECEnv, ParallelEnv

PLAYERS = ("first", "second")
MATRICES = {
    "rps": [[0, -1, 1], [1, 0, -1], [-1, 1, 0]],
    "biased_rps": [[0, -0.25, 0.5], [0.25, 0, -0.05], [-0.5, 0.05, 0]],
    "rpsls": [np.roll([0, -1, 1, -1, 1], shift).tolist() for shift in range(5)],
    "pennies": [[3, -1], [-2, 1]],
}
"""What the first player wins, and the second loses."""


class MatrixGame(ParallelEnv):
    """Both players choose once, and at the same time."""

    def __init__(self, game: str = "rps") -> None:
        self.metadata, self.possible_agents = {"name": game}, list(PLAYERS)
        self._payoffs = np.array(MATRICES[game], float)

    def observation_space(self, agent: str) -> Box:
        return Box(0, 1, (1,))

    def action_space(self, agent: str) -> Discrete:
        return Discrete(self._payoffs.shape[PLAYERS.index(agent)])

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[dict, dict]:
        self.agents = list(PLAYERS)
        return dict.fromkeys(PLAYERS, np.ones(1, np.float32)), {x: {} for x in PLAYERS}

    def step(self, actions: dict[str, int]) -> tuple[dict, dict, dict, dict, dict]:
        won = self._payoffs[actions["first"], actions["second"]]
        (seen, infos), self.agents = self.reset(), []
        ends = (dict.fromkeys(PLAYERS, flag) for flag in (True, False))
        return seen, {"first": won, "second": -won}, *ends, infos


class OpenSpielGame(AECEnv):
    """A turn-based game of OpenSpiel. A player observes its information state."""

    def __init__(self, game: str = "kuhn_poker") -> None:
        import pyspiel

        self.metadata, self.possible_agents = {"name": game}, list(PLAYERS)
        self._game, self._rng = pyspiel.load_game(game), random.Random()
        self._actions = Discrete(self._game.num_distinct_actions())
        seen = Box(-np.inf, np.inf, (self._game.information_state_tensor_size(),))
        mask = Box(0, 1, (self._actions.n,), np.int8)
        self._observations = Dict({"observation": seen, "action_mask": mask})

    def observation_space(self, agent: str) -> Dict:
        return self._observations

    def action_space(self, agent: str) -> Discrete:
        return self._actions

    def observe(self, agent: str) -> dict[str, np.ndarray]:
        return observe(self._state, PLAYERS.index(agent))

    def reset(self, seed: int | None = None, options: Any = None) -> None:
        if seed is not None:
            self._rng.seed(seed)
        self.agents, self._state = list(PLAYERS), self._game.new_initial_state()
        self.rewards, self._cumulative_rewards = (dict.fromkeys(PLAYERS, 0.0) for _ in range(2))
        self.terminations, self.truncations = (dict.fromkeys(PLAYERS, False) for _ in range(2))
        self.infos = {agent: {} for agent in PLAYERS}
        self._deal()

    def step(self, action: int | None) -> None:
        if self.terminations[self.agent_selection]:
            self._was_dead_step(action)
            return
        self._state.apply_action(int(action))
        self._deal()
        if self._state.is_terminal():
            self.rewards = dict(zip(PLAYERS, self._state.returns(), strict=True))
            self.terminations = dict.fromkeys(PLAYERS, True)
            self._accumulate_rewards()

    def _deal(self) -> None:
        while self._state.is_chance_node():
            outcomes, chances = zip(*self._state.chance_outcomes(), strict=True)
            self._state.apply_action(self._rng.choices(outcomes, chances)[0])
        if not self._state.is_terminal():
            self.agent_selection = PLAYERS[self._state.current_player()]


def observe(state: Any, player: int) -> dict[str, np.ndarray]:
    """Return what a player sees in a state of an OpenSpiel game."""
    mask = np.zeros(state.num_distinct_actions(), np.int8)
    mask[state.legal_actions(player)] = 1
    seen = np.array(state.information_state_tensor(player), np.float32)
    return {"observation": seen, "action_mask": mask}
