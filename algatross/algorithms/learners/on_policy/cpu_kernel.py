"""Runs PPO's gradient steps in the compiled CPU kernel."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from importlib import import_module
from itertools import chain, pairwise, repeat, starmap
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from algatross.algorithms.learners.adam import BETAS, EPSILON
from algatross.algorithms.learners.on_policy.batches import RolloutBatch, Shuffles
from algatross.algorithms.learners.on_policy.state import PPOState
from algatross.distributed.blocks import Block, Work
from algatross.distributed.helpers import Helper, Preparation
from algatross.policies.cpu_kernel import can_use_kernels, dense_layout, head_layout

# The activations of this many samples are kept until their gradient is summed. They fit in a
# core's own cache.
_BLOCK = 256


def supports(ppo: PPOState) -> bool:
    """Return whether the kernel can train these networks and keep half of the threads busy."""
    roles = ppo.policy.roles
    enough_work = torch.get_num_threads() <= 2 * len(roles) * len(ppo.genomes)
    all_dense = all(dense_layout(ppo.policy, role) is not None for role in roles)
    if not (can_use_kernels(ppo.genomes) and all_dense and enough_work):
        return False
    from algatross.backends.cpu import pairs

    return ppo.precision == "float32" or pairs.NATIVE


def start_descent(
    ppo: PPOState, batch: RolloutBatch, shuffles: Shuffles, in_background: bool = False
) -> Callable[[], Tensor]:
    """Begin the work of `StackedPPO.descend`. The result ends it, and returns the metrics.

    Threads or helpers divide the networks among them, which changes no result. This process takes
    a share too, unless it has other work to do and so wants this done `in_background`.
    """
    from algatross.backends.cpu.descent import descend_block

    policy, (count, _, length) = ppo.policy, batch.inputs.shape
    assert batch.inputs.shape[:2] == (len(ppo.genomes), policy.observations.size)
    orders, bounds = shuffles.sample_orders().numpy(), np.array(shuffles.bounds())
    assert orders.shape[1] == length
    threads, roles, size = torch.get_num_threads(), len(policy.roles), orders.size
    work = _find_work(policy.trained_size // roles)
    helpers: list[Helper | None] = [
        *work.find_helpers(size * count * (roles + in_background), count * roles + in_background)
    ]
    # Half of the helpers are left for the work that this process has meanwhile.
    helpers = helpers[: (len(helpers) + 1) // 2] if in_background and helpers else [None, *helpers]
    shares = min(count, max(threads, -(-len(helpers) // roles)))
    inputs = batch.inputs.float().contiguous().numpy()
    genomes, moments, blocks = ppo.genomes.numpy(), ppo.adam.moments.numpy(), []
    places = chain(helpers, repeat(None))
    for role in policy.roles:
        layout, (settings, fields) = dense_layout(policy, role), _describe(ppo, batch, role)
        assert layout is not None
        genes = slice(layout.starts[0], layout.end + policy.head.continuous * (role == "actor"))
        for rows in starmap(slice, pairwise(count * n // shares for n in range(shares + 1))):
            state = genomes[rows], moments[:, rows], ppo.kl_coefs.numpy()[rows]
            samples = inputs[rows], fields[rows], orders, bounds
            given = layout, head_layout(policy), settings, state, samples, ppo.precision == "bf16"
            block = work.start(next(places), size * len(state[0]), descend_block, *given)
            blocks.append((block, rows, genes))
    ppo.adam.steps += len(orders) * ppo.config.minibatches
    own = [block for block, _, _ in blocks if block.is_local]
    with ThreadPoolExecutor(threads) as pool:
        list((pool.map if threads > 1 else map)(Block.result, own))

    def finish() -> Tensor:
        metrics = np.zeros((count, 4), np.float32)
        for block, rows, genes in blocks:
            trained, moved, measured = block.result()
            genomes[rows, genes], moments[:, rows, genes] = trained[:, genes], moved[..., genes]
            metrics[rows] += measured
        return torch.from_numpy(metrics.T)

    return finish


@cache
def _find_work(_weights: int) -> Work:
    """Return the work of training networks of one size. Its unit is a sample in one pass."""
    module = "algatross.backends.cpu.descent"
    return Work("each trains one network", Preparation(module, import_module, (module,)))


def _describe(ppo: PPOState, batch: RolloutBatch, role: str) -> tuple[Any, NDArray[np.float32]]:
    """Return the kernel's settings and its samples' fields, for the actor or the critic."""
    from algatross.backends.cpu.ppo import Settings
    from algatross.backends.cpu.vectors import LANES

    parts, actor = [batch.weights, batch.targets], role == "actor"
    if actor:
        assert batch.log_probs is not None
        assert batch.raw_actions is not None
        parts[1:] = batch.advantages, batch.log_probs, batch.raw_actions
        parts += [] if batch.mask is None else [batch.mask]
    settings = Settings(
        actor,
        float(ppo.config.clip) if ppo.clips else math.inf,
        float(ppo.rates.entropy),
        float(ppo.rates.actor if actor else ppo.rates.critic),
        float(ppo.config.max_grad_norm),
        BETAS,
        EPSILON,
        int(ppo.adam.steps),
        (2 * _BLOCK if ppo.precision == "bf16" else _BLOCK) // LANES,
    )
    return settings, torch.cat(parts, 1).float().numpy()


def log_probs(ppo: PPOState, outputs: Tensor, mask: Tensor | None, raw: Tensor) -> Tensor:
    """Return the (P, 1, S) log-probabilities of the `raw` actions that the genomes played.

    The tensors given are (P, ·, S). Plain torch is used if the kernel does not support the actor.
    """
    policy, end = ppo.policy, ppo.policy.actor_size
    log_std = ppo.genomes[:, end - policy.head.continuous : end]
    if not can_use_kernels(outputs) or dense_layout(policy, "actor") is None:
        return policy.head.log_prob_and_entropy(outputs, log_std[..., None], mask, raw)[0][:, None]
    from algatross.backends.cpu import ppo as kernel
    from algatross.backends.cpu.vectors import workspace

    choices = (raw if mask is None else torch.cat([raw, mask], 1)).float().contiguous()
    count, rows, length = outputs.shape
    assert (count, rows, length) == (len(log_std), policy.head.outputs, choices.shape[2])
    result = outputs.new_empty(count, 1, length)
    arrays = (x.numpy() for x in (log_std.contiguous(), outputs, choices, result))
    kernel.log_probs(
        head_layout(policy), *arrays, workspace(kernel.ACTION + choices.shape[1] + 2 * rows)
    )
    return result
