"""Trains IPPO for one short epoch on every scenario that VMAS ships, and prints the table.

A scenario may be refused with a reason before training. Exits with status 1 if one fails otherwise.
"""

import argparse
import json
import sys
import tempfile
import traceback
from pathlib import Path

import algatross
from algatross.config.environment import EnvConfig
from algatross.environments.adapters.vmas_scenario import SHIPPED
from algatross.environments.catalogue import open_environment

ACTIONS = {
    "continuous": {},
    "discrete": {"continuous_actions": False},
    "multi-discrete": {"multidiscrete_actions": True},
}
WORLDS, STEPS = 8, 12


def train(scenario: str, actions: str, folder: str) -> str:
    """Train for one epoch, and say how it went. Rollouts outlast an episode, to test resets."""
    config = {
        "algorithm": "ippo",
        "epochs": 1,
        "log_dir": folder,
        "ray": {"address": "inline"},
        "env": {"name": f"vmas/{scenario}", "params": ACTIONS[actions], "max_steps": STEPS - 4},
        "learner": {"num_envs": WORLDS, "rollout_steps": STEPS, "updates_per_epoch": 1},
    }
    try:
        run = algatross.train(config, progress=False)
    except algatross.InputError as error:
        return f"refused: {error}"
    except Exception as error:
        traceback.print_exc()
        return f"FAILED: {error}"
    last = json.loads((Path(run) / "metrics.jsonl").read_text().splitlines()[-1])
    return "trains" if last["env_steps"] >= WORLDS * STEPS else "FAILED: too few steps"


def describe(scenario: str) -> list[str]:
    """Return the table's cells for a scenario's agents and for whether it can end early."""
    try:
        spec = open_environment(EnvConfig(name=f"vmas/{scenario}")).spec
    except algatross.InputError:
        return ["", ""]
    types = ", ".join(f"{len(agents)} `{name}`" for name, agents in spec.types.items())
    return [types, "no" if spec.fixed_length else "yes"]


def main() -> int:
    """Print the table, and return the exit status."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenarios", nargs="+", default=list(SHIPPED))
    parser.add_argument("--actions", nargs="+", default=list(ACTIONS), choices=ACTIONS)
    arguments = parser.parse_args()

    header = ["Scenario", "Agents", "Can end early", *map(str.capitalize, arguments.actions)]
    print(f"| {' | '.join(header)} |\n{'|---' * len(header)}|")
    failed = False
    for scenario in arguments.scenarios:
        with tempfile.TemporaryDirectory() as folder:
            results = [train(scenario, actions, folder) for actions in arguments.actions]
        failed |= any(result.startswith("FAILED") for result in results)
        print(f"| {' | '.join([f'`{scenario}`', *describe(scenario), *results])} |", flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
