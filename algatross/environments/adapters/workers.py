"""What a helper process runs in order to step copies of a Python environment. It needs no torch.

A helper holds worlds for any number of batches, each under the batch's id.
"""

import pickle
import sys
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from algatross.core.errors import EnvRaised
from algatross.distributed.channel import end_callbacks
from algatross.distributed.child_processes import exit_callbacks
from algatross.environments.adapters.vector_env import SyncVectorEnv

_environments: dict[bytes, SyncVectorEnv] = {}
"""A batch of no worlds for each environment, which keeps its copies from one epoch to the next."""
_batches: dict[int, SyncVectorEnv] = {}


def load(key: bytes, path: Sequence[str], plugins: Sequence[str], pickled: bytes) -> None:
    """Import an environment's modules, and keep its definition under `key`."""
    if key not in _environments:
        sys.path += [folder for folder in path if folder not in sys.path]
        for plugin in plugins:
            __import__(plugin)
        _environments[key] = SyncVectorEnv(pickle.loads(pickled), 0, False)


def hold(
    key: bytes,
    num_worlds: int,
    render: bool,
    open_batches: Collection[int],
    held: Collection[int],
    batch_id: int,
    *request: Any,
) -> Any:
    """Open a batch if it is new, keep only the `held` of its worlds, and then `run` a request."""
    if batch_id not in _batches:
        _batches[batch_id] = SyncVectorEnv(_environments[key].definition, num_worlds, render)
    for closed in _batches.keys() - open_batches:
        _batches.pop(closed).close()
    _batches[batch_id].put_aside(set(range(num_worlds)).difference(held))
    return run(batch_id, *request)


def run(
    batch_id: int, method: str, worlds: list[int], inputs: Any, keys: Sequence[str]
) -> tuple[list[bytes], dict[int, EnvRaised]]:
    """Call `SyncVectorEnv.run`, and return the worlds' rows of its outputs, and their errors.

    Actions and results travel as bytes, which pickle faster than arrays.
    """
    batch = _batches[batch_id]
    if method == "step":
        spec = batch.definition.spec
        inputs = np.frombuffer(inputs, np.float32).reshape(len(worlds), len(spec.agents), -1).copy()
    raised = batch.run(method, worlds, inputs, keys, restore=False)
    return [array.take(worlds, 0).tobytes() for array in batch.list_outputs(keys)], raised


def render(batch_id: int, world: int) -> Any:
    """Return a picture of one world."""
    return _batches[batch_id].render(world)


def _close_all(batches: dict[Any, SyncVectorEnv]) -> None:
    while batches:
        batches.popitem()[1].close()


end_callbacks.append(lambda: _close_all(_batches))
exit_callbacks.append(lambda: _close_all(_environments))
