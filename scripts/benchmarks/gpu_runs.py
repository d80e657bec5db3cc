"""Measures whole `algatross train` runs on a GPU, each in a process of its own.

python scripts/benchmarks/gpu_runs.py speed      # from metrics.jsonl; with start-up and memory
python scripts/benchmarks/gpu_runs.py learning   # returns in float32 and in bf16
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

CONFIGS = Path(__file__).parents[2] / "config"
SPREAD, TAG = CONFIGS / "benchmarks/spread_1x256.yml", CONFIGS / "simple_tag/moaim.yml"
SEEDS = (1000, 1001, 1002)
# This runs the `algatross` command, and at its exit prints the GPU memory that it reserved.
COMMAND = """
import atexit, torch
from algatross.cli import main
atexit.register(lambda: print(torch.cuda.max_memory_reserved()))
main()
"""


@dataclass(frozen=True)
class Run:
    metrics: list[dict[str, float]]
    first_epoch: float
    """The seconds from launch until epoch 1 was logged."""
    peak_gib: float

    def rate(self, skipped: int) -> float:
        """Return the world steps a second, without the first `skipped` epochs."""
        first, last = self.metrics[skipped], self.metrics[-1]
        return (last["env_steps"] - first["env_steps"]) / (last["seconds"] - first["seconds"])


def train(config: Path, *settings: str, variables: dict[str, str] | None = None) -> Run:
    with tempfile.TemporaryDirectory() as folder:
        own = ["device=cuda", "ray.address=inline", f"log_dir={folder}", "experiment_name=run"]
        line = [sys.executable, "-c", COMMAND, "train", str(config)]
        line += [f"--set={each}" for each in (*own, *settings)]
        log, errors = Path(folder, "run/metrics.jsonl"), Path(folder, "errors")
        started, first_epoch = time.perf_counter(), 0.0
        with errors.open("w") as stream:
            process = subprocess.Popen(
                line, stdout=subprocess.PIPE, stderr=stream, env=os.environ | (variables or {})
            )
        while process.poll() is None:
            if not first_epoch and log.exists() and log.read_text().count("\n") > 1:
                first_epoch = time.perf_counter() - started
            time.sleep(0.02)
        if process.returncode or "more slowly" in errors.read_text():
            sys.exit(errors.read_text())
        peak = int(process.communicate()[0].split()[-1]) / 2**30
        return Run([json.loads(each) for each in log.read_text().splitlines()], first_epoch, peak)


def speed() -> None:
    with tempfile.TemporaryDirectory() as cache:
        for state in ("empty", "filled"):
            once = "learner.updates_per_epoch=1", "epochs=1"
            run = train(SPREAD, *once, variables={"TRITON_CACHE_DIR": cache})
            print(f"Launch to first update, Triton's cache {state}: {run.first_epoch:.1f} s")
    print("\n| Run | World steps/s | Seconds an epoch | Peak GPU GiB |\n" + "|---" * 4 + "|")
    wide = "learner.num_envs=131072", "epochs=2"
    cases = {
        "spread-ppo 1×256": (SPREAD, "epochs=8"),
        "spread-ppo 1×131072": (SPREAD, *wide),
        "spread-ppo 1×131072, bf16": (SPREAD, *wide, "learner.precision=bf16"),
        "MO-AIM on tag": (TAG, "epochs=5"),
    }
    for name, (config, *settings) in cases.items():
        run = train(Path(config), *map(str, settings))
        seconds = [each["seconds"] for each in run.metrics]
        epochs = ", ".join(f"{b - a:.2f}" for a, b in zip([0, *seconds], seconds, strict=False))
        print(f"| {name} | {run.rate(1):,.0f} | {epochs} | {run.peak_gib:.2f} |")


def learning() -> None:
    """Print the returns in each precision. The runs share the GPU, so nothing is timed."""
    settings = "learner.num_envs=1024", "learner.updates_per_epoch=200", "front.episodes=2000"

    def returns(precision: str, seed: int) -> str:
        run = train(SPREAD, *settings, "epochs=3", f"learner.precision={precision}", f"seed={seed}")
        scores = " | ".join(f"{each['team/best/reward']:.2f}" for each in run.metrics)
        return f"| {precision} | {seed} | {scores} |"

    print("| Precision | Seed | Untrained | 5.1M steps | 10.2M | 15.4M |\n" + "|---" * 6 + "|")
    cases = [(precision, seed) for precision in ("float32", "bf16") for seed in SEEDS]
    with ThreadPoolExecutor(len(cases)) as pool:
        print(*pool.map(returns, *zip(*cases, strict=True)), sep="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("what", choices=["speed", "learning"])
    {"speed": speed, "learning": learning}[parser.parse_args().what]()
