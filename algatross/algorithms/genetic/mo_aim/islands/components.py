"""Builds an island's descriptor, archive and emitters from their names."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from algatross.algorithms.genetic.mo_aim.islands.descriptors import Descriptor
from algatross.config import registry
from algatross.config.base import Component
from algatross.config.evolution import IslandConfig, IslandSettings
from algatross.core.errors import ConfigError, Key
from algatross.core.spec import EnvSpec
from algatross.evaluation.validation import check_utility
from algatross.policies.teams import Floats

ROW = "row"
"""The archive's extra field, which says whose actor a solution is."""
# pyribs sets aside room for an actor in every cell.
_MAX_CELLS = 10_000


def fill_descriptor(config: IslandConfig, spec: EnvSpec) -> IslandConfig:
    """Give the descriptor `step_pca` its default utilities, which depend on the environment."""
    own = config.descriptor
    if own.name.lower() != "step_pca" or own.params.get("utilities"):
        return config
    names = [name for name in spec.utilities if name.endswith("distance")] or list(config.reward)
    filled = own.model_copy(update={"params": own.params | {"utilities": names}})
    return config.model_copy(update={"descriptor": filled})


def make_descriptor(component: Component, key: Key = ()) -> Descriptor:
    """Construct a descriptor, or raise ConfigError at `key`."""
    cls = registry.find_class("descriptor", component.name, Descriptor, (*key, "name"))
    return registry.construct(
        cls, registry.check_params(cls, component.params, (*key, "params")), key
    )


def make_archive(
    component: Component, genes: int, dimensions: int, seed: int, key: Key = ()
) -> Any:
    """Construct a pyribs archive for actors of `genes` genes, or raise ConfigError at `key`."""
    from ribs.archives import ArchiveBase

    common = {
        "solution_dim": genes,
        "solution_dtype": np.float32,
        "seed": seed % 2**32,
        "extra_fields": {ROW: ((), np.int64)},
    }
    return _make("archive", component, ArchiveBase, common, {"measure_dim": dimensions}, key)


def make_emitter(
    component: Component, archive: Any, first: Floats, seed: int, key: Key = ()
) -> Any:
    """Construct a pyribs emitter that starts from `first`, or raise ConfigError at `key`."""
    from ribs.emitters import EmitterBase

    common = {"archive": archive, "x0": first, "seed": seed}
    return _make("emitter", component, EmitterBase, common, {}, key)


def check_parts(
    config: IslandSettings, spec: EnvSpec, actor: Floats, key: Callable[..., Key]
) -> None:
    """Raise ConfigError for a wrong descriptor, archive or emitter.

    pyribs is imported only if a user's class needs it, so that most mistakes are found at once.
    """
    descriptor = make_descriptor(config.descriptor, key("descriptor"))
    for utility in descriptor.utilities:
        check_utility(spec, utility, key("descriptor", "params", "utilities"))
    if registry.is_built_in("archive", config.archive.name):
        _check_cells(_find_built_in("archive", config.archive, key("archive"))[1], descriptor, key)
    for number, emitter in enumerate(config.emitters):
        if registry.is_built_in("emitter", emitter.name):
            _find_built_in("emitter", emitter, key("emitters", number))
    if _uses_only_built_ins(config):
        return
    archive = make_archive(config.archive, len(actor), descriptor.dimensions, 0, key("archive"))
    if ROW not in archive.field_list or archive.measure_dim != descriptor.dimensions:
        raise ConfigError(
            f"the archive must take `extra_fields`, as pyribs' do, and have the descriptor's "
            f"{descriptor.dimensions} dimensions.",
            key("archive"),
        )
    for number, emitter in enumerate(config.emitters):
        make_emitter(emitter, archive, actor, 0, key("emitters", number))


def has_custom_parts(config: IslandSettings) -> bool:
    """Return whether an island's descriptor, its archive or any of its emitters is a user's."""
    is_built_in = registry.is_built_in("descriptor", config.descriptor.name)
    return not (is_built_in and _uses_only_built_ins(config))


def _uses_only_built_ins(config: IslandSettings) -> bool:
    emitters = (registry.is_built_in("emitter", emitter.name) for emitter in config.emitters)
    return registry.is_built_in("archive", config.archive.name) and all(emitters)


def _check_cells(
    params: Mapping[str, Any], descriptor: Descriptor, key: Callable[..., Key]
) -> None:
    ranges, dimensions = params.get("ranges"), descriptor.dimensions
    if ranges is not None and (len(ranges) != dimensions or any(a >= b for a, b in ranges)):
        raise ConfigError(
            f"expected {dimensions} pairs of [low, high], one per dimension of the descriptor.",
            key("archive", "params", "ranges"),
        )
    if (cells := params.get("cells") or params.get("bins", 1) ** dimensions) > _MAX_CELLS:
        raise ConfigError(
            f"this has {cells:,} cells, and {_MAX_CELLS:,} is the most. Use fewer cells or "
            "dimensions, or the proximity archive.",
            key("archive"),
        )


def _find_built_in(
    slot: registry.ComponentSlot, component: Component, key: Key
) -> tuple[Any, dict[str, Any]]:
    """Return a built-in factory, and all its parameters that YAML can set."""
    factory = registry.find(slot, component.name, (*key, "name"))
    parameters = inspect.signature(factory).parameters
    supplied = [name for name, each in parameters.items() if each.kind is each.KEYWORD_ONLY]
    defaults = {name: each.default for name, each in parameters.items() if name not in supplied}
    given = registry.check_params(factory, component.params, (*key, "params"), supplied)
    return factory, defaults | given


def _make(
    slot: registry.ComponentSlot,
    component: Component,
    base: type,
    common: Mapping[str, Any],
    more: Mapping[str, Any],
    key: Key,
) -> Any:
    if registry.is_built_in(slot, component.name):
        factory, params = _find_built_in(slot, component, key)
        return factory(**params, **more, common=common)
    cls = registry.find(slot, component.name, (*key, "name"))
    if not (inspect.isclass(cls) and issubclass(cls, base)):
        message = f"'{component.name}' must be a subclass of algatross.{slot.capitalize()}."
        raise ConfigError(message, (*key, "name"))
    names = _list_parameters(cls)
    supplied = {name: value for name, value in {**common, **more}.items() if name in names}
    params = registry.check_params(cls, component.params, (*key, "params"), supplied)
    return registry.construct(cls, supplied | params, key)


def _list_parameters(cls: type) -> set[str]:
    """Return the names that a constructor takes, with those that it hands on as `**kwargs`."""
    names: set[str] = set()
    for ancestor in cls.__mro__:
        if "__init__" in vars(ancestor):
            parameters = inspect.signature(vars(ancestor)["__init__"]).parameters
            names |= parameters.keys()
            if not any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
                break
    return names
