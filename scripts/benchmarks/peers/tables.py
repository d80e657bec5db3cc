"""The benchmark's results, and their Markdown."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from statistics import median

from contestants import OURS


@dataclass(frozen=True)
class Rate:
    workload: str
    contestant: str
    seed: int
    steps_per_second: float
    flops_per_step: int
    peak_bytes: int
    core_share: float


@dataclass(frozen=True)
class Start:
    workload: str
    contestant: str
    seed: int
    seconds: float


@dataclass(frozen=True)
class Race:
    contestant: str
    seed: int
    seconds: float | None
    """None if the goal was not reached within the cap."""
    steps: int
    episode_return: float | None
    core_share: float
    curve: list[tuple[float, int, float | None]]
    """Seconds from launch, steps and return."""


@dataclass
class Results:
    about: dict[str, str]
    goal: float
    cap: float
    products: list[dict[str, float]] = field(default_factory=list)
    """FLOP/s by library, for each repeat."""
    rates: list[Rate] = field(default_factory=list)
    starts: list[Start] = field(default_factory=list)
    races: list[Race] = field(default_factory=list)

    def markdown(self) -> str:
        parts = [" ".join(f"{name}: {text}." for name, text in self.about.items())]
        parts += [self._products(), self._rates(), self._starts(), self._races()]
        return "\n\n".join(filter(None, parts))

    def _products(self) -> str:
        names = self.products[0] if self.products else ()
        rows = [[name, f"{max(x[name] for x in self.products) / 1e9:.1f}"] for name in names]
        return _table(["float32 matrix product", "Best GFLOP/s"], rows)

    def _rates(self) -> str:
        limit, rows = max((max(each.values()) for each in self.products), default=None), []
        for (workload, name), own in (groups := _grouped(self.rates)).items():
            rates = [each.steps_per_second for each in own]
            ours = [each.steps_per_second for each in groups.get((workload, OURS), ())]
            share = f"{median(rates) * own[0].flops_per_step / limit:.1%}" if limit else ""
            peak = _spread([each.peak_bytes / 2**20 for each in own], ",.0f")
            ratio = _ratio(ours, rates) if name != OURS else ""
            rows.append([workload, name, _spread(rates, ",.0f"), ratio, share, peak, _had(own)])
        head = ["Workload", "", "World steps a second", "Ours is faster by"]
        return _table([*head, "Share of the product rate", "Peak MiB", "Core had"], rows)

    def _starts(self) -> str:
        rows = []
        for (workload, name), own in (groups := _grouped(self.starts)).items():
            times, ours = ([x.seconds for x in y] for y in (own, groups.get((workload, OURS), ())))
            ratio = _ratio(times, ours) if name != OURS else ""
            rows.append([workload, name, _spread(times, ".1f"), ratio])
        return _table(["Workload", "", "Seconds to the first update", "Ours is faster by"], rows)

    def _races(self) -> str:
        times: dict[str, list[float]] = {}
        for race in self.races:
            times.setdefault(race.contestant, []).append(race.seconds or float("inf"))
        rows = []
        for name, seconds in times.items():
            own = [each for each in self.races if each.contestant == name]
            missed = f"not within {self.cap:g} s"
            ours = times.get(OURS, ()) if name != OURS else ()
            if not ours or median(ours) > self.cap:
                ratio = ""
            elif median(seconds) > self.cap:
                ratio = f"over {_ratio([self.cap], ours)}"
            else:
                ratio = _ratio(seconds, ours)
            returns = [x.episode_return for x in own if x.episode_return is not None]
            reached = [_spread([x.steps / 1e6 for x in own], ".2f"), _spread(returns, ".1f")]
            shown = _spread(seconds, ".1f").replace("inf", missed)
            rows.append([name, str(len(own)), shown, ratio, *reached, _had(own)])
        head = ["", "Seeds", f"Seconds to a return of {self.goal:g}", "Ours is faster by"]
        return _table([*head, "Million steps", "Return", "Core had"], rows)


def _grouped(rows: Iterable[Rate | Start]) -> dict[tuple[str, str], list]:
    groups: dict[tuple[str, str], list] = {}
    for row in sorted(rows, key=lambda row: row.workload):
        groups.setdefault((row.workload, row.contestant), []).append(row)
    return groups


def _spread(values: Sequence[float], style: str) -> str:
    """The median, then the least and the most."""
    if not values:
        return ""
    low, middle, high = (format(pick(values), style) for pick in (min, median, max))
    return middle if low == high else f"{middle} ({low} to {high})"


def _ratio(above: Sequence[float], below: Sequence[float]) -> str:
    return f"{median(above) / median(below):.2f}×" if above and below else ""


def _had(rows: Iterable[Rate | Race]) -> str:
    return f"{min(row.core_share for row in rows):.0%}"


def _table(head: list[str], rows: list[list[str]]) -> str:
    lines = [head, ["---"] * len(head), *rows] if rows else []
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
