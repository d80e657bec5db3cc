"""A saved epoch in its own environment, ready to play."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import torch

from algatross.config import registry
from algatross.config.goals import Reference
from algatross.config.loader import located, to_config
from algatross.environments.catalogue import needs_trust, open_environment
from algatross.environments.runners import Worlds
from algatross.errors import ConfigError, InputError, unknown
from algatross.evaluation import rules
from algatross.evaluation.matches import Match
from algatross.policies.teams import Teams
from algatross.runs.folder import RunFolder
from algatross.runs.fronts import Front, Home, read_front
from algatross.runs.guests import fetch_guest, gather_guests
from algatross.runs.trust import Trust, allow_networks, require_trust


class Stage:
    def __init__(
        self, run: RunFolder, epoch: int | None, trust_code: Trust, render: bool = False
    ) -> None:
        self.run, self.checkpoint, self._trust_code = run, run.checkpoint(epoch), trust_code
        tree = run.config_tree()
        self.config = config = to_config(tree)
        own = needs_trust(config.env.name) and not registry.is_at_hand("env", config.env.name)
        named = config.env.name if ":" in config.env.name or not config.plugins else None
        require_trust([*config.plugins, *([named] if own and named else [])], run.path, trust_code)
        with located(tree):
            registry.load_plugins(config.plugins)
            self._guests = gather_guests(config, run, trust_code)
            source = open_environment(config.env, config.plugins)
        self.worlds, self.spec = Worlds(source, torch.device("cpu"), render), source.spec

    def mainland(self, name: str | None) -> Front:
        front = read_front(self.checkpoint, name)
        allow_networks(self.run, front, self._trust_code)
        return front

    def island(self, name: str) -> Front:
        """Its members, fittest first, each as a team that plays every agent of its type."""
        if name not in self.checkpoint.units["islands"]:
            raise InputError(unknown("island", name, self.checkpoint.units["islands"]))
        record = self.checkpoint.record("islands", name)
        genomes, seats = record.arrays["members.genomes"], self.spec.types[record.state["type"]]
        homes = np.zeros((len(genomes), len(seats)), np.int64)
        teams = Teams(np.arange(len(genomes)), homes, genomes[:, None].repeat(len(seats), 1))
        home, scores = Home.from_json(record.state["home"]), np.zeros((len(genomes), 0))
        front = Front(rules.slots_of(self.spec, seats), [home], {}, teams, scores)
        allow_networks(self.run, front, self._trust_code)
        return front

    def match(
        self,
        front: Front,
        mainland: str,
        opponents: Mapping[str, Reference],
        episodes: int,
        key: int,
    ) -> tuple[Match, Front]:
        """`front` against the mainland's `eval_opponents`, but for those given here.

        An opponent may take the place of one of the team's own. The team that is left is returned.
        """
        spec, guests = self.spec, dict(self._guests)
        references = rules.eval_references(spec, self.config, mainland, guests)
        guests |= {
            each.label: self._visitors(each) for each in opponents.values() if not each.policy
        }
        try:
            given = rules.references_by_agent(spec, opponents, guests, ())
        except ConfigError as error:
            raise InputError(f"opponent {error.key[0]}: {error}") from None
        seats = rules.seats_of(spec, front, ())
        kept = [slot for slot, a in enumerate(seats) if a not in given]
        if len(kept) < len(seats) and kept:
            front = replace(
                front, slots=[front.slots[s] for s in kept], teams=front.teams.members(kept)
            )
            seats = tuple(seats[slot] for slot in kept)
        others = {a: each for a, each in (references | given).items() if a not in seats}
        return Match(self.worlds, seats, rules.fixed_sides(others, guests), episodes, key), front

    def close(self) -> None:
        self.worlds.close()

    def _visitors(self, reference: Reference) -> Front:
        if reference.earlier is not None:
            raise InputError("`earlier` is for training. Use {run: path, epoch: number}.")
        if reference.run is not None:
            return fetch_guest(reference, self.config.log_dir, self._trust_code)
        return (
            self.island(reference.island) if reference.island else self.mainland(reference.mainland)
        )
