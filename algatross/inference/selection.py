"""The arguments that say which saved team is wanted, and whether its code may be imported."""

from collections.abc import Mapping
from numbers import Real

from pydantic import ValidationError

from algatross.config import registry
from algatross.config.goals import Selector
from algatross.config.loader import to_config
from algatross.config.messages import explain
from algatross.errors import InputError
from algatross.runs.folder import RunFolder
from algatross.runs.fronts import Front
from algatross.runs.trust import networks_in, require_trust


def selector_of(
    mainland: str | None = None,
    epoch: int | None = None,
    team: object = None,
    where: Mapping[str, Mapping[str, float]] | None = None,
    preference: Mapping[str, float] | None = None,
) -> Selector:
    if isinstance(team, Real) and float(team).is_integer():  # pandas reads a row as floats.
        team = int(float(team))
    given = {"mainland": mainland, "epoch": epoch, "where": where, "preference": preference}
    try:
        return Selector.model_validate(
            {**given, "team": None if team is None else str(team).strip()}
        )
    except ValidationError as failure:
        error = failure.errors()[0]
        cause = "a bound is min or max." if error["type"] == "extra_forbidden" else explain(error)
        raise InputError(f"{'.'.join(map(str, error['loc']))}: {cause}") from None


def is_at_hand(slot: registry.Slot, name: str) -> bool:
    """Whether `name` is built in or already registered, so that it needs no import."""
    try:
        return ":" not in name and registry.find(slot, name, ()) is not None
    except InputError:
        return False


def allow_networks(run: RunFolder, front: Front, trust_code: bool) -> None:
    """Make the networks of a saved front available, or say why they cannot be."""
    needed = networks_in(front)
    policies = [front.homes[home].policy.config for home in set(front.teams.homes.ravel().tolist())]
    names = {each.name for policy in policies for each in (policy.actor, policy.critic)}
    plugins: tuple[str, ...] = ()
    if not all(name in needed or is_at_hand("network", name) for name in names):
        plugins = to_config(run.config_tree()).plugins
    if not trust_code:
        require_trust([*needed, *plugins], run.path)
    registry.load_plugins(plugins)
