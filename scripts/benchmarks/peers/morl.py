"""Trains one outside multi-objective peer on one MOMAland task, inside the peers' environment.

    python morl.py PEER TASK SEED STEPS

Its last line is JSON with the seconds taken and the points of the front. A point is the return with
a discount of 0.99, summed over the agents. Settings are those of MOMAland's own scripts.
"""

import json
import runpy
import sys
import time
from functools import partial
from types import SimpleNamespace

import numpy as np
import torch
from momaland.utils.all_modules import all_environments
from momaland.utils.parallel_wrappers import CentraliseAgent

GAMMA = 0.99
TASKS = {
    "item_gathering": SimpleNamespace(
        name="moitem_gathering_v0", params={"num_timesteps": 50}, corner=[0, 0, 0], most=[3, 3, 2]
    ),
    "catch": SimpleNamespace(name="catch_v0", params={}, corner=[-40, -40], most=[1000, 1000]),
}


def centralise(task: SimpleNamespace) -> CentraliseAgent:
    """Return the task with one agent that chooses every action."""
    env = all_environments[task.name].parallel_env(**task.params)
    return CentraliseAgent(env, action_mapping=task.name != "catch_v0", reward_type="sum")


def train_pcn(task: SimpleNamespace, seed: int, steps: int) -> list[np.ndarray]:
    from morl_baselines.multi_policy.pcn.pcn import PCN

    sizes = {"hidden_dim": 256, "batch_size": 256, "scaling_factor": np.ones(len(task.most) + 1)}
    agent = PCN(centralise(task), seed=seed, gamma=GAMMA, learning_rate=1e-3, log=False, **sizes)
    agent.save = lambda **_: None
    most, corner = np.array(task.most, float), np.array(task.corner, float)
    agent.train(steps, centralise(task), corner, num_er_episodes=20, max_return=most)
    return agent.evaluate(centralise(task), most, n=100)[0]


def train_gpi_ls(task: SimpleNamespace, seed: int, steps: int) -> list[np.ndarray]:
    """It takes one gradient step for each world step. MOMAland's ten would take hours a run."""
    from morl_baselines.common.evaluation import policy_evaluation_mo
    from morl_baselines.common.weights import equally_spaced_weights
    from morl_baselines.multi_policy.gpi_pd.gpi_pd import GPILS

    env = centralise(task)
    agent = GPILS(
        centralise(task),
        seed=seed,
        gamma=GAMMA,
        net_arch=[256, 256],
        batch_size=256,
        buffer_size=steps,
        initial_epsilon=1.0,
        final_epsilon=0.05,
        epsilon_decay_steps=steps // 2,
        target_net_update_freq=200,
        gradient_updates=1,
        log=False,
    )
    options = {"timesteps_per_iter": steps // 15, "num_eval_episodes_for_front": 1}
    agent.train(steps, env, np.array(task.corner), checkpoints=False, **options)
    weights = equally_spaced_weights(len(task.corner), 100)
    return [policy_evaluation_mo(agent, env, each, rep=1)[3] for each in weights]


def train_momappo(task: SimpleNamespace, seed: int, steps: int) -> list[np.ndarray]:
    """Run MOMAland's own script, with evenly spread weights that share the steps."""
    make = partial(all_environments[task.name].parallel_env, **task.params)
    all_environments[task.name], count = SimpleNamespace(parallel_env=make), 2 * len(task.corner)
    sys.argv = ["momappo", f"--env-id={task.name}", f"--seed={seed}", f"--num-weights={count}"]
    sys.argv += [f"--timesteps-per-weight={steps // count}", "--weights-generation=uniform"]
    sys.argv += ["--ref-point", *map(str, task.corner)]
    points: list[np.ndarray] = []

    from morl_baselines.multi_policy.linear_support.linear_support import LinearSupport

    LinearSupport.add_solution = lambda _self, value, _weights: points.append(value)
    try:
        module = "momaland.learning.cooperative_momappo.continuous_momappo"
        runpy.run_module(module, run_name="__main__")
    except IndexError:  # After its last weight vector, the script asks for one more.
        if len(points) < count:
            raise
    return points


PEERS = {"pcn": train_pcn, "gpi-ls": train_gpi_ls, "momappo": train_momappo}

if __name__ == "__main__":
    torch.set_num_threads(1)
    peer, name, seed, steps = sys.argv[1:]
    torch.manual_seed(int(seed))
    np.random.seed(int(seed))
    started = time.perf_counter()
    front = np.array(PEERS[peer](TASKS[name], int(seed), int(steps)), float).tolist()
    seconds = time.perf_counter() - started
    print(json.dumps({"seconds": seconds, "corner": TASKS[name].corner, "front": front}))
