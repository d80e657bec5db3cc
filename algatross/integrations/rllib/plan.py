"""RLlib's own PPO as a baseline: what it supports, and its plan. Only training imports RLlib."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from functools import partial
from importlib import metadata

import torch

from algatross.algorithms.base import AlgorithmSpec
from algatross.algorithms.learners.base import action_kind
from algatross.algorithms.learners.policy_mapping import suggest_algorithms
from algatross.algorithms.server_group import SingleUnitTrainer
from algatross.algorithms.single_team.plan import SETTINGS, SingleTeamPlan, plan_single_team
from algatross.algorithms.single_team.spec import SINGLE_TEAM
from algatross.config.evolution import Algorithm
from algatross.config.learning import ROLLOUTS, SCHEDULE
from algatross.config.schema import Config
from algatross.core.errors import FIXED_ON_RESUME, ConfigError
from algatross.core.protocol import EnvSource
from algatross.core.snapshot import Snapshot
from algatross.distributed.worker_context import WorkerContext
from algatross.environments.runners import VecEnvCache
from algatross.environments.sources import EnvSources
from algatross.integrations.rllib.worlds import find_waiting_agents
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


def _check_resume(plan: SingleTeamPlan, before: Config, snapshot: Snapshot) -> None:
    trained = {name: record.state["agents"] for name, record in snapshot.islands.items()}
    if trained != {policy.name: list(policy.agents) for policy in plan.policies}:
        blocks = ("opponents", "policy")
        changed = [key for key in blocks if getattr(plan.config, key) != getattr(before, key)]
        raise ConfigError(
            f"the run trains the policies {', '.join(trained)}, each for its own agents. "
            f"{FIXED_ON_RESUME}",
            (*changed, "env")[:1],
        )
    for policy in plan.policies:
        saved = PolicySource.from_json(snapshot.islands[policy.name].state["home"])
        saved.check_same(policy.policy_source, (), ())


def _make_unit(plan: SingleTeamPlan, _name: str, envs: VecEnvCache) -> object:
    """Import RLlib in the process that trains, and in no other."""
    from algatross.integrations.rllib.trainer import RLlibTrainer

    return RLlibTrainer(plan, envs)


def plan_rllib_ppo(
    config: Config,
    sources: EnvSources,
    external_teams: Mapping[str, Front],
    worker_context: WorkerContext,
) -> SingleTeamPlan:
    """Return a single team's plan with one assignment, which RLlib will carry out."""
    _refuse_settings(config)
    spec = sources.open().spec
    plan = plan_single_team(_as_cleanrl(config), spec, external_teams, worker_context)
    for a in plan.seats:
        if (kind := action_kind(spec.action_codecs[a])) not in ACTIONS:
            raise ConfigError(
                f"rllib_ppo needs {' or '.join(ACTIONS)} actions, but those of "
                f"'{spec.agents[a]}' are {kind}. {suggest_algorithms(spec, plan.seats)}",
                ("algorithm",),
            )
    if _takes_turns(sources.open()):
        raise ConfigError(
            "rllib_ppo needs agents that act together, but these take turns. "
            + suggest_algorithms(spec, plan.seats),
            ("algorithm",),
        )
    assignments = tuple(replace(each, algorithm=config.algorithm.name) for each in plan.assignments)
    used = frozenset({*SETTINGS, *(f"learner.{key}" for key in _SETTINGS)})
    return replace(plan, config=config, assignments=assignments, used_settings=used, cpu_only=True)


def _refuse_settings(config: Config) -> None:
    if tuple(map(int, (version := metadata.version("ray")).split(".")[:2])) < (2, 55):
        message = f"rllib_ppo needs Ray 2.55 or later, and this is {version}. Use cleanrl_ppo."
        raise ConfigError(message, ("algorithm",))
    if config.device == "cuda":
        raise ConfigError(
            "rllib_ppo runs on the CPU. Use cpu or auto, or cleanrl_ppo.", ("device",)
        )
    if config.learners:
        raise ConfigError(
            "rllib_ppo trains every agent alike. Remove this, or use cleanrl_ppo.", ("learners",)
        )
    for name in (k for k, each in config.opponents.items() if any(x.earlier for x in each.parts)):
        raise ConfigError(
            "rllib_ppo keeps no earlier snapshots. Name a fixed opponent, or use cleanrl_ppo.",
            ("opponents", name),
        )
    if config.learner.kl_target is not None and not config.learner.kl_coef:
        raise ConfigError(
            "RLlib adapts learner.kl_coef by multiplying it, and that is 0. Set it, say to 0.2.",
            ("learner", "kl_target"),
        )


def _takes_turns(source: EnvSource) -> bool:
    """RLlib loses a decision that is still open when a rollout ends, and may then fail."""
    with closing(source.make(1, torch.device("cpu"), False)) as env:
        return bool(find_waiting_agents(env.reset(torch.zeros(1, dtype=torch.int64))).any())


def _as_cleanrl(config: Config) -> Config:
    """The other PPO baseline has the same policies, defaults and limits on networks."""
    return config.model_copy(update={"algorithm": Algorithm(name="cleanrl_ppo")})


RLLIB_PPO = AlgorithmSpec(
    plan_rllib_ppo,
    partial(SingleUnitTrainer, make_unit=_make_unit),
    _check_resume,
    lambda config, sources: SINGLE_TEAM.estimate_memory(_as_cleanrl(config), sources),
)
