"""Loads the teams and archives that a run begins from. They are copied into its folder."""

import json
from collections.abc import Mapping
from typing import Literal

from algatross.config.schema import Config
from algatross.core.errors import ConfigError, InputError
from algatross.policies.front import Front
from algatross.runs.checkpoints import Kind
from algatross.runs.external_teams import read_external_teams
from algatross.runs.folder import RunFolder
from algatross.runs.fronts import read_front, read_island, select_fronts, select_team

KEY = ("warm_start",)
Scope = Literal["team", "teams", "archives"]
"""The most that an algorithm can begin from: one team, a whole front, or archives as well."""


def load_pretrained(config: Config, run: RunFolder | None, scope: Scope) -> dict[str, Front]:
    """Return what the run begins from, by label: its own copies, or else the originals."""
    wanted = config.warm_start
    if wanted is None:
        return {}
    if wanted.frozen and scope == "team":
        message = f"{config.algorithm} only trains weights, so it would have nothing to do."
        raise ConfigError(f"{message} Remove this, or use moaim or nsga2.", (*KEY, "frozen"))
    if wanted.wants_equilibrium:
        message = "a run cannot begin from a mixture. Name one team, or leave this out."
        raise ConfigError(message, (*KEY, "team"))
    if wanted.use == "archives" and scope != "archives":
        raise ConfigError(f"{config.algorithm} begins from teams. Remove this.", (*KEY, "use"))
    for name in ("mainland", "team", "where", "preference") if wanted.use == "archives" else ():
        if getattr(wanted, name) is not None:
            raise ConfigError("this selects teams, and `use` takes none. Remove one.", (*KEY, name))
    try:
        saved = read_external_teams(run.path) if run else {}
        if copies := {label: x for label, x in saved.items() if KEY[0] in json.loads(label)}:
            return copies
        checkpoint = RunFolder(wanted.run, config.log_dir).checkpoint(wanted.epoch)
        found: dict[tuple[Kind, str], Front] = {}
        if wanted.use != "archives":
            fronts = select_fronts(checkpoint, wanted)
            if scope == "team":
                fronts = {
                    name: select_team(read_front(checkpoint, name), wanted) for name in fronts
                }
            found |= {("mainlands", name): front for name, front in fronts.items()}
        if wanted.use != "teams" and scope == "archives":
            names = checkpoint.units["islands"]
            found |= {("islands", name): read_island(checkpoint, name) for name in names}
    except InputError as error:
        raise ConfigError(str(error), KEY) from error
    return {json.dumps({KEY[0]: list(unit)}): front for unit, front in found.items()}


def pretrained_fronts(external_teams: Mapping[str, Front], kind: Kind) -> dict[str, Front]:
    """Return the warm start's islands or its mainlands, by name and in order of name."""
    units = {label: json.loads(label).get(KEY[0], [None]) for label in sorted(external_teams)}
    return {unit[1]: external_teams[label] for label, unit in units.items() if unit[0] == kind}
