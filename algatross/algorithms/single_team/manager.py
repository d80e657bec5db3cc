"""The policy manager: who plays each agent, and which learner trains it."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Literal

import torch
from torch import Tensor

from algatross.algorithms.devices import check_precisions, choose_device
from algatross.algorithms.learners.base import LearnerMetrics, takes_bytes
from algatross.algorithms.learners.on_policy.experience import take_experience
from algatross.algorithms.learners.policy_mapping import make_learner
from algatross.algorithms.learners.rewards import Rewards
from algatross.algorithms.single_team.plan import SingleTeamPlan, plan_single_team
from algatross.config import registry
from algatross.config.loader import (
    ConfigSource,
    apply_overrides,
    locate_errors,
    read_tree,
    to_config,
)
from algatross.core.controller import Controller, gather_cells
from algatross.core.errors import ConfigError, InputError
from algatross.core.rollout import Rollout
from algatross.core.seeding import derive
from algatross.distributed.worker_context import WorkerContext
from algatross.environments.runners import RolloutCollector, VecEnvCache
from algatross.environments.sources import EnvSources
from algatross.evaluation import validation
from algatross.evaluation.rollout_spec import RolloutSpec
from algatross.inference.team import Team
from algatross.policies.controllers import NetworkController
from algatross.policies.mixture import Opponent
from algatross.runs.external_teams import load_external_teams
from algatross.runs.warm_start import load_pretrained


class PolicyManager:
    """Maps agents to policies, and sends each agent's rows to its own for acting and learning.

    `from_config` makes one. Then `collect` and `learn` alternate, as they do in `algatross.train`.

    Example:
        manager = algatross.PolicyManager.from_config({"algorithm": "ippo", "env": "simple_tag"})
        for _ in range(20):
            metrics = manager.learn(manager.collect())
        team = manager.team()
    """

    policies: dict[str, tuple[str, ...]]
    """The agents of each policy that learns."""
    env_steps: int
    """The world steps that it has learnt from."""
    # The trainer also uses `learners`, `opponents` and the halves of `learn`. None is public.

    def __init__(self, plan: SingleTeamPlan, worlds: VecEnvCache, packs: bool = False) -> None:
        self._packs = packs
        self._plan, self._envs, spec = plan, worlds, worlds.spec
        self.learners = [make_learner(each, spec, worlds.device) for each in plan.assignments]
        self._rewards = [
            Rewards(plan.config.reward, each.team_reward, each.teams, worlds.device)
            for each in plan.assignments
        ]
        self.opponents: dict[int, Opponent] = {
            **validation.resolve_opponents(plan.opponents, plan.external_teams)
        }
        self.opponents |= dict.fromkeys(plan.earlier, "random")
        self.policies = {
            p.name: tuple(str(spec.agents[a]) for a in p.agents) for p in plan.policies
        }
        self.env_steps = 0
        self._collector: RolloutCollector | None = None
        self._unlearnt: Rollout | None = None

    @classmethod
    def from_config(cls, config: ConfigSource, overrides: Iterable[str] = ()) -> "PolicyManager":
        """Make a manager in this process. It writes no run folder.

        Args:
            config: The path of a single-team learner's YAML file, or a dict like one.
            overrides: Settings such as `learner.lr=3e-4`, as for `--set`.
        """
        tree = apply_overrides(read_tree(config), overrides)
        checked = to_config(tree)
        with locate_errors(tree):
            registry.load_plugins(checked.plugins)
            sources = EnvSources(checked)
            source, external_teams = (
                sources.open(),
                load_external_teams(checked, None, False) | load_pretrained(checked, None, "team"),
            )
            plan = plan_single_team(
                checked, source.spec, external_teams, WorkerContext((), (), checked.threads)
            )
            if plan.earlier:
                raise ConfigError(
                    "here, use replace_policy with snapshots of your own.", ("opponents",)
                )
            choice = choose_device(sources, is_local=True, has_mainlands=False, is_new=False)
            check_precisions(plan, device := "cuda" if choice.may_use_gpu else "cpu")
        for note in choice.notes:
            warnings.warn(note, stacklevel=2)
        return cls(plan, VecEnvCache(source, torch.device(device)))

    def reset(self, seed: int) -> None:
        """Start fresh worlds. Their episodes and all exploration derive from `seed`."""
        self._seed, self._updates, self._unlearnt = seed, 0, None
        cells = self._make_rollout_spec(self.opponents).assign_cells(self._envs, 1)
        self._exploring = {n: c for x in self.learners for n, c in x.begin(cells).items()}
        self._fixed = self._make_rollout_spec(self.opponents).make_opponents(self._envs, 1)
        env = self._envs.batch(self._plan.config.learner.num_envs)
        controllers = [*self._exploring.values(), *self._fixed]
        packs = self._packs and all(map(takes_bytes, self.learners))
        self._collector = RolloutCollector(
            env, controllers, seed, self._rewards[0].utilities, packs=packs
        )

    def collect(self, steps: int | None = None, explore: bool = True) -> Rollout:
        """Play on for `steps` steps, by default `learner.rollout_steps`: exploring, or greedily.

        An agent whose turn it is in no world is skipped. Memory carries over from the last call.
        """
        if self._collector is None:
            self.reset(derive(self._plan.config.seed, "manager"))
        assert self._collector is not None
        for controller in self._exploring.values():
            controller.stochastic, controller.decisions = explore, []
            if controller.late_rewards and (self._unlearnt or not explore):
                controller.late_rewards.forget()
        rollout = self._collector.collect(steps or self._plan.config.learner.rollout_steps)
        self._unlearnt = rollout if explore else None
        return rollout

    def rewards(self, rollout: Rollout) -> Tensor:
        """Return each agent's own (steps, agents, worlds) reward, under the config's `reward`."""
        return self._rewards[0].own(rollout)

    def learn(self, rollout: Rollout) -> dict[str, float]:
        """Train on the rollout that was just collected. Return metrics by `<agent>/<metric>`.

        A policy that has been replaced, or whose agents never had a turn, stays as it is.
        """
        return self._name_metrics(self._learn(rollout))

    def _learn(self, rollout: Rollout) -> LearnerMetrics:
        if rollout is not self._unlearnt:
            raise InputError("learn takes the latest rollout of collect(explore=True), once.")
        own, seed, self._unlearnt = self.rewards(rollout), derive(self._seed, self._updates), None
        frozen = {p.name for p in self._plan.policies if p.agents[0] in self.opponents}
        pooled = [rewards.pool(own) for rewards in self._rewards]
        for learner, rewards in zip(self.learners, pooled, strict=True):
            for name in self._exploring.keys() & learner.genomes.keys():
                controller = self._exploring[name]
                if name in frozen and controller.late_rewards:
                    controller.late_rewards.forget()
                if not _has_samples(controller, rollout, rewards):
                    frozen.add(name)
        metrics: LearnerMetrics = {}
        for learner, rewards in zip(self.learners, pooled, strict=True):
            metrics |= learner.learn(rollout, rewards, self.env_steps, seed, frozen)
        self._updates += 1
        self.env_steps += rollout.done.numel()
        return metrics

    def _name_metrics(self, learnt: LearnerMetrics) -> dict[str, float]:
        metrics: dict[str, float] = {}
        for name, measured in learnt.items():
            values = dict(zip(measured, torch.cat(list(measured.values())).tolist(), strict=True))
            metrics |= {f"{a}/{k}": x for a in self.policies[name] for k, x in values.items()}
        return metrics

    def replace_policy(
        self, name: str, policy: Literal["random", "scripted"] | Team | None
    ) -> None:
        """From the next step on, have an agent or a type played by `policy`, which does not learn.

        `None` hands them back to their own policy. Agents that share one are replaced together.
        """
        spec = self._envs.spec
        named = validation.find_agents(spec, name, ())
        agents = {
            *named,
            *(a for p in self._plan.policies if set(p.agents) & set(named) for a in p.agents),
        }
        if agents != set(named):
            shared = ", ".join(str(spec.agents[a]) for a in sorted(agents))
            raise InputError(
                f"{shared} share a policy. Name them all, or set policy.share to none."
            )
        if policy is None and not agents <= set(self._plan.seats):
            raise InputError(f"'{name}' has no policy of its own to go back to.")
        if isinstance(policy, Team):
            for a in agents:
                validation.check_external_team(spec, a, policy._front, ())
        elif policy not in (None, "random", *(["scripted"] if spec.scripted else [])):
            raise InputError(
                f"{policy!r} cannot play here. Use random, a Team, or scripted if the task has it."
            )
        opponent = policy._front.to_opponent(name) if isinstance(policy, Team) else policy
        self._set_opponents({} if opponent is None else dict.fromkeys(agents, opponent), agents)

    def team(self) -> Team:
        """Return the learning agents as they are now, as a frozen team."""
        genomes = [g[0].cpu().numpy() for each in self.learners for g in each.genomes.values()]
        return Team(replace(self._plan.make_front(genomes), objectives={}), "team", 0)

    def close(self) -> None:
        """Close the environment."""
        self._envs.close()

    def _set_opponents(self, opponents: Mapping[int, Opponent], agents: Iterable[int]) -> None:
        """Give `agents` to `opponents`, or to their own policies. Others keep their memory."""
        agents = set(agents)
        self.opponents = {
            a: opponent for a, opponent in self.opponents.items() if a not in agents
        } | dict(opponents)
        if self._collector is None:
            return
        # A later controller overrules an earlier one, so a learner's own need not be removed.
        before = self._fixed
        self._fixed = self._make_rollout_spec(self.opponents).make_opponents(self._envs, 1)
        for new in self._fixed:
            _carry_memory(before, new, agents, self._collector.env.num_worlds)
        self._collector.controllers = [*self._exploring.values(), *self._fixed]
        self._unlearnt = None

    def _make_rollout_spec(self, others: Mapping[int, Opponent]) -> RolloutSpec:
        seats = [a for a in self._plan.seats if a not in others]
        return RolloutSpec(seats, others, self._plan.config.learner.num_envs, self._seed)


def _has_samples(controller: NetworkController, rollout: Rollout, rewards: Tensor) -> bool:
    """Return whether a policy has acted, or may now be paid for an earlier action."""
    if gather_cells(rollout.acting, controller.cells).any():
        return True
    late = controller.late_rewards
    if late and late.may_yield_samples(gather_cells(rewards, controller.cells)):
        return True
    if late and late.is_holding:
        take_experience(controller, rollout, rewards)  # What it holds must follow the episodes.
    return False


def _carry_memory(
    before: Iterable[Controller], new: Controller, changed: set[int], worlds: int
) -> None:
    if isinstance(new, NetworkController) and not changed & set(
        (new.cells // worlds).flatten().tolist()
    ):
        for old in before:
            if isinstance(old, NetworkController) and old.cells.equal(new.cells):
                new.state = old.state
