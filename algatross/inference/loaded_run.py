"""A saved epoch in its own environment, ready to play."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Self

import torch

from algatross.config import registry
from algatross.config.goals import Reference
from algatross.config.loader import locate_errors, to_config, with_overrides
from algatross.config.schema import Config
from algatross.core.errors import ConfigError, InputError
from algatross.environments.catalogue import needs_trust, open_environment
from algatross.environments.runners import VecEnvCache
from algatross.evaluation import validation
from algatross.evaluation.rollout_spec import RolloutSpec
from algatross.policies.front import Front
from algatross.policies.teams import Teams
from algatross.runs.checkpoints import Checkpoint
from algatross.runs.external_teams import load_external_team, load_external_teams
from algatross.runs.folder import RunFolder
from algatross.runs.fronts import read_front, read_island
from algatross.runs.trust import Trust, allow_networks, list_typed_names, require_trust


class LoadedRun:
    def __init__(
        self,
        config: Config,
        checkpoint: Checkpoint,
        external_teams: Mapping[str, Front],
        render: bool = False,
    ) -> None:
        """For a config that is the user's own. `of` is for a run folder's."""
        self.config, self.checkpoint, self._external_teams = config, checkpoint, external_teams
        source = open_environment(config.env, config.plugins)
        self.worlds, self.spec = VecEnvCache(source, torch.device("cpu"), render), source.spec
        self.trust: Trust = True
        self.vet: Callable[[Front], None] = lambda _: None
        """Refuses a front whose networks are not trusted."""

    @classmethod
    def of(
        cls,
        run: RunFolder,
        epoch: int | None,
        trust: Trust,
        render: bool = False,
        overrides: Sequence[str] = (),
    ) -> Self:
        """`overrides` may change the environment."""
        for each in overrides:
            if not each.strip().startswith(("env.", "env=")):
                raise InputError(f"--set {each}: only `env` can change here, as in env.params.N=4.")
        checkpoint, tree = run.checkpoint(epoch), with_overrides(run.config_tree(), overrides)
        config, trust = (
            to_config(tree),
            trust is True or [*(trust or ()), *list_typed_names(overrides)],
        )
        own = needs_trust(config.env.name) and not registry.is_at_hand("env", config.env.name)
        named = config.env.name if ":" in config.env.name or not config.plugins else None
        require_trust([*config.plugins, *([named] if own and named else [])], run.path, trust)
        with locate_errors(tree):
            registry.load_plugins(config.plugins)
            loaded_run = cls(config, checkpoint, load_external_teams(config, run, trust), render)
        loaded_run.trust, loaded_run.vet = trust, lambda front: allow_networks(run, front, trust)
        return loaded_run

    def mainland(self, name: str | None) -> Front:
        self.vet(front := read_front(self.checkpoint, name))
        return front

    def island(self, name: str) -> Front:
        """Its members, fittest first, each as a team that plays every agent of its type."""
        self.vet(members := read_island(self.checkpoint, name))
        if (kind := members.slots[0].type) not in self.spec.types:
            raise InputError(f"'{name}' plays '{kind}', and this task has none.")
        seats, teams = self.spec.types[kind], members.teams
        copies = teams.source_ids.repeat(len(seats), 1), teams.genomes.repeat(len(seats), 1)
        return replace(
            members, slots=validation.make_slots(self.spec, seats), teams=Teams(teams.ids, *copies)
        )

    def make_rollout_spec(
        self,
        front: Front,
        mainland: str,
        opponents: Mapping[str, Reference | Front],
        episodes: int,
        key: int,
    ) -> tuple[RolloutSpec, Front]:
        """`front` against the mainland's `eval_opponents`, but for those given here.

        An opponent may take the place of one of the team's own. The team that is left is returned.
        """
        spec, external_teams, wanted = self.spec, dict(self._external_teams), {}
        for name, each in opponents.items():
            # A team that is at hand needs a label, which its identity gives it.
            wanted[name] = Reference(run=f"#{id(each)}") if isinstance(each, Front) else each
            if not wanted[name].policy:
                external_teams[wanted[name].label] = (
                    each if isinstance(each, Front) else self.visitors(each)
                )
        try:
            given = validation.references_by_agent(spec, wanted, external_teams, ())
        except ConfigError as error:
            raise InputError(f"opponent {error.key[0]}: {error}") from None
        unit = mainland if self._has_mainlands else None
        references = validation.eval_references(spec, self.config, unit, external_teams)
        seats = validation.find_seats(spec, front, ())
        kept = [slot for slot, a in enumerate(seats) if a not in given]
        if len(kept) < len(seats) and kept:
            front = replace(
                front, slots=[front.slots[s] for s in kept], teams=front.teams.members(kept)
            )
            seats = tuple(seats[slot] for slot in kept)
        others = {a: each for a, each in (references | given).items() if a not in seats}
        return RolloutSpec(
            seats,
            validation.resolve_fixed_opponents(others, external_teams),
            episodes,
            key,
        ), front

    def visitors(self, reference: Reference) -> Front:
        if reference.earlier is not None:
            raise InputError("`earlier` is for training. Use {run: path, epoch: number}.")
        if reference.run is not None:
            return load_external_team(reference, self.config.log_dir, self.trust)
        return (
            self.island(reference.island) if reference.island else self.mainland(reference.mainland)
        )

    @cached_property
    def _has_mainlands(self) -> bool:
        """Whether the run read `mainlands`. A single team's front has no reference point."""
        first = self.checkpoint.units["mainlands"][0]
        return "reference_point" in self.checkpoint.record("mainlands", first).state

    def close(self) -> None:
        self.worlds.close()
