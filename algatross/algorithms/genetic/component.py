"""The base of the replaceable parts of the search, and the saving of their state."""

from collections.abc import Collection, Mapping
from typing import Any, ClassVar

import numpy as np

from algatross.core import attributes
from algatross.policies.teams import Teams

State = Mapping[str, Any]
"""Arrays and JSON values, by the names under which a unit's folder holds them."""


class SearchComponent:
    """A part of the search that a config names, such as a selection rule or a topology.

    The keyword parameters of its constructor are set by `params` in YAML, and are checked against
    their annotations before training. It is constructed afresh for every epoch, perhaps in another
    process, and is then given back the attributes that it had at the end of the last epoch.
    """

    slot: ClassVar[str]
    """The key of the config that names components of this kind."""
    settings: ClassVar[Collection[str]] = ()
    """The optional keys of the config that it reads. Others that are set are reported as unused."""
    unsaved: ClassVar[Collection[str]] = ()
    """The names of attributes that need not outlast an epoch."""

    def state(self) -> dict[str, Any]:
        """Return what must outlast the epoch, as arrays and JSON values by name.

        By default that is every attribute. Numbers, text, arrays, tensors, NumPy generators and
        `Teams` are saved wherever they lie in lists, dicts, or objects that the constructor made.
        """
        name = f"{self.slot}.state"
        arrays: attributes.Arrays = {}
        if not (own := self.saved_attributes()):
            return {}
        return {name: attributes.capture(own, name, arrays, [id(self)], [Teams]), **arrays}

    def load_state(self, state: State) -> None:
        """Take back what `state` returned. The mapping holds the unit's other entries as well."""
        if saved := state.get(f"{self.slot}.state"):
            vars(self).update(attributes.restore(vars(self), saved, state, [Teams]))

    def saved_attributes(self) -> dict[str, Any]:
        """Return the attributes that `state` saves by default."""
        return {name: x for name, x in vars(self).items() if name not in ("config", *self.unsaved)}


def split_state(state: State) -> tuple[dict[str, Any], attributes.Arrays]:
    """Return the JSON values and the arrays of a state."""
    arrays = {name: value for name, value in state.items() if isinstance(value, np.ndarray)}
    return {name: value for name, value in state.items() if name not in arrays}, arrays
