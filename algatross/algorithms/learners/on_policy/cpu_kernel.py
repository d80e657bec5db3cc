"""Runs PPO's gradient steps in the compiled CPU kernel."""

import math
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from algatross.algorithms.learners.adam import BETAS, EPSILON
from algatross.algorithms.learners.on_policy.batches import RolloutBatch, Shuffles
from algatross.algorithms.learners.on_policy.state import PPOState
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


def descend(ppo: PPOState, batch: RolloutBatch, shuffles: Shuffles) -> Tensor:
    """Do the work of `StackedPPO.descend`. Threads divide the networks, which changes no result."""
    from algatross.backends.cpu import ppo as kernel
    from algatross.backends.cpu.products import SLACK
    from algatross.backends.cpu.rounding import Bf16Buffers
    from algatross.backends.cpu.vectors import LANES, workspace

    policy, config, (count, _, length) = ppo.policy, ppo.config, batch.inputs.shape
    assert batch.inputs.shape[:2] == (len(ppo.genomes), policy.observations.size)
    orders, bounds = shuffles.sample_orders().numpy(), np.array(shuffles.bounds())
    assert orders.shape[1] == length
    inputs, metrics = batch.inputs.float().contiguous().numpy(), np.zeros((2, count, 4), np.float32)
    threads, jobs, bf16 = torch.get_num_threads(), [], ppo.precision == "bf16"
    panels = (2 * _BLOCK if bf16 else _BLOCK) // LANES
    for number, role in enumerate(ppo.policy.roles):
        layout, actor = dense_layout(policy, role), role == "actor"
        assert layout is not None
        parts = [batch.weights, batch.targets]
        if actor:
            assert batch.log_probs is not None
            assert batch.raw_actions is not None
            parts[1:] = batch.advantages, batch.log_probs, batch.raw_actions
            parts += [] if batch.mask is None else [batch.mask]
        fields = torch.cat(parts, 1).float().numpy()
        settings = kernel.Settings(
            actor,
            float(config.clip) if ppo.clips else math.inf,
            float(ppo.rates.entropy),
            float(ppo.rates.actor if actor else ppo.rates.critic),
            float(config.max_grad_norm),
            BETAS,
            EPSILON,
            int(ppo.adam.steps),
            panels,
        )
        state = ppo.genomes.numpy(), ppo.adam.moments.numpy(), ppo.kl_coefs.numpy()
        shares = min(threads, count)
        for learners in pairwise(count * n // shares for n in range(shares + 1)):
            jobs.append(
                partial(
                    kernel.descend,
                    *(layout, head_layout(policy), settings, learners, *state),
                    *(inputs, fields, orders, bounds, metrics[number]),
                    workspace((1 if bf16 else panels) * layout.panel_rows + fields.shape[1] + 4),
                    np.zeros(policy.trained_size + SLACK, np.float32),
                    np.empty(length + LANES, np.int64),
                    Bf16Buffers.allocate(layout, panels) if bf16 else None,
                )
            )
    if threads == 1:
        for job in jobs:
            job()
    else:
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(lambda job: job(), jobs))
    ppo.adam.steps += len(orders) * config.minibatches
    return torch.from_numpy(metrics.sum(0).T)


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
