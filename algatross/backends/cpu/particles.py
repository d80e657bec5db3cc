"""Kernels for a step of the particle tasks and for their utilities, LANES worlds at a time.

`environments.native` defines what is computed, and the arrays here have the shapes that it uses.
"""

from typing import NamedTuple

from algatross.backends.cpu.compiling import inlined, kernel
from algatross.backends.cpu.functions import at_least, at_most, exp, log
from algatross.backends.cpu.vectors import (
    LANES,
    Floats,
    Integers,
    Vector,
    broadcast,
    floats_at,
    read,
    sqrt,
    where,
    write,
)

_FAR = 1e30


class Physics(NamedTuple):
    """The constants of a particle task with A agents among E entities."""

    dt: float
    damping: float
    margin: float
    continuous: bool
    acceleration: Floats  # (A,)
    top_speed: Floats  # (A,)
    reach: Floats  # (E, A)
    stiffness: Floats  # (E, A)
    observed: Integers
    """The row of the state from which each entry of the (O, A) observations is copied."""


@inlined
def _get(rows: Floats, row: int, world: int) -> Vector:
    return read(floats_at(rows, row * rows.shape[1] + world), rows.shape[1] - world)


@inlined
def _put(rows: Floats, row: int, world: int, x: Vector) -> None:
    write(floats_at(rows, row * rows.shape[1] + world), rows.shape[1] - world, x)


@inlined
def _state_offsets(physics: Physics) -> tuple[int, int, int, int]:
    """Return the first rows of a state's positions, offsets, distances and pushes.

    The velocities come first, from row 0. One row of zeros lies just before the distances.
    """
    entities, agents = physics.reach.shape
    offset = 2 * (agents + entities)
    distance = offset + 2 * entities * agents + 1
    return 2 * agents, offset, distance, distance + entities * agents


@kernel
def step(
    physics: Physics, before: Floats, actions: Floats, after: Floats, features: Floats
) -> None:
    """Advance state `before` to `after`, and write its observations. Each array is (rows, B)."""
    entities, agents = physics.reach.shape
    position, offset, distance, push = _state_offsets(physics)
    pairs, worlds = entities * agents, range(0, before.shape[1], LANES)
    for a in range(agents):
        for w in worlds:
            if physics.continuous:
                x, y = (
                    _read_action(actions, 2 * agents + a, w),
                    _read_action(actions, 4 * agents + a, w),
                )
                x, y = (
                    x - _read_action(actions, agents + a, w),
                    y - _read_action(actions, 3 * agents + a, w),
                )
            else:
                move = _get(actions, a, w)
                x, y = (move == 2) - (move == 1), (move == 4) - (move == 3)
            _put(after, push + a, w, x)
            _put(after, push + agents + a, w, y)
            x, y = x * physics.acceleration[a], y * physics.acceleration[a]
            for e in range(entities):
                if physics.stiffness[e, a]:
                    pair = e * agents + a
                    separation = _get(before, distance + pair, w)
                    overlap = (physics.reach[e, a] - separation) * (1 / physics.margin)
                    softplus = at_least(overlap, 0.0) + log(1 + exp(-abs(overlap)))
                    force = softplus * physics.stiffness[e, a] / at_least(separation, 1e-12)
                    x -= force * _get(before, offset + pair, w)
                    y -= force * _get(before, offset + pairs + pair, w)
            x = _get(before, a, w) * (1 - physics.damping) + x * physics.dt
            y = _get(before, agents + a, w) * (1 - physics.damping) + y * physics.dt
            slowing = at_most(physics.top_speed[a] / sqrt(x * x + y * y), 1.0)
            _put(after, a, w, x * slowing)
            _put(after, agents + a, w, y * slowing)
    for row in range(2 * entities):
        axis, e = divmod(row, entities)
        for w in worlds:
            x = _get(before, position + row, w)
            if e < agents:
                x += _get(before, axis * agents + e, w) * physics.dt
            _put(after, position + row, w, x)
    for pair in range(pairs):
        e, a = divmod(pair, agents)
        for w in worlds:
            x = _get(after, position + e, w) - _get(after, position + a, w)
            y = _get(after, position + entities + e, w) - _get(after, position + entities + a, w)
            _put(after, offset + pair, w, x)
            _put(after, offset + pairs + pair, w, y)
            _put(after, distance + pair, w, sqrt(x * x + y * y))
    for w in worlds:
        _put(after, distance - 1, w, broadcast(0))
    for row in range(len(features)):
        for w in worlds:
            _put(features, row, w, _get(after, physics.observed[row], w))


@inlined
def _read_action(actions: Floats, row: int, world: int) -> Vector:
    return at_most(at_least(_get(actions, row, world), 0.0), 1.0)


@inlined
def _effort(physics: Physics, state: Floats, agent: int, world: int) -> Vector:
    push = _state_offsets(physics)[3] + agent
    x, y = _get(state, push, world), _get(state, push + len(physics.top_speed), world)
    return x * x + y * y


@kernel
def spread_utilities(
    physics: Physics, state: Floats, out: Floats, local_ratio: float, on_landmark: float
) -> None:
    """Write simple_spread's (U·A, B) utilities to `out`, in the order of its spec."""
    agents, distance = len(physics.top_speed), _state_offsets(physics)[2]
    landmarks = distance + agents * agents
    for w in range(0, state.shape[1], LANES):
        coverage, covered = broadcast(0), broadcast(0)
        for landmark in range(agents):
            nearest = broadcast(_FAR)
            for a in range(agents):
                nearest = at_most(_get(state, landmarks + landmark * agents + a, w), nearest)
            coverage -= nearest
            covered += nearest < on_landmark
        for a in range(agents):
            collisions, occupied = broadcast(-1), broadcast(0)
            for e in range(agents):
                collisions += _get(state, distance + e * agents + a, w) < physics.reach[e, a]
                occupied += _get(state, landmarks + e * agents + a, w) < on_landmark
            utilities = (
                coverage * (1 - local_ratio) - collisions * local_ratio,
                occupied,
                covered / agents,
                at_most(occupied, 1.0) - 1,
                collisions,
                coverage,
                _effort(physics, state, a, w),
            )
            for u in range(len(utilities)):
                _put(out, u * agents + a, w, utilities[u])


@inlined
def _boundary_penalty(x: Vector) -> Vector:
    x = abs(x)
    return where(x < 1, at_least((x - 0.9) * 10, 0.0), at_most(exp(2 * x - 2), 10.0))


@inlined
def _zero_if_none(least: Vector) -> Vector:
    """Return 0 for a minimum that was taken over no entities."""
    return where(least == _FAR, 0.0, least)


@kernel
def tag_utilities(physics: Physics, state: Floats, out: Floats, predators: int, tag: float) -> None:
    """Write simple_tag's (U·A, B) utilities to `out`, in the order of its spec."""
    entities, agents = physics.reach.shape
    position, offset, distance, _ = _state_offsets(physics)
    for w in range(0, state.shape[1], LANES):
        shared = broadcast(0)
        for a in range(agents):
            score, boundary = broadcast(0), broadcast(0)
            ally = rival = ally_speed = rival_speed = landmark = broadcast(_FAR)
            for e in range(entities):
                pair = e * agents + a
                separation = _get(state, distance + pair, w)
                if e >= agents:
                    landmark = at_most(separation, landmark)
                elif e != a:
                    x = _get(state, e, w) - _get(state, a, w)
                    y = _get(state, agents + e, w) - _get(state, agents + a, w)
                    parting = x * _get(state, offset + pair, w)
                    parting += y * _get(state, offset + entities * agents + pair, w)
                    speed = sqrt(x * x + y * y) * ((parting > 0) - (parting < 0))
                    if (e < predators) == (a < predators):
                        ally, ally_speed = at_most(separation, ally), at_most(speed, ally_speed)
                    else:
                        rival, rival_speed = at_most(separation, rival), at_most(speed, rival_speed)
                        score += (separation < physics.reach[e, a]) * tag
            if a < predators:
                shared += score
            else:
                score = -score
                boundary -= _boundary_penalty(_get(state, position + a, w))
                boundary -= _boundary_penalty(_get(state, position + entities + a, w))
            utilities = (
                score + boundary,
                score,
                _zero_if_none(ally_speed),
                _zero_if_none(rival_speed),
                _zero_if_none(ally),
                _zero_if_none(rival),
                _zero_if_none(landmark),
                boundary,
                _effort(physics, state, a, w),
            )
            for u in range(len(utilities)):
                _put(out, u * agents + a, w, utilities[u])
        for a in range(predators):
            _put(out, a, w, shared)
