"""Finds the environments that `gymnasium/<id>` and `mo_gymnasium/<id>` name."""

import importlib
import importlib.util
import os
import re
import textwrap
import warnings
from collections.abc import Mapping
from functools import partial
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec, load_env_creator

from algatross.config import registry
from algatross.core.errors import ConfigError, describe_unknown, format_install_command
from algatross.environments.adapters.factories import (
    EnvFactory,
    check_library_params,
    explain_import_error,
)

_NAME = ("env", "name")
# The ids that start so are registered by importing a module, which a package on PyPI provides.
_PACKAGES = {
    "foraging": ("lbforaging", "lbforaging"),
    "rware": ("rware", "rware"),
    "ale/": ("ale_py", "ale-py"),
    "minigrid": ("minigrid", "minigrid"),
}


def make_factory(name: str, params: Mapping[str, Any]) -> EnvFactory:
    """Make the factory of `gymnasium/<id>`, `gymnasium/<module>:<id>` or `mo_gymnasium/<id>`.

    The module is imported for the environments that it registers. That of a well-known family of
    tasks may be left out. An id with no version stands for the latest.
    """
    library, _, rest = name.partition("/")
    module, _, short = rest.rpartition(":")
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")  # It greets on standard output.
    if library == "mo_gymnasium":
        if importlib.util.find_spec(library) is None:
            command = format_install_command("mo-gymnasium")
            raise ConfigError(
                f"'{name}' needs MO-Gymnasium, which is not installed. Run: {command}", _NAME
            )
        importlib.import_module(library)
    is_bare = library == "gymnasium" and not module
    is_new = is_bare and not any(x.lower().startswith(short.lower()) for x in gymnasium.registry)
    for start, (provider, package) in _PACKAGES.items():
        if module == provider or (is_new and short.lower().startswith(start)):
            module = provider
            if importlib.util.find_spec(module) is None:
                raise ConfigError(
                    f"'{name}' needs {package}, which is not installed. Run: pip install {package}",
                    _NAME,
                )
    if module:
        registry.import_module(module, _NAME)

    spec = _find_spec(library, module, short)
    try:
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            entry = spec.entry_point
            creator = load_env_creator(entry) if isinstance(entry, str) else entry
    except ImportError as error:
        raise explain_import_error(name, error) from error
    except gymnasium.error.DependencyNotInstalled as error:
        raise ConfigError(f"'{name}' cannot be imported: {error}", _NAME) from error
    return EnvFactory(name, partial(_make, spec), check_library_params(params, creator))


def _find_spec(library: str, module: str, name: str) -> EnvSpec:
    """Look an id up in Gymnasium's registry, which holds those of MO-Gymnasium too."""
    specs = [
        spec
        for spec in sorted(gymnasium.registry.values(), key=lambda spec: spec.version or 0)
        if module or str(spec.entry_point).startswith("mo_gymnasium.") == (library != "gymnasium")
    ]
    spellings = {spec.id.removesuffix(f"-v{spec.version}").lower(): spec for spec in specs}
    spellings |= {spec.id.lower(): spec for spec in specs} | {spec.id: spec for spec in specs}
    if found := spellings.get(name) or spellings.get(name.lower()):
        return found
    own = [spec for spec in specs if str(spec.entry_point).startswith(module)]
    known = sorted(spec.id for spec in own or specs)
    unversioned = re.sub(r"-v\d+$", "", name.lower())
    if unversioned in spellings:
        known = [spellings[unversioned].id]
    message = describe_unknown(f"{library} environment", name, known)
    message = textwrap.shorten(message, 600, placeholder=" and more.")
    if library == "gymnasium" and not module:
        message += (
            " For one of another package, write mo_gymnasium/<id> or gymnasium/<module>:<id>."
        )
    raise ConfigError(message, _NAME)


def _make(spec: EnvSpec, /, **params: Any) -> gymnasium.Env:
    # Gymnasium's own checker refuses vector rewards, and its warnings would repeat for every copy.
    with warnings.catch_warnings(action="ignore"):
        return gymnasium.make(spec, **{"disable_env_checker": True, **params})
