"""The global state, which is what a centralised critic sees of a world."""

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from algatross.core.spec import EnvSpec


def unbounded(size: int) -> spaces.Box:
    """Return the space of unbounded vectors with `size` entries."""
    return spaces.Box(-np.inf, np.inf, (size,))


def global_state_space(spec: EnvSpec) -> spaces.Space:
    """Return the space of the environment's state, or of all observations if it has no state."""
    return unbounded(spec.state_size) if spec.state_size else spaces.Tuple(spec.observation_spaces)


def get_global_state(spec: EnvSpec, features: Tensor, state: Tensor | None) -> Tensor:
    """Return the (..., F, B) global state, which lies in `global_state_space`.

    This is the (..., S, B) `state` if there is one. Otherwise it is the concatenation of all
    agents' observations, taken from the (..., O, A, B) `features`.
    """
    if state is not None:
        return state
    codecs = enumerate(spec.observation_codecs)
    return torch.cat([features[..., : codec.size, a, :] for a, codec in codecs], -2)
