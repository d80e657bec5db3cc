"""A run's environment as RLlib's policies see it. Nothing here imports RLlib."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from gymnasium import spaces
from torch import Tensor

from algatross.algorithms.learners.base import make_initial_genome
from algatross.algorithms.learners.central import unbounded
from algatross.algorithms.learners.rewards import Rewards
from algatross.algorithms.single_team.plan import SingleTeamPlan
from algatross.core.controller import Turn
from algatross.core.errors import AlgatrossError, EnvError
from algatross.core.protocol import BatchedEnv, Observation, Transition, Wrapper
from algatross.core.seeding import derive
from algatross.core.spec import EnvSpec
from algatross.environments.runners import VecEnvCache
from algatross.evaluation.rollout_spec import RolloutSpec
from algatross.evaluation.validation import resolve_fixed_opponents
from algatross.policies.stacked import CPU, StackedPolicy, stacked_policy


def flat_spaces(policy: StackedPolicy) -> tuple[spaces.Space, spaces.Space]:
    """Normalised features followed by the mask, and raw actions."""
    codec = policy.actions
    seen = unbounded(policy.observations.size + codec.mask_size)
    if codec.continuous:
        return seen, unbounded(codec.continuous)
    many = len(codec.choices) > 1
    return seen, spaces.MultiDiscrete(list(codec.choices)) if many else spaces.Discrete(
        codec.choices[0]
    )


def waiting(seen: Observation) -> Tensor:
    """(A, B): who is in the world, but does not act next."""
    if seen.acting is None:
        return torch.zeros(seen.features.shape[1:], dtype=torch.bool)
    return ~seen.acting if seen.alive is None else seen.alive & ~seen.acting


class Arena:
    """What the worlds of one run share: normalisers, rewards, and the record of what was played."""

    def __init__(self, plan: SingleTeamPlan, worlds: VecEnvCache, env_steps: int) -> None:
        (assignment,) = plan.assignments
        self.plan, self.worlds, self.env_steps = plan, worlds, env_steps
        self.policies = {p.name: stacked_policy(p.policy_source.policy) for p in plan.policies}
        self.genomes = {
            p.name: make_initial_genome(p, assignment.seed)[None] for p in plan.policies
        }
        self.rewards = Rewards(plan.config.reward, assignment.team_reward, assignment.teams, CPU)
        self.policy_of = {a: policy.name for policy in plan.policies for a in policy.agents}
        flat = [flat_spaces(self.policies[self.policy_of[a]]) for a in plan.seats]
        observations, actions = zip(*flat, strict=True)
        self.spec = EnvSpec(
            [worlds.spec.agents[a] for a in plan.seats],
            observations,
            actions,
            worlds.spec.max_steps,
        )
        self.observed: dict[str, list[Tensor]] = {name: [] for name in self.policies}
        """Each policy's (O, n) features, since the normalisers were last updated."""
        self.opened: list[TrainingWorld] = []
        self.update_normalisers()

    def open_world(self, num_worlds: int, device: torch.device, render: bool) -> BatchedEnv:
        key = derive(self.plan.config.seed, "rllib", self.env_steps, len(self.opened))
        self.opened.append(TrainingWorld(self, self.worlds.source.make(1, CPU, False), key))
        return self.opened[-1]

    def update_normalisers(self) -> None:
        for name, columns in self.observed.items():
            if columns:
                features = torch.cat(columns, 1)[None]
                counted = torch.ones_like(features[:, :1])
                self.policies[name].observe(self.genomes[name], features, counted)
                columns.clear()
        self.scalings = {n: p.input_scaling(self.genomes[n]) for n, p in self.policies.items()}


class TrainingWorld(Wrapper):
    """One world in which only the learning agents show, with `flat_spaces` and a pooled reward.

    It plays the opponents itself. Its episodes derive from `key`, and not from RLlib's seeds.
    """

    def __init__(self, arena: Arena, inner: BatchedEnv, key: int) -> None:
        super().__init__(inner)
        plan, self.spec, self._arena = arena.plan, arena.spec, arena
        self._key, self._episodes, self._seats = key, 0, list(plan.seats)
        others = resolve_fixed_opponents(plan.opponents, plan.external_teams)
        self._opponents = RolloutSpec(plan.seats, others, 1, key).make_opponents(arena.worlds, 1)
        self._noise = torch.Generator().manual_seed(key)
        self._everyone = torch.ones(len(inner.spec.agents), 1, dtype=torch.bool)
        self.returns: list[Tensor] = []
        """(A,) for each episode that has ended: every agent's own."""

    def reset(self, seeds: Tensor, where: Tensor | None = None) -> Observation:
        self._episodes += 1
        with _blamed("reset"):
            self._seen = self.inner.reset(torch.tensor([derive(self._key, self._episodes)]))
        self._gone, self._earned = ~self._everyone, torch.zeros(len(self._everyone))
        for opponent in self._opponents:
            opponent.forget(self._everyone)
        return self._flat()

    def step(self, actions: Tensor) -> Transition:
        rewards, seats, joint = self._arena.rewards, self._seats, self._joint(actions)
        with _blamed("step"):
            result = self.inner.step(joint)
            utilities = torch.stack([result.utilities[name] for name in rewards.utilities])
        before = self._seen.alive
        self._seen, own = result.observation, (utilities * rewards.weights).sum(0)
        self._check(own, "reward")
        ended = result.terminated | result.truncated
        if self._seen.alive is not None and not result.done:
            self._refuse(self._gone & self._seen.alive, "came back after it had ended")
            if before is not None and ended[seats].any() and not (before & ~ended)[seats].any():
                # RLlib takes the episode to be over, and gives the newcomer no action.
                self._refuse(self._seen.alive & ~ended, "joined just as all before it ended")
        if self._seen.acting is not None and not result.done:
            self._refuse(waiting(self._seen) & ~ended & ~self._gone, "waits for its turn")
        self._gone, self._earned = self._gone | ended, self._earned + own[:, 0]
        for opponent in self._opponents:
            opponent.forget(ended)
        self._arena.env_steps += 1
        if result.done:
            self.returns.append(self._earned)
        pooled = {"reward": rewards.pool(own)[seats]}
        return Transition(
            self._flat(), pooled, result.terminated[seats], result.truncated[seats], result.done
        )

    def _joint(self, raw: Tensor) -> Tensor:
        """Every agent's action in the environment's units, given the learning agents' raw ones."""
        arena, seen = self._arena, self._seen
        joint = torch.zeros(self.inner.spec.action_size, *self._everyone.shape)
        for place, a in enumerate(self._seats):
            name = arena.policy_of[a]
            policy = arena.policies[name]
            size = policy.head.size
            joint[:size, a] = policy.head.to_env(raw[None, :size, place])[0]
            if seen.alive is None or seen.alive[a]:
                arena.observed[name].append(seen.features[: policy.observations.size, a])
        if self._opponents:
            turn = Turn(
                self.inner, seen, seen.alive, torch.randn(joint.shape, generator=self._noise)
            )
            for opponent in self._opponents:
                chosen = opponent.act(turn).transpose(0, 1).flatten(1)
                joint[: len(chosen), opponent.cells.flatten(), 0] = chosen
        return joint

    def _flat(self) -> Observation:
        arena, seen = self._arena, self._seen
        self._check(seen.features, "observation")
        features = torch.ones(self.spec.observation_size, len(self._seats), 1)
        for place, a in enumerate(self._seats):
            name = arena.policy_of[a]
            size, flags = (
                arena.policies[name].observations.size,
                arena.policies[name].head.mask_size,
            )
            features[:size, place] = arena.scalings[name](seen.features[None, :size, a])[0]
            if seen.mask is not None:
                features[size : size + flags, place] = seen.mask[:flags, a]
        return Observation(features, None if seen.alive is None else seen.alive[self._seats])

    def _refuse(self, who: Tensor, what: str) -> None:
        for place, _ in who[self._seats].nonzero()[:1].tolist():
            raise EnvError(
                f"'{self.spec.agents[place]}' {what}, and rllib_ppo cannot train such an agent. "
                "Use cleanrl_ppo or ippo."
            )

    def _check(self, values: Tensor, what: str) -> None:
        """(..., A, 1) values."""
        for *_, a, _ in (~values.isfinite()).nonzero()[:1].tolist():
            raise EnvError(
                f"The {what} of agent '{self.inner.spec.agents[a]}' is not finite. The environment "
                "must return finite numbers."
            )


@contextmanager
def _blamed(call: str) -> Iterator[None]:
    try:
        yield
    except AlgatrossError:
        raise
    except Exception as error:
        raise EnvError(f"The environment raised {error!r} in {call}().") from error
