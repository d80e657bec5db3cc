"""Compares `ippo` on several of Ray's CPUs with RLlib's PPO on as many env runners.

    python scripts/benchmarks/rllib_runners.py [--cpus 8 16]

Both play the waiting simulator in 16 worlds, with a shared 64×64 actor and critic, and take four
passes of four minibatches. RLlib's learner gets a CPU of its own as well. Each trial is a fresh
process with a private Ray. Our rate includes the time of scoring the team after each epoch.
"""

import argparse
import logging
import subprocess
import sys
import time
from pathlib import Path

from marks import print_table
from scale_out import run_trial

_WORLDS, _STEPS = 16, 20_480


def train_rllib(runners: int, rollout_steps: int) -> float:
    """Return RLlib's world steps a second, after a warm-up of two updates."""
    from algatross.distributed.cluster import embedded_ray

    with embedded_ray(cpus=runners + 1):
        import torch
        from ray.rllib.algorithms.ppo import PPO, PPOConfig
        from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig
        from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv
        from ray.tune.registry import register_env
        from waiting import Waiting

        torch.set_num_threads(1)
        logging.getLogger("ray").setLevel(logging.ERROR)
        PPO._setup_logdir = lambda _: None
        register_env("waiting", lambda _: ParallelPettingZooEnv(Waiting(scalar=True)))
        batch = _WORLDS * rollout_steps
        algorithm = (
            PPOConfig()
            .environment("waiting", disable_env_checking=True)
            .env_runners(num_env_runners=runners, num_envs_per_env_runner=_WORLDS // runners)
            .multi_agent(policies={"shared"}, policy_mapping_fn=lambda *_, **__: "shared")
            .rl_module(
                model_config=DefaultModelConfig(fcnet_hiddens=[64, 64], vf_share_layers=False)
            )
            .reporting(log_gradients=False)
            .debugging(log_sys_usage=False, log_level="ERROR")
            .training(
                train_batch_size_per_learner=batch,
                minibatch_size=batch // 2,
                num_epochs=4,
                use_kl_loss=False,
            )
            .build_algo()
        )
        for _ in range(2):
            algorithm.train()
        began, steps = time.perf_counter(), 0
        while steps < _STEPS:
            steps += algorithm.train()["env_runners"]["num_env_steps_sampled"]
        return steps / (time.perf_counter() - began)


def measure(cpus: int, rollout_steps: int) -> list[object]:
    line = [sys.executable, __file__, "--trial", str(cpus), str(rollout_steps)]
    theirs = float(subprocess.check_output(line, cwd=Path(__file__).parent).splitlines()[-1])
    updates = -(-_STEPS // 2 // _WORLDS // rollout_steps)
    settings = f"learner={{rollout_steps: {rollout_steps}, updates_per_epoch: {updates}}}"
    ours = run_trial("waiting/mappo", cpus, "algorithm=ippo", settings)["rate"]
    return [cpus, _WORLDS * rollout_steps, f"{ours:,.0f}", f"{theirs:,.0f}", f"{ours / theirs:.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cpus", type=int, nargs="+", default=[8, 16])
    parser.add_argument("--trial", type=int, nargs=2, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.trial:
        print(train_rllib(*given.trial))
        return
    header = ["CPUs or env runners", "World steps in an update", "Ours", "RLlib", "Faster by"]
    print_table(header, (measure(cpus, steps) for cpus in given.cpus for steps in (32, 256)))


if __name__ == "__main__":
    main()
