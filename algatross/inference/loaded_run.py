"""Opens a checkpoint together with its environments, so that its teams can play episodes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Self

import torch

from algatross.config import registry
from algatross.config.environment import EnvConfig
from algatross.config.goals import Reference, Selector
from algatross.config.loader import apply_overrides, locate_errors, to_config
from algatross.config.schema import Config
from algatross.config.yaml_io import Node
from algatross.core.errors import ConfigError, InputError, Key
from algatross.environments.catalogue import needs_trust
from algatross.environments.runners import VecEnvCache
from algatross.environments.sources import EnvSources, identify
from algatross.evaluation import validation
from algatross.evaluation.rollout_spec import RolloutSpec
from algatross.policies.front import Front
from algatross.policies.teams import Teams
from algatross.runs.checkpoints import Checkpoint
from algatross.runs.external_teams import load_external_team, load_external_teams
from algatross.runs.folder import RunFolder
from algatross.runs.fronts import read_front, read_island, read_selected
from algatross.runs.trust import (
    Trust,
    allow_networks,
    is_users_code,
    list_typed_names,
    require_trust,
)


class LoadedRun:
    """A checkpoint, its environments, and the teams from other runs that its config names.

    The constructor trusts all code that `config` names, so call it only with the user's own config.
    To open a run folder, use `LoadedRun.of`, which checks trust first. Call `close` when done.
    """

    def __init__(
        self,
        config: Config,
        checkpoint: Checkpoint,
        external_teams: Mapping[str, Front],
        render: bool = False,
    ) -> None:
        """Open the first mainland's task. With `render`, every task can draw frames."""
        self.config, self.checkpoint, self._external_teams = config, checkpoint, external_teams
        self._sources, self._render = EnvSources(config), render
        self._worlds: dict[str, VecEnvCache] = {}
        self.open_worlds(checkpoint.units["mainlands"][0])
        self.trust: Trust = True
        self.check_trust: Callable[[Front], None] = lambda _: None
        """This raises InputError if a front's networks need code that is not trusted."""

    @classmethod
    def from_folder(
        cls,
        run: RunFolder,
        epoch: int | None,
        trust: Trust,
        render: bool = False,
        overrides: Sequence[str] = (),
    ) -> Self:
        """Load an epoch of a run folder, by default the latest.

        `trust` says which of the modules that the folder names may be imported. `overrides` are
        `--set` texts, and may change only keys under `env`.
        """
        for override in overrides:
            if not override.strip().startswith(("env.", "env=")):
                raise InputError(
                    f"--set {override}: only `env` can change here, as in env.params.N=4."
                )
        checkpoint, tree = run.checkpoint(epoch), apply_overrides(run.config_tree(), overrides)
        for kind, name in (saved := to_config(tree)).unit_keys:
            if (
                saved.get_env((kind, name)) is not saved.env
            ):  # The unit's own values must yield too.
                tree = _override_unit(tree, (kind, name), overrides)
        config = to_config(tree)
        trust = trust is True or [*(trust or ()), *list_typed_names(overrides)]
        envs = dict.fromkeys(config.get_env(unit).name for unit in [(), *config.unit_keys])
        custom = [
            env for env in envs if needs_trust(env) and not registry.is_registered("env", env)
        ]
        # A short name may be registered by a plugin, and then only the plugin needs trust.
        named = [env for env in custom if ":" in env or not config.plugins]
        wrappers = [
            x.name for unit in [(), *config.unit_keys] for x in config.get_env(unit).wrappers
        ]
        named += filter(is_users_code, wrappers)
        require_trust([*config.plugins, *named], run.path, trust)
        with locate_errors(tree):
            registry.load_plugins(config.plugins)
            loaded_run = cls(config, checkpoint, load_external_teams(config, run, trust), render)
        loaded_run.trust = trust
        loaded_run.check_trust = lambda front: allow_networks(run, front, trust)
        return loaded_run

    def get_env(self, unit: str) -> EnvConfig:
        """Return the environment of the island or the mainland of this name."""
        return self.config.get_env(self._find_unit(unit))

    def open_worlds(self, unit: str) -> VecEnvCache:
        """Return batches of that environment. It is opened when it is first needed."""
        if (name := identify(self.get_env(unit))) not in self._worlds:
            source = self._sources.open(self._find_unit(unit))
            self._worlds[name] = VecEnvCache(source, torch.device("cpu"), self._render)
        return self._worlds[name]

    def _find_unit(self, name: str) -> Key:
        key = ("islands" if name in self.checkpoint.units["islands"] else "mainlands", name)
        return key if self._has_mainlands and key in self.config.unit_keys else ()

    def load_mainland(self, name: str | None) -> Front:
        """Return a mainland's front. `name` may be None if the run has only one mainland."""
        self.check_trust(front := read_front(self.checkpoint, name))
        return front

    def load_selected(self, selector: Selector) -> Front:
        """Return the one team that a selector picks, or a side's equilibrium."""
        self.check_trust(front := read_selected(self.checkpoint, selector))
        return front

    def load_island(self, name: str) -> Front:
        """Return an island's members, fittest first, as teams that play every agent of its type."""
        self.check_trust(members := read_island(self.checkpoint, name))
        spec = self.open_worlds(name).spec
        if (agent_type := members.slots[0].type) not in spec.types:
            raise InputError(f"'{name}' plays '{agent_type}', and this task has none.")
        seats, teams = spec.types[agent_type], members.teams
        copies = teams.source_ids.repeat(len(seats), 1), teams.genomes.repeat(len(seats), 1)
        return replace(
            members, slots=validation.make_slots(spec, seats), teams=Teams(teams.ids, *copies)
        )

    def make_rollout_spec(
        self,
        front: Front,
        mainland: str,
        opponents: Mapping[str, Reference | Front],
        episodes: int,
        seed: int,
    ) -> tuple[RolloutSpec, Front]:
        """Describe the episodes in which the teams of `front` meet their opponents.

        The opponents are the `eval_opponents` of `mainland`, except where `opponents` names another
        for an agent or an agent type. An opponent may replace some of the team's own agents, so
        this returns both the spec and the front of the members that still play. Play its
        `population`: the spec itself holds a front that is a mixture.
        """
        spec, external_teams, wanted = (
            self.open_worlds(mainland).spec,
            dict(self._external_teams),
            {},
        )
        for name, opponent in opponents.items():
            # A front that is already loaded has no reference, so its id serves as its label.
            wanted[name] = (
                Reference(run=f"#{id(opponent)}") if isinstance(opponent, Front) else opponent
            )
            for part in (part for part in wanted[name].parts if not part.policy):
                if isinstance(opponent, Front):
                    external_teams[part.label] = opponent
                elif part.label not in external_teams:
                    external_teams[part.label] = self.load_opponent(part)
        try:
            given = validation.map_references_to_agents(spec, wanted, external_teams, ())
        except ConfigError as error:
            raise InputError(f"opponent {error.key[0]}: {error}") from None
        unit = mainland if self._has_mainlands else None
        references = validation.resolve_eval_references(spec, self.config, unit, external_teams)
        seats = validation.find_seats(spec, front, ())
        kept = [slot for slot, a in enumerate(seats) if a not in given]
        if len(kept) < len(seats) and kept:
            front, seats = front.keep_slots(kept), tuple(seats[slot] for slot in kept)
        others = {a: opponent for a, opponent in (references | given).items() if a not in seats}
        fixed = validation.resolve_opponents(others, external_teams)
        if front.chances is not None:
            fixed |= dict.fromkeys(seats, front.to_opponent(mainland))
        return RolloutSpec(seats, fixed, episodes, seed), front

    def load_opponent(self, reference: Reference) -> Front:
        """Load the teams that `reference` names, from another run or from a unit of this one."""
        if reference.earlier is not None:
            raise InputError("`earlier` is for training. Use {run: path, epoch: number}.")
        if reference.run is not None:
            return load_external_team(reference, self.config.log_dir, self.trust)
        if reference.wants_equilibrium:
            return self.load_selected(reference)
        return (
            self.load_island(reference.island)
            if reference.island
            else self.load_mainland(reference.mainland)
        )

    @cached_property
    def _has_mainlands(self) -> bool:
        """Whether the run read `mainlands`. A single team's front has no reference point."""
        first = self.checkpoint.units["mainlands"][0]
        return "reference_point" in self.checkpoint.record("mainlands", first).state

    def close(self) -> None:
        """Close the environments."""
        for worlds in self._worlds.values():
            worlds.close()


def _override_unit(tree: Node, unit: Key, overrides: Sequence[str]) -> Node:
    """Apply `--set` texts for the top-level `env` to the `env` of one unit."""
    kind, name = map(str, unit)
    units = tree.value[kind]
    changed = apply_overrides(units.value[name], overrides)
    return replace(
        tree, value=tree.value | {kind: replace(units, value=units.value | {name: changed})}
    )
