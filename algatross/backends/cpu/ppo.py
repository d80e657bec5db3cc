"""All of PPO's gradient steps on one rollout: loss, backward pass, clipping and Adam.

`algorithms.on_policy.ppo` defines what is computed. A learner's steps follow each other, so its
weights stay in the cache.
"""

import math
from typing import NamedTuple

from algatross.backends.cpu.compiling import kernel, part
from algatross.backends.cpu.dense import add_gradient, backward, expect, forward, take
from algatross.backends.cpu.functions import at_least, clamped, exp, log
from algatross.backends.cpu.layouts import FORBIDDEN, Dense, Head
from algatross.backends.cpu.rounding import Rounded, keep, round_weights
from algatross.backends.cpu.vectors import (
    LANES,
    Floats,
    Integers,
    Pointer,
    Vector,
    filled,
    floats_at,
    read,
    rows_at,
    sqrt,
    total,
    where,
    write,
)

POLICY_LOSS, VALUE_LOSS, ENTROPY, KL = range(4)
WEIGHT, AIM, LOG_PROB, ACTION = range(4)
"""The rows of a sample's facts. Its aim is an advantage or a target, and a mask follows its action.
A critic's samples have the first two."""
_LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)


class Settings(NamedTuple):
    actor: bool
    """Whether the network is an actor, or else a critic."""
    clip: float
    entropy_coef: float
    rate: float
    max_grad_norm: float
    betas: tuple[float, float]
    epsilon: float
    steps: int
    """That Adam has taken before."""
    panels: int
    """That pass through the network before their gradient is summed."""


@part
def _log_prob_and_entropy(
    head: Head, log_std: Pointer, facts: Pointer, masked: bool, outputs: Pointer, slopes: Pointer
) -> tuple[Vector, Vector]:
    """Leaves the log-probability's slopes in `slopes`.

    In `outputs` it leaves that by each log σ, then the entropy's by each logit.
    """
    continuous, actions = len(head.scaling), rows_at(facts, ACTION)
    log_prob, entropy = filled(0), filled(0)
    for row in range(continuous):
        precision = exp(filled(-log_std[row]))
        z = (actions[row] - outputs[row]) * precision
        log_prob -= 0.5 * z * z + (log_std[row] + _LOG_ROOT_TWO_PI)
        entropy += log_std[row] + _LOG_ROOT_TWO_PI + 0.5
        slopes[row], outputs[row] = z * precision, z * z - 1
    start, mask = continuous, rows_at(actions, len(head.choices))  # Rows as in `outputs`.
    for choice in range(len(head.choices)):
        stop, largest = start + head.choices[choice], filled(FORBIDDEN)
        for row in range(start, stop):
            if masked:
                outputs[row] = where(mask[row], outputs[row], FORBIDDEN)
            largest = at_least(outputs[row], largest)
        mass = filled(0)
        for row in range(start, stop):
            outputs[row] -= largest
            slopes[row] = exp(outputs[row])
            mass += slopes[row]
        log_mass, scale, own_entropy = log(mass), 1 / mass, filled(0)
        for row in range(start, stop):
            outputs[row] -= log_mass
            slopes[row] *= scale
            own_entropy -= slopes[row] * outputs[row]
        for row in range(start, stop):
            taken, allowed = actions[continuous + choice] == row - start, filled(1)
            if masked:
                allowed = mask[row]
            log_prob += taken * outputs[row]
            outputs[row] = -slopes[row] * (outputs[row] + own_entropy) * allowed
            slopes[row] = (taken - slopes[row]) * allowed
        entropy += own_entropy
        start = stop
    return log_prob, entropy


@kernel
def log_probs(
    head: Head,
    log_stds: Floats,  # (P, C)
    outputs: Floats,  # (P, ·, S)
    choices: Floats,  # (P, ·, S): each raw action, then any mask
    out: Floats,  # (P, 1, S)
    memory: Floats,  # a sample's facts, and two rows for each output
) -> None:
    """Of the actions that were played."""
    facts, (_, rows, length) = rows_at(memory, 0), outputs.shape
    own = rows_at(facts, ACTION + choices.shape[1])
    masked = choices.shape[1] > len(head.scaling) + len(head.choices)
    for p in range(len(outputs)):
        for start in range(0, length, LANES):
            for row in range(choices.shape[1]):
                facts[ACTION + row] = read(floats_at(choices[p, row], start), length - start)
            for row in range(rows):
                own[row] = read(floats_at(outputs[p, row], start), length - start)
            log_std = floats_at(log_stds[p], 0)
            found = _log_prob_and_entropy(head, log_std, facts, masked, own, rows_at(own, rows))
            write(floats_at(out[p], start), length - start, found[0])


@part
def _actor_slopes(
    net: Dense,
    head: Head,
    settings: Settings,
    kl_coef: float,
    genome: Pointer,
    facts: Pointer,
    masked: bool,
    outputs: Pointer,
    gradient: Pointer,
    metrics: Pointer,
) -> None:
    slopes, weight, advantage = rows_at(outputs, net.to_slopes), facts[WEIGHT], facts[AIM]
    log_std = floats_at(genome, net.end)
    log_prob, entropy = _log_prob_and_entropy(head, log_std, facts, masked, outputs, slopes)
    change = log_prob - facts[LOG_PROB]
    log_ratio = clamped(change, -20.0, 20.0)
    ratio = exp(log_ratio)
    gain = ratio * advantage
    clipped = clamped(ratio, 1 - settings.clip, 1 + settings.clip) * advantage
    by_log_prob = weight * (kl_coef * (ratio - 1) - where(clipped < gain, 0.0, gain))
    by_log_prob = where(abs(change) > 20, 0.0, by_log_prob)
    by_entropy = -settings.entropy_coef * weight
    for row in range(net.widths[-1]):
        slopes[row] *= by_log_prob
        if row < len(head.scaling):
            gradient[net.end + row] += total(by_log_prob * outputs[row] + by_entropy)
        else:
            slopes[row] += by_entropy * outputs[row]
    metrics[POLICY_LOSS] -= weight * where(clipped < gain, clipped, gain)
    metrics[ENTROPY] += weight * entropy
    metrics[KL] += weight * (ratio - 1 - log_ratio)


@part
def _adam(
    settings: Settings,
    step: int,
    start: int,
    stop: int,
    genome: Pointer,
    moments: tuple[Pointer, Pointer],
    gradient: Pointer,
) -> None:
    """Clip the gradient, take a step, and leave the gradient at 0."""
    squares = filled(0)
    for at in range(start, stop, LANES):
        slope = read(floats_at(gradient, at), stop - at)
        squares += slope * slope
    scale = min(settings.max_grad_norm / (math.sqrt(total(squares)) + 1e-6), 1.0)
    first, second = settings.betas
    root_bias = math.sqrt(1 - second ** float(step))
    rate = settings.rate * root_bias / (1 - first ** float(step))
    for at in range(start, stop, LANES):
        left, means, powers = stop - at, floats_at(moments[0], at), floats_at(moments[1], at)
        slope = read(floats_at(gradient, at), left) * scale
        mean = read(means, left) * first + slope * (1 - first)
        power = read(powers, left) * second + slope * slope * (1 - second)
        # Those of a dead unit would decay into denormal numbers, which are slow.
        mean, power = where(abs(mean) < 1e-30, 0.0, mean), where(power < 1e-30, 0.0, power)
        move = rate * mean / (sqrt(power) + settings.epsilon * root_bias)
        write(floats_at(genome, at), left, read(floats_at(genome, at), left) - move)
        write(means, left, mean)
        write(powers, left, power)
        write(floats_at(gradient, at), left, filled(0))


@part
def _counted(order: Integers, weights: Floats, chosen: Integers) -> tuple[int, float]:
    """Put the samples that have weight into `chosen`, padded to a whole panel."""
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
    facts: Floats,  # (P, ·, S)
    orders: Integers,  # (passes, S)
    bounds: Integers,  # (minibatches + 1,): of each in an order
    metrics: Floats,  # (P, 4): the last pass's means are added
    memory: Floats,  # `settings.panels` panels (one in bf16), a sample's facts, and four rows
    gradients: Floats,  # (trained + SLACK,) zeros
    chosen: Integers,  # (S + LANES,)
    rounded: Rounded | None,  # for products in bf16
) -> None:
    """Train one network of each of a range of learners."""
    first, gradient, length = rows_at(memory, 0), floats_at(gradients, 0), inputs.shape[2]
    stride = net.panel_rows if rounded is None else 0  # In bf16, `keep` frees the panel.
    own = rows_at(first, (settings.panels - 1) * stride + net.panel_rows)
    sums, minibatches = rows_at(own, facts.shape[1]), len(bounds) - 1
    masked = facts.shape[1] > ACTION + len(head.scaling) + len(head.choices)
    stop = net.end + len(head.scaling) * settings.actor
    for p in range(learners[0], learners[1]):
        genome = floats_at(genomes[p], 0)
        for step in range(len(orders) * minibatches):
            number = step % minibatches
            if number == 0:
                for row in range(4):
                    sums[row] = filled(0)
            order = orders[step // minibatches][bounds[number] : bounds[number + 1]]
            count, weight = _counted(order, facts[p, WEIGHT], chosen)
            if rounded is not None:
                round_weights(net, genome, rounded)
            for start in range(0, count, LANES):
                place = start // LANES % settings.panels
                panel = rows_at(first, place * stride)
                take(floats_at(inputs[p], 0), inputs.shape[1], length, chosen[start:], panel)
                take(floats_at(facts[p], 0), facts.shape[1], length, chosen[start:], own)
                own[WEIGHT] = read(floats_at(own, WEIGHT * LANES), count - start) * (1 / weight)
                following = chosen[start + LANES : count]
                expect(floats_at(inputs[p], 0), inputs.shape[1], length, following)
                expect(floats_at(facts[p], 0), facts.shape[1], length, following)
                outputs = forward(net, genome, panel, rounded)
                if settings.actor:
                    _actor_slopes(
                        net,
                        head,
                        settings,
                        kl_coefs[p],
                        genome,
                        own,
                        masked,
                        outputs,
                        gradient,
                        sums,
                    )
                else:
                    error = outputs[0] - own[AIM]
                    outputs[net.to_slopes] = own[WEIGHT] * error
                    sums[VALUE_LOSS] += own[WEIGHT] * 0.5 * error * error
                backward(net, genome, outputs, rounded)
                if rounded is not None:
                    keep(net, panel, place, rounded)
                if place + 1 == settings.panels or start + LANES >= count:
                    if rounded is None:
                        add_gradient(net, first, place + 1, gradient, None)
                    else:
                        add_gradient(net, rows_at(rounded.kept, 0), place // 2 + 1, gradient, True)
            pair = floats_at(moments[0, p], 0), floats_at(moments[1, p], 0)
            _adam(settings, settings.steps + step + 1, net.starts[0], stop, genome, pair, gradient)
        for row in range(4):
            metrics[p, row] += total(sums[row]) / minibatches
