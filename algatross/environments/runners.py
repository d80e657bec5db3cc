"""The tape machine: the one rollout loop.

A run's *tape* is an endless sequence of episode seeds and action noise, addressed by (seed, unit,
position). Replaying a position replays its episodes, so nothing of a live world is ever saved.
"""

from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from algatross.backends.cuda.graphs import GRAPHS
from algatross.backends.cuda.numerics import exact_convolutions
from algatross.core.controller import Controller, Turn
from algatross.core.errors import AlgatrossError, EnvError, RunError
from algatross.core.protocol import BatchedEnv, EnvSource, Observation, Transition
from algatross.core.rollout import Rollout
from algatross.core.seeding import derive
from algatross.distributed.watchdog import time_limited
from algatross.environments.randomness import hashed

# Steps between looks at whether every episode is over. Each look waits for the device.
_STRETCH = 8
_KEPT_BATCHES = 6
# A batch that is made again loses its CUDA graphs.
_KEPT_FOR_GRAPHS = 48


class VecEnvCache:
    """An environment in the batch sizes that were last asked for.

    A batch is lent again and again, so finish with one `RolloutCollector` before starting the next.
    """

    def __init__(self, source: EnvSource, device: torch.device, render: bool = False) -> None:
        self.source, self.spec, self.device = source, source.spec, device
        self._render = render
        self._batches: OrderedDict[int, BatchedEnv] = OrderedDict()

    @time_limited
    def batch(self, size: int) -> BatchedEnv:
        if size not in self._batches:
            graphed = self.device.type == "cuda" and any(
                each.capturable for each in self._batches.values()
            )
            if len(self._batches) == (_KEPT_FOR_GRAPHS if graphed else _KEPT_BATCHES):
                self._batches.popitem(last=False)[1].close()
            self._batches[size] = self.source.make(size, self.device, self._render)
        self._batches.move_to_end(size)
        return self._batches[size]

    def close(self) -> None:
        GRAPHS.clear()
        while self._batches:
            self._batches.popitem()[1].close()


class RolloutCollector:
    """Live worlds, started from one key of a tape. They carry on from one `collect` to the next.

    With `period` E, world b gets the episodes and the noise of world b mod E, so that whatever
    plays each run of E worlds meets the same luck.
    """

    uncaptured = ("_clock", "_step", "_noise")

    def __init__(
        self,
        env: BatchedEnv,
        controllers: Sequence[Controller],
        key: int,
        utilities: Sequence[str],
        period: int | None = None,
    ) -> None:
        self.env, self.controllers, self.utilities = env, controllers, utilities
        self._period = period or env.num_worlds
        self._streams = hashed(key, torch.arange(env.num_worlds, device=env.device) % self._period)
        self._episode = torch.zeros_like(self._streams)
        self._noise = torch.Generator(env.device).manual_seed(derive(key, "noise"))
        self._shape = (len(env.spec.agents), env.num_worlds)
        self._everyone = torch.ones(self._shape, dtype=torch.bool, device=env.device)
        self._clock = self._step = 0
        """The steps of finished rollouts; and all steps, for messages."""
        with torch.inference_mode():  # Here too, for `reset` may change what `step` made.
            self._seen = self._guarded(env.reset, hashed(self._streams, self._episode), None)

    def collect(self, steps: int, restart: bool = True) -> Rollout:
        """Take `steps` steps. A world whose episode ends starts its next one, if `restart`."""
        spec, clocks = self.env.spec, range(self._clock + 1, self._clock + steps + 1)
        may_end = tuple(not spec.fixed_length or each % spec.max_steps == 0 for each in clocks)
        arguments = may_end, self._draw_noise(steps), restart
        with exact_convolutions(self.env.device):
            if self.env.capturable:
                rollout = GRAPHS.call(self.env.device, self._play, *arguments)
            else:
                rollout = self._play(*arguments)
        self._clock = self._step = self._clock + steps
        if restart:
            self._check(rollout, self._everyone[:1].expand(steps, -1))
        return rollout

    def run_episodes(
        self,
        keep: Tensor | None = None,
        watch: Callable[[BatchedEnv], None] | None = None,
    ) -> tuple[Rollout, Tensor]:
        """Play one episode in each world. Also returns (T, B): which steps belong to it.

        Only the observation entries numbered in `keep` are kept. `watch` sees every state.
        """
        spec = self.env.spec
        stretch = 1 if watch else 4 * _STRETCH if spec.fixed_length else _STRETCH
        over = ~self._everyone[0]
        parts, lives = [], []
        if watch:
            watch(self.env)
        while self._clock < spec.max_steps and not bool(over.all()):
            part = self.collect(min(stretch, spec.max_steps - self._clock), restart=False)
            ends = torch.cat([over[None], part.done]).cumsum(0) > 0
            over, live = ends[-1], ~ends[:-1]
            self._check(part, live)
            assert part.features is not None
            features = None if keep is None else part.features[:, keep]
            parts.append(replace(part, features=features, mask=None, finals={}))
            lives.append(live)
            if watch:
                watch(self.env)
        joined: dict[str, Any] = {
            name: torch.cat([getattr(part, name) for part in parts])
            for name, value in vars(parts[-1]).items()
            if isinstance(value, Tensor) and name != "acting_next"
        }
        return replace(parts[-1], **joined), torch.cat(lives)

    def _play(self, ends: Sequence[bool], noise: Tensor | None, restart: bool) -> Rollout:
        """A step for each of `ends`, which say where an episode may end. It never waits."""
        rows: list[dict[str, Tensor]] = []
        masks: list[Tensor] = []
        finals: dict[int, Tensor] = {}
        final_states: dict[int, Tensor] = {}
        chosen = torch.zeros(
            len(ends), self.env.spec.action_size, *self._shape, device=self.env.device
        )
        remembering = [each for each in self.controllers if each.remembers()]
        steps = zip(ends, chosen.unbind(), self._repeated(noise, len(ends)), strict=True)
        with torch.inference_mode():
            for t, (may_end, actions, drawn) in enumerate(steps):
                seen, self._step = self._seen, self._clock + t
                acting = _acting(seen)
                self._act(Turn(self.env, seen, acting, drawn), actions)
                result = self._guarded(self.env.step, actions)
                utilities = self._guarded(self._read, result.utilities)
                after = self._seen = result.observation
                present = self._everyone
                if seen.alive is not None and after.alive is not None:
                    present = seen.alive | after.alive
                rows.append(
                    {
                        "features": seen.features,
                        "acting": self._everyone if acting is None else acting,
                        "present": present,
                        "utilities": utilities,
                        "terminated": result.terminated,
                        "truncated": result.truncated,
                        "done": result.done,
                    }
                )
                masks += [] if seen.mask is None else [seen.mask]
                rows[-1] |= {} if seen.state is None or not restart else {"states": seen.state}
                self._step += 1
                if may_end or t == len(ends) - 1:
                    finals[t] = after.features
                    final_states |= {} if after.state is None or not restart else {t: after.state}
                for controller in remembering:
                    controller.forget(result.terminated | result.truncated | result.done)
                if may_end and restart:
                    self._episode = self._episode + result.done
                    seeds = hashed(self._streams, self._episode)
                    where = None if self.env.spec.fixed_length else result.done
                    self._seen = self._guarded(self.env.reset, seeds, where)
        acting = _acting(self._seen)
        return Rollout(
            **{name: torch.stack([row[name] for row in rows]) for name in rows[0]},
            actions=chosen,
            mask=torch.stack(masks) if masks else None,
            finals=finals,
            final_states=final_states,
            acting_next=self._everyone if acting is None else acting,
        )

    def _draw_noise(self, steps: int) -> Tensor | None:
        """(T, D, A, E), step by step, so that it does not matter where rollouts are cut."""
        if not any(controller.stochastic for controller in self.controllers):
            return None
        shape = (steps, self.env.spec.action_size, self._shape[0], self._period)
        noise = torch.empty(shape, device=self.env.device)
        for row in noise.unbind():
            row.normal_(generator=self._noise)
        return noise

    def _repeated(self, noise: Tensor | None, steps: int) -> Sequence[Tensor | None]:
        """For each step, (D, A, B)."""
        if noise is None:
            return [None] * steps
        repeats = self.env.num_worlds // self._period
        return noise[..., None, :].expand(-1, -1, -1, repeats, -1).flatten(3).unbind()

    def _act(self, turn: Turn, actions: Tensor) -> None:
        for controller in self.controllers:
            if controller.idle(turn):
                controller.skip()
            else:
                controller.write(turn, actions)

    def _read(self, utilities: Any) -> Tensor:
        values = [utilities[name] for name in self.utilities]
        for name, value in zip(self.utilities, values, strict=True):
            self._check_field(f"utility '{name}'", value, self._shape, None)
        return torch.stack(values).float() if values else self._everyone[None][:0].float()

    @time_limited
    def _guarded(self, call: Callable[..., Any], *arguments: Any) -> Any:
        """Call into the environment, and turn whatever goes wrong there into an EnvError."""
        try:
            result = call(*arguments)
        except AlgatrossError:
            raise
        except Exception as error:
            raise EnvError(
                f"The environment raised {error!r} in {call.__name__.strip('_')}(), at step "
                f"{self._step + 1} of a rollout of agents {', '.join(self.env.spec.agents)}."
            ) from error
        spec, seen = self.env.spec, result
        if isinstance(result, Transition):
            seen = result.observation
            self._check_field("terminated", result.terminated, self._shape)
            self._check_field("truncated", result.truncated, self._shape)
            self._check_field("done", result.done, self._shape[1:])
        if isinstance(seen, Observation):
            shape = (spec.observation_size, *self._shape)
            self._check_field("observation", seen.features, shape, torch.float32)
            if seen.state is not None:
                self._check_field(
                    "state", seen.state, (spec.state_size, self._shape[1]), torch.float32
                )
            for name, leading in (("alive", ()), ("acting", ()), ("mask", (spec.mask_size,))):
                if (flags := getattr(seen, name)) is not None:
                    self._check_field(name, flags, (*leading, *self._shape))
        return result

    def _check_field(
        self, what: str, value: Any, shape: tuple[int, ...], dtype: torch.dtype | None = torch.bool
    ) -> None:
        """A wrong shape could broadcast, and spoil the data without any error."""
        if not isinstance(value, Tensor):
            fault = f"has type {type(value).__name__}", "be a tensor"
        elif value.shape != shape:
            fault = f"has shape {tuple(value.shape)}", f"have {shape}"
        elif dtype not in (None, value.dtype):
            fault = f"has type {value.dtype}", f"have {dtype}"
        else:
            return
        raise EnvError(
            f"The environment's {what} for agents {', '.join(self.env.spec.agents)} {fault[0]} "
            f"at step {self._step + 1}, but must {fault[1]}."
        )

    def _check(self, rollout: Rollout, live: Tensor) -> None:
        """Name the first value that is not finite. It is sought only once the loop is over."""
        assert rollout.features is not None
        steps = len(live)
        parts = [rollout.features, rollout.actions, rollout.utilities, *rollout.finals.values()]
        # A categorical turns NaN into a valid choice, so the weights are looked at too.
        sums = [(c, own) for c in self.controllers if (own := c.checksums()) is not None]
        parts += [own for _, own in sums]
        if bool(torch.stack([part.sum() for part in parts]).isfinite().all()):
            return
        for controller, own in sums:
            for cell in controller.cells[~own.isfinite()][:1, 0].tolist():
                raise RunError(
                    f"The weights of agent '{self.env.spec.agents[cell // self._shape[1]]}' are "
                    "not finite. Lower learner.lr, or scale down huge rewards or observations."
                )
        first = self._clock - steps
        for t in range(steps):
            after = rollout.finals[t] if t in rollout.finals else rollout.features[t + 1]
            fields = [
                ("observation", first + t, rollout.features[t]),
                ("action", first + t + 1, rollout.actions[t]),
                ("observation", first + t + 1, after),
                *(
                    (f"utility '{name}'", first + t + 1, rollout.utilities[t, u : u + 1])
                    for u, name in enumerate(self.utilities)
                ),
            ]
            for what, step, values in fields:
                for entry, agent, world in (~values.isfinite() & live[t]).nonzero()[:1].tolist():
                    cure = (
                        "Its network has diverged: lower learner.lr."
                        if what == "action"
                        else "The environment must return finite numbers."
                    )
                    raise EnvError(
                        f"The {what} of agent '{self.env.spec.agents[agent]}' is "
                        f"{float(values[entry, agent, world])} at step {step} of world {world}. "
                        + cure
                    )


TapeMachineRunner = RolloutCollector
"""The name that ACT3's implementation of MO-AIM gives to the collector."""


def _acting(seen: Observation) -> Tensor | None:
    return seen.alive if seen.acting is None else seen.acting
