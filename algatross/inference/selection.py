"""Validates the arguments that say which saved team is wanted."""

import math
from collections.abc import Mapping
from numbers import Real

from pydantic import ValidationError

from algatross.config.goals import Selector
from algatross.config.messages import explain_error
from algatross.core.errors import InputError


def make_selector(
    mainland: str | None = None,
    epoch: int | None = None,
    team: object = None,
    where: Mapping[str, Mapping[str, float]] | None = None,
    preference: Mapping[str, float] | None = None,
) -> Selector:
    """Turn the arguments of `load_team` into a `Selector`, or raise InputError for a bad one.

    A `min` of minus infinity or a `max` of infinity counts as no bound.
    """
    if isinstance(team, Real) and float(team).is_integer():  # pandas reads a row as floats.
        team = int(float(team))
    if isinstance(where, Mapping) and all(isinstance(each, Mapping) for each in where.values()):
        open_ends = (("min", -math.inf), ("max", math.inf))
        where = {
            name: dict(end for end in bounds.items() if end not in open_ends)
            for name, bounds in where.items()
        }
    given = {"mainland": mainland, "epoch": epoch, "where": where, "preference": preference}
    try:
        return Selector.model_validate(
            {**given, "team": None if team is None else str(team).strip()}
        )
    except ValidationError as failure:
        error = failure.errors()[0]
        cause = (
            "a bound is min or max." if error["type"] == "extra_forbidden" else explain_error(error)
        )
        raise InputError(f"{'.'.join(map(str, error['loc']))}: {cause}") from None
