"""Builds an island's descriptor, archive and emitters from their names."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from algatross.algorithms.genetic.mo_aim.islands.descriptors import Descriptor
from algatross.config import registry
from algatross.config.base import Component
from algatross.config.evolution import IslandSettings
from algatross.core.errors import AlgatrossError, ConfigError, Key
from algatross.core.spec import EnvSpec
from algatross.evaluation.validation import check_utility
from algatross.policies.teams import Floats

ROW = "row"
"""The archive's extra field, which says whose actor a solution is."""
# pyribs sets aside room for an actor in every cell.
_MAX_CELLS = 10_000


def make_descriptor(component: Component, key: Key = ()) -> Descriptor:
    cls = registry.find_class("descriptor", component.name, Descriptor, (*key, "name"))
    return _call(cls, registry.check_params(cls, component.params, (*key, "params")), key)


def make_archive(
    component: Component, genes: int, dimensions: int, seed: int, key: Key = ()
) -> Any:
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
    from ribs.emitters import EmitterBase

    common = {"archive": archive, "x0": first, "seed": seed}
    return _make("emitter", component, EmitterBase, common, {}, key)


def check(config: IslandSettings, spec: EnvSpec, actor: Floats, key: Callable[..., Key]) -> int:
    """Check all three, and count the candidates of an iteration.

    pyribs is imported only if a user's class needs it, so that most mistakes are found at once.
    """
    descriptor = make_descriptor(config.descriptor, key("descriptor"))
    for utility in descriptor.utilities:
        check_utility(spec, utility, key("descriptor", "params", "utilities"))
    sizes = []
    if built_in := registry.is_built_in("archive", config.archive.name):
        _check_cells(_recipe("archive", config.archive, key("archive"))[1], descriptor, key)
    for number, emitter in enumerate(config.emitters):
        if registry.is_built_in("emitter", emitter.name):
            sizes.append(_recipe("emitter", emitter, key("emitters", number))[1]["batch_size"])
    if built_in and len(sizes) == len(config.emitters):
        return sum(sizes)
    archive = make_archive(config.archive, len(actor), descriptor.dimensions, 0, key("archive"))
    if ROW not in archive.field_list or archive.measure_dim != descriptor.dimensions:
        raise ConfigError(
            f"the archive must take `extra_fields`, as pyribs' do, and have the descriptor's "
            f"{descriptor.dimensions} dimensions.",
            key("archive"),
        )
    emitters = [
        make_emitter(each, archive, actor, 0, key("emitters", number))
        for number, each in enumerate(config.emitters)
    ]
    return sum(getattr(emitter, "batch_size", 1) for emitter in emitters)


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


def _recipe(
    slot: registry.ComponentSlot, component: Component, key: Key
) -> tuple[Any, dict[str, Any]]:
    """A built-in recipe, and all its parameters that YAML can set."""
    recipe = registry.find(slot, component.name, (*key, "name"))
    parameters = inspect.signature(recipe).parameters
    supplied = [name for name, each in parameters.items() if each.kind is each.KEYWORD_ONLY]
    defaults = {name: each.default for name, each in parameters.items() if name not in supplied}
    given = registry.check_params(recipe, component.params, (*key, "params"), supplied)
    return recipe, defaults | given


def _make(
    slot: registry.ComponentSlot,
    component: Component,
    base: type,
    common: Mapping[str, Any],
    more: Mapping[str, Any],
    key: Key,
) -> Any:
    if registry.is_built_in(slot, component.name):
        recipe, params = _recipe(slot, component, key)
        return recipe(**params, **more, common=common)
    cls = registry.find(slot, component.name, (*key, "name"))
    if not (inspect.isclass(cls) and issubclass(cls, base)):
        message = f"'{component.name}' must be a subclass of algatross.{slot.capitalize()}."
        raise ConfigError(message, (*key, "name"))
    names = _parameters(cls)
    supplied = {name: value for name, value in {**common, **more}.items() if name in names}
    params = registry.check_params(cls, component.params, (*key, "params"), supplied)
    return _call(cls, supplied | params, key)


def _parameters(cls: type) -> set[str]:
    """The names that a constructor takes, with those that it hands on as `**kwargs`."""
    names: set[str] = set()
    for ancestor in cls.__mro__:
        if "__init__" in vars(ancestor):
            parameters = inspect.signature(vars(ancestor)["__init__"]).parameters
            names |= parameters.keys()
            if not any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
                break
    return names


def _call(cls: type, params: Mapping[str, Any], key: Key) -> Any:
    try:
        return cls(**params)
    except AlgatrossError:
        raise
    except Exception as error:
        raise ConfigError(f"making '{cls.__name__}' raised {error!r}.", key) from error
