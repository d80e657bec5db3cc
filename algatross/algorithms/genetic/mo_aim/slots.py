"""Makes the components that a unit's config names, and carries their state between epochs."""

import json
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from pydantic_core import to_jsonable_python

from algatross.algorithms.genetic.component import SearchComponent, State
from algatross.config import registry
from algatross.config.base import Component, ComponentSettings
from algatross.core.attributes import is_same_state
from algatross.core.errors import Key, RunError


@dataclass(frozen=True)
class Choice:
    """The component that fills one slot of a unit. It is plain data, for any process."""

    base: type[SearchComponent]
    named: Component | ComponentSettings
    key: Key
    """Where the config names it."""
    registry_slot: registry.ComponentSlot | None = None
    """The slot in which the name is registered, if that is not the base's own."""

    @property
    def _slot(self) -> registry.ComponentSlot:
        return self.registry_slot or cast(registry.ComponentSlot, self.base.slot)

    def find_class(self) -> Any:
        """Return the component's class, or raise ConfigError if it has the wrong base."""
        return registry.find_class(self._slot, self.named.name, self.base, (*self.key, "name"))

    def make(self) -> Any:
        """Construct the component, or raise ConfigError for a wrong class or parameter."""
        cls = self.find_class()
        params = registry.check_params(cls, self.named.params, (*self.key, "params"))
        component = registry.construct(cls, params, self.key)
        if isinstance(self.named, ComponentSettings):
            component.config = self.named
        return component

    def describe(self) -> State:
        """Return the entry by which a checkpoint says whose state it holds. Built-ins need none."""
        if registry.is_built_in(self._slot, self.named.name) and not self.named.params:
            return {}
        params = to_jsonable_python(self.named.params)
        return {f"{self.base.slot}.component": {"name": self.named.name, "params": params}}

    def is_described_in(self, state: State) -> bool:
        """Return whether `state` was saved by this class with these parameters."""
        entry = f"{self.base.slot}.component"
        return state.get(entry) == self.describe().get(entry)


class Components:
    """Some of a unit's components, for one epoch."""

    def __init__(self, unit: str, choices: Mapping[str, Choice]) -> None:
        self._unit, self._choices = unit, choices
        self._made = {slot: choice.make() for slot, choice in choices.items()}
        self._setup: Callable[[Any], None] = lambda _: None

    def __getitem__(self, slot: str) -> Any:
        return self._made[slot]

    def load(self, state: State | None, setup: Callable[[Any], None] | None = None) -> None:
        """Give each its saved state, after `setup` has had the UDA. A changed one starts afresh."""
        self._setup = setup or self._setup
        for slot, component in self._made.items():
            if slot == "uda":
                self._setup(component)
            if state is not None and self._choices[slot].is_described_in(state):
                component.load_state(deepcopy(state))  # A snapshot must stay as it is.

    def save(self) -> State:
        """Return the state of them all. Raise RunError for any that would not come back."""
        saved: State = {}
        for slot, component in self._made.items():
            state = deepcopy(component.state())
            self._check(slot, state)
            saved = merge_states(self._unit, saved, state, self._choices[slot].describe())
        return saved

    def _check(self, slot: str, state: State) -> None:
        component, choice = self._made[slot], self._choices[slot]
        if not choice.describe():
            return
        owner = f"{type(component).__name__}, the {slot} of '{self._unit}',"
        for name, value in state.items():
            if not _is_storable(value):
                raise RunError(
                    f"{owner} has returned a {type(value).__name__} as '{name}' from state(). "
                    "Return NumPy arrays of numbers, and JSON's own lists, dicts, numbers and text."
                )
        if type(component).state is not SearchComponent.state:
            return
        restored = choice.make()
        if slot == "uda":
            self._setup(restored)
        restored.load_state(state)
        for name, value in component.saved_attributes().items():
            if not is_same_state(value, getattr(restored, name, None), [id(component)]):
                raise RunError(
                    f"{owner} has an attribute '{name}' that cannot be saved for the next epoch. "
                    "Keep it in numbers, text, arrays, lists or dicts, list it in `unsaved`, or "
                    "write state() and load_state()."
                )


def merge_states(unit: str, *states: State) -> dict[str, Any]:
    """Join the states of a unit's parts, and raise RunError if two use the same name."""
    merged: dict[str, Any] = {}
    for state in states:
        for name in merged.keys() & state.keys():
            raise RunError(f"'{unit}' already saves an entry '{name}'. Rename it in state().")
        merged |= state
    return merged


def _is_storable(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.dtype.kind in "biuf"
    try:
        return bool(json.loads(json.dumps(value, allow_nan=False)) == value)
    except (TypeError, ValueError):
        return False
