"""The rollout loop, which all training and evaluation share.

A collector derives every episode's seed and all action noise from one seed, which usually comes
from a `SeedStream`. The same seed replays the same episodes, so a checkpoint never has to hold the
state of a world.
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
from algatross.core.errors import AlgatrossError, EnvError, EnvRaised, RunError
from algatross.core.protocol import BatchedEnv, EnvSource, Observation, Transition
from algatross.core.rollout import TEAM_SIZE, Rollout, pack_features, unpack_features
from algatross.core.seeding import derive
from algatross.distributed.blocks import Work
from algatross.distributed.helpers import Preparation
from algatross.distributed.watchdog import time_limited
from algatross.environments.randomness import hash_counters

# `run_episodes` checks whether every episode is over only once in this many steps, because each
# check waits for the device.
_CHUNK_STEPS = 8
_CACHE_SIZE = 6
# More batches are kept when they have CUDA graphs, which a batch loses if it is made again.
_CACHE_SIZE_WITH_GRAPHS = 48
_SCORING_LIMIT = "each has a block of the teams that are scored at once"


class VecEnvCache:
    """Keeps batches of one environment for reuse, in the sizes that were asked for most recently.

    The same batch is handed out again and again, so finish with one `RolloutCollector` before
    starting the next.

    Args:
        source: The environment's factory.
        device: The device on which batches are made.
        render: Whether the batches will be asked to render.
        reopen: Returns the same environment's batches in a helper process, if helpers may have any.
    """

    def __init__(
        self,
        source: EnvSource,
        device: torch.device,
        render: bool = False,
        reopen: Callable[[], "VecEnvCache"] | None = None,
    ) -> None:
        self.source, self.spec, self.device = source, source.spec, device
        self._reopen = reopen
        self.scoring = (
            Work(_SCORING_LIMIT, Preparation(object(), bool, (self,))) if reopen else None
        )
        """The work of scoring blocks of teams, if helpers may share it."""
        self._render = render
        self._batches: OrderedDict[int, BatchedEnv] = OrderedDict()

    def __reduce__(self) -> tuple[Any, ...]:
        """In a helper process, this becomes that process's own cache."""
        return self._reopen, ()

    @time_limited
    def batch(self, size: int) -> BatchedEnv:
        """Return a batch of `size` worlds. Making a new one may close the least recently used."""
        if size not in self._batches:
            has_graphs = self.device.type == "cuda" and any(
                env.capturable for env in self._batches.values()
            )
            if len(self._batches) == (_CACHE_SIZE_WITH_GRAPHS if has_graphs else _CACHE_SIZE):
                self._batches.popitem(last=False)[1].close()
            self._batches[size] = self.source.make(size, self.device, self._render)
        self._batches.move_to_end(size)
        return self._batches[size]

    def close(self) -> None:
        """Close every batch, and drop the captured CUDA graphs."""
        GRAPHS.clear()
        while self._batches:
            self._batches.popitem()[1].close()


class RolloutCollector:
    """Steps a batch of worlds with some controllers, and records what happens as rollouts.

    The worlds are reset when the collector is made, and carry on from one `collect` to the next.

    Args:
        env: The batch of B worlds.
        controllers: Between them, they choose the action of every agent in every world.
        seed: The seed from which the episodes' seeds and the action noise are derived.
        utilities: The names of the utilities to record, in the order of a rollout's U axis.
        period: With a period E, which must divide B, world b gets the same episodes and noise as
            world b mod E. Policies that each play a block of E worlds are then compared on common
            random numbers. By default, all worlds differ.
        chosen: (A, B) flags for the agents that take part. By default all do.
        packs: Whether `collect` may return pictures as bytes, in the form of `pack_features`.
    """

    # A CUDA graph of `_play` does not depend on these attributes.
    uncaptured = ("_clock", "_step", "_noise", "_seed")

    def __init__(
        self,
        env: BatchedEnv,
        controllers: Sequence[Controller],
        seed: int,
        utilities: Sequence[str],
        period: int | None = None,
        chosen: Tensor | None = None,
        packs: bool = False,
    ) -> None:
        self.env, self.controllers, self.utilities = env, controllers, utilities
        self._seed, self._period = seed, period or env.num_worlds
        self._world_seeds = hash_counters(
            seed, torch.arange(env.num_worlds, device=env.device) % self._period
        )
        self._episode = torch.zeros_like(self._world_seeds)
        self._noise = torch.Generator(env.device).manual_seed(derive(seed, "noise"))
        self._shape = (len(env.spec.agents), env.num_worlds)
        self._everyone = torch.ones(self._shape, dtype=torch.bool, device=env.device)
        self._clock = self._step = 0
        """`_clock` counts the steps of finished rollouts. `_step`, for messages, counts all."""
        self._chosen = chosen
        env.choose_agents(chosen)
        # `step` runs in inference mode. So must `reset`, which may change tensors that `step` made.
        with torch.inference_mode():
            self._observation = self._call_env(
                env.reset, hash_counters(self._world_seeds, self._episode), None
            )
        self._packs, self._can_pack = packs, env.spec.observes_bytes and not env.capturable
        if self._can_pack:  # An environment's features might not be what its spaces declare.
            first = self._observation.features[..., 0]
            self._can_pack = unpack_features(pack_features(first)).allclose(first)

    def collect(self, steps: int, restart: bool = True) -> Rollout:
        """Step every world, and return the record.

        Args:
            steps: The number of steps, T.
            restart: Whether a world whose episode ends starts its next one. If not, the rollout has
                no global states, and is not checked for values that are not finite.

        Returns:
            The rollout of those steps.

        Raises:
            RunError: If the environment fails, or a value or a policy's weights are not finite.
        """
        spec, clocks = self.env.spec, range(self._clock + 1, self._clock + steps + 1)
        may_end = tuple(not spec.fixed_length or clock % spec.max_steps == 0 for clock in clocks)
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
        should_stop: Callable[[int], bool] | None = None,
    ) -> tuple[Rollout, Tensor]:
        """Play one episode to its end in each world.

        Args:
            keep: The indices of the observation entries to record. By default none are recorded.
            watch: A function that is called with the environment at the start and after each step.
            should_stop: Is given the number of steps now and then, and may stop the play early.

        Returns:
            The rollout, and (T, B) flags for the steps that belong to each world's episode.
        """
        spec = self.env.spec
        chunk_steps = 1 if watch else 4 * _CHUNK_STEPS if spec.fixed_length else _CHUNK_STEPS
        over, self._packs = ~self._everyone[0], True
        parts, live_parts = [], []
        if watch:
            watch(self.env)
        while self._clock < spec.max_steps and not bool(over.all()):
            part = self.collect(min(chunk_steps, spec.max_steps - self._clock), restart=False)
            ends = torch.cat([over[None], part.done]).cumsum(0) > 0
            over, live = ends[-1], ~ends[:-1]
            self._check(part, live)
            assert part.features is not None
            features = None if keep is None else unpack_features(part.features[:, keep])
            parts.append(replace(part, features=features, mask=None, finals={}))
            live_parts.append(live)
            if watch:
                watch(self.env)
            if should_stop and should_stop(self._clock):
                break
        concatenated: dict[str, Any] = {
            name: torch.cat([getattr(part, name) for part in parts])
            for name, value in vars(parts[-1]).items()
            if isinstance(value, Tensor) and name not in ("acting_next", "chosen")
        }
        return replace(parts[-1], **concatenated), torch.cat(live_parts)

    def _play(self, ends: Sequence[bool], noise: Tensor | None, restart: bool) -> Rollout:
        """Take a step for each entry of `ends`, which says whether an episode may end there.

        This never waits for the device, so that it can be captured as a CUDA graph.
        """
        rows: list[dict[str, Tensor]] = []
        masks: list[Tensor] = []
        finals: dict[int, Tensor] = {}
        final_states: dict[int, Tensor] = {}
        all_actions = torch.zeros(
            len(ends), self.env.spec.action_size, *self._shape, device=self.env.device
        )
        remembering = [controller for controller in self.controllers if controller.has_memory()]
        steps = zip(ends, all_actions.unbind(), self._repeat_noise(noise, len(ends)), strict=True)
        packs = self._packs and self._can_pack
        shape = (len(ends), *self._observation.features.shape)
        packed = all_actions.new_empty(shape, dtype=torch.uint8) if packs else None
        with torch.inference_mode():
            for t, (may_end, actions, step_noise) in enumerate(steps):
                before, self._step = self._observation, self._clock + t
                acting = _acting_flags(before)
                self._act(Turn(self.env, before, acting, step_noise), actions)
                result = self._call_env(self.env.step, actions)
                utilities = self._call_env(self._read, result.utilities)
                after = self._observation = result.observation
                present = self._everyone
                if before.alive is not None and after.alive is not None:
                    present = before.alive | after.alive
                rows.append(
                    {
                        "acting": self._everyone if acting is None else acting,
                        "present": present,
                        "utilities": utilities,
                        "terminated": result.terminated,
                        "truncated": result.truncated,
                        "done": result.done,
                    }
                )
                if packed is None:
                    rows[-1]["features"] = before.features
                else:
                    packed[t] = pack_features(before.features)
                masks += [] if before.mask is None else [before.mask]
                rows[-1] |= {} if before.state is None or not restart else {"states": before.state}
                self._step += 1
                # Pictures are large enough to be worth asking whether any episode has ended.
                if (may_end and (not packs or result.done.any())) or t == len(ends) - 1:
                    finals[t] = pack_features(after.features) if packs else after.features
                    final_states |= {} if after.state is None or not restart else {t: after.state}
                for controller in remembering:
                    controller.forget(result.terminated | result.truncated | result.done)
                if may_end and restart:
                    self._episode = self._episode + result.done
                    seeds = hash_counters(self._world_seeds, self._episode)
                    where = None if self.env.spec.fixed_length else result.done
                    self._observation = self._call_env(self.env.reset, seeds, where)
        acting = _acting_flags(self._observation)
        columns = {name: torch.stack([row[name] for row in rows]) for name in rows[0]}
        return Rollout(
            **columns | ({} if packed is None else {"features": packed}),
            actions=all_actions,
            mask=torch.stack(masks) if masks else None,
            finals=finals,
            final_states=final_states,
            acting_next=self._everyone if acting is None else acting,
            chosen=self._chosen,
            agents_leave=self._observation.alive is not None,
        )

    def _draw_noise(self, steps: int) -> Tensor | None:
        """Draw (T, D, A, E) standard normal noise, or return None if no controller needs any.

        It is drawn step by step, so that it does not depend on where one rollout ends and the next
        begins.
        """
        if not any(controller.stochastic for controller in self.controllers):
            return None
        shape = (steps, self.env.spec.action_size, self._shape[0], self._period)
        noise = torch.empty(shape, device=self.env.device)
        for row in noise.unbind():
            row.normal_(generator=self._noise)
        return noise

    def _repeat_noise(self, noise: Tensor | None, steps: int) -> Sequence[Tensor | None]:
        """Repeat the noise of E worlds over all B, and return a (D, A, B) tensor for each step."""
        if noise is None:
            return [None] * steps
        repeats = self.env.num_worlds // self._period
        return noise[..., None, :].expand(-1, -1, -1, repeats, -1).flatten(3).unbind()

    def _act(self, turn: Turn, actions: Tensor) -> None:
        for controller in self.controllers:
            if controller.is_idle(turn):
                controller.skip()
            else:
                controller.write(turn, actions)

    def _read(self, utilities: Any) -> Tensor:
        """Check the shapes of the utilities to record, and stack them as (U, A, B)."""
        counted = () if TEAM_SIZE in self.env.spec.utilities else (TEAM_SIZE,)
        values = [self._everyone if name in counted else utilities[name] for name in self.utilities]
        for name, value in zip(self.utilities, values, strict=True):
            self._check_field(f"utility '{name}'", value, self._shape, None)
        stacked = torch.stack(values).float() if values else self._everyone[None][:0].float()
        return stacked if self._chosen is None else stacked.where(self._chosen, 0)

    @time_limited
    def _call_env(self, call: Callable[..., Any], *arguments: Any) -> Any:
        """Call into the environment and check the result. Any failure raises an EnvError."""
        try:
            result = call(*arguments)
        except AlgatrossError:
            raise
        except Exception as error:
            raise EnvRaised(
                f"The environment raised {error!r} in {call.__name__.strip('_')}(), at step "
                f"{self._step + 1} of a rollout of agents {', '.join(self.env.spec.agents)}.",
                (self._seed, self._step, call.__name__),
            ) from error
        spec, observation = self.env.spec, result
        if isinstance(result, Transition):
            observation = result.observation
            self._check_field("terminated", result.terminated, self._shape)
            self._check_field("truncated", result.truncated, self._shape)
            self._check_field("done", result.done, self._shape[1:])
        if isinstance(observation, Observation):
            shape = (spec.observation_size, *self._shape)
            self._check_field("observation", observation.features, shape, torch.float32)
            if observation.state is not None:
                self._check_field(
                    "state", observation.state, (spec.state_size, self._shape[1]), torch.float32
                )
            for name, leading in (("alive", ()), ("acting", ()), ("mask", (spec.mask_size,))):
                if (flags := getattr(observation, name)) is not None:
                    self._check_field(name, flags, (*leading, *self._shape))
        return result

    def _check_field(
        self, what: str, value: Any, shape: tuple[int, ...], dtype: torch.dtype | None = torch.bool
    ) -> None:
        """Raise EnvError unless `value` is a tensor with this shape and type.

        A wrong shape could otherwise broadcast, and spoil the data without any error.
        """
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
        """Raise an error that names the first value that is not finite, in the (T, B) `live` steps.

        This runs once the loop is over, so that the loop need not wait for the device.
        """
        assert rollout.features is not None
        steps = len(live)
        if self._chosen is not None:
            for agent in (
                (rollout.present & live[:, None] & ~self._chosen).nonzero()[:1, 1].tolist()
            ):
                raise EnvError(
                    f"The agent '{self.env.spec.agents[agent]}' takes part, though `composition` "
                    "has left it out. The environment must keep such agents out of the episode."
                )
        parts = [rollout.features, rollout.actions, rollout.utilities, *rollout.finals.values()]
        parts = [part for part in parts if part.is_floating_point()]
        # A categorical distribution turns NaN into a valid choice, so check the weights too.
        checksums = [
            (c, checksum) for c in self.controllers if (checksum := c.checksums()) is not None
        ]
        parts += [checksum for _, checksum in checksums]
        if bool(torch.stack([part.sum() for part in parts]).isfinite().all()):
            return
        for controller, checksum in checksums:
            for cell in controller.cells[~checksum.isfinite()][:1, 0].tolist():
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


def _acting_flags(observation: Observation) -> Tensor | None:
    """Return (A, B) flags for the agents that act next, or None if all do."""
    return observation.alive if observation.acting is None else observation.acting
