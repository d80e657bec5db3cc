"""Compares one run on three Ray nodes with the same run on one node that has as many CPUs.

    python scripts/benchmarks/nodes.py [--only waiting/mappo] [--repeats N]

Each node has a network namespace and a folder of its own, and a bridge joins them. All of that lies
inside one more namespace, from which nothing else can be reached. If the kernel has `netem`, each
packet takes 1 ms to reach a node. This needs Linux, and `ip` and `tc` from iproute2.
"""

import argparse
import os
import subprocess
import sys

from loopback import BRIDGE, HEAD, RAY_ENV, UNSHARE, Cluster, run_line
from marks import print_table
from scale_out import describe, run_trial

LAYOUTS = {"one": (8,), "three": (3, 3, 2)}


def measure(case: str, repeats: int, delay: bool) -> list[str]:
    """Return a case's row of the table."""
    rates, digests = {name: [] for name in LAYOUTS}, set()
    for _ in range(repeats):
        for name, (head, *others) in LAYOUTS.items():
            with Cluster(others, head_cpus=head, bridged=True, delay=delay) as cluster:
                trial = run_trial(case, cluster.address)
            rates[name].append(trial["rate"])
            digests.add(trial["digest"])
    if len(digests) > 1:
        sys.exit(f"The saved bytes of {case} differ.")
    shares = [three / one for one, three in zip(*rates.values(), strict=True)]
    return [case, *(describe(each, ",.0f") for each in rates.values()), describe(shares, ".0%")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", default=["waiting/mappo", "waiting/moaim"])
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if not given.inside:
        os.execvp(UNSHARE[0], [*UNSHARE, "--net", sys.executable, *sys.argv, "--inside"])
    os.environ |= RAY_ENV
    run_line(f"ip link set lo up && ip link add name {BRIDGE} type bridge")
    run_line(f"ip address add {HEAD}/24 dev {BRIDGE} && ip link set {BRIDGE} up")
    netem = f"tc qdisc add dev {BRIDGE} root netem delay 1ms && tc qdisc del dev {BRIDGE} root"
    delay = not subprocess.run(netem, shell=True, capture_output=True).returncode
    print("Packets are delayed by 1 ms." if delay else "This kernel cannot delay packets.")
    header = ["Case", "One node", "Three nodes", "Three as a share"]
    print_table(header, (measure(case, given.repeats, delay) for case in given.only))


if __name__ == "__main__":
    main()
