"""Computes PPO's gradients with the Triton kernel, if it supports the networks."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from torch import Tensor

from algatross.algorithms.learners.on_policy.batches import RolloutBatch, Shuffles
from algatross.algorithms.learners.on_policy.state import PPOState
from algatross.backends.cuda import dense
from algatross.policies.cpu_kernel import dense_layout

_NO_CLIP = 1e30
_COMPARED_RUNS = 2048


def supports(ppo: PPOState) -> bool:
    """Return whether the kernel can compute the gradients of all the networks in these genomes."""
    layouts = [dense_layout(ppo.policy, role) for role in ppo.policy.roles]
    return all(dense.supports("gradient", ppo.precision, each, ppo.genomes) for each in layouts)


def gradients(
    ppo: PPOState, batch: RolloutBatch, shuffles: Shuffles, pass_index: int, entropy_coef: Tensor
) -> Iterator[tuple[Tensor, Tensor]]:
    """Do the work of `StackedPPO.gradients`, and fall back on it if the kernel cannot be used."""
    if supports(ppo):
        loss = dense.Loss(ppo.config.clip if ppo.clips else _NO_CLIP, entropy_coef, ppo.kl_coefs)
        with suppress(dense.Unavailable):  # Only the first launch builds, so nothing is repeated.
            _verify(ppo, batch, shuffles, loss)
            for chosen in shuffles.orders[pass_index].tensor_split(shuffles.count):
                yield _gradient(ppo, batch, loss, chosen, shuffles.run)
            return
    yield from ppo.gradients(batch, shuffles, pass_index, entropy_coef)


def _choose_tuning(ppo: PPOState) -> dense.Tuning:
    return dense.choose_tuning("gradient", ppo.precision, ppo.genomes.device)


def _verify(ppo: PPOState, batch: RolloutBatch, shuffles: Shuffles, loss: dense.Loss) -> None:
    def results() -> tuple[Sequence[Tensor], Sequence[Tensor]]:
        chosen = shuffles.orders[0, :_COMPARED_RUNS]
        few = batch.select_columns(chosen, shuffles.run)
        whole = replace(shuffles, count=1)
        expected, _ = next(ppo.gradients(few, whole, 0, loss.entropy_coef))
        found, _ = _gradient(ppo, batch, loss, chosen, shuffles.run)
        starts = [int(layout.starts[0]) for layout in layouts[1:]]
        return found.tensor_split(starts, 1), expected.tensor_split(starts, 1)

    layouts = [x for role in ppo.policy.roles if (x := dense_layout(ppo.policy, role))]
    codec = ppo.policy.actions
    variant = codec.continuous, codec.choices, batch.mask is None, shuffles.run
    dense.verify("gradient", _choose_tuning(ppo), layouts, variant, results)


def _gradient(
    ppo: PPOState, batch: RolloutBatch, loss: dense.Loss, chosen: Tensor, run: int
) -> tuple[Tensor, Tensor]:
    policy, genomes, tuning = ppo.policy, ppo.genomes, _choose_tuning(ppo)
    programs = dense.count_programs(tuning, genomes, len(chosen) * run)
    sums = genomes.new_zeros(len(genomes), programs, policy.trained_size + dense.TOTALS)
    for role in policy.roles:
        layout, targets, actor = dense_layout(policy, role), batch.targets, None
        assert layout is not None
        if role == "actor":
            assert batch.raw_actions is not None
            assert batch.log_probs is not None
            codec, targets = policy.actions, batch.advantages
            taken = batch.raw_actions, batch.log_probs, batch.mask
            actor = dense.ActorSamples(codec.continuous, codec.choices, *taken)
        samples = chosen, run, batch.inputs, batch.weights, targets, actor
        dense.gradient(layout, tuning, genomes, sums, loss, *samples)
    total = sums.sum(1)
    means = total[:, :-1] / total[:, -1:].clamp_min(1)
    return means[:, : policy.trained_size], means[:, policy.trained_size :].T
