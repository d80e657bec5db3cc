"""The kernel for PPO's gradient steps on one rollout: loss, backward pass, clipping and Adam.

`algorithms.learners.on_policy.ppo` defines what is computed. One learner takes all of its steps
before the next one starts, so its weights stay in the cache.
"""

import math
from typing import NamedTuple

from algatross.backends.cpu.compiling import kernel, subroutine
from algatross.backends.cpu.dense import (
    add_gradient,
    backward,
    forward,
    gather_panel,
    prefetch_panel,
)
from algatross.backends.cpu.functions import at_least, clamp, exp, log
from algatross.backends.cpu.layouts import FORBIDDEN, Dense, Head
from algatross.backends.cpu.rounding import Bf16Buffers, round_weights, store_panel
from algatross.backends.cpu.vectors import (
    LANES,
    Floats,
    Integers,
    Pointer,
    Vector,
    broadcast,
    floats_at,
    read,
    rows_at,
    sqrt,
    sum_lanes,
    where,
    write,
)

POLICY_LOSS, VALUE_LOSS, ENTROPY, KL = range(4)
WEIGHT, TARGET, LOG_PROB, ACTION = range(4)
"""The rows of a sample's `fields`, which are all that the loss needs besides the network's input.
TARGET is an actor's advantage or a critic's value target, and any mask follows the action. A
critic's samples have only the first two rows.
"""
_LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)


class Settings(NamedTuple):
    """The hyperparameters for training one network."""

    actor: bool
    """True if the network is an actor, and false if it is a critic."""
    clip: float
    entropy_coef: float
    rate: float
    max_grad_norm: float
    betas: tuple[float, float]
    epsilon: float
    steps: int
    """The number of steps that Adam has already taken."""
    panels: int
    """The number of panels that pass through the network before their gradients are summed."""


@subroutine
def _log_prob_and_entropy(
    head: Head, log_std: Pointer, fields: Pointer, masked: bool, outputs: Pointer, grads: Pointer
) -> tuple[Vector, Vector]:
    """Return the log-probability of the actions in `fields`, and the entropy.

    The log-probability's derivatives by the outputs are written to `grads`. `outputs` is
    overwritten with its derivative by each log σ, followed by the entropy's derivative by each
    logit.
    """
    continuous, actions = len(head.scaling), rows_at(fields, ACTION)
    log_prob, entropy = broadcast(0), broadcast(0)
    for row in range(continuous):
        precision = exp(broadcast(-log_std[row]))
        z = (actions[row] - outputs[row]) * precision
        log_prob -= 0.5 * z * z + (log_std[row] + _LOG_ROOT_TWO_PI)
        entropy += log_std[row] + _LOG_ROOT_TWO_PI + 0.5
        grads[row], outputs[row] = z * precision, z * z - 1
    start, mask = continuous, rows_at(actions, len(head.choices))  # Indexed like `outputs`.
    for choice in range(len(head.choices)):
        stop, largest = start + head.choices[choice], broadcast(FORBIDDEN)
        for row in range(start, stop):
            if masked:
                outputs[row] = where(mask[row], outputs[row], FORBIDDEN)
            largest = at_least(outputs[row], largest)
        mass = broadcast(0)
        for row in range(start, stop):
            outputs[row] -= largest
            grads[row] = exp(outputs[row])
            mass += grads[row]
        log_mass, scale, choice_entropy = log(mass), 1 / mass, broadcast(0)
        for row in range(start, stop):
            outputs[row] -= log_mass
            grads[row] *= scale
            choice_entropy -= grads[row] * outputs[row]
        for row in range(start, stop):
            taken, allowed = actions[continuous + choice] == row - start, broadcast(1)
            if masked:
                allowed = mask[row]
            log_prob += taken * outputs[row]
            outputs[row] = -grads[row] * (outputs[row] + choice_entropy) * allowed
            grads[row] = (taken - grads[row]) * allowed
        entropy += choice_entropy
        start = stop
    return log_prob, entropy


@kernel
def log_probs(
    head: Head,
    log_stds: Floats,  # (P, C)
    outputs: Floats,  # (P, ·, S)
    choices: Floats,  # (P, ·, S): each raw action, then any mask
    out: Floats,  # (P, 1, S)
    memory: Floats,  # a sample's fields, and two rows for each output
) -> None:
    """Write to `out` the log-probabilities of the actions that were played."""
    fields, (_, rows, length) = rows_at(memory, 0), outputs.shape
    output_rows = rows_at(fields, ACTION + choices.shape[1])
    masked = choices.shape[1] > len(head.scaling) + len(head.choices)
    for p in range(len(outputs)):
        for start in range(0, length, LANES):
            for row in range(choices.shape[1]):
                fields[ACTION + row] = read(floats_at(choices[p, row], start), length - start)
            for row in range(rows):
                output_rows[row] = read(floats_at(outputs[p, row], start), length - start)
            log_std = floats_at(log_stds[p], 0)
            found = _log_prob_and_entropy(
                head, log_std, fields, masked, output_rows, rows_at(output_rows, rows)
            )
            write(floats_at(out[p], start), length - start, found[0])


@subroutine
def _actor_loss_grads(
    net: Dense,
    head: Head,
    settings: Settings,
    kl_coef: float,
    genome: Pointer,
    fields: Pointer,
    masked: bool,
    outputs: Pointer,
    gradient: Pointer,
    metrics: Pointer,
) -> None:
    """Write the loss's gradient by a panel's outputs, and add to log σ's gradient and `metrics`."""
    grads, weight, advantage = rows_at(outputs, net.grad_offset), fields[WEIGHT], fields[TARGET]
    log_std = floats_at(genome, net.end)
    log_prob, entropy = _log_prob_and_entropy(head, log_std, fields, masked, outputs, grads)
    change = log_prob - fields[LOG_PROB]
    log_ratio = clamp(change, -20.0, 20.0)
    ratio = exp(log_ratio)
    surrogate = ratio * advantage
    clipped = clamp(ratio, 1 - settings.clip, 1 + settings.clip) * advantage
    d_log_prob = weight * (kl_coef * (ratio - 1) - where(clipped < surrogate, 0.0, surrogate))
    d_log_prob = where(abs(change) > 20, 0.0, d_log_prob)
    d_entropy = -settings.entropy_coef * weight
    for row in range(net.widths[-1]):
        grads[row] *= d_log_prob
        if row < len(head.scaling):
            gradient[net.end + row] += sum_lanes(d_log_prob * outputs[row] + d_entropy)
        else:
            grads[row] += d_entropy * outputs[row]
    metrics[POLICY_LOSS] -= weight * where(clipped < surrogate, clipped, surrogate)
    metrics[ENTROPY] += weight * entropy
    metrics[KL] += weight * (ratio - 1 - log_ratio)


@subroutine
def _adam_step(
    settings: Settings,
    step: int,
    start: int,
    stop: int,
    genome: Pointer,
    moments: tuple[Pointer, Pointer],
    gradient: Pointer,
) -> None:
    """Clip the gradient, take an Adam step on `genome[start:stop]`, and reset the gradient to 0."""
    squares = broadcast(0)
    for at in range(start, stop, LANES):
        grad = read(floats_at(gradient, at), stop - at)
        squares += grad * grad
    scale = min(settings.max_grad_norm / (math.sqrt(sum_lanes(squares)) + 1e-6), 1.0)
    beta1, beta2 = settings.betas
    root_bias = math.sqrt(1 - beta2 ** float(step))
    rate = settings.rate * root_bias / (1 - beta1 ** float(step))
    for at in range(start, stop, LANES):
        left, first_moments, second_moments = (
            stop - at,
            floats_at(moments[0], at),
            floats_at(moments[1], at),
        )
        grad = read(floats_at(gradient, at), left) * scale
        first_moment = read(first_moments, left) * beta1 + grad * (1 - beta1)
        second_moment = read(second_moments, left) * beta2 + grad * grad * (1 - beta2)
        # The moments of a dead unit would decay into denormal numbers, which are slow.
        first_moment, second_moment = (
            where(abs(first_moment) < 1e-30, 0.0, first_moment),
            where(second_moment < 1e-30, 0.0, second_moment),
        )
        move = rate * first_moment / (sqrt(second_moment) + settings.epsilon * root_bias)
        write(floats_at(genome, at), left, read(floats_at(genome, at), left) - move)
        write(first_moments, left, first_moment)
        write(second_moments, left, second_moment)
        write(floats_at(gradient, at), left, broadcast(0))


@subroutine
def _select_weighted(order: Integers, weights: Floats, chosen: Integers) -> tuple[int, float]:
    """Put the samples whose weight is not 0 into `chosen`, padded to a whole panel.

    Returns their number, and their total weight or 1 if that is larger.
    """
    count, weight = 0, 0.0
    for sample in order:
        chosen[count] = sample
        count += weights[sample] != 0
        weight += weights[sample]
    for place in range(count, count + -count % LANES):
        chosen[place] = chosen[0]
    return count, max(weight, 1.0)


@kernel
def descend(
    net: Dense,
    head: Head,
    settings: Settings,
    learners: tuple[int, int],
    genomes: Floats,  # (P, G)
    moments: Floats,  # (2, P, trained)
    kl_coefs: Floats,  # (P,)
    inputs: Floats,  # (P, O, S)
    fields: Floats,  # (P, ·, S)
    orders: Integers,  # (passes, S)
    bounds: Integers,  # (minibatches + 1,): where each starts in a row of `orders`
    metrics: Floats,  # (P, 4): the last pass's means are added
    memory: Floats,  # `settings.panels` panels (one in bf16), a sample's fields, and 4 rows
    gradients: Floats,  # (trained + SLACK,) zeros
    chosen: Integers,  # (S + LANES,)
    bf16: Bf16Buffers | None,  # for products in bf16
) -> None:
    """Take every gradient step for one network, the actor or the critic, of some learners.

    `learners` gives the start and the end of their range. Genomes and moments change in place.
    """
    first, gradient, length = rows_at(memory, 0), floats_at(gradients, 0), inputs.shape[2]
    stride = net.panel_rows if bf16 is None else 0  # In bf16, one panel is reused.
    field_rows = rows_at(first, (settings.panels - 1) * stride + net.panel_rows)
    sums, minibatches = rows_at(field_rows, fields.shape[1]), len(bounds) - 1
    masked = fields.shape[1] > ACTION + len(head.scaling) + len(head.choices)
    stop = net.end + len(head.scaling) * settings.actor
    for p in range(learners[0], learners[1]):
        genome = floats_at(genomes[p], 0)
        for step in range(len(orders) * minibatches):
            number = step % minibatches
            if number == 0:
                for row in range(4):
                    sums[row] = broadcast(0)
            order = orders[step // minibatches][bounds[number] : bounds[number + 1]]
            count, weight = _select_weighted(order, fields[p, WEIGHT], chosen)
            if bf16 is not None:
                round_weights(net, genome, bf16)
            for start in range(0, count, LANES):
                panel_index = start // LANES % settings.panels
                panel = rows_at(first, panel_index * stride)
                gather_panel(
                    floats_at(inputs[p], 0), inputs.shape[1], length, chosen[start:], panel
                )
                gather_panel(
                    floats_at(fields[p], 0), fields.shape[1], length, chosen[start:], field_rows
                )
                field_rows[WEIGHT] = read(floats_at(field_rows, WEIGHT * LANES), count - start) * (
                    1 / weight
                )
                following = chosen[start + LANES : count]
                prefetch_panel(floats_at(inputs[p], 0), inputs.shape[1], length, following)
                prefetch_panel(floats_at(fields[p], 0), fields.shape[1], length, following)
                outputs = forward(net, genome, panel, bf16)
                if settings.actor:
                    _actor_loss_grads(
                        net,
                        head,
                        settings,
                        kl_coefs[p],
                        genome,
                        field_rows,
                        masked,
                        outputs,
                        gradient,
                        sums,
                    )
                else:
                    error = outputs[0] - field_rows[TARGET]
                    outputs[net.grad_offset] = field_rows[WEIGHT] * error
                    sums[VALUE_LOSS] += field_rows[WEIGHT] * 0.5 * error * error
                backward(net, genome, outputs, bf16)
                if bf16 is not None:
                    store_panel(net, panel, panel_index, bf16)
                if panel_index + 1 == settings.panels or start + LANES >= count:
                    if bf16 is None:
                        add_gradient(net, first, panel_index + 1, gradient, None)
                    else:
                        add_gradient(
                            net, rows_at(bf16.stored, 0), panel_index // 2 + 1, gradient, True
                        )
            pair = floats_at(moments[0, p], 0), floats_at(moments[1, p], 0)
            _adam_step(
                settings, settings.steps + step + 1, net.starts[0], stop, genome, pair, gradient
            )
        for row in range(4):
            metrics[p, row] += sum_lanes(sums[row]) / minibatches
