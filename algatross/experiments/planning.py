"""Checks a config against its environment, which makes it a job."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from algatross.algorithms.memory import GIB, Need, check_fits
from algatross.config import registry
from algatross.config.loader import locate_errors
from algatross.config.schema import Config
from algatross.config.yaml_io import Node
from algatross.core.snapshot import Snapshot
from algatross.distributed.machine import memory_limit
from algatross.distributed.watchdog import watch_environment
from algatross.distributed.worker_context import WorkerContext, use_threads
from algatross.experiments.context import build_worker_context, is_multi_node, iterate_texts
from algatross.runs.external_teams import load_external_teams
from algatross.runs.folder import RunFolder
from algatross.runs.metrics import Metrics
from algatross.runs.trust import list_code
from algatross.runs.warm_start import load_pretrained
from algatross.tracking.callback_list import CallbackList
from algatross.tracking.early_stopping import EarlyStopping

if TYPE_CHECKING:
    from algatross.algorithms.base import Plan
    from algatross.core.protocol import EnvSource


@dataclass(frozen=True)
class Job:
    plan: "Plan"
    tree: Node
    """Where each setting was written."""
    notes: tuple[str, ...]
    """What the user is told before training."""
    callback_list: CallbackList
    needs: Sequence[Need]
    source: RunFolder | None = None
    """The run that this one goes on from."""
    snapshot: Snapshot | None = None
    history: Sequence[Metrics] = ()
    """Up to that snapshot."""
    in_place: bool = False
    """Whether it goes on in that run's own folder."""
    requeued: bool = False
    """Whether a folder that is no run yet, such as one made for a job's logs, may be used."""

    @property
    def config(self) -> Config:
        return self.plan.config

    @property
    def finished(self) -> bool:
        last = self.snapshot
        if last is None:
            return False
        return self.config.finished(last.epoch, last.env_steps) or bool(self.stopper().reason)

    def stopper(self) -> EarlyStopping:
        with locate_errors(self.tree):
            return EarlyStopping(self.config.early_stopping, self.plan.scores, self.history)


def plan_job(
    config: Config, tree: Node, run: RunFolder | None = None, trust_code: bool = False
) -> Job:
    from algatross.algorithms.catalogue import find_algorithm, list_unused_settings
    from algatross.algorithms.placement import check_local_device

    # A plan may hold first weights, whose rounding depends on the threads.
    with (
        locate_errors(tree),
        watch_environment(config.faults.env_timeout),
        use_threads(config.threads),
    ):
        registry.load_plugins(config.plugins)
        algorithm = find_algorithm(config)
        callback_list = CallbackList(config)
        config, source = _opened(config)
        config = algorithm.complete_config(config, source)
        needs = algorithm.estimate_memory(config, source.spec)
        _check_memory(config, needs)
        trust = trust_code or list_code(config)
        external_teams = load_external_teams(config, run, trust) | load_pretrained(
            config, run, algorithm.warm_start
        )
        plan = algorithm.plan(
            config, source.spec, external_teams, WorkerContext((), (), config.threads)
        )
        if not is_multi_node(config.ray.address):
            check_local_device(plan)
        if config.ray.address != "inline":
            # Only now, since finding a user's module may have added the working directory.
            plan = replace(plan, worker_context=build_worker_context(config))
    notes = list(source.notes)
    if unused := list_unused_settings(plan):
        notes.append(f"Unused by {config.algorithm}: {', '.join(unused)}.")
    if config.ray.address == "inline" and config.ray.reserves:
        notes.append("With `ray.address: inline` nothing is reserved for units.")
    job = Job(plan, tree, tuple(notes), callback_list, needs)
    job.stopper()
    return job


def _opened(config: Config) -> tuple[Config, "EnvSource"]:
    """With the infos that the config names, if they are so rare that they had to be sought."""
    from algatross.environments.catalogue import open_environment
    from algatross.evaluation.rare_infos import find_rare_infos

    source = open_environment(config.env, config.plugins)
    named = [text for text in iterate_texts(config.model_dump()) if text.startswith("info.")]
    if not (rare := find_rare_infos(config.env, source, named, config.plugins)):
        return config, source
    env = config.env.model_copy(update={"info_keys": (*config.env.info_keys, *rare)})
    return config.model_copy(update={"env": env}), open_environment(env, config.plugins)


def _check_memory(config: Config, needs: Sequence[Need]) -> None:
    import torch

    if config.memory_gb:
        check_fits(needs, config.memory_gb * GIB, "memory_gb")
    elif is_multi_node(config.ray.address):  # The workers' part is checked once they are known.
        check_fits([need for need in needs if need.kept], memory_limit(), "this machine")
    else:
        on_gpu = config.device != "cpu" and torch.cuda.is_available()
        beside = torch.cuda.get_device_properties(0).total_memory if on_gpu else 0
        check_fits(needs, memory_limit() + beside, "this machine")
