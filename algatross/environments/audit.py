"""A wrapper that holds every reset and step against the batched protocol and the spaces."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from algatross.core.errors import AlgatrossError
from algatross.core.protocol import BatchedEnv, Observation, Transition, Wrapper
from algatross.core.spaces import MASK_KEY, ObservationCodec, leaves
from algatross.environments.adapters.copies import describe

FINITE = "Look for a division by zero, the root or log of a negative number, or an overflow."
_TOLERANCE = 1e-5


@dataclass(frozen=True)
class Problem:
    """One mistake in an environment."""

    kind: str
    """bounds, seed, mask, nan, reward, shape, protocol or error."""
    message: str
    cure: str


class Broken(Exception):
    """A problem after which the environment cannot be played on."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem.message)
        self.problem = problem


class Audited(Wrapper):
    """Adds each problem to `found`, once for each cure, and raises `Broken` if it must stop.

    What a world returns after its episode is over is not judged.
    """

    def __init__(self, inner: BatchedEnv, found: dict[str, Problem]) -> None:
        super().__init__(inner)
        self._found = found
        self._units = (len(self.spec.agents), self.num_worlds)
        self._steps = torch.zeros(self.num_worlds, dtype=torch.int64)
        self._entries = [list(_entries(space)) for space in self.spec.observation_spaces]
        self._low = torch.full((self.spec.observation_size, len(self.spec.agents), 1), -torch.inf)
        self._high = -self._low
        for a, entries in enumerate(self._entries):
            for entry in entries:
                rows = slice(entry.start, entry.start + len(entry.low))
                self._low[rows, a, 0], self._high[rows, a, 0] = entry.low, entry.high
        self._lent: dict[str, tuple[Tensor, Tensor]] = {}
        self._seen: Observation | None = None
        self.running = torch.zeros(self.num_worlds, dtype=torch.bool)

    def reset(self, seeds: Tensor, where: Tensor | None = None) -> Observation:
        before = self._seen
        chosen = torch.ones_like(self.running) if where is None else where
        self._steps = self._steps * ~chosen
        returned = self._call("reset()", self.inner.reset, seeds, where)
        self._unchanged()
        kept, self.running = self.running & ~chosen, self.running | chosen
        seen = self._observation(returned, chosen)
        if before is not None and differences(before, seen)[kept].any():
            self._note(
                "protocol",
                "reset() changed a world that `where` did not mark.",
                "Keep the old state in those worlds: torch.where(where, fresh, old).",
            )
        return seen

    def step(self, actions: Tensor) -> Transition:
        before, given = self._seen, actions.clone()
        assert before is not None
        self._steps = self._steps + self.running
        finished = "" if self.running.all() else ", with a world that was done and not yet reset,"
        result = self._call(f"step(){finished}", self.inner.step, given)
        self._unchanged()
        if not torch.equal(given, actions):
            self._note(
                "protocol", "step() changed its actions.", "Use clamp() and the like, not clamp_()."
            )
        self._expect(result, Transition, "step()")
        terminated = self._tensor("terminated", result.terminated, self._units, "agents, worlds")
        truncated = self._tensor("truncated", result.truncated, self._units, "agents, worlds")
        done = self._tensor("done", result.done, (self.num_worlds,), "worlds,")
        seen = self._observation(result.observation, self.running, done)
        utilities = {name: self._utility(result.utilities, name) for name in self.spec.utilities}
        self._endings(self._alive(before), self._alive(seen), terminated | truncated, done)
        self.running = self.running & ~done
        return Transition(seen, utilities, terminated, truncated, done)

    def scripted_actions(self) -> Tensor:
        actions = self._call("scripted_actions()", self.inner.scripted_actions)
        shape = (self.spec.action_size, *self._units)
        return self._tensor("scripted actions", actions, shape, "action, agents, worlds", False)

    def _observation(self, seen: Any, judged: Tensor, done: Tensor | None = None) -> Observation:
        """A checked copy of `seen`."""
        self._expect(seen, Observation, "reset()" if done is None else "Transition.observation")
        spec = self.spec
        for name in ("alive", "acting", "mask", "state"):
            absent = getattr(seen, name) is None
            if self._seen is not None and absent != (getattr(self._seen, name) is None):
                message = f"`{name}` is None in some observations and not in others."
                raise Broken(Problem("protocol", message, "Give it always, or never."))
        if (seen.state is None) != (spec.state_size == 0):
            message = f"`state` is {'None' if spec.state_size else 'given'}"
            message += f", but the spec's state_size is {spec.state_size}."
            raise Broken(Problem("protocol", message, "Set state_size to the state's length."))
        shapes = {
            "features": ((spec.observation_size, *self._units), "features, agents, worlds", False),
            "alive": (self._units, "agents, worlds", True),
            "acting": (self._units, "agents, worlds", True),
            "mask": ((spec.mask_size, *self._units), "choices, agents, worlds", True),
            "state": ((spec.state_size, self.num_worlds), "state, worlds", False),
        }
        copies = {
            name: self._tensor(name, getattr(seen, name), *expected)
            for name, expected in shapes.items()
            if name == "features" or getattr(seen, name) is not None
        }
        self._seen = seen = replace(seen, **copies)

        self._finite("observation", seen.features.where(judged, 0))
        if seen.state is not None and not seen.state[:, judged].isfinite().all():
            self._note("nan", "The state has NaN or an infinite value.", FINITE)
        alive = self._alive(seen)
        acting = (alive if seen.acting is None else seen.acting) & judged
        self._bounds(seen.features, acting)
        if done is not None:
            acting = acting & ~done
        if culprit := self._first(acting & ~alive):
            self._note("protocol", f"{culprit} acts, but is not alive.", "Use acting & alive.")
        if seen.mask is not None:
            self._masks(seen.mask, acting)
        return seen

    def _bounds(self, features: Tensor, acting: Tensor) -> None:
        slack = _TOLERANCE * features.abs().clamp_min(1)
        outside = ((features < self._low - slack) | (features > self._high + slack)) & acting
        for row, a, world in outside.nonzero()[:1].tolist():
            entry = next(each for each in reversed(self._entries[a]) if each.start <= row)
            value, low, high = (
                float(x) * entry.scale
                for x in (features[row, a, world], self._low[row, a], self._high[row, a])
            )
            self._note(
                "bounds",
                f"The observation{entry.place} of {self._who(a, world)} is {value:.6g} at entry "
                f"{row - entry.start}, outside its space's [{low:.6g}, {high:.6g}].",
                "Widen the observation space, or clip the observation.",
            )

    def _masks(self, mask: Tensor, acting: Tensor) -> None:
        empty = torch.zeros_like(acting)
        for a, codec in enumerate(self.spec.action_codecs):
            for part in mask[: codec.mask_size, a].split(codec.choices) if codec.choices else ():
                empty[a] |= ~part.any(0)
        if culprit := self._first(empty & acting):
            self._note(
                "mask",
                f"The action mask of {culprit} is empty, though it acts next.",
                "Always allow one action, such as a pass.",
            )

    def _utility(self, utilities: Mapping[str, Tensor], name: str) -> Tensor:
        if name not in list(utilities):
            message = f"step() returns no utility '{name}', though the spec lists it."
            raise Broken(Problem("protocol", message, "Return every utility in every step."))
        value = self._call(f"the utility '{name}'", utilities.__getitem__, name)
        value = value.float() if isinstance(value, Tensor) else value
        value = self._tensor(f"utility '{name}'", value, self._units, "agents, worlds", False)
        self._finite(f"utility '{name}'", value.where(self.running, 0)[None])
        return value

    def _endings(self, was_alive: Tensor, alive: Tensor, ended: Tensor, done: Tensor) -> None:
        limit = self.spec.max_steps
        if culprit := self._first(was_alive & (done | ~alive) & ~ended & self.running):
            self._note(
                "protocol",
                f"The episode is over for {culprit}, which is neither terminated nor truncated.",
                "Set `terminated` if there is no more to earn, and `truncated` at a time limit.",
            )
        if (self.running & ~done & (self._steps >= limit)).any():
            message = f"An episode is not done after the spec's max_steps, {limit}."
            cure = "Count each world's steps from its reset; then set `truncated` and `done`."
            raise Broken(Problem("protocol", message, cure))
        early = self._steps[self.running & done & (self._steps < limit)]
        if self.spec.fixed_length and len(early):
            self._note(
                "protocol",
                f"An episode is done at step {int(early[0])}, but the spec promises {limit}.",
                "Set fixed_length=False, or count each world's steps from its own reset.",
            )

    def _tensor(
        self, name: str, value: Any, shape: tuple[int, ...], axes: str, flags: bool = True
    ) -> Tensor:
        """A copy of `value`, which must have `shape`, and be bool if `flags`, else float32."""
        dtype = torch.bool if flags else torch.float32
        if not (isinstance(value, Tensor) and value.shape == shape and value.dtype == dtype):
            found = f"a {type(value).__name__}"
            if isinstance(value, Tensor):
                found = f"{value.dtype} of shape {tuple(value.shape)}"
            raise Broken(
                Problem(
                    "shape",
                    f"At step {int(self._steps.max())}, `{name}` is {found}.",
                    f"Return a {dtype} tensor of shape ({axes}), here {shape}.",
                )
            )
        self._lent[name] = value, value.clone()
        return self._lent[name][1]

    def _unchanged(self) -> None:
        for name, (tensor, copy) in self._lent.items():
            if not torch.allclose(tensor, copy, 0, 0, equal_nan=True):
                self._note(
                    "protocol",
                    f"The `{name}` tensor was changed after it had been returned.",
                    "Rollouts keep what they are given, so return a clone(), or avoid +=.",
                )

    def _finite(self, field: str, values: Tensor) -> None:
        for row, a, world in (~values.isfinite()).nonzero()[:1].tolist():
            entry = f" at entry {row}" if field == "observation" else ""
            message = f"The {field} of {self._who(a, world)} is {float(values[row, a, world])}"
            self._note("nan", f"{message}{entry}.", FINITE)

    def _expect(self, value: Any, cls: type, where: str) -> None:
        if not isinstance(value, cls):
            message = f"{where} gave a {type(value).__name__}."
            raise Broken(Problem("protocol", message, f"Return an algatross.{cls.__name__}."))

    def _call(self, what: str, function: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return function(*arguments)
        except AlgatrossError:
            raise
        except Exception as error:
            message = f"At step {int(self._steps.max())}, {what} raised {describe(error)}."
            raise Broken(Problem("error", message, "Mend the code at that line.")) from error

    def _alive(self, seen: Observation) -> Tensor:
        return torch.ones(self._units, dtype=torch.bool) if seen.alive is None else seen.alive

    def _first(self, flags: Tensor) -> str | None:
        return next((self._who(a, world) for a, world in flags.nonzero().tolist()), None)

    def _who(self, a: int, world: int) -> str:
        return f"'{self.spec.agents[a]}' at step {int(self._steps[world])}"

    def _note(self, kind: str, message: str, cure: str) -> None:
        self._found.setdefault(cure, Problem(kind, message, cure))


def differences(one: Observation, other: Observation) -> Tensor:
    """(B,): the worlds in which two observations differ by more than rounding."""
    result = torch.zeros(one.features.shape[-1], dtype=torch.bool)
    for field in fields(Observation):
        if getattr(one, field.name) is not None:
            result |= unequal(getattr(one, field.name), getattr(other, field.name))
    return result


def unequal(one: Tensor, other: Tensor) -> Tensor:
    """(B,): the same for two tensors with worlds last."""
    close = torch.isclose(one.float(), other.float(), 1e-4, 1e-5, equal_nan=True)
    return ~close.reshape(-1, close.shape[-1]).all(0)


@dataclass(frozen=True)
class _Entry:
    """A plain space inside an observation, with its bounds as flat features."""

    place: str
    start: int
    low: Tensor
    high: Tensor
    scale: float = 1.0
    """What a feature is multiplied by to give the environment's own number."""


def _entries(space: spaces.Space) -> Iterator[_Entry]:
    start = 0
    for path, leaf in leaves(space):
        if MASK_KEY in path:
            continue
        codec, place = ObservationCodec(leaf), "".join(f"[{key!r}]" for key in path)
        if isinstance(leaf, spaces.Box):
            with np.errstate(over="ignore"):
                low, high, one = map(codec.encode, (leaf.low, leaf.high, np.ones(leaf.shape)))
            yield _Entry(
                place, start, torch.tensor(low), torch.tensor(high), 1 / one.max(initial=0)
            )
        else:
            yield _Entry(place, start, torch.zeros(codec.size), torch.ones(codec.size))
        start += codec.size
