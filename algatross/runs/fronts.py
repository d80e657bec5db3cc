"""Reads a saved front, and selects teams from it."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from algatross.config.goals import Selector
from algatross.core.errors import InputError, describe_unknown
from algatross.policies.front import Front, PolicySource, Slot
from algatross.policies.teams import Teams
from algatross.runs.checkpoints import Checkpoint

Mask = NDArray[np.bool_]
LEAGUE = "coevolution"
HALL = f"{LEAGUE}.hall"
"""The names under which a mainland's record holds its league, and its hall of fame."""


def resolve_mainland(checkpoint: Checkpoint, wanted: str | None) -> str:
    """Return `wanted` if the run has that mainland. If it is None, return the only mainland."""
    names = checkpoint.units["mainlands"]
    if wanted is None and len(names) > 1:
        raise InputError(f"The run has several mainlands. Name one of: {', '.join(names)}.")
    if wanted is not None and wanted not in names:
        raise InputError(describe_unknown("mainland", wanted, names))
    return wanted or names[0]


def read_front(checkpoint: Checkpoint, mainland: str | None) -> Front:
    """Read a mainland's front. `mainland` may be None if the run has only one."""
    return Front.from_record(checkpoint.record("mainlands", resolve_mainland(checkpoint, mainland)))


def list_rivals(checkpoint: Checkpoint, mainland: str) -> list[str]:
    """Return the mainlands with which one shares a payoff table. In self-play that is itself."""
    return checkpoint.record("mainlands", mainland).state.get(LEAGUE, {}).get("rivals", [])


def read_equilibrium(checkpoint: Checkpoint, mainland: str | None) -> Front:
    """Read the teams of a side's mixture, with their `chances`.

    Their scores are those of the payoff table, against the other side's mixture.
    """
    record = checkpoint.record("mainlands", name := resolve_mainland(checkpoint, mainland))
    if not record.state.get(LEAGUE, {}).get("rivals"):
        raise InputError(
            f"'{name}' has no equilibrium. That needs two mainlands that play against each other, "
            "or self-play, and a `coevolution.method` other than latest. Choose a team instead."
        )
    front, chances = Front.from_record(record), record.arrays[f"{HALL}.equilibrium"]
    teams, scores = Teams.from_arrays(record.arrays, HALL), record.arrays[f"{HALL}.scores"]
    hall = Front(front.slots, front.sources, front.objectives, teams, scores)
    return replace(hall, chances=chances).only(chances > 0)


def read_selected(checkpoint: Checkpoint, selector: Selector) -> Front:
    """Read the one team that a selector picks, or the mixture if it asks for the equilibrium."""
    if not selector.wants_equilibrium:
        return select_team(read_front(checkpoint, selector.mainland), selector)
    if selector.where is not None or selector.preference is not None:
        raise InputError(
            "The equilibrium is one mixture, so bounds and preferences cannot choose from it. "
            "Leave them out. To train for another payoff, set the mainland's `preference`."
        )
    return read_equilibrium(checkpoint, selector.mainland)


def read_island(checkpoint: Checkpoint, name: str) -> Front:
    """Read an island's members, fittest first, as a front of one-agent teams without scores."""
    if name not in checkpoint.units["islands"]:
        raise InputError(describe_unknown("island", name, checkpoint.units["islands"]))
    record = checkpoint.record("islands", name)
    genomes = record.arrays["members.genomes"]
    ids = record.arrays.get("members.ids", np.arange(len(genomes)))
    teams = Teams(ids, np.zeros((len(ids), 1), np.int64), genomes[:, None])
    slot, source = (
        Slot(name, record.state["type"]),
        PolicySource.from_json(record.state["home"]),
    )
    return Front([slot], [source], {}, teams, np.zeros((len(ids), 0)))


def select_fronts(checkpoint: Checkpoint, selector: Selector) -> dict[str, Front]:
    """Return the teams that the selector allows, by mainland.

    A selector that gives at most an epoch allows every team of every mainland. Any other applies to
    one mainland, and with a preference it picks a single team. The equilibrium is that of every
    side, unless a mainland is named.
    """
    if selector.wants_equilibrium:
        names = [x for x in checkpoint.units["mainlands"] if list_rivals(checkpoint, x)]
        if selector.mainland is not None or not names:
            names = [selector.mainland or checkpoint.units["mainlands"][0]]
        by_name = {name: selector.model_copy(update={"mainland": name}) for name in names}
        return {name: read_selected(checkpoint, own) for name, own in by_name.items()}
    narrowed = (selector.mainland, selector.team, selector.where, selector.preference)
    names = checkpoint.units["mainlands"]
    if any(each is not None for each in narrowed):
        names = [resolve_mainland(checkpoint, selector.mainland)]
    fronts = {name: read_front(checkpoint, name) for name in names}
    return {
        name: select_team(front, selector)
        if selector.preference
        else front.only(filter_teams(front, selector))
        for name, front in fronts.items()
    }


def filter_teams(front: Front, selector: Selector, among: Mask | None = None) -> Mask:
    """Return a mask of the teams that pass the selector's `team` and `where`.

    Only the teams in the mask `among` are considered. If none passes, this raises InputError.
    """
    if selector.wants_equilibrium:
        raise InputError(
            "The equilibrium is a mixture, and this needs a single team. Choose one from the front."
        )
    for given, names in ((selector.where, front.columns), (selector.preference, front.objectives)):
        for name in given or ():
            if name not in names:
                raise InputError(describe_unknown("objective", name, names))
    ids = front.teams.ids.astype(str)
    among = np.ones(len(ids), bool) if among is None else among
    kept = among & [selector.team in (None, each) for each in ids]
    if not kept.any():
        listed = ", ".join(ids[among])
        raise InputError(f"This front has no team {selector.team}. Its teams: {listed}.")
    for name, bounds in (selector.where or {}).items():
        column = front.columns[name]
        before = column[kept]
        kept &= column >= (-np.inf if bounds.min is None else bounds.min)
        kept &= column <= (np.inf if bounds.max is None else bounds.max)
        if not kept.any():
            raise InputError(
                f"No team is within the bounds on '{name}': it runs from {before.min():.6g} to "
                f"{before.max():.6g}. Widen them."
            )
    return kept


def check_feasible(front: Front, selector: Selector) -> None:
    """Raise InputError if no team keeps within the constraints, unless the selector names one."""
    if selector.team is None and (missed := front.describe_infeasibility()):
        raise InputError(
            f"No team of this front is feasible. {missed} Train for longer, loosen the constraint, "
            "or name that team to use it anyway."
        )


def select_team(front: Front, selector: Selector, among: Mask | None = None) -> Front:
    """Pick the allowed team that is nearest the front's best corner, as a front of one row.

    Each objective is scaled to [0, 1] over the whole front, and the distance is Chebyshev's with
    the weights of the preference. Ties go to the least weighted sum, then to the least plain sum.
    """
    rows = np.flatnonzero(filter_teams(front, selector, among))
    preference = (
        dict.fromkeys(front.objectives, 1.0) if selector.preference is None else selector.preference
    )
    weights = np.array([preference.get(name, 0.0) for name in front.objectives])
    if not weights.any():
        raise InputError("A preference needs a weight above 0 for at least one objective.")
    maximised = front.scores * front.signs
    span = np.ptp(maximised, axis=0)
    distance = ((maximised.max(0) - maximised) / np.where(span > 0, span, 1))[rows]
    weighted = distance * weights
    order = np.lexsort((distance.sum(1), weighted.sum(1), weighted.max(1)))
    return front.only(rows[order[:1]])
