"""The kernel that turns observations into the environment's actions, for K dense actors.

`policies.controllers.NetworkController.act` defines what is computed.
"""

from algatross.backends.cpu.compiling import kernel, subroutine
from algatross.backends.cpu.dense import forward, gather_panel, scatter_panel
from algatross.backends.cpu.functions import at_least, at_most, clamp, exp, normal_cdf
from algatross.backends.cpu.layouts import FORBIDDEN, Dense, Head
from algatross.backends.cpu.vectors import (
    LANES,
    Floats,
    Integers,
    Pointer,
    Vector,
    broadcast,
    floats_at,
    rows_at,
    where,
    write,
)


@subroutine
def _argmax(logits: Pointer, count: int) -> Vector:
    """Return the index of the largest of `count` logits, in each lane."""
    best, chosen = logits[0], broadcast(0)
    for option in range(1, count):
        chosen = where(logits[option] > best, option, chosen)
        best = at_least(logits[option], best)
    return chosen


@subroutine
def _sample_choice(logits: Pointer, count: int, noise: Vector) -> Vector:
    """Sample one of `count` options, given standard normal noise. This overwrites the logits."""
    largest, mass, chosen = logits[0], broadcast(0), broadcast(0)
    for option in range(1, count):
        largest = at_least(logits[option], largest)
    for option in range(count):
        mass += exp(logits[option] - largest)
        logits[option] = mass
    threshold = at_most(normal_cdf(noise), 1 - 1e-6) * mass
    for option in range(count - 1):
        chosen += where(logits[option] > threshold, 0.0, 1.0)
    return chosen


@kernel
def act(
    net: Dense,
    head: Head,
    genomes: Floats,  # (K, G)
    scaling: Floats,  # (K, O, 2): each feature's mean and scale, or (K, 0, 2) for none
    clip: float,
    cells: Integers,  # (K, N), padded to whole panels by repeating the last
    features: Floats,  # (·, A, B)
    mask: Floats,  # (·, A, B), or empty
    noise: Floats,  # (·, A, B), or empty for greedy actions
    actions: Floats,  # (·, A, B): written to
    raw: Floats,  # (K, entries, N): written to if there is noise
    outputs: Floats,  # (K, outputs, N): likewise
    memory: Floats,  # a panel, and a row for each entry of an action and of a mask
) -> None:
    """Choose an action in each of the (K, N) cells, where row k is played by genome k."""
    continuous, length = len(head.scaling), features.shape[1] * features.shape[2]
    entries, options = continuous + len(head.choices), net.widths[-1] - continuous
    panel, columns = rows_at(memory, 0), raw.shape[2]
    action = rows_at(panel, net.panel_rows)
    allowed = rows_at(action, entries)
    for k in range(len(genomes)):
        genome = floats_at(genomes[k], 0)
        for start in range(0, cells.shape[1], LANES):
            chosen, left = cells[k, start:], columns - start
            gather_panel(floats_at(features, 0), net.widths[0], length, chosen, panel)
            for row in range(scaling.shape[1]):
                scaled = (panel[row] - scaling[k, row, 0]) * scaling[k, row, 1]
                panel[row] = clamp(scaled, -clip, clip)
            results = forward(net, genome, panel, None)
            if len(noise):
                gather_panel(floats_at(noise, 0), entries, length, chosen, action)
                for row in range(net.widths[-1]):
                    write(floats_at(outputs[k], row * columns + start), left, results[row])
            for row in range(continuous):
                if len(noise):
                    results[row] += action[row] * exp(broadcast(genome[net.end + row]))
                action[row] = results[row]
            logits = rows_at(results, continuous)
            if len(mask):
                gather_panel(floats_at(mask, 0), options, length, chosen, allowed)
                for row in range(options):
                    logits[row] = where(allowed[row], logits[row], FORBIDDEN)
            for row in range(continuous, entries):
                count = head.choices[row - continuous]
                action[row] = (
                    _sample_choice(logits, count, action[row])
                    if len(noise)
                    else _argmax(logits, count)
                )
                logits = rows_at(logits, count)
            if len(noise):
                for row in range(entries):
                    write(floats_at(raw[k], row * columns + start), left, action[row])
            for row in range(continuous):
                scale = head.scaling[row]
                action[row] = clamp(scale[0] + action[row] * scale[1], scale[2], scale[3])
            scatter_panel(action, entries, length, chosen, floats_at(actions, 0))
