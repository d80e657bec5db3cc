"""Algatross: one YAML file to a Pareto front of trained multi-agent teams.

The names in `__all__` are the public interface. Each is imported when it is first used.
"""

import importlib
from typing import Any

_MOAIM = "algatross.algorithms.genetic.mo_aim"
_PUBLIC = {
    "train": "algatross.experiments.ray_experiment:train",
    "load_team": "algatross.inference.team:load_team",
    "Team": "algatross.inference.team:Team",
    "MixedTeam": "algatross.inference.team:MixedTeam",
    "EntityId": "algatross.core.entities:EntityId",
    "register": "algatross.config.registry:register",
    "register_utility": "algatross.environments.utilities:register_utility",
    "register_objective": "algatross.evaluation.functions:register_objective",
    "UtilityInput": "algatross.environments.utilities:UtilityInput",
    "BatchedEnv": "algatross.core.protocol:BatchedEnv",
    "EnvSpec": "algatross.core.spec:EnvSpec",
    "Observation": "algatross.core.protocol:Observation",
    "Transition": "algatross.core.protocol:Transition",
    "VmasSingleGroupEnv": "algatross.environments.adapters.vmas_wrappers:VmasSingleGroupEnv",
    "VmasMultiGroupEnv": "algatross.environments.adapters.vmas_wrappers:VmasMultiGroupEnv",
    "rllib_env": "algatross.environments.adapters.rllib:rllib_env",
    "pettingzoo_env": "algatross.environments.adapters.parallel_env:pettingzoo_env",
    "register_environments": "algatross.environments.adapters.rllib:register_environments",
    "PolicyManager": "algatross.algorithms.single_team.manager:PolicyManager",
    "Learner": "algatross.algorithms.learners.base:Learner",
    "Network": "algatross.policies.networks:Network",
    "Archive": "ribs.archives:ArchiveBase",
    "Emitter": "ribs.emitters:EmitterBase",
    "Descriptor": f"{_MOAIM}.islands.descriptors:Descriptor",
    "Behaviours": f"{_MOAIM}.islands.descriptors:Behaviours",
    "IslandAlgorithm": f"{_MOAIM}.islands.base:IslandAlgorithm",
    "Island": f"{_MOAIM}.islands.island:Island",
    "MainlandAlgorithm": f"{_MOAIM}.mainlands.base:MainlandAlgorithm",
    "Mainland": f"{_MOAIM}.mainlands.mainland:Mainland",
    "Population": f"{_MOAIM}.mainlands.state:Population",
    "Teams": "algatross.policies.teams:Teams",
    "Problem": f"{_MOAIM}.problem:Problem",
    "Assessment": f"{_MOAIM}.islands.members:Assessment",
    "Selection": "algatross.algorithms.genetic.selection:Selection",
    "Variation": "algatross.algorithms.genetic.variation:Variation",
    "Topology": f"{_MOAIM}.topology:Topology",
    "Links": f"{_MOAIM}.topology:Links",
    "Migration": f"{_MOAIM}.migration:Migration",
    "Route": f"{_MOAIM}.migration:Route",
    "Scalariser": f"{_MOAIM}.mainlands.scalarisers:Scalariser",
    "Logger": "algatross.tracking.hooks:Logger",
    "Callback": "algatross.tracking.hooks:Callback",
    "AlgatrossError": "algatross.core.errors:AlgatrossError",
    "InputError": "algatross.core.errors:InputError",
    "ConfigError": "algatross.core.errors:ConfigError",
    "RunError": "algatross.core.errors:RunError",
}
__all__ = list(_PUBLIC)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version(__name__)
    if name not in _PUBLIC:
        raise AttributeError(f"module 'algatross' has no attribute '{name}'")
    module, _, attribute = _PUBLIC[name].partition(":")
    return getattr(importlib.import_module(module), attribute)


def __dir__() -> list[str]:
    return sorted(_PUBLIC)
