"""Checks a config against its environment, which makes it a job."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cloudpickle

from algatross.config import registry
from algatross.config.loader import (
    located,
)
from algatross.config.schema import Config
from algatross.config.yaml_io import Node
from algatross.errors import ConfigError
from algatross.processes import Surroundings
from algatross.runs.folder import RunFolder
from algatross.runs.guests import gather_guests
from algatross.runs.snapshot import Snapshot
from algatross.runs.trust import code_in

if TYPE_CHECKING:
    from algatross.algorithms.trainer import Plan


@dataclass(frozen=True)
class Job:
    plan: "Plan"
    tree: Node
    """Where each setting was written."""
    notes: tuple[str, ...]
    """What the user is told before training."""
    source: RunFolder | None = None
    """The run that this one goes on from."""
    snapshot: Snapshot | None = None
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
        return last is not None and self.config.finished(last.epoch, last.env_steps)


def planned(
    config: Config, tree: Node, run: RunFolder | None = None, trust_code: bool = False
) -> Job:
    from algatross.algorithms.catalogue import make_plan, unused_settings
    from algatross.environments.catalogue import open_environment
    from algatross.experiments.rare_infos import rare_infos

    with located(tree):
        registry.load_plugins(config.plugins)
        source = open_environment(config.env, config.plugins)
        named = [text for text in _texts(config.model_dump()) if text.startswith("info.")]
        if rare := rare_infos(config.env, source, named, config.plugins):
            env = config.env.model_copy(update={"info_keys": (*config.env.info_keys, *rare)})
            config, source = (
                config.model_copy(update={"env": env}),
                open_environment(env, config.plugins),
            )
        if config.algorithm == "moaim" and not config.islands:
            from algatross.experiments.default_islands import with_default_islands

            config = with_default_islands(config, source)
        guests = gather_guests(config, run, trust_code or code_in(config))
        plan = make_plan(config, source.spec, guests, Surroundings((), (), config.threads))
        if config.ray.address in ("local", "inline"):
            plan.gpus_here()
        if config.ray.address != "inline":
            # Only now, since finding a user's module may have added the working directory.
            plan = replace(plan, surroundings=_surroundings(config))
    notes = list(source.notes)
    if unused := unused_settings(plan):
        notes.append(f"Unused by {config.algorithm}: {', '.join(unused)}.")
    return Job(plan, tree, tuple(notes))


def _surroundings(config: Config) -> Surroundings:
    from algatross.environments import utilities

    names = set(_texts(config.model_dump(mode="json")))
    entries: dict[str, Any] = {registry.__name__: registry.registered(names)}
    if functions := utilities.registered(names):  # Adopting them imports torch.
        entries[utilities.__name__] = functions
    try:
        packed = cloudpickle.dumps(entries)
    except Exception as error:
        raise ConfigError(
            f"a component cannot be sent to Ray's workers ({error!r}). Define it in a module that "
            "`plugins` lists, or use inline.",
            ("ray", "address"),
        ) from error
    path = tuple(str(Path(entry).absolute()) for entry in sys.path)
    return Surroundings(path, config.plugins, config.threads, packed)


def _texts(data: Any) -> Iterable[str]:
    if isinstance(data, str):
        yield data
    elif isinstance(data, list | tuple | dict):
        for item in [*data, *data.values()] if isinstance(data, dict) else data:
            yield from _texts(item)
