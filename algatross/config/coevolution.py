"""The settings of sides that train against each other."""

from typing import Annotated, Literal

from pydantic import Field

from algatross.config.base import AnyCase, Count, Fraction, Number, Settings


class CoevolutionConfig(Settings):
    """Says which of the other side's teams a side trains against."""

    method: Annotated[Literal["psro", "pfsp", "latest"], AnyCase] = "psro"
    """`psro` draws opponents from the other side's equilibrium. `pfsp`, which is prioritised
    fictitious self-play, favours those against which the side's newest team does worst. `latest`
    uses the other side's present elites, or in self-play the last snapshots. It keeps no payoff
    table, and so has no equilibrium."""
    hall_size: Annotated[Count, Field(ge=4, le=256)] = 32
    """The most teams in a mainland's hall of fame. Self-play has `self_play.snapshots`."""
    exploration: Fraction = 0.25
    """The least share of the training episodes whose opponent is drawn from the whole hall of fame,
    by how well it tells the side's teams apart. The share grows if the usual opponents do not."""
    payoff_share: Annotated[Number, Field(gt=0, le=0.4)] = 0.2
    """The payoff table takes at most about this share of the run's steps."""
