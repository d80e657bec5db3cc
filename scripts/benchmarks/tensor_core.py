"""Times spread-ppo on the tensor core alone: rollouts and updates, on any device.

    python scripts/benchmarks/tensor_core.py [--device cuda] [--sizes 1x256 32x8] [--paths kernel]

For a host that has only torch and NumPy, `--pack FOLDER --python 3.12` gathers all else. Copy the
folder there, and run `python FOLDER/tensor_core.py`.
"""

import argparse
import json
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from statistics import median

import torch

import algatross
from algatross.algorithms.learners.on_policy.experience import take_experience
from algatross.algorithms.learners.on_policy.ppo import StackedPPO
from algatross.backends import cpu
from algatross.backends.cuda import dense
from algatross.backends.cuda.graphs import GRAPHS
from algatross.backends.cuda.numerics import has_bf16
from algatross.config.learning import LearnerConfig, PolicyConfig
from algatross.environments.native.spread import SimpleSpread
from algatross.environments.runners import RolloutCollector
from algatross.policies.controllers import NetworkController
from algatross.policies.stacked import StackedPolicy
from algatross.policies.teams import PolicySpec

STEPS = 25
SIZES = {
    "cpu": ["1x256", "32x8"],
    "cuda": ["1x256", "32x8", "1x4096", "1x32768", "32x1024", "1x131072", "128x1024"],
}
# Whether it uses CUDA graphs, whether it uses kernels, and its precision.
PATHS = {
    "eager": (False, False, "float32"),
    "graphs": (True, False, "float32"),
    "graphs-bf16": (True, False, "bf16"),
    "kernel": (True, True, "float32"),
    "bf16": (True, True, "bf16"),
}
# What the core imports, besides torch and NumPy and what they bring.
NEEDS = (
    *("pydantic", "pydantic-core", "annotated-types", "typing-inspection", "typing-extensions"),
    *("gymnasium", "farama-notifications", "cloudpickle"),
)


@dataclass(frozen=True)
class Timing:
    size: str
    path: str
    rate: float
    """The median of the repeats' world steps a second."""
    slowest: float
    fastest: float
    first_update: float
    """The seconds that the first update takes, with any compiling."""
    peak_gib: float
    """The most memory that torch has reserved on the GPU."""


def make_update(
    learners: int, worlds: int, precision: str, device: torch.device
) -> Callable[[], None]:
    """Return a function that plays a rollout and updates `learners` networks of three agents."""
    env = SimpleSpread(learners * worlds, device)
    spaces = env.spec.observation_spaces[0], env.spec.action_spaces[0]
    policy = StackedPolicy(PolicySpec.of(*spaces, PolicyConfig(hidden=(64, 64))), device)
    genomes = torch.stack([policy.new_genome(n) for n in range(learners)]).to(device)
    cells = torch.arange(3 * env.num_worlds, device=device).view(3, learners, worlds)
    controller = NetworkController(policy, genomes, cells.transpose(0, 1).flatten(1), True)
    collector = RolloutCollector(env, [controller], 0, ["reward"])
    config = LearnerConfig(sgd_epochs=4, minibatches=4, precision=precision)
    ppo = StackedPPO(policy, genomes, config)

    def update() -> None:
        rollout = collector.collect(STEPS)
        ppo.update(take_experience(controller, rollout, rollout.utilities[:, 0]), ppo.adam.steps)
        controller.load(genomes)

    return update


def time_updates(
    size: str, path: str, device: torch.device, seconds: float, repeats: int
) -> Timing:
    GRAPHS.enabled, dense.ENABLED, precision = PATHS[path]
    cpu.ENABLED = dense.ENABLED and bool(find_spec("numba"))
    GRAPHS.clear()
    on_gpu = device.type == "cuda"
    if on_gpu:
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
    learners, worlds = map(int, size.split("x"))
    update = make_update(learners, worlds, precision, device)

    def take(updates: int) -> float:
        start = time.perf_counter()
        for _ in range(updates):
            update()
        if on_gpu:
            torch.cuda.synchronize()
        return (time.perf_counter() - start) / updates

    first = take(1)
    take(3 if on_gpu else 1)  # Graphs are captured.
    updates = max(1, round(seconds / take(1)))
    rates = [STEPS * learners * worlds / take(updates) for _ in range(repeats)]
    peak = torch.cuda.max_memory_reserved() / 2**30 if on_gpu else 0
    return Timing(size, path, median(rates), min(rates), max(rates), first, peak)


def pack(folder: Path, python: str) -> None:
    """Copy Algatross and what it needs to `folder`, with pydantic built for the host's Python."""
    leave = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(algatross.__file__).parent, folder / "algatross", ignore=leave)
    shutil.copy(__file__, folder)
    installer = ["uv", "pip"] if shutil.which("uv") else [sys.executable, "-m", "pip"]
    options = ["--quiet", "--no-deps", "--only-binary=:all:", f"--python-version={python}"]
    wanted = [f"{name}=={version(name)}" for name in NEEDS]
    subprocess.run([*installer, "install", *options, f"--target={folder}", *wanted], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--device", choices=SIZES)
    parser.add_argument("--sizes", nargs="+", metavar="PxB", help="P learners of B worlds each")
    parser.add_argument("--paths", nargs="+", choices=PATHS)
    parser.add_argument("--seconds", type=float, default=0.5, help="for each repeat")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--json", type=Path, help="write the timings here too")
    parser.add_argument("--pack", type=Path, metavar="FOLDER", help="time nothing, and fill this")
    parser.add_argument("--python", default="{}.{}".format(*sys.version_info), help="the host's")
    given = parser.parse_args()
    if given.pack:
        pack(given.pack, given.python)
        return
    torch.set_num_threads(1)
    device = torch.device(given.device or ("cuda" if torch.cuda.is_available() else "cpu"))
    paths = given.paths or [
        name
        for name, (_, compiled, precision) in PATHS.items()
        if device.type == "cuda" or not name.startswith("graphs")
        if device.type == "cuda" or not compiled or find_spec("numba")
        if precision == "float32" or has_bf16(device)
    ]
    name = torch.cuda.get_device_name() if device.type == "cuda" else "one CPU thread"
    print(f"{name}, torch {torch.__version__}\n")
    print("| P×B | Path | World steps/s | Range | First update, s | Peak GPU GiB |")
    print("|---" * 6 + "|")
    timings = []
    for size in given.sizes or SIZES[device.type]:
        for path in paths:
            timings.append(x := time_updates(size, path, device, given.seconds, given.repeats))
            rates = f"{x.rate:,.0f} | {x.slowest:,.0f}–{x.fastest:,.0f}"
            print(f"| {size} | {path} | {rates} | {x.first_update:.2f} | {x.peak_gib:.2f} |")
    if given.json:
        given.json.write_text(json.dumps([asdict(each) for each in timings]))


if __name__ == "__main__":
    main()
