"""Games of two players whose exploitability can be worked out exactly, as batched tasks."""

from functools import cache
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box, Dict, Discrete
from torch import Tensor

from algatross import BatchedEnv, EnvSpec, Observation, Transition
from algatross.environments.randomness import uniform

PLAYERS = ("first", "second")
MATRICES = {
    "rps": [[0, -1, 1], [1, 0, -1], [-1, 1, 0]],
    "biased_rps": [[0, -0.25, 0.5], [0.25, 0, -0.05], [-0.5, 0.05, 0]],
    "rpsls": [np.roll([0, -1, 1, -1, 1], shift).tolist() for shift in range(5)],
    "pennies": [[3, -1], [-2, 1]],
}
"""What the first player wins, and the second loses."""
CHANCE = -1


class MatrixGame(BatchedEnv):
    """Both players choose once, and at the same time."""

    def __init__(self, num_worlds: int, device: Any = "cpu", game: str = "rps") -> None:
        super().__init__(num_worlds, device)
        self._payoffs = torch.tensor(MATRICES[game]).float()
        actions = [Discrete(size) for size in self._payoffs.shape]
        self.spec = EnvSpec(PLAYERS, [Box(0, 1, (1,))] * 2, actions, 1, fixed_length=True)

    def reset(self, seeds: Tensor, where: Tensor | None = None) -> Observation:
        return Observation(torch.ones(1, 2, self.num_worlds))

    def step(self, actions: Tensor) -> Transition:
        won = self._payoffs[actions[0, 0].long(), actions[0, 1].long()]
        ended, seen = torch.ones(2, self.num_worlds, dtype=torch.bool), self.reset(actions)
        return Transition(seen, {"reward": torch.stack([won, -won])}, ended, ~ended, ended[0])


class OpenSpielGame(BatchedEnv):
    """A small turn-based game of OpenSpiel, played on a table of its whole tree.

    A player observes its information state. A world step is one player's move.
    """

    episodes = 0
    """The episodes that have ended in this process, including those that only test teams."""

    def __init__(self, num_worlds: int, device: Any = "cpu", game: str = "kuhn_poker") -> None:
        super().__init__(num_worlds, device)
        self._tree, length = tabulate(game)
        size, count = (self._tree[name].shape[2] for name in ("observation", "action_mask"))
        parts = {"observation": Box(-np.inf, np.inf, (size,)), "action_mask": Box(0, 1, (count,))}
        self.spec = EnvSpec(PLAYERS, [Dict(parts)] * 2, [Discrete(count)] * 2, length)
        self._nodes, self._luck = np.zeros(num_worlds, int), np.zeros((length + 1, num_worlds))

    def reset(self, seeds: Tensor, where: Tensor | None = None) -> Observation:
        fresh = slice(None) if where is None else where.numpy()
        self._luck[:, fresh] = uniform(seeds[fresh], len(self._luck)).numpy()
        self._nodes[fresh] = 0
        return self._deal()

    def step(self, actions: Tensor) -> Transition:
        tree, nodes = self._tree, self._nodes
        moves = actions.numpy()[0, tree["player"][nodes].clip(0), np.arange(len(nodes))]
        self._nodes = tree["children"][nodes, moves.astype(int)]
        seen = self._deal()
        ended = torch.tensor(tree["player"][self._nodes] < 0).expand(2, -1)
        OpenSpielGame.episodes += int((ended[0].numpy() & (nodes != self._nodes)).sum())
        won = torch.tensor(tree["returns"][self._nodes].T)
        return Transition(seen, {"reward": won}, ended, torch.zeros_like(ended), ended[0])

    def _deal(self) -> Observation:
        tree, nodes = self._tree, self._nodes
        while len(worlds := np.flatnonzero(tree["player"][nodes] == CHANCE)):
            own = nodes[worlds]
            outcomes = (tree["edges"][own] <= self._luck[tree["draws"][own], worlds, None]).sum(1)
            nodes[worlds] = tree["children"][own, outcomes]
        acting = torch.tensor(tree["player"][nodes] == np.arange(2)[:, None])
        seen, mask = (torch.tensor(tree[x][nodes].T.copy()) for x in ("observation", "action_mask"))
        return Observation(seen, acting=acting, mask=mask.bool())


@cache
def tabulate(name: str) -> tuple[dict[str, np.ndarray], int]:
    """Return arrays that describe each node of a game's tree, and the most moves in an episode."""
    import pyspiel

    game, rows = pyspiel.load_game(name), []
    width = max(game.num_distinct_actions(), game.max_chance_outcomes())
    queue = [(game.new_initial_state(), 0)]
    for node, (state, draws) in enumerate(queue):
        children, chances = np.full(width, node), np.zeros(width)
        for action in state.legal_actions():
            children[action] = len(queue)
            queue.append((state.child(action), draws + state.is_chance_node()))
        for action, chance in state.chance_outcomes() if state.is_chance_node() else ():
            chances[action] = chance
        seen = [observe(state, player) for player in range(2)]
        own = {"player": state.current_player(), "returns": np.float32(state.returns())}
        own |= {"children": children, "edges": chances.cumsum(), "draws": draws}
        rows.append(own | {key: [each[key] for each in seen] for key in seen[0]})
    return {key: np.array([row[key] for row in rows]) for key in rows[0]}, game.max_game_length()


def observe(state: Any, player: int) -> dict[str, np.ndarray]:
    """Return what a player sees in a state of an OpenSpiel game."""
    mask = np.ones(state.num_distinct_actions(), np.int8)
    if state.current_player() == player:
        mask = np.array(state.legal_actions_mask(), np.int8)
    seen = np.array(state.information_state_tensor(player), np.float32)
    return {"observation": seen, "action_mask": mask}
