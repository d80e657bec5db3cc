"""IPPO for P learners on JaxMARL's simple_spread. A rollout and its update are one jitted call."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax_networks import Network, forward, gradient, new_networks, sample
from jax_spread import episodes, nearest_first
from workload import ADAM_EPSILON, AGENTS, OBSERVATION, Reporter, Workload

_CHUNK = 400  # The most samples that go through a network at once, so that they stay in cache.
_RUN = 8  # As in Algatross, a large batch is shuffled in runs of neighbouring worlds.
_OBSERVATION_MEMORY, _RETURN_MEMORY = 1e6, 20  # samples, rollouts


class Moments(NamedTuple):
    """Running statistics of (F, S) samples."""

    mean: Array
    variance: Array
    count: Array

    @property
    def deviation(self) -> Array:
        return jnp.sqrt(self.variance + 1e-8 * self.mean**2 + 1e-16)

    def scaled(self, samples: Array) -> Array:
        return (samples - self.mean) * (1 / self.deviation)

    def including(self, samples: Array, memory: float) -> "Moments":
        count = jnp.minimum(self.count, memory) + samples.shape[1]
        share, shift = samples.shape[1] / count, samples.mean(1, keepdims=True) - self.mean
        variance = self.variance + share * (samples.var(1, keepdims=True) - self.variance)
        return Moments(self.mean + share * shift, variance + share * (1 - share) * shift**2, count)


class Adam(NamedTuple):
    networks: list[Network]
    first: list[Network]
    second: list[Network]
    steps: Array

    def step(self, work: Workload, gradients: list[Network]) -> "Adam":
        def clipped(network: Network) -> Network:
            norm = jnp.sqrt(sum(jnp.vdot(g, g) for g in jax.tree.leaves(network)))
            scale = jnp.minimum(work.max_grad_norm / (norm + 1e-6), 1)
            return jax.tree.map(lambda g: g * scale, network)

        gradients, steps = [clipped(each) for each in gradients], self.steps + 1
        first = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, self.first, gradients)
        second = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, self.second, gradients)
        root_bias = jnp.sqrt(1 - 0.999**steps)
        rate, epsilon = work.lr * root_bias / (1 - 0.9**steps), ADAM_EPSILON * root_bias
        networks = jax.tree.map(
            lambda w, m, v: w - rate * m / (jnp.sqrt(v) + epsilon), self.networks, first, second
        )
        return Adam(networks, first, second, steps)


class Learner(NamedTuple):
    adam: Adam
    observations: Moments
    returns: Moments


def new_learners(work: Workload) -> Learner:
    """Every array has the learners on its first axis."""
    generator = np.random.default_rng(work.seed)

    def moments(size: int) -> Moments:
        return Moments(np.zeros((size, 1)), np.ones((size, 1)), np.zeros(()))

    def learner() -> Learner:
        networks = new_networks(work, generator)
        zeros = jax.tree.map(np.zeros_like, networks)
        return Learner(Adam(networks, zeros, zeros, np.zeros(())), moments(OBSERVATION), moments(1))

    each = [learner() for _ in range(work.learners)]
    return jax.tree.map(lambda *x: np.stack(x, dtype=np.float32), *each)


def features(work: Workload, learner: Learner, observations: Array) -> Array:
    """(O, S)"""
    if work.normalise_observations:
        observations = learner.observations.scaled(observations).clip(-10, 10)
    return nearest_first(observations) if work.nearest else observations


def in_chunks(samples: Array) -> Array:
    """(..., F, S) to (..., chunks, F, S / chunks)."""
    count = samples.shape[-1]
    size = max(n for n in range(1, _CHUNK + 1) if count % n == 0)
    return samples.reshape(*samples.shape[:-1], -1, size).swapaxes(-2, -3)


def advantages_of(work: Workload, rewards: Array, values: Array) -> Array:
    """GAE of (T, N) rewards and (T + 1, N) values. The episode's end is a truncation."""

    def back(later: Array, error: Array) -> tuple[Array, Array]:
        now = error + work.gamma * work.gae_lambda * later
        return now, now

    errors = rewards + work.gamma * values[1:] - values[:-1]
    return lax.scan(back, jnp.zeros_like(errors[0]), errors, reverse=True)[1]


def learn(work: Workload, orders: Array, learner: Learner, rollout: list[Array]) -> Learner:
    """One learner's update. `orders` are (gradient steps, runs in a minibatch)."""
    seen, actions, log_probs, rewards = rollout
    seen = seen.swapaxes(0, 1).reshape(OBSERVATION, -1)
    inputs, critic, count = features(work, learner, seen), learner.adam.networks[1], actions.size
    values = lax.map(lambda x: forward(work, critic, x)[-1], in_chunks(inputs))
    values = values.reshape(1, -1) * learner.returns.deviation + learner.returns.mean
    by_step = [x.reshape(-1, rewards[0].size) for x in (rewards, values)]
    advantages = advantages_of(work, *by_step).reshape(1, -1)
    targets = values[:, :count] + advantages
    returns = learner.returns.including(targets, _RETURN_MEMORY * count)
    advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-5 * returns.deviation)
    columns = [actions.reshape(1, -1), log_probs.reshape(1, -1), advantages]
    samples = jnp.concatenate([inputs[:, :count], *columns, returns.scaled(targets)])
    runs = samples.reshape(len(samples), orders.size // work.sgd_epochs, -1).swapaxes(0, 1)

    def descend(adam: Adam, chosen: Array) -> tuple[Adam, None]:
        def add(total: list[Network], part: Array) -> tuple[list[Network], None]:
            chunk = runs.at[part[0]].get(mode="promise_in_bounds").swapaxes(0, 1)
            found = gradient(work, adam.networks, chunk.reshape(len(samples), -1))
            return jax.tree.map(jnp.add, total, found), None

        size = max(n for n in range(1, _CHUNK // runs.shape[2] + 1) if len(chosen) % n == 0)
        zeros = jax.tree.map(jnp.zeros_like, adam.networks)
        total, _ = lax.scan(add, zeros, chosen.reshape(-1, 1, size))
        return adam.step(work, jax.tree.map(lambda g: g * (work.minibatches / count), total)), None

    observations = learner.observations
    if work.normalise_observations:
        observations = observations.including(seen[:, :count], _OBSERVATION_MEMORY)
    return Learner(lax.scan(descend, learner.adam, orders)[0], observations, returns)


def update(work: Workload, learners: Learner, key: Array) -> tuple[Learner, Array, Array]:
    """Also returns the next key, and the rollout's mean return per agent."""
    key, play_key, order_key = jax.random.split(key, 3)
    shape = (AGENTS, work.learners, work.num_envs)

    def by_learner(x: Array) -> Array:  # (..., A, P·B) to (P, ..., A·B)
        x = jnp.moveaxis(x.reshape(*x.shape[:-2], *shape), -2, 0)
        return x.reshape(*x.shape[:-2], -1)

    def choose(learner: Learner, observations: Array, draws: Array) -> tuple[Array, Array]:
        inputs = features(work, learner, observations)
        return sample(forward(work, learner.adam.networks[0], inputs)[-1], draws)

    def act(observations: Array, draws: Array) -> tuple[Array, Array]:
        chosen = jax.vmap(choose)(learners, by_learner(observations), by_learner(draws))
        return jax.tree.map(
            lambda x: x.reshape(work.learners, AGENTS, -1).swapaxes(0, 1).reshape(AGENTS, -1),
            chosen,
        )

    rollout = episodes(play_key, act, work.learners * work.num_envs)
    count = rollout[-1].size // work.learners
    runs = count // _RUN if count % (_RUN * work.minibatches) == 0 else count
    orders = jax.random.bits(order_key, (work.sgd_epochs, runs)).argsort(stable=False)
    one = partial(learn, work, orders.reshape(work.sgd_epochs * work.minibatches, -1))
    learners = lax.map(lambda own: one(*own), (learners, [by_learner(x) for x in rollout]))
    return learners, key, rollout[-1].sum(0).mean()


def main() -> None:
    reporter = Reporter()
    work, steps = reporter.workload, 0
    learners, key = new_learners(work), np.array([0, work.seed], np.uint32)
    compiled = jax.jit(partial(update, work), donate_argnums=0)
    while True:
        learners, key, episode_return = compiled(learners, key)
        before, steps = steps, int(np.asarray(learners.adam.steps)[0])
        reporter.update(work.update_steps, float(episode_return), steps - before)


if __name__ == "__main__":
    main()
