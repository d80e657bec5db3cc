"""JaxMARL's simple_spread, with worlds on the last axis."""

import importlib
import sys
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec, module_from_spec
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from workload import AGENTS, EPISODE


def _open_spread() -> Any:
    """Without running the packages' `__init__`, which spend seconds on importing other tasks."""
    for name in ("jaxmarl", "jaxmarl.environments", "jaxmarl.environments.mpe"):
        sys.modules[name] = module_from_spec(find_spec(name))
    module = importlib.import_module("jaxmarl.environments.mpe.simple_spread")
    return module.SimpleSpreadMPE(AGENTS, AGENTS, local_ratio=0.5)


_ENV = _open_spread()
_over_worlds = partial(jax.vmap, in_axes=-1, out_axes=-1)

State = Any
Actor = Callable[[Array, Array], tuple[Array, Array]]
"""From (O, A, W) observations and (A, W) uniform draws, to actions and their log-probabilities."""


def episodes(key: Array, act: Actor, worlds: int) -> tuple[Array, Array, Array, Array]:
    """(T + 1, O, A, W) observations, and (T, A, W) actions, log-probabilities and rewards.

    `step` would draw a fresh world at every step, and end an episode after 26 steps where mpe2
    ends it after 25. So this calls `reset` once, and then `step_env`.
    """
    start_key, action_key = jax.random.split(key)

    def reset(key: Array) -> tuple[Array, State]:
        observations, state = _ENV.reset(key)
        return _stacked(observations), state

    def step(state: State, actions: Array) -> tuple[Array, State, Array]:
        # The task scales its noise by 0, so one key serves all worlds and steps.
        chosen = dict(zip(_ENV.agents, actions, strict=True))
        observations, state, rewards, _, _ = _ENV.step_env(key, state, chosen)
        return _stacked(observations), state, _stacked(rewards)

    def advance(now: tuple[Array, State], draws: Array) -> tuple[tuple[Array, State], list[Array]]:
        actions, log_probs = act(now[0], draws)
        observations, state, rewards = _over_worlds(step)(now[1], actions)
        return (observations, state), [now[0], actions, log_probs, rewards]

    start = jax.vmap(reset, out_axes=-1)(jax.random.split(start_key, worlds))
    draws = jax.random.uniform(action_key, (EPISODE, AGENTS, worlds))
    (last, _), (observations, actions, log_probs, rewards) = lax.scan(advance, start, draws)
    return jnp.concatenate([observations, last[None]]), actions, log_probs, rewards


def nearest_first(observations: Array) -> Array:
    """(O, ...) with the landmarks in order of distance, and likewise the teammates."""
    places = [observations[i : i + 2] for i in range(4, 14, 2)]
    for i, j in ((0, 1), (1, 2), (0, 1), (3, 4)):  # XLA's own sort is far slower.
        a, b = places[i], places[j]
        swap = a[0] ** 2 + a[1] ** 2 > b[0] ** 2 + b[1] ** 2
        places[i], places[j] = jnp.where(swap, b, a), jnp.where(swap, a, b)
    return jnp.concatenate([observations[:4], *places, observations[14:]])


def _stacked(by_agent: dict[str, Array]) -> Array:
    return jnp.stack([by_agent[agent] for agent in _ENV.agents], -1)
