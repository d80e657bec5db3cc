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
    """Return the global state that a centralised network sees.

    Args:
        spec: The environment's spec.
        features: The (..., O, A, B) observations, such as those of a rollout.
        state: The environment's own (..., S, B) state, or None if it has none.

    Returns:
        That state, or else the (..., F, B) concatenation of all agents' observations.
    """
    if state is not None:
        return state
    codecs = enumerate(spec.observation_codecs)
    return torch.cat([features[..., : codec.size, a, :] for a, codec in codecs], -2)
