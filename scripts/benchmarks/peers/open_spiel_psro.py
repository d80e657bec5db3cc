"""Runs OpenSpiel's own PSRO on Leduc poker, with its DQN as the oracle.

    pip install open_spiel cvxpy dm-tree torch
    python open_spiel_psro.py SEED EPISODES [--training N] [--sims N] [--lr X]

After each iteration it prints the episodes so far, which include those of the payoff table, and
the exploitability. The table is solved exactly, by a linear program.
"""

import argparse
import sys
from types import SimpleNamespace

import numpy as np
import pyspiel
import torch
from open_spiel.python import rl_environment
from open_spiel.python.algorithms import exploitability, policy_aggregator
from open_spiel.python.pytorch import dqn, policy_gradient
from scipy.optimize import linprog

# Its PSRO imports the agents that are written in JAX. Those in torch take their place.
sys.modules["open_spiel.python.jax"] = SimpleNamespace(dqn=dqn, policy_gradient=policy_gradient)

from open_spiel.python.algorithms.psro_v2 import meta_strategies, psro_v2, rl_oracle, rl_policy  # noqa: E402


class Policy(rl_policy.DQNPolicy):
    """Remembers the answers of a frozen network, which only saves time."""

    def action_probabilities(self, state: pyspiel.State, player_id: int | None = None) -> dict:
        if not self.is_frozen():
            return super().action_probabilities(state, player_id)
        known, key = vars(self).setdefault("known", {}), state.information_state_string()
        if key not in known:
            known[key] = super().action_probabilities(state, player_id)
        return known[key]

    def copy_with_noise(self, sigma: float = 0.0) -> "Policy":
        copy = super().copy_with_noise(sigma)
        copy.__class__ = Policy
        return copy


class Oracle(rl_oracle.RLOracle):
    episodes = 0

    def _rollout(self, *arguments: object, **keywords: object) -> object:
        self.episodes += 1
        return super()._rollout(*arguments, **keywords)


def find_maximin(payoffs: np.ndarray) -> np.ndarray:
    rows, columns = payoffs.shape
    limits = np.c_[-payoffs.T, np.ones(columns)], np.zeros(columns), [[1] * rows + [0]], [1]
    chances = linprog([0] * rows + [-1], *limits, [(0, None)] * rows + [(None, None)]).x[:rows]
    return chances.clip(0) / chances.clip(0).sum()


def solve(solver: psro_v2.PSROSolver, return_joint: bool = False) -> object:
    payoffs = solver.get_meta_game()[0]
    mixtures = [find_maximin(payoffs), find_maximin(-payoffs.T)]
    joint = meta_strategies.get_joint_strategy_from_marginals(mixtures)
    return (mixtures, joint) if return_joint else mixtures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("seed", type=int)
    parser.add_argument("episodes", type=int)
    parser.add_argument("--training", type=int, default=5000, help="episodes for each response")
    parser.add_argument("--sims", type=int, default=200, help="episodes for each cell")
    parser.add_argument("--lr", type=float, default=3e-3)
    given = parser.parse_args()
    torch.set_num_threads(1)
    np.random.seed(given.seed)
    game = pyspiel.load_game("leduc_poker")
    env = rl_environment.Environment(game)
    env.seed(given.seed)
    settings = {
        "state_representation_size": game.information_state_tensor_size(),
        "num_actions": game.num_distinct_actions(),
        "hidden_layers_sizes": [64, 64],
        "learning_rate": given.lr,
        "optimizer_str": "adam",
        "update_target_network_every": 200,
        "min_buffer_size_to_learn": 200,
        "epsilon_decay_duration": 2 * given.training,
        "seed": given.seed,
    }
    oracle = Oracle(env, Policy, settings, number_training_episodes=given.training, sigma=0.0)
    first = [Policy(env, player, **settings) for player in range(2)]
    for policy in first:
        policy.freeze()
    solver = psro_v2.PSROSolver(
        game,
        oracle,
        given.sims,
        first,
        training_strategy_selector="probabilistic",
        meta_strategy_method=solve,
        sample_from_marginals=True,
    )
    episodes = 0
    while episodes < given.episodes:
        solver.iteration()
        policies, mixtures = solver.get_policies(), solver.get_meta_strategies()
        episodes = oracle.episodes + given.sims * len(policies[0]) ** 2
        used = [
            [x for x, w in zip(*own, strict=True) if w]
            for own in zip(policies, mixtures, strict=True)
        ]
        weights = [each[each > 0] for each in mixtures]
        mixed = policy_aggregator.PolicyAggregator(game).aggregate(range(2), used, weights)
        print(episodes, f"{exploitability.exploitability(game, mixed):.3f}", flush=True)


if __name__ == "__main__":
    main()
