"""Measures SMAX's time to compile and its rate under random play. Usage: smax.py [scenario]."""

import sys
import time

import torch

from algatross.config.environment import EnvConfig
from algatross.core.protocol import EnvSource
from algatross.environments.catalogue import open_environment


def seconds_to_play(source: EnvSource, worlds: int, steps: int) -> float:
    """Return the CPU time of all threads for `steps` random steps, with resets included."""
    env, start = source.make(worlds, torch.device("cpu"), False), time.process_time()
    done = None
    for step in range(steps):
        mask = env.reset(torch.arange(worlds) + step * worlds, done).mask
        done = env.step((torch.rand(mask.shape) + mask).argmax(0, keepdim=True).float()).done
    return time.process_time() - start


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.manual_seed(0)
    scenario = sys.argv[1] if len(sys.argv) > 1 else "3m"
    source = open_environment(EnvConfig(name=f"smax/{scenario}"))
    print(f"{scenario}: compiled in {seconds_to_play(source, 1, 1):.0f} CPU-seconds")
    for worlds in (32, 256):
        rate = worlds * 200 / seconds_to_play(source, worlds, 200)
        print(f"{worlds} worlds: {rate:,.0f} steps per CPU-second")
