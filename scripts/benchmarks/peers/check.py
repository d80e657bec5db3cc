"""Checks that the peers play mpe2's task, and that the JAX peer's gradient is PPO's.

    python scripts/benchmarks/peers/check.py

It runs in the project's own environment, whose extras hold all three tasks. It starts no Ray.
"""

from collections.abc import Callable, Iterator
from functools import partial

import jax
import jax_networks
import jax_spread
import numpy as np
import torch
import vmas
from contestants import Task
from mpe2 import simple_spread_v4
from rllib_ppo import nearest_first
from vmas_spread import Spread
from workload import ACTIONS, AGENTS, EPISODE, OBSERVATION

_WORLDS = 32
Episodes = tuple[np.ndarray, np.ndarray, np.ndarray]
"""(W, T + 1, A, O) observations, and (W, T, A) actions and rewards."""


def in_jaxmarl() -> Episodes:
    def act(_: jax.Array, draws: jax.Array) -> tuple[jax.Array, jax.Array]:
        return (draws * ACTIONS).astype(int), draws

    seen, actions, _, rewards = jax_spread.episodes(jax.random.key(0), act, _WORLDS)
    seen = jax_spread.nearest_first(seen.swapaxes(0, 1)).transpose(3, 1, 2, 0)
    return np.array(seen), *(np.array(x).transpose(2, 0, 1) for x in (actions, rewards))


def in_vmas() -> Episodes:
    env = vmas.make_env(Spread(nearest=True), _WORLDS, continuous_actions=False, seed=0)
    actions = torch.randint(ACTIONS, (EPISODE, AGENTS, _WORLDS))
    first = env.reset()
    steps = [env.step(list(each[..., None])) for each in actions]
    seen = np.array([first, *(step[0] for step in steps)]).transpose(2, 0, 1, 3)
    rewards = np.array([step[1] for step in steps])
    return seen, actions.numpy().transpose(2, 0, 1), rewards.transpose(2, 0, 1)


def errors_against_mpe2(play: Callable[[], Episodes]) -> Iterator[float]:
    """Of each step, which mpe2 takes again from the same state."""
    env = simple_spread_v4.parallel_env(N=AGENTS, local_ratio=0.5, max_cycles=EPISODE)
    for seen, actions, rewards in zip(*play(), strict=True):
        env.reset(seed=0)
        world, names = env.unwrapped.world, env.possible_agents
        for landmark, offset in zip(world.landmarks, seen[0, 0, 4:10].reshape(-1, 2), strict=True):
            landmark.state.p_pos = seen[0, 0, 2:4] + offset
        for t in range(EPISODE):
            for agent, own in zip(world.agents, seen[t].astype(float), strict=True):
                agent.state.p_vel, agent.state.p_pos = own[:2], own[2:4]
            observations, earned, *_ = env.step(dict(zip(names, actions[t], strict=True)))
            wanted = [[*nearest_first(observations[name]), earned[name]] for name in names]
            yield np.abs(np.column_stack([seen[t + 1], rewards[t]]) - wanted).max()


def gradient_error(name: str) -> float:
    """Against automatic differentiation, relative to the largest entry of each array."""
    work, generator = Task(name, 0).workload(), np.random.default_rng(0)
    networks = jax_networks.new_networks(work, generator)
    networks = jax.tree.map(lambda x: x + 0.1 * generator.normal(size=x.shape), networks)
    samples = generator.normal(size=(OBSERVATION + 4, 400))
    samples[OBSERVATION] = generator.integers(ACTIONS, size=400)
    samples[OBSERVATION + 1] = 0.3 * samples[OBSERVATION + 1] - np.log(ACTIONS)
    found = jax.jit(partial(jax_networks.gradient, work))(networks, samples)
    wanted = jax.jit(jax.grad(partial(jax_networks.loss, work)))(networks, samples)
    errors = jax.tree.map(lambda a, b: float(abs(a - b).max() / abs(b).max()), found, wanted)
    return max(jax.tree.leaves(errors))


def main() -> None:
    checks = {
        "JaxMARL against mpe2": (max(errors_against_mpe2(in_jaxmarl)), 1e-4),
        # VMAS cuts off the contact force where two bodies touch, and mpe2 lets it fade.
        "VMAS against mpe2": (max(errors_against_mpe2(in_vmas)), 1e-2),
        "JAX gradient, tanh": (gradient_error("spread_1x256"), 1e-4),
        "JAX gradient, ReLU": (gradient_error("spread_race"), 1e-4),
    }
    for name, (error, allowed) in checks.items():
        print(f"{name}: largest error {error:.1e}, of {allowed:.0e} allowed")
    if not all(error <= allowed for error, allowed in checks.values()):
        raise SystemExit(1)


if __name__ == "__main__":
    main()
