"""One learner's actor and critic, and their gradient. Samples are on the last axis."""

from functools import reduce
from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from workload import ACTIONS, OBSERVATION, Workload

Network = list[tuple[Array, Array]]
"""Each layer's weight and bias."""


def new_networks(work: Workload, generator: np.random.Generator) -> list[Network]:
    """Orthogonal, and made with NumPy so that there is nothing to compile."""

    def layer(inputs: int, outputs: int, gain: float) -> tuple[Array, Array]:
        q, r = np.linalg.qr(generator.normal(size=sorted([inputs, outputs], reverse=True)))
        q = (gain * q * np.sign(r.diagonal())).astype(np.float32)
        return q if outputs >= inputs else q.T, np.zeros(outputs, np.float32)

    widths = [OBSERVATION, *work.hidden]
    return [
        [*(layer(a, b, 2**0.5) for a, b in pairwise(widths)), layer(widths[-1], outputs, gain)]
        for outputs, gain in ((ACTIONS, 0.01), (1, 1.0))
    ]


def forward(work: Workload, network: Network, inputs: Array) -> list[Array]:
    """What enters each layer, and then the output."""
    activate = {"tanh": jnp.tanh, "relu": jax.nn.relu}[work.activation]
    values = [inputs]
    for number, (weight, bias) in enumerate(network, 1):
        x = weight @ values[-1] + bias[:, None]
        values.append(activate(x) if number < len(network) else x)
    return values


def log_softmax(logits: Array) -> Array:
    """Row by row, because XLA fuses that and does not fuse a reduction."""
    shifted = logits - reduce(jnp.maximum, logits)
    return shifted - jnp.log(reduce(jnp.add, jnp.exp(shifted)))


def sample(logits: Array, draws: Array) -> tuple[Array, Array]:
    log_probs = log_softmax(logits)
    below, actions = jnp.zeros_like(draws), jnp.zeros(draws.shape, jnp.int32)
    for row in jnp.exp(log_probs[:-1]):
        below += row
        actions += draws >= below
    return actions, reduce(jnp.add, log_probs * _one_hot(actions))


def gradient(work: Workload, networks: list[Network], samples: Array) -> list[Network]:
    """Of PPO's loss, summed over (O + 4, S) samples."""
    inputs, (actions, old, advantages, targets) = samples[:OBSERVATION], samples[OBSERVATION:]
    actor, critic = (forward(work, network, inputs) for network in networks)
    log_probs, chosen = log_softmax(actor[-1]), _one_hot(actions)
    probs = jnp.exp(log_probs)
    ratio = jnp.exp(reduce(jnp.add, log_probs * chosen) - old)
    free = jnp.where(advantages > 0, ratio < 1 + work.clip, ratio > 1 - work.clip)
    entropy = -reduce(jnp.add, probs * log_probs)
    slope = jnp.where(free, ratio * advantages, 0) * (probs - chosen)
    slope += work.entropy_coef * probs * (log_probs + entropy)
    return [
        _backward(work, networks[0], actor, slope),
        _backward(work, networks[1], critic, critic[-1] - targets),
    ]


def loss(work: Workload, networks: list[Network], samples: Array) -> Array:
    """The textbook form, against which `gradient` is checked."""
    inputs, (actions, old, advantages, targets) = samples[:OBSERVATION], samples[OBSERVATION:]
    logits, values = (forward(work, network, inputs)[-1] for network in networks)
    log_probs = jax.nn.log_softmax(logits, 0)
    ratio = jnp.exp((log_probs * _one_hot(actions)).sum(0) - old)
    gain = jnp.minimum(ratio * advantages, ratio.clip(1 - work.clip, 1 + work.clip) * advantages)
    entropy = -(jnp.exp(log_probs) * log_probs).sum(0)
    return (0.5 * (values[0] - targets) ** 2 - gain - work.entropy_coef * entropy).sum()


def _backward(work: Workload, network: Network, values: list[Array], slope: Array) -> Network:
    layers: Network = []
    for (weight, _), x in zip(network[::-1], values[-2::-1], strict=True):
        layers.insert(0, (slope @ x.T, slope @ jnp.ones(x.shape[1])))
        # XLA would fold the transpose into the product, and then use a slower library for it.
        weight = lax.optimization_barrier(weight.T)
        slope = weight * slope if len(slope) == 1 else weight @ slope
        slope = (
            slope * (1 - x * x) if work.activation == "tanh" else lax.select(x > 0, slope, 0 * x)
        )
    return layers


def _one_hot(actions: Array) -> Array:
    return (jnp.arange(ACTIONS)[:, None] == actions).astype(jnp.float32)
