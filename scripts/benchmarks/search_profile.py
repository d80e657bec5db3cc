"""Shows how MO-AIM spent its steps in a study, and where the teams of its fronts came from.

python scripts/benchmarks/search_profile.py experiments/ablations
"""

import argparse
import csv
from collections import Counter, defaultdict
from pathlib import Path

from marks import print_table

from algatross.runs.folder import RunFolder

STAGES = ("refinement", "proposals", "selection")
ORIGINS = ("refined", "imitations", "blends", "migrants", "children")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", type=Path)
    study = parser.parse_args().study
    totals: dict[str, Counter[str]] = defaultdict(Counter)
    with (study / "runs.csv").open(newline="", encoding="utf-8-sig") as file:
        runs = [
            x
            for x in csv.DictReader(file)
            if (x["algorithm"], x["setting"]) == ("moaim", "default")
        ]
    for run in runs:
        lines = RunFolder(Path(run["run"])).metrics()[: int(run["epoch"]) + 1]
        for line in lines:
            for name, value in line.items():
                totals[run["task"]][name.partition("/")[2]] += value
    rows = []
    for task, total in totals.items():
        steps = [total[f"steps/{stage}"] for stage in STAGES]
        kept = [total[f"kept/{origin}"] for origin in ORIGINS]
        shares = [x / total["steps"] for x in (total["steps"] - sum(steps), *steps)]
        rows.append([task, *(f"{x:.0%}" for x in (*shares, *(x / sum(kept) for x in kept)))])
    print_table(["Task", "Steps: islands", *STAGES, "Kept: refined", *ORIGINS[1:]], rows)


if __name__ == "__main__":
    main()
