"""Checks a config against its environment, which makes it a job."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from algatross.config import registry
from algatross.config.loader import located
from algatross.config.schema import Config
from algatross.config.yaml_io import Node
from algatross.experiments.memory import GIB, Need, check_fits, needs_of
from algatross.experiments.surroundings import may_be_far, surroundings_of, texts_in
from algatross.machine import memory_limit
from algatross.processes import Surroundings, threads_limited
from algatross.runs.folder import RunFolder
from algatross.runs.guests import gather_guests
from algatross.runs.metrics import Metrics
from algatross.runs.snapshot import Snapshot
from algatross.runs.trust import code_in
from algatross.runs.warm_start import gather_ancestors
from algatross.tracking.audience import Audience
from algatross.tracking.early_stopping import EarlyStopping
from algatross.watchdog import watching

if TYPE_CHECKING:
    from algatross.algorithms.trainer import Plan
    from algatross.environments.protocol import EnvSource


@dataclass(frozen=True)
class Job:
    plan: "Plan"
    tree: Node
    """Where each setting was written."""
    notes: tuple[str, ...]
    """What the user is told before training."""
    audience: Audience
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
        with located(self.tree):
            return EarlyStopping(self.config.early_stopping, self.plan.scores(), self.history)


def planned(
    config: Config, tree: Node, run: RunFolder | None = None, trust_code: bool = False
) -> Job:
    from algatross.algorithms.catalogue import make_plan, unused_settings

    # A plan may hold first weights, whose rounding depends on the threads.
    with located(tree), watching(config.faults.env_timeout), threads_limited(config.threads):
        registry.load_plugins(config.plugins)
        audience = Audience(config)
        config, source = _opened(config)
        if config.algorithm == "moaim" and not config.islands:
            from algatross.experiments.default_islands import with_default_islands

            config = with_default_islands(config, source)
        needs = needs_of(config, source.spec)
        _check_memory(config, needs)
        trust = trust_code or code_in(config)
        guests = gather_guests(config, run, trust) | gather_ancestors(config, run)
        plan = make_plan(config, source.spec, guests, Surroundings((), (), config.threads))
        if not may_be_far(config.ray.address):
            plan.gpus_here()
        if config.ray.address != "inline":
            # Only now, since finding a user's module may have added the working directory.
            plan = replace(plan, surroundings=surroundings_of(config))
    notes = list(source.notes)
    if unused := unused_settings(plan):
        notes.append(f"Unused by {config.algorithm}: {', '.join(unused)}.")
    if config.ray.address == "inline" and config.ray.reserves:
        notes.append("With `ray.address: inline` nothing is reserved for units.")
    job = Job(plan, tree, tuple(notes), audience, needs)
    job.stopper()
    return job


def _opened(config: Config) -> tuple[Config, "EnvSource"]:
    """With the infos that the config names, if they are so rare that they had to be sought."""
    from algatross.environments.catalogue import open_environment
    from algatross.experiments.rare_infos import rare_infos

    source = open_environment(config.env, config.plugins)
    named = [text for text in texts_in(config.model_dump()) if text.startswith("info.")]
    if not (rare := rare_infos(config.env, source, named, config.plugins)):
        return config, source
    env = config.env.model_copy(update={"info_keys": (*config.env.info_keys, *rare)})
    return config.model_copy(update={"env": env}), open_environment(env, config.plugins)


def _check_memory(config: Config, needs: Sequence[Need]) -> None:
    import torch

    if config.memory_gb:
        check_fits(needs, config.memory_gb * GIB, "memory_gb")
    elif may_be_far(config.ray.address):  # The workers' part is checked once they are known.
        check_fits([need for need in needs if need.kept], memory_limit(), "this machine")
    else:
        on_gpu = config.device != "cpu" and torch.cuda.is_available()
        beside = torch.cuda.get_device_properties(0).total_memory if on_gpu else 0
        check_fits(needs, memory_limit() + beside, "this machine")
