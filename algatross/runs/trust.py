"""A module that only a run folder names is imported only if the user says that they trust it."""

import re
from collections.abc import Collection, Iterable, Iterator

from algatross.config import registry
from algatross.config.base import Component, ComponentSettings, Settings
from algatross.config.loader import to_config
from algatross.config.schema import Config
from algatross.core.errors import InputError
from algatross.policies.front import Front
from algatross.runs.folder import RunFolder

Trust = bool | Collection[str]
"""Whether to import all that a run folder names, or the modules and classes that may be."""


def list_code(config: Config) -> list[str]:
    """Return the modules and classes that training with `config` would import."""
    paths = [name for name in [config.env.name, *_iterate_components(config)] if ":" in name]
    return list(dict.fromkeys([*config.plugins, *paths]))


def _iterate_components(value: object) -> Iterator[str]:
    """Yield the name of every component in a config, so that no new slot can be forgotten."""
    if isinstance(value, Component | ComponentSettings):
        yield value.name
    elif isinstance(value, Settings | dict | tuple):
        for item in value if isinstance(value, tuple) else dict(value).values():
            yield from _iterate_components(item)


def list_typed_names(overrides: Iterable[str]) -> list[str]:
    """The names in the values of `--set`. The user wrote them, so they are trusted."""
    return [word for each in overrides for word in re.findall(r"[\w./:]+", each.partition("=")[2])]


def require_trust(names: Iterable[str], run: object, trust: Trust) -> None:
    if trust is True:
        return
    untrusted = [n for n in names if not {n, n.partition(":")[0]} & set(trust or ())]
    if listed := ", ".join(f"'{name}'" for name in untrusted):
        raise InputError(
            f"{run} needs code that only the run folder names: {listed}. If you trust it, pass "
            "--trust-code (`trust_code: true` in a resume file, `trust_code=True` in Python), or "
            "list the module under `plugins` in your own config."
        )


def allow_networks(run: RunFolder, front: Front, trust: Trust) -> None:
    """Make the networks of a front of `run` available, or say why they cannot be."""
    policies = [
        front.sources[policy_source].policy.config
        for policy_source in set(front.teams.source_ids.ravel().tolist())
    ]
    names = sorted({each.name for policy in policies for each in (policy.actor, policy.critic)})
    plugins: tuple[str, ...] = ()
    if not all(":" in name or registry.is_registered("network", name) for name in names):
        plugins = to_config(run.config_tree()).plugins
    require_trust([*(name for name in names if ":" in name), *plugins], run.path, trust)
    registry.load_plugins(plugins)
