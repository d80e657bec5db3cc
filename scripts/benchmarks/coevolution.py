"""Measures how hard co-evolved sides are to beat. docs/coevolution.md has the results.

    python scripts/benchmarks/coevolution.py rps biased_rps kuhn_poker  # exact exploitability
    python scripts/benchmarks/coevolution.py leduc_poker --set max_env_steps=2e6 --curve
    python scripts/benchmarks/coevolution.py rps --set coevolution.method=pfsp --seeds 1 2

A name that is not one of the matrix games is a game of OpenSpiel, which needs
`pip install open_spiel`. Exploitability is the mean of what a best response gains against each
side's equilibrium. Nothing of Algatross computes it but `load_team` and `Team.act`.
"""

import argparse
import statistics
from pathlib import Path

import games
import numpy as np

import algatross


def describe(game: str) -> dict[str, object]:
    """Return a config for a game, which leaves every setting of the search at its default."""
    is_matrix = game in games.MATRICES
    return {
        "max_env_steps": 200_000 if is_matrix else 1_000_000,
        "env": {
            "name": "games:MatrixGame" if is_matrix else "games:OpenSpielGame",
            "params": {"game": game},
            "types": {f"{player}_player": [player] for player in games.PLAYERS},
        },
        "mainlands": {
            player: {"team": [f"{player}_player"], "objectives": {"reward": "max"}}
            for player in games.PLAYERS
        },
    }


def measure_matrix_game(game: str, sides: list[algatross.MixedTeam]) -> float:
    payoffs, strategies = np.array(games.MATRICES[game], float), []
    for player, side, size in zip(games.PLAYERS, sides, payoffs.shape, strict=True):
        actions = [team.act({player: np.ones(1, np.float32)})[player] for team in side.teams]
        strategies.append(np.bincount(actions, side.chances, size))
    return ((payoffs @ strategies[1]).max() - (strategies[0] @ payoffs).min()) / 2


def measure_open_spiel_game(name: str, sides: list[algatross.MixedTeam]) -> float:
    """Turn the mixtures into one behavioural policy, and let OpenSpiel find the best responses."""
    import pyspiel

    game = pyspiel.load_game(name)
    table: dict[str, list[tuple[int, float]]] = {}
    choices: dict[str, np.ndarray] = {}

    def visit(state: pyspiel.State, reach: list[np.ndarray]) -> None:
        """`reach` holds each side's chance of each team, or 0 if it would not get here."""
        if state.is_terminal():
            return
        if state.is_chance_node():
            for action in state.legal_actions():
                visit(state.child(action), reach)
            return
        player, key = state.current_player(), state.information_state_string()
        agent, legal = games.PLAYERS[player], state.legal_actions()
        if key not in table:
            seen = {agent: games.observe(state, player)}
            choices[key] = np.array([team.act(seen)[agent] for team in sides[player].teams])
            chances = np.array([reach[player] @ (choices[key] == x) for x in legal]) + 1e-12
            table[key] = [*zip(legal, chances / chances.sum(), strict=True)]
        for action in legal:
            own = reach[player] * (choices[key] == action)
            visit(state.child(action), [own if n == player else x for n, x in enumerate(reach)])

    visit(game.new_initial_state(), [np.array(side.chances) for side in sides])
    return pyspiel.exploitability(game, table)


def measure(game: str, run: Path) -> float:
    """Return the exploitability of a run, or of one of its epochs."""
    sides = [algatross.load_team(run, player, team="equilibrium") for player in games.PLAYERS]
    return (measure_matrix_game if game in games.MATRICES else measure_open_spiel_game)(game, sides)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("games", nargs="+")
    parser.add_argument("--seeds", nargs="+", type=int, default=range(1000, 1005))
    parser.add_argument("--set", action="append", default=[], help="override a setting")
    parser.add_argument("--curve", action="store_true", help="also measure every fifth epoch")
    arguments = parser.parse_args()
    quiet = [
        "ray.address=inline",
        "env.workers=1",
        "plot_interval_epochs=0",
        "ckpt_interval_epochs=5",
    ]
    for game in arguments.games:
        values = []
        for seed in arguments.seeds:
            games.OpenSpielGame.episodes = 0
            run = algatross.train(describe(game), [*quiet, f"seed={seed}", *arguments.set])
            epochs = sorted(run.glob("epoch-*"))[1:] if arguments.curve else [run]
            curve = [measure(game, epoch) for epoch in epochs]
            print(f"{game}, seed {seed}, {run}: {', '.join(f'{x:.4f}' for x in curve)}", flush=True)
            if game not in games.MATRICES:
                print(f"  after {games.OpenSpielGame.episodes:,} episodes")
            values.append(curve[-1])
        print(f"{game}: mean {statistics.fmean(values):.4f}, worst {max(values):.4f}", flush=True)


if __name__ == "__main__":
    main()
