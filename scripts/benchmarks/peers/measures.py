"""The figures that a trial gives. Each is None until the trial has gone on for long enough."""

from collections.abc import Sequence
from statistics import fmean

from trials import Point

SETTLING_SECONDS = 2.0


def rate(points: Sequence[Point], seconds: float) -> float | None:
    """World steps a second, over at least `seconds` that follow the first reports."""
    early = [p for p in points if p.seconds <= points[0].seconds + SETTLING_SECONDS]
    if len(early) == len(points) or (span := points[-1].seconds - early[-1].seconds) < seconds:
        return None
    return (points[-1].steps - early[-1].steps) / span


def recent_return(points: Sequence[Point], steps: int) -> float | None:
    """The mean over the last `steps` world steps, or over all if there are fewer."""
    returns = [p.episode_return for p in points if p.steps > points[-1].steps - steps]
    return fmean(returns) if returns and None not in returns else None


def arrival(points: Sequence[Point], block: int, goal: float) -> Point | None:
    """The end of the first whole block of steps whose mean return is at least `goal`."""
    start = 0
    for end, point in enumerate(points, 1):
        if point.steps % block == 0:
            if recent_return(points[start:end], block) >= goal:
                return point
            start = end
    return None
