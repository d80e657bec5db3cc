"""Which server plays which units. An epoch lasts as long as the busiest one works."""

from collections.abc import Mapping, Sequence

# A unit that moves has its genomes sent again, and timings are noisy, so a move must gain this.
_WORTHWHILE = 0.03


def share_out(costs: Mapping[str, float], servers: int) -> list[list[str]]:
    """Units by server: the dearest first, each to the server that has least so far."""
    hosted: list[list[str]] = [[] for _ in range(min(servers, len(costs)))]
    loads = [0.0] * len(hosted)
    for name in sorted(costs, key=lambda each: -costs[each]):
        idlest = loads.index(min(loads))
        hosted[idlest].append(name)
        loads[idlest] += costs[name]
    return evened(hosted, costs)


def evened(hosted: Sequence[Sequence[str]], costs: Mapping[str, float]) -> list[list[str]]:
    """`hosted`, after the busiest server has given away or swapped units for as long as it pays."""
    shares = [list(names) for names in hosted]
    while True:
        loads = [sum(costs[name] for name in names) for names in shares]
        busiest = loads.index(max(loads))
        best, trade = (1 - _WORTHWHILE) * loads[busiest], None
        for other, names in enumerate(shares):
            for given in shares[busiest]:
                for taken in [None, *names]:
                    moved = costs[given] - (0 if taken is None else costs[taken])
                    if (longer := max(loads[busiest] - moved, loads[other] + moved)) < best:
                        best, trade = longer, (other, given, taken)
        if trade is None:
            return shares
        other, given, taken = trade
        shares[busiest].remove(given)
        shares[other].append(given)
        if taken is not None:
            shares[other].remove(taken)
            shares[busiest].append(taken)
