"""Keeps a run folder from importing code unless the user says that they trust it.

Importing a module runs it, and a run folder may have come from someone else. So a module or class
that only the folder names needs `--trust-code`, whereas one that the user has named does not.
"""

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
"""Either True, to import all that a run folder names, or the modules and classes that may be
imported."""


def list_code(config: Config) -> list[str]:
    """Return the modules and classes that training with `config` would import."""
    paths = [
        name for name in [config.env.name, *_iterate_components(config)] if is_users_code(name)
    ]
    return list(dict.fromkeys([*config.plugins, *paths]))


def is_users_code(name: str) -> bool:
    """Return whether the name of a component says which module to import."""
    return ":" in name


def _iterate_components(value: object) -> Iterator[str]:
    """Yield the name of every component in a config, so that no new slot can be forgotten."""
    if isinstance(value, Component | ComponentSettings):
        yield value.name
        yield from _iterate_components(getattr(value, "wrappers", ()))
    elif isinstance(value, Settings | dict | tuple):
        for item in value if isinstance(value, tuple) else dict(value).values():
            yield from _iterate_components(item)


def list_typed_names(overrides: Iterable[str]) -> list[str]:
    """Return the names in the values of `--set`. The user typed them, so they are trusted."""
    return [word for each in overrides for word in re.findall(r"[\w./:]+", each.partition("=")[2])]


def require_trust(names: Iterable[str], run: object, trust: Trust) -> None:
    """Raise InputError unless `trust` covers each of `names`, or the module that it is in."""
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
    """Import the plugins that a saved front's networks need, if `trust` covers all their code."""
    policies = [
        front.sources[source_id].policy.config
        for source_id in set(front.teams.source_ids.ravel().tolist())
    ]
    names = sorted({each.name for policy in policies for each in (policy.actor, policy.critic)})
    plugins: tuple[str, ...] = ()
    if not all(":" in name or registry.is_registered("network", name) for name in names):
        plugins = to_config(run.config_tree()).plugins
    require_trust([*(name for name in names if ":" in name), *plugins], run.path, trust)
    registry.load_plugins(plugins)
