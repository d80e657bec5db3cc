"""How many IslandServers there are, and what each asks of Ray."""

from dataclasses import dataclass

from algatross.algorithms.genetic.mo_aim.archipelago.balance import share_out
from algatross.algorithms.genetic.mo_aim.plan import ArchipelagoPlan
from algatross.distributed.executor import Executor
from algatross.distributed.resources import Resources, even_share


@dataclass(frozen=True)
class Host:
    units: list[str]
    room: Resources


def hosts_for(plan: ArchipelagoPlan, executor: Executor, gpus: int) -> list[Host]:
    """Those that ask for most come first, while the nodes are still empty."""
    ray, threads = plan.config.ray, plan.config.threads
    places = sum(int(node.cpus // threads) for node in executor.nodes().values())
    if ray.reserves:
        shares = [[name] for name in plan.units]
    else:
        costs = {name: unit.cost for name, unit in plan.units.items()}
        shares = share_out(costs, ray.island_servers or max(places, 1))
    count = len(shares)
    # In whole cores or in a share of one, as Ray allows, so that every server finds a place.
    cpus = threads if count <= places else even_share(max(executor.cpus(), 1), count)
    rooms = [Resources(cpus, even_share(gpus, count))] * count
    if ray.reserves:
        rooms = plan.reserved(list(plan.units), rooms[0], executor)
    hosts = [Host(*pair) for pair in zip(shares, rooms, strict=True)]
    return sorted(hosts, key=lambda host: (-host.room.gpus, -host.room.cpus))
