"""A run's environment as RLlib's policies see it. Nothing here imports RLlib."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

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
from algatross.evaluation.validation import resolve_opponents
from algatross.policies.mixture import varies
from algatross.policies.stacked import CPU, StackedPolicy, stacked_policy


def flat_spaces(policy: StackedPolicy) -> tuple[spaces.Space, spaces.Space]:
    """Return the observation space and the action space that RLlib sees for a policy.

    An observation is the normalised features followed by the action mask. An action is raw, which
    means that it is neither scaled nor clipped.
    """
    codec = policy.actions
    observations = unbounded(policy.observations.size + codec.mask_size)
    if codec.continuous:
        return observations, unbounded(codec.continuous)
    if len(codec.choices) > 1:
        return observations, spaces.MultiDiscrete(list(codec.choices))
    return observations, spaces.Discrete(codec.choices[0])


def find_waiting_agents(observation: Observation) -> Tensor:
    """Return (A, B) booleans, true for the agents that are alive but do not act next."""
    if observation.acting is None:
        return torch.zeros(observation.features.shape[1:], dtype=torch.bool)
    return (
        ~observation.acting
        if observation.alive is None
        else observation.alive & ~observation.acting
    )


class TrainingContext:
    """Holds what the training worlds of a run share: normalisers, rewards and the step count."""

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
        """The (O, n) features that each policy has seen since the normalisers were last updated."""
        self._has_warned = False
        self.opened: list[TrainingWorld] = []
        self.update_normalisers()

    def open_world(self, num_worlds: int, device: torch.device, render: bool) -> BatchedEnv:
        """Open one more world for RLlib. It is always a single world on the CPU."""
        seed = derive(self.plan.config.seed, "rllib", self.env_steps, len(self.opened))
        self.opened.append(TrainingWorld(self, self.worlds.source.make(1, CPU, False), seed))
        return self.opened[-1]

    def warn_of_late_reward(self) -> None:
        """Say, the first time, that a reward has come too late for RLlib."""
        if not self._has_warned:
            self._has_warned = True
            logging.getLogger(__name__).warning(
                "Warning: an agent is paid after it has left. RLlib cannot learn from such a "
                "reward, though it is scored. ippo credits it to the agent's last action."
            )

    def update_normalisers(self) -> None:
        """Update each policy's observation normaliser with what it has seen since last time."""
        for name, columns in self.observed.items():
            if columns:
                features = torch.cat(columns, 1)[None]
                counted = torch.ones_like(features[:, :1])
                self.policies[name].observe(self.genomes[name], features, counted)
                columns.clear()
        self.scalings = {n: p.input_scaling(self.genomes[n]) for n, p in self.policies.items()}


class TrainingWorld(Wrapper):
    """One world that shows only the learning agents, with `flat_spaces` and a pooled reward.

    It plays the opponents itself. Its episodes derive from `seed`, and not from RLlib's seeds.
    """

    def __init__(self, context: TrainingContext, inner: BatchedEnv, seed: int) -> None:
        super().__init__(inner)
        plan, self.spec, self._context = context.plan, context.spec, context
        self._seed, self._episodes, self._seats = seed, 0, list(plan.seats)
        others = resolve_opponents(plan.opponents, plan.external_teams)
        self._players = RolloutSpec(plan.seats, others, 1, seed)
        self._opponents = self._players.make_opponents(context.worlds, 1)
        self._noise = torch.Generator().manual_seed(seed)
        self._everyone = torch.ones(len(inner.spec.agents), 1, dtype=torch.bool)
        self.returns: list[Tensor] = []
        """The agents' own (A,) returns, before pooling, for each episode that has ended."""

    def reset(self, seeds: Tensor, where: Tensor | None = None) -> Observation:
        self._episodes += 1
        with _as_env_error("reset"):
            self._seen = self.inner.reset(torch.tensor([derive(self._seed, self._episodes)]))
        self._ended, self._return = ~self._everyone, torch.zeros(len(self._everyone))
        if any(map(varies, self._players.opponents.values())):
            drawn = replace(self._players, seed=derive(self._seed, self._episodes))
            self._opponents = drawn.make_opponents(self._context.worlds, 1)
        for opponent in self._opponents:
            opponent.forget(self._everyone)
        return self._flatten_observation()

    def step(self, actions: Tensor) -> Transition:
        rewards, seats, joint = (
            self._context.rewards,
            self._seats,
            self._build_joint_action(actions),
        )
        with _as_env_error("step"):
            result = self.inner.step(joint)
            utilities = torch.stack([result.utilities[name] for name in rewards.utilities])
        before = self._seen.alive
        self._seen, agent_rewards = result.observation, (utilities * rewards.weights).sum(0)
        self._check_finite(agent_rewards, "reward")
        ended = result.terminated | result.truncated
        if self._seen.alive is not None and not result.done:
            self._refuse(self._ended & self._seen.alive, "came back after it had ended")
            if before is not None and ended[seats].any() and not (before & ~ended)[seats].any():
                # RLlib takes the episode to be over, and gives the newcomer no action.
                self._refuse(self._seen.alive & ~ended, "joined just as all before it ended")
        if self._seen.acting is not None and not result.done:
            self._refuse(
                find_waiting_agents(self._seen) & ~ended & ~self._ended, "waits for its turn"
            )
        if rewards.pool(agent_rewards)[seats].masked_select(self._ended[seats]).any():
            self._context.warn_of_late_reward()
        self._ended, self._return = self._ended | ended, self._return + agent_rewards[:, 0]
        for opponent in self._opponents:
            opponent.forget(ended)
        self._context.env_steps += 1
        if result.done:
            self.returns.append(self._return)
        pooled = {"reward": rewards.pool(agent_rewards)[seats]}
        return Transition(
            self._flatten_observation(),
            pooled,
            result.terminated[seats],
            result.truncated[seats],
            result.done,
        )

    def _build_joint_action(self, raw: Tensor) -> Tensor:
        """Return all agents' actions in the environment's units, given the learners' raw ones."""
        context, observation = self._context, self._seen
        joint = torch.zeros(self.inner.spec.action_size, *self._everyone.shape)
        for position, a in enumerate(self._seats):
            name = context.policy_of[a]
            policy = context.policies[name]
            size = policy.head.size
            joint[:size, a] = policy.head.to_env(raw[None, :size, position])[0]
            if observation.alive is None or observation.alive[a]:
                context.observed[name].append(observation.features[: policy.observations.size, a])
        if self._opponents:
            turn = Turn(
                self.inner,
                observation,
                observation.alive,
                torch.randn(joint.shape, generator=self._noise),
            )
            for opponent in self._opponents:
                chosen = opponent.act(turn).transpose(0, 1).flatten(1)
                joint[: len(chosen), opponent.cells.flatten(), 0] = chosen
        return joint

    def _flatten_observation(self) -> Observation:
        context, observation = self._context, self._seen
        self._check_finite(observation.features, "observation")
        features = torch.ones(self.spec.observation_size, len(self._seats), 1)
        for position, a in enumerate(self._seats):
            name = context.policy_of[a]
            size, flags = (
                context.policies[name].observations.size,
                context.policies[name].head.mask_size,
            )
            features[:size, position] = context.scalings[name](
                observation.features[None, :size, a]
            )[0]
            if observation.mask is not None:
                features[size : size + flags, position] = observation.mask[:flags, a]
        return Observation(
            features, None if observation.alive is None else observation.alive[self._seats]
        )

    def _refuse(self, who: Tensor, what: str) -> None:
        """Raise EnvError if the (A, 1) mask `who` includes a learning agent."""
        for position, _ in who[self._seats].nonzero()[:1].tolist():
            raise EnvError(
                f"'{self.spec.agents[position]}' {what}, and rllib_ppo cannot train such an agent. "
                "Use cleanrl_ppo or ippo."
            )

    def _check_finite(self, values: Tensor, what: str) -> None:
        """Raise EnvError, naming the agent, if any of the (..., A, 1) values is not finite."""
        for *_, a, _ in (~values.isfinite()).nonzero()[:1].tolist():
            raise EnvError(
                f"The {what} of agent '{self.inner.spec.agents[a]}' is not finite. The environment "
                "must return finite numbers."
            )


@contextmanager
def _as_env_error(call: str) -> Iterator[None]:
    try:
        yield
    except AlgatrossError:
        raise
    except Exception as error:
        raise EnvError(f"The environment raised {error!r} in {call}().") from error
