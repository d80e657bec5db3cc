"""A wrapper that checks every reset and step against the `BatchedEnv` rules and the spaces."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from algatross.core.errors import AlgatrossError
from algatross.core.protocol import BatchedEnv, Observation, Transition, Wrapper
from algatross.core.spaces import MASK_KEY, ObservationCodec, iterate_leaves
from algatross.environments.adapters.copies import describe_error

NOT_FINITE_CURE = (
    "Look for a division by zero, the root or log of a negative number, or an overflow."
)
_TOLERANCE = 1e-5


@dataclass(frozen=True)
class Problem:
    """One mistake in an environment, with advice on how to fix it in `cure`."""

    kind: str
    """One of bounds, seed, mask, nan, reward, shape, protocol, composition and error."""
    message: str
    cure: str


class FatalProblem(Exception):
    """Raised for a problem after which the environment cannot be stepped any further."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem.message)
        self.problem = problem


class AuditedEnv(Wrapper):
    """Checks all that an environment returns, and records its mistakes in `problems`.

    `problems` is keyed by cure, so a repeated mistake is recorded once. A mistake that stops play
    raises `FatalProblem`. What a world returns after its episode is over is not checked.
    """

    def __init__(self, inner: BatchedEnv, problems: dict[str, Problem]) -> None:
        super().__init__(inner)
        self._problems = problems
        self._shape = (len(self.spec.agents), self.num_worlds)
        self._steps = torch.zeros(self.num_worlds, dtype=torch.int64)
        self._leaves = [list(_list_leaf_bounds(space)) for space in self.spec.observation_spaces]
        self._low = torch.full((self.spec.observation_size, len(self.spec.agents), 1), -torch.inf)
        self._high = -self._low
        for a, agent_leaves in enumerate(self._leaves):
            for leaf in agent_leaves:
                rows = slice(leaf.start, leaf.start + len(leaf.low))
                self._low[rows, a, 0], self._high[rows, a, 0] = leaf.low, leaf.high
        # The latest tensor that the environment returned under each name, and a copy of it.
        self._returned: dict[str, tuple[Tensor, Tensor]] = {}
        self._observation: Observation | None = None
        self.running = torch.zeros(self.num_worlds, dtype=torch.bool)
        """(B,) flags for the worlds that are in the middle of an episode."""

    def reset(self, seeds: Tensor, where: Tensor | None = None) -> Observation:
        before = self._observation
        chosen = torch.ones_like(self.running) if where is None else where
        self._steps = self._steps * ~chosen
        returned = self._call("reset()", self.inner.reset, seeds, where)
        self._check_unchanged()
        kept, self.running = self.running & ~chosen, self.running | chosen
        observation = self._check_observation(returned, chosen)
        if before is not None and observations_differ(before, observation)[kept].any():
            self._report(
                "protocol",
                "reset() changed a world that `where` did not mark.",
                "Keep the old state in those worlds: torch.where(where, fresh, old).",
            )
        return observation

    def step(self, actions: Tensor) -> Transition:
        before, given = self._observation, actions.clone()
        assert before is not None
        self._steps = self._steps + self.running
        finished = "" if self.running.all() else ", with a world that was done and not yet reset,"
        result = self._call(f"step(){finished}", self.inner.step, given)
        self._check_unchanged()
        if not torch.equal(given, actions):
            self._report(
                "protocol", "step() changed its actions.", "Use clamp() and the like, not clamp_()."
            )
        self._check_type(result, Transition, "step()")
        terminated = self._check_tensor(
            "terminated", result.terminated, self._shape, "agents, worlds"
        )
        truncated = self._check_tensor("truncated", result.truncated, self._shape, "agents, worlds")
        done = self._check_tensor("done", result.done, (self.num_worlds,), "worlds,")
        observation = self._check_observation(result.observation, self.running, done)
        utilities = {
            name: self._check_utility(result.utilities, name) for name in self.spec.utilities
        }
        self._check_endings(
            self._alive_flags(before), self._alive_flags(observation), terminated | truncated, done
        )
        self.running = self.running & ~done
        return Transition(observation, utilities, terminated, truncated, done)

    def scripted_actions(self) -> Tensor:
        actions = self._call("scripted_actions()", self.inner.scripted_actions)
        shape = (self.spec.action_size, *self._shape)
        return self._check_tensor(
            "scripted actions", actions, shape, "action, agents, worlds", False
        )

    def _check_observation(
        self, observation: Any, checked: Tensor, done: Tensor | None = None
    ) -> Observation:
        """Check an observation's form, and its values in the `checked` worlds. Return a copy.

        `done` is given after a step, and is None after a reset.
        """
        self._check_type(
            observation, Observation, "reset()" if done is None else "Transition.observation"
        )
        spec = self.spec
        for name in ("alive", "acting", "mask", "state"):
            absent = getattr(observation, name) is None
            if self._observation is not None and absent != (
                getattr(self._observation, name) is None
            ):
                message = f"`{name}` is None in some observations and not in others."
                raise FatalProblem(Problem("protocol", message, "Give it always, or never."))
        if (observation.state is None) != (spec.state_size == 0):
            message = f"`state` is {'None' if spec.state_size else 'given'}"
            message += f", but the spec's state_size is {spec.state_size}."
            raise FatalProblem(
                Problem("protocol", message, "Set state_size to the state's length.")
            )
        shapes = {
            "features": ((spec.observation_size, *self._shape), "features, agents, worlds", False),
            "alive": (self._shape, "agents, worlds", True),
            "acting": (self._shape, "agents, worlds", True),
            "mask": ((spec.mask_size, *self._shape), "choices, agents, worlds", True),
            "state": ((spec.state_size, self.num_worlds), "state, worlds", False),
        }
        copies = {
            name: self._check_tensor(name, getattr(observation, name), *expected)
            for name, expected in shapes.items()
            if name == "features" or getattr(observation, name) is not None
        }
        self._observation = observation = replace(observation, **copies)

        self._check_finite("observation", observation.features.where(checked, 0))
        if observation.state is not None and not observation.state[:, checked].isfinite().all():
            self._report("nan", "The state has NaN or an infinite value.", NOT_FINITE_CURE)
        alive = self._alive_flags(observation)
        acting = (alive if observation.acting is None else observation.acting) & checked
        self._check_bounds(observation.features, acting)
        if done is not None:
            acting = acting & ~done
        if culprit := self._describe_first(acting & ~alive):
            self._report("protocol", f"{culprit} acts, but is not alive.", "Use acting & alive.")
        if observation.mask is not None:
            self._check_masks(observation.mask, acting)
        return observation

    def _check_bounds(self, features: Tensor, acting: Tensor) -> None:
        """Report an acting agent's observation that lies outside its space."""
        slack = _TOLERANCE * features.abs().clamp_min(1)
        outside = ((features < self._low - slack) | (features > self._high + slack)) & acting
        for row, a, world in outside.nonzero()[:1].tolist():
            leaf = next(part for part in reversed(self._leaves[a]) if part.start <= row)
            value, low, high = (
                float(x) * leaf.scale
                for x in (features[row, a, world], self._low[row, a], self._high[row, a])
            )
            self._report(
                "bounds",
                f"The observation{leaf.path} of {self._describe_agent(a, world)} is {value:.6g} "
                f"at entry {row - leaf.start}, outside its space's [{low:.6g}, {high:.6g}].",
                "Widen the observation space, or clip the observation.",
            )

    def _check_masks(self, mask: Tensor, acting: Tensor) -> None:
        """Report an acting agent whose mask allows no choice for some entry of its action."""
        empty = torch.zeros_like(acting)
        for a, codec in enumerate(self.spec.action_codecs):
            for part in mask[: codec.mask_size, a].split(codec.choices) if codec.choices else ():
                empty[a] |= ~part.any(0)
        if culprit := self._describe_first(empty & acting):
            self._report(
                "mask",
                f"The action mask of {culprit} is empty, though it acts next.",
                "Always allow one action, such as a pass.",
            )

    def _check_utility(self, utilities: Mapping[str, Tensor], name: str) -> Tensor:
        """Check that the utility `name` is there, well shaped and finite. Return a copy."""
        if name not in list(utilities):
            message = f"step() returns no utility '{name}', though the spec lists it."
            raise FatalProblem(Problem("protocol", message, "Return every utility in every step."))
        value = self._call(f"the utility '{name}'", utilities.__getitem__, name)
        value = value.float() if isinstance(value, Tensor) else value
        value = self._check_tensor(f"utility '{name}'", value, self._shape, "agents, worlds", False)
        self._check_finite(f"utility '{name}'", value.where(self.running, 0)[None])
        return value

    def _check_endings(self, was_alive: Tensor, alive: Tensor, ended: Tensor, done: Tensor) -> None:
        """Check that agents are flagged when they end, and that episodes keep to `max_steps`."""
        limit = self.spec.max_steps
        if culprit := self._describe_first(was_alive & (done | ~alive) & ~ended & self.running):
            self._report(
                "protocol",
                f"The episode is over for {culprit}, which is neither terminated nor truncated.",
                "Set `terminated` if there is no more to earn, and `truncated` at a time limit.",
            )
        if (self.running & ~done & (self._steps >= limit)).any():
            message = f"An episode is not done after the spec's max_steps, {limit}."
            cure = "Count each world's steps from its reset; then set `truncated` and `done`."
            raise FatalProblem(Problem("protocol", message, cure))
        early = self._steps[self.running & done & (self._steps < limit)]
        if self.spec.fixed_length and len(early):
            self._report(
                "protocol",
                f"An episode is done at step {int(early[0])}, but the spec promises {limit}.",
                "Set fixed_length=False, or count each world's steps from its own reset.",
            )

    def _check_tensor(
        self, name: str, value: Any, shape: tuple[int, ...], axes: str, flags: bool = True
    ) -> Tensor:
        """Check that `value` has `shape`, and is bool if `flags` or else float32. Return a copy.

        `axes` names the axes for the message.
        """
        dtype = torch.bool if flags else torch.float32
        if not (isinstance(value, Tensor) and value.shape == shape and value.dtype == dtype):
            found = f"a {type(value).__name__}"
            if isinstance(value, Tensor):
                found = f"{value.dtype} of shape {tuple(value.shape)}"
            raise FatalProblem(
                Problem(
                    "shape",
                    f"At step {int(self._steps.max())}, `{name}` is {found}.",
                    f"Return a {dtype} tensor of shape ({axes}), here {shape}.",
                )
            )
        self._returned[name] = value, value.clone()
        return self._returned[name][1]

    def _check_unchanged(self) -> None:
        """Report a tensor that the environment changed after returning it."""
        for name, (tensor, copy) in self._returned.items():
            if not torch.allclose(tensor, copy, 0, 0, equal_nan=True):
                self._report(
                    "protocol",
                    f"The `{name}` tensor was changed after it had been returned.",
                    "Rollouts keep what they are given, so return a clone(), or avoid +=.",
                )

    def _check_finite(self, field: str, values: Tensor) -> None:
        for row, a, world in (~values.isfinite()).nonzero()[:1].tolist():
            entry = f" at entry {row}" if field == "observation" else ""
            message = (
                f"The {field} of {self._describe_agent(a, world)} is {float(values[row, a, world])}"
            )
            self._report("nan", f"{message}{entry}.", NOT_FINITE_CURE)

    def _check_type(self, value: Any, cls: type, where: str) -> None:
        if not isinstance(value, cls):
            message = f"{where} gave a {type(value).__name__}."
            raise FatalProblem(Problem("protocol", message, f"Return an algatross.{cls.__name__}."))

    def _call(self, what: str, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call into the environment, and turn an exception of its own into a `FatalProblem`."""
        try:
            return function(*arguments)
        except AlgatrossError:
            raise
        except (Exception, SystemExit) as error:
            message = f"At step {int(self._steps.max())}, {what} raised {describe_error(error)}."
            raise FatalProblem(Problem("error", message, "Mend the code at that line.")) from error

    def _alive_flags(self, observation: Observation) -> Tensor:
        return (
            torch.ones(self._shape, dtype=torch.bool)
            if observation.alive is None
            else observation.alive
        )

    def _describe_first(self, flags: Tensor) -> str | None:
        """Name the first agent that (A, B) `flags` mark, or return None if they mark none."""
        return next((self._describe_agent(a, world) for a, world in flags.nonzero().tolist()), None)

    def _describe_agent(self, a: int, world: int) -> str:
        return f"'{self.spec.agents[a]}' at step {int(self._steps[world])}"

    def _report(self, kind: str, message: str, cure: str) -> None:
        self._problems.setdefault(cure, Problem(kind, message, cure))


def observations_differ(one: Observation, other: Observation) -> Tensor:
    """Return (B,) flags for the worlds in which two observations differ by more than rounding."""
    result = torch.zeros(one.features.shape[-1], dtype=torch.bool)
    for field in fields(Observation):
        if getattr(one, field.name) is not None:
            result |= tensors_differ(getattr(one, field.name), getattr(other, field.name))
    return result


def tensors_differ(one: Tensor, other: Tensor) -> Tensor:
    """Return (B,) flags for the worlds in which (..., B) tensors differ by more than rounding."""
    close = torch.isclose(one.float(), other.float(), 1e-4, 1e-5, equal_nan=True)
    return ~close.reshape(-1, close.shape[-1]).all(0)


@dataclass(frozen=True)
class _LeafBounds:
    """The bounds of one leaf of an observation space, whose flat features begin at `start`."""

    path: str
    start: int
    low: Tensor
    high: Tensor
    scale: float = 1.0
    """The factor that converts a flat feature back to the environment's own units."""


def _list_leaf_bounds(space: spaces.Space) -> Iterator[_LeafBounds]:
    start = 0
    for path, leaf in iterate_leaves(space):
        if MASK_KEY in path:
            continue
        codec, path_text = ObservationCodec(leaf), "".join(f"[{key!r}]" for key in path)
        if isinstance(leaf, spaces.Box):
            with np.errstate(over="ignore"):
                low, high, one = map(codec.encode, (leaf.low, leaf.high, np.ones(leaf.shape)))
            yield _LeafBounds(
                path_text, start, torch.tensor(low), torch.tensor(high), 1 / one.max(initial=0)
            )
        else:
            yield _LeafBounds(path_text, start, torch.zeros(codec.size), torch.ones(codec.size))
        start += codec.size
