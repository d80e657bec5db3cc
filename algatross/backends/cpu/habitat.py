"""The kernel for a step of the habitat task. It skips absent agents, and all that is out of range.

`environments.native.habitat` defines what is computed, and the arrays here have its shapes.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from algatross.backends.cpu.compiling import inlined, kernel, subroutine
from algatross.backends.cpu.layouts import HabitatRules
from algatross.backends.cpu.vectors import Floats

BLOCK = 16
"""The results of this many worlds are gathered, and then written side by side."""
_UNMARKED, _MARKED, _DUG, _COUNTED = range(4)
_ROVER, _EXCAVATOR, _DRONE = range(3)
# The first row of each part of an agent's results.
_MARKED_SITES, _UNMARKED_SITES, _TEAM, _VISITED, _NEAREST, _EFFORT = 12, 20, 28, 32, 34, 36
_FAR: Any = np.float32(1e12)
_ONE: Any = np.float32(1)
Array = NDArray[Any]


@kernel
def play(
    rules: HabitatRules,
    position: Floats,
    radius: Floats,
    sites: Floats,
    values: Floats,
    status: Array,
    ages: Array,
    visited: Array,
    alive: Array,
    actions: Floats,
    block: Floats,
    tallies: Array,
    listed: Array,
    out: Floats,
) -> None:
    """Step the state in place, unless `actions` is empty. Write features and utilities to `out`.

    `block`, `tallies` and `listed` are scratch space.
    """
    rows, agents, worlds = out.shape
    for first in range(0, worlds, BLOCK):
        count = min(BLOCK, worlds - first)
        for lane in range(count):
            b, own, n = first + lane, block[lane], 0
            for a in range(agents):
                listed[n] = a
                n += alive[a, b]
                for row in range(rows):
                    own[a, row] = 0
            present, places, spots = listed[:n], position[b], sites[b]
            if len(actions):
                for a in present:
                    _move(rules, places[a], actions[0, a, b], actions[1, a, b], own[a])
                arrays = spots, values[b], status[b]
                _visit(rules, present, places, radius[b], *arrays, visited[b], tallies, own)
                _work(rules, present, values[b], status[b], ages[b], tallies, own)
            for a in present:
                _sense_agents(rules, a, present, places, radius[b, a], own[a])
                _sense_sites(rules, a, places, radius[b, a], spots, values[b], status[b], own[a])
        for a in range(agents):
            for row in range(rows):
                for lane in range(count):
                    out[row, a, first + lane] = block[lane, a, row]


@inlined
def _move(rules: HabitatRules, place: Floats, dx: float, dy: float, own: Floats) -> None:
    dx, dy = min(max(dx, -rules.stride), rules.stride), min(max(dy, -rules.stride), rules.stride)
    place[0] = min(max(place[0] + dx, -rules.half), rules.half)
    place[1] = min(max(place[1] + dy, -rules.half), rules.half)
    own[_EFFORT] = math.sqrt(dx * dx + dy * dy) / rules.stride


@subroutine
def _visit(
    rules: HabitatRules,
    present: Array,
    places: Floats,
    radius: Floats,
    sites: Floats,
    values: Floats,
    status: Array,
    visited: Array,
    tallies: Array,
    own: Floats,
) -> None:
    """Pay first visits, and tally each site's rovers, excavators and covering drones."""
    for k in range(len(sites)):
        tallies[_ROVER, k] = tallies[_EXCAVATOR, k] = tallies[_DRONE, k] = 0
    for a in present:
        kind, x, y = rules.kinds[a], places[a, 0], places[a, 1]
        limit = (radius[a] if kind == _DRONE else rules.reach) ** 2
        for k in range(len(sites)):
            square = (sites[k, 0] - x) ** 2 + (sites[k, 1] - y) ** 2
            if square <= limit and status[k] != _COUNTED:
                tallies[kind, k] += 1
                if square <= rules.reach**2 and not visited[a, k]:
                    visited[a, k] = True
                    own[a, _VISITED + (k >= rules.coarse)] += values[k]


@subroutine
def _work(
    rules: HabitatRules,
    present: Array,
    values: Floats,
    status: Array,
    ages: Array,
    tallies: Array,
    own: Floats,
) -> None:
    """Mark, dig and count sites, and pay the team for those that are counted."""
    coarse, new, fine_before, fine_after = np.float32(0), 0, 0, 0
    for k in range(len(status)):
        has_rovers, is_fine = tallies[_ROVER, k] >= rules.coupling, k >= rules.coarse
        ages[k] = 0 if has_rovers else ages[k] + 1
        fine_before += is_fine and status[k] == _COUNTED
        if status[k] < _DUG:
            is_marked = has_rovers or (status[k] == _MARKED and ages[k] <= rules.mark_steps)
            status[k] = is_marked * (1 + (tallies[_EXCAVATOR, k] >= rules.coupling))
        if status[k] == _DUG and tallies[_DRONE, k]:
            status[k], new = _COUNTED, new + 1
            coarse += np.float32(0) if is_fine else values[k]
        fine_after += is_fine and status[k] == _COUNTED
    last = len(rules.curve) - 1
    fine = rules.curve[min(fine_after, last)] - rules.curve[min(fine_before, last)]
    for a in present:
        own[a, _TEAM], own[a, _TEAM + 1], own[a, _TEAM + 2] = coarse + fine, coarse, fine
        own[a, _TEAM + 3] = new / len(status)


@inlined
def _sense_agents(
    rules: HabitatRules, agent: int, present: Array, places: Floats, radius: float, own: Floats
) -> None:
    least, x, y = _FAR, places[agent, 0], places[agent, 1]
    for other in present:
        if other != agent:
            dx, dy = places[other, 0] - x, places[other, 1] - y
            square = dx * dx + dy * dy
            least = min(least, square)
            if square <= radius * radius:
                row = 4 * rules.kinds[other] + (dx < 0) + 2 * (dy < 0)
                own[row] += _ONE / max(math.sqrt(square), _ONE)
    own[_NEAREST] = math.sqrt(least) if least < _FAR else 0


@inlined
def _sense_sites(
    rules: HabitatRules,
    agent: int,
    places: Floats,
    radius: float,
    sites: Floats,
    values: Floats,
    status: Array,
    own: Floats,
) -> None:
    least, kind, x, y = _FAR, rules.kinds[agent], places[agent, 0], places[agent, 1]
    for k in range(len(sites)):
        dx, dy, stage = sites[k, 0] - x, sites[k, 1] - y, status[k]
        square = _FAR if stage == _COUNTED else dx * dx + dy * dy
        least = min(least, square)
        if square <= radius * radius and (
            stage == _MARKED or kind == (_ROVER if stage == _UNMARKED else _DRONE)
        ):
            row = _UNMARKED_SITES if stage == _UNMARKED else _MARKED_SITES
            row += 4 * (k >= rules.coarse) + (dx < 0) + 2 * (dy < 0)
            own[row] += values[k] / max(math.sqrt(square), _ONE)
    own[_NEAREST + 1] = math.sqrt(least) if least < _FAR else 0
