"""Measures what it costs to use a run: its report, its plots and `team.act`.

    python scripts/benchmarks/using.py [report] [plots] [act] [--run FOLDER]

This trains the quick example first, unless --run names a run of it. `report` needs Chromium.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
from marks import print_table
from scipy import stats

import algatross

QUICK = Path(__file__).parents[2] / "config/simple_tag/test_algatross.yml"
COMMAND = [sys.executable, "-m", "algatross"]
Rows = list[list[str]]


def run_command(*arguments: object) -> Path:
    """Run an `algatross` command, and return the path that it prints."""
    line = [*COMMAND, *map(str, arguments)]
    return Path(subprocess.run(line, check=True, capture_output=True, text=True).stdout.strip())


def format_spread(values: list[float], digits: int = 1) -> str:
    """Format the median of `values`, followed by their range."""
    return "{:.{n}f} ({:.{n}f} to {:.{n}f})".format(
        median(values), min(values), max(values), n=digits
    )


def report(run: Path, folder: Path) -> Rows:
    """Time writing and opening the report, for the quick example and for 50 epochs of it."""
    longer = shutil.copytree(run, folder / "longer")
    run_command("resume", longer, "--set=epochs=50")
    rows = []
    for name, each in {"The quick example": run, "With 50 epochs": longer}.items():
        began = time.perf_counter()
        page = run_command("report", each, "--out", folder / "report.html")
        seconds, size = time.perf_counter() - began, page.stat().st_size / 1e6
        rows.append([f"{name}: its report", f"{seconds:.1f} s, {size:.1f} MB"])
        rows.append(
            [f"{name}: opening that", f"{format_spread([time_opening(page) for _ in range(3)])} s"]
        )
    return rows


def time_opening(page: Path) -> float:
    """Time a new headless Chromium from opening the page until its front takes clicks."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        flags = ["--host-resolver-rules=MAP * ~NOTFOUND"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        tab, began = browser.new_page(offline=True), time.perf_counter()
        tab.goto(page.as_uri())
        tab.wait_for_selector("body[data-ready]")
        return time.perf_counter() - began


def plots(_run: Path, folder: Path) -> Rows:
    """Measure how much longer an epoch takes while plots are drawn.

    Training takes one core, so the other is free. Plots are drawn during every second epoch, which
    is compared with its two neighbours, because the machine's speed drifts too much between whole
    runs.
    """
    rows = []
    for name, setting in {"inline": "ray.address=inline", "on Ray": "ray.island_servers=1"}.items():
        settings = [setting, "epochs=52", "plot_interval_epochs=2", f"log_dir={folder}"]
        run = run_command("train", QUICK, *(f"--set={each}" for each in settings))
        lines = (run / "metrics.jsonl").read_text().splitlines()
        seconds = np.diff([json.loads(line)["seconds"] for line in lines])
        slowed = 100 * (2 * seconds[2::2] / (seconds[1:-1:2] + seconds[3::2]) - 1)
        margin = stats.sem(slowed) * stats.t.ppf(0.975, len(slowed) - 1)
        result = f"{slowed.mean():.1f}% ± {margin:.1f}% longer"
        rows.append([f"An epoch during which plots are drawn, {name}", result])
    return rows


def draw_observations(team: algatross.Team, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Draw a random observation for each of the predators."""
    return {agent: rng.normal(size=20).astype(np.float32) for agent in team.agents}


def act(run: Path, _folder: Path) -> Rows:
    """Time one call of `team.act`."""
    team, rng, batches = algatross.load_team(run, "predators"), np.random.default_rng(0), []
    steps = [draw_observations(team, rng) for _ in range(2000)]
    for _ in range(9):
        began = time.perf_counter()
        for observations in steps:
            team.act(observations)
        batches.append(1e6 * (time.perf_counter() - began) / len(steps))
    return [[f"`team.act` for {len(team.agents)} agents", f"{format_spread(batches, 0)} µs"]]


def main() -> None:
    """Run the parts that the command line names, and print a table."""
    parts = {part.__name__: part for part in (report, plots, act)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), metavar="|".join(parts))
    parser.add_argument("--run", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        run = arguments.run or run_command("train", QUICK, f"--set=log_dir={folder}")
        rows = (row for name in arguments.parts for row in parts[name](run, Path(folder)))
        print_table(["What", "Measured"], rows)


if __name__ == "__main__":
    main()
