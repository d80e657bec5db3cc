"""Projects how much faster `mappo` could be on 100 and 1,000 cores, from what stays serial.

    python scripts/benchmarks/ceiling.py

It trains on the waiting simulator with helpers on a private Ray. It measures the bytes and the CPU
time of the thread that trains, less the time in which that steps worlds itself. Three sizes give a
time for each step, one for each helper and one for each world. The projection takes a step to last
for those times, plus a network's round trip, plus the steps of one process's worlds.
"""

import math
import sys
import time
from unittest import mock

import numpy as np
import psutil
import torch
from marks import print_table

import algatross
from algatross.distributed.cluster import embedded_ray
from algatross.distributed.helpers import HelperPool, use_pool
from algatross.distributed.ray_helpers import RayHelpers
from algatross.distributed.worker_context import WorkerContext
from algatross.environments.adapters.vector_env import SyncVectorEnv

SIZES = [(16, 2), (16, 16), (512, 16)]
ROUND_TRIP = 0.0002


def measure(worlds: int, processes: int, updates: int = 8) -> tuple[float, float]:
    """Return the serial seconds, and the bytes sent and received, in one step of a batch."""
    env = {"name": "waiting:Waiting", "params": {"scalar": True}}
    config = {"algorithm": "mappo", "env": env, "device": "cpu", "learner": {"num_envs": worlds}}
    manager, run, stepping = algatross.PolicyManager.from_config(config), SyncVectorEnv.run, 0.0
    pool = HelperPool(
        supply := RayHelpers(WorkerContext(tuple(sys.path), (), 1), processes - 1, None)
    )
    pool.takes_blocks = False
    with use_pool(pool):
        while sum(helper.steps_worlds for helper in pool.helpers) < processes - 1:
            manager.collect(1)
        manager.reset(0)
        manager.learn(manager.collect())

    def timed(*arguments: object, **named: object) -> object:
        nonlocal stepping
        began, result = time.thread_time(), run(*arguments, **named)
        stepping += time.thread_time() - began
        return result

    began, before = time.thread_time(), psutil.Process().io_counters()
    with use_pool(pool), mock.patch.object(SyncVectorEnv, "run", timed):
        for _ in range(updates):
            manager.learn(manager.collect())
    seconds, after = time.thread_time() - began - stepping, psutil.Process().io_counters()
    manager.close()
    supply.end_job(0)
    moved = after.read_chars + after.write_chars - before.read_chars - before.write_chars
    return seconds / (32 * updates), moved / (32 * updates)


def main() -> None:
    torch.set_num_threads(1)
    sizes = np.array([[1, processes - 1, worlds] for worlds, processes in SIZES])
    with embedded_ray(cpus=16):
        times, moved = np.linalg.solve(sizes, np.array([measure(*size) for size in SIZES])).T
    parts = ["each step", "each helper", "each world"]
    rows = zip(parts, np.round(1e6 * times), np.round(moved.clip(0)), strict=True)
    print_table(["For", "Serial µs", "Bytes"], rows)

    def project(step: float, worlds: int, cores: int) -> str:
        def last(processes: int) -> float:
            serial = times @ [1, processes - 1, worlds] + ROUND_TRIP * (processes > 1)
            return serial + step * math.ceil(worlds / processes)

        best = min(range(1, min(cores, worlds) + 1), key=last)
        traffic = moved @ [0, best - 1, worlds] / last(best) / 1e6
        return f"{last(1) / last(best):.0f}× on {best}, at {traffic:.1f} MB/s"

    cases = [(step, worlds) for step in (0.002, 0.1) for worlds in (16, 1000)]
    rows = ([f"{1e3 * x:g} ms", n, project(x, n, 100), project(x, n, 1000)] for x, n in cases)
    print_table(["A step takes", "Worlds", "100 cores", "1,000 cores"], rows)


if __name__ == "__main__":
    main()
