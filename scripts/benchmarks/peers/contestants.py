"""How each contestant is launched on the workload of a file in config/benchmarks/."""

import json
import sys
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from statistics import fmean
from typing import Any

from scratch import python_for
from trials import ROOT, Launch
from workload import Workload

from algatross.config.loader import apply_overrides, read_tree, to_config

OURS, OURS_COLD = "algatross", "algatross-cold"
HERE = Path(__file__).parent
_SCRIPTS = {"jax": "jax_ppo.py", "benchmarl": "benchmarl_ippo.py", "rllib": "rllib_ppo.py"}
CONTESTANTS = (OURS, "jax", "jax-cached", "benchmarl", "rllib")
# By default XLA also hands reductions to its kernel library, which is slow on the task's tiny ones.
_XLA_FLAGS = "--xla_cpu_experimental_ynn_fusion_type=individual_dot"


@dataclass(frozen=True)
class Task:
    name: str
    seed: int
    overrides: Sequence[str] = ()

    @property
    def path(self) -> Path:
        return ROOT / f"config/benchmarks/{self.name}.yml"

    @property
    def settings(self) -> list[str]:
        return [*self.overrides, f"seed={self.seed}"]

    def workload(self) -> Workload:
        config = to_config(apply_overrides(read_tree(self.path), self.settings))
        given = vars(config.learner) | vars(config.policy)
        given |= {
            "seed": config.seed,
            "learners": config.n_weights or 1,
            "nearest": config.policy.actor.name == "nearest",
        }
        return Workload(**{each.name: given[each.name] for each in fields(Workload)})


def launch_of(contestant: str, task: Task, folder: Path, scratch: Path) -> Launch:
    """`folder` is an empty one for what the contestant writes."""
    if contestant == OURS:
        return _ours(task, folder)
    if contestant == OURS_COLD:
        return replace(_ours(task, folder), variables={"NUMBA_CACHE_DIR": str(folder / "numba")})
    peer, report = contestant.removesuffix("-cached"), folder / "report.jsonl"
    arguments = [HERE / _SCRIPTS[peer], json.dumps(asdict(task.workload())), report]
    variables = {"JAX_PLATFORMS": "cpu", "XLA_FLAGS": _XLA_FLAGS} if peer == "jax" else {}
    if contestant == "jax-cached":
        variables["JAX_COMPILATION_CACHE_DIR"] = str(scratch / "jax-compiled")
        variables["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
    command = [str(each) for each in (python_for(peer, scratch), *arguments)]
    return Launch(command, report, lambda x: (x["env_steps"], x["episode_return"]), variables)


def _ours(task: Task, folder: Path) -> Launch:
    epoch_steps = task.workload().epoch_steps

    def read(metrics: Mapping[str, Any]) -> tuple[int, float | None]:
        """Not `env_steps`, which in a sweep also counts the steps that only score teams."""
        returns = [x for name, x in metrics.items() if name.endswith("/episode_return")]
        return metrics["epoch"] * epoch_steps, fmean(returns) if returns else None

    settings = [*task.settings, f"log_dir={folder}", "experiment_name=run", "epochs=1000000"]
    command = [sys.executable, "-m", "algatross", "train", str(task.path)]
    command += [f"--set={each}" for each in settings]
    return Launch(command, folder / "run/metrics.jsonl", read)
