"""What a centralised critic sees of the whole world."""

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from algatross.core.spec import EnvSpec


def unbounded(size: int) -> spaces.Box:
    return spaces.Box(-np.inf, np.inf, (size,))


def world_space(spec: EnvSpec) -> spaces.Space:
    """The global state, or all observations joined if there is none."""
    return unbounded(spec.state_size) if spec.state_size else spaces.Tuple(spec.observation_spaces)


def world_view(spec: EnvSpec, features: Tensor, state: Tensor | None) -> Tensor:
    """(..., O, A, B) features and any (..., S, B) state, as (..., F, B) in `world_space`."""
    if state is not None:
        return state
    codecs = enumerate(spec.observation_codecs)
    return torch.cat([features[..., : codec.size, a, :] for a, codec in codecs], -2)
