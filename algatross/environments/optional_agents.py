"""Tries whether an environment leaves out the agents that it is told to, as `composition` needs."""

from contextlib import closing

import numpy as np
import torch
from numpy.typing import NDArray

from algatross.core.errors import EnvError
from algatross.core.protocol import EnvSource, Observation

_STEPS = 8
CURE = (
    'A PettingZoo environment must start with just the agents in `options["agents"]` of its '
    "reset(), and a BatchedEnv must give `self.chosen_agents` as `Observation.alive`."
)


def find_composition_fault(source: EnvSource, chosen: NDArray[np.bool_]) -> str | None:
    """Play a few steps with the (A, B) `chosen` agents. Say what went wrong, if anything did."""
    spec, flags, rng = source.spec, torch.tensor(chosen), np.random.default_rng(0)
    running, seen = torch.ones_like(flags[0]), torch.zeros_like(flags)

    def sample(observation: Observation) -> torch.Tensor:
        actions = np.zeros((spec.action_size, *chosen.shape), np.float32)
        for a, world in np.argwhere(chosen & running.numpy()):
            codec, masks = spec.action_codecs[a], observation.mask
            mask = None if masks is None else masks[:, a, world].numpy()
            actions[: codec.size, a, world] = codec.sample(rng, mask)
        return torch.from_numpy(actions)

    try:
        with closing(source.make(len(running), torch.device("cpu"), False)) as env, torch.no_grad():
            env.choose_agents(flags)
            observation = env.reset(torch.arange(len(running)))
            for _ in range(min(_STEPS, spec.max_steps)):
                seen |= running if observation.alive is None else running & observation.alive
                for a in (seen & ~flags).nonzero()[:1, 0].tolist():
                    return f"'{spec.agents[a]}' took part, though it was left out."
                result = env.step(sample(observation))
                observation, running = result.observation, running & ~result.done
    except EnvError as error:
        return str(error)
    except Exception as error:
        return f"it raised {error!r}."
    return None if seen.any(0).all() else "none of the chosen agents took part."
