"""RLlib's own PPO as a baseline: what it supports, and its plan. Only training imports RLlib."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, replace

import torch

from algatross.algorithms.base import Trainer
from algatross.algorithms.learners.base import action_kind
from algatross.algorithms.learners.policy_mapping import suggest_algorithms
from algatross.algorithms.single_team.plan import SingleTeamPlan, plan_single_team
from algatross.config.learning import ROLLOUTS, SCHEDULE
from algatross.config.schema import Config
from algatross.core.errors import FIXED_ON_RESUME, ConfigError
from algatross.core.snapshot import EpochReport, Snapshot
from algatross.core.spec import EnvSpec
from algatross.distributed.executor import Executor
from algatross.distributed.worker_context import WorkerContext
from algatross.environments.catalogue import open_environment
from algatross.integrations.rllib.worlds import waiting
from algatross.policies.front import Front, PolicySource

ACTIONS = ("Box", "Discrete", "MultiDiscrete")
_SETTINGS = (
    *ROLLOUTS,
    *SCHEDULE,
    "lr",
    "gamma",
    "gae_lambda",
    "clip",
    "entropy_coef",
    "final_entropy_coef",
    "kl_coef",
    "kl_target",
    "max_grad_norm",
    "sgd_epochs",
    "minibatches",
)


@dataclass(frozen=True)
class RLlibPlan(SingleTeamPlan):
    """A plain learner's plan with one assignment, which RLlib carries out."""

    def start(self, executor: Executor) -> Trainer:
        return self.start_one(_Server, executor)

    def gpus(self, executor: Executor) -> int:
        return 0

    def used_settings(self) -> set[str]:
        used = {"policy", "opponents", "eval_opponents", "front.episodes"}
        return used | {"reward", "team_reward", "teams"} | {f"learner.{key}" for key in _SETTINGS}

    def check_continues(self, before: Config, snapshot: Snapshot) -> None:
        trained = {name: record.state["agents"] for name, record in snapshot.islands.items()}
        if trained != {policy.name: list(policy.agents) for policy in self.policies}:
            blocks = ("opponents", "policy")
            changed = [key for key in blocks if getattr(self.config, key) != getattr(before, key)]
            raise ConfigError(
                f"the run trains the policies {', '.join(trained)}, each for its own agents. "
                f"{FIXED_ON_RESUME}",
                (*changed, "env")[:1],
            )
        for policy in self.policies:
            saved = PolicySource.from_json(snapshot.islands[policy.name].state["home"])
            saved.check_same(policy.policy_source, (), ())


class _Server:
    """Imports RLlib in the process that trains, and in no other."""

    def __init__(self, plan: RLlibPlan, device: str) -> None:
        self._plan = plan
        self._trainer: Trainer | None = None

    def restore(self, snapshot: Snapshot | None) -> None:
        from algatross.integrations.rllib.trainer import RLlibTrainer

        self._trainer = self._trainer or RLlibTrainer(self._plan)
        self._trainer.restore(snapshot)

    def evolve(self) -> EpochReport:
        assert self._trainer is not None
        return self._trainer.evolve()

    def close(self) -> None:
        if self._trainer:
            self._trainer.close()


def plan_rllib_ppo(
    config: Config,
    spec: EnvSpec,
    external_teams: Mapping[str, Front],
    worker_context: WorkerContext,
) -> RLlibPlan:
    _refuse_settings(config)
    # The other PPO baseline has the same policies, defaults and limits on networks.
    like = config.model_copy(update={"algorithm": "cleanrl_ppo"})
    plain = plan_single_team(like, spec, external_teams, worker_context)
    for a in plain.seats:
        if (kind := action_kind(spec.action_codecs[a])) not in ACTIONS:
            raise ConfigError(
                f"rllib_ppo needs {' or '.join(ACTIONS)} actions, but those of "
                f"'{spec.agents[a]}' are {kind}. {suggest_algorithms(spec, plain.seats)}",
                ("algorithm",),
            )
    if _takes_turns(config):
        raise ConfigError(
            "rllib_ppo needs agents that act together, but these take turns. "
            + suggest_algorithms(spec, plain.seats),
            ("algorithm",),
        )
    assignments = tuple(replace(each, algorithm=config.algorithm) for each in plain.assignments)
    return RLlibPlan(**vars(replace(plain, config=config, assignments=assignments)))


def _refuse_settings(config: Config) -> None:
    if config.device == "cuda":
        raise ConfigError(
            "rllib_ppo runs on the CPU. Use cpu or auto, or cleanrl_ppo.", ("device",)
        )
    if config.learners:
        raise ConfigError(
            "rllib_ppo trains every agent alike. Remove this, or use cleanrl_ppo.", ("learners",)
        )
    for name in (name for name, each in config.opponents.items() if each.earlier):
        raise ConfigError(
            "rllib_ppo keeps no earlier snapshots. Name a fixed opponent, or use cleanrl_ppo.",
            ("opponents", name),
        )
    if config.learner.kl_target is not None and not config.learner.kl_coef:
        raise ConfigError(
            "RLlib adapts learner.kl_coef by multiplying it, and that is 0. Set it, say to 0.2.",
            ("learner", "kl_target"),
        )


def _takes_turns(config: Config) -> bool:
    """RLlib loses a decision that is still open when a rollout ends, and may then fail."""
    source = open_environment(config.env, config.plugins)
    with closing(source.make(1, torch.device("cpu"), False)) as env:
        return bool(waiting(env.reset(torch.zeros(1, dtype=torch.int64))).any())
