"""Shows whether a change to the code has changed any result.

    python scripts/digests.py --save before.json     # on the old code
    python scripts/digests.py --check before.json    # on the new code

It trains a short run of every algorithm through the public interface, and hashes each run's
checkpoints and metrics. The last bits of a result depend on the processor and on the versions of
torch and NumPy, so both commands must run on one machine. Run them from the repository's root.
"""

import argparse
import contextlib
import hashlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

import algatross

ROOT = Path(__file__).parents[1]
CASES = Path(__file__).with_suffix(".yml")
FIXTURES = ROOT / "tests/runs/fixtures"


def read_json_lines(path: Path) -> list[dict[str, Any]]:
    """Read a file of one JSON object per line, and leave out the timings."""
    lines = [json.loads(line) for line in path.read_text().splitlines()]
    return [{key: value for key, value in line.items() if key != "seconds"} for line in lines]


def read_results(folder: Path) -> Iterator[tuple[str, bytes]]:
    """Yield the name and the content of each result. The order of JSON's keys does not count."""
    for path in sorted(folder.rglob("*")):
        name = path.relative_to(folder).as_posix()
        if path.suffix == ".jsonl":
            yield name, json.dumps(read_json_lines(path), sort_keys=True).encode()
        elif path.name == "state.json":
            yield name, json.dumps(json.loads(path.read_bytes()), sort_keys=True).encode()
        elif path.suffix == ".safetensors" or (path.suffix == ".csv" and "epoch-" in name):
            yield name, path.read_bytes()


def hash_results(folder: Path) -> str:
    digest = hashlib.sha256()
    for name, content in read_results(folder):
        digest.update(name.encode() + content)
    return digest.hexdigest()[:16]


def run_command(*arguments: str) -> str:
    command = [sys.executable, "-m", "algatross", *arguments]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def compute_digests(only: list[str], overrides: list[str]) -> Iterator[tuple[str, str]]:
    """Train the cases in the working directory. Later ones may name the runs of earlier ones."""
    cases = yaml.safe_load(CASES.read_text())

    def is_wanted(name: str) -> bool:
        return not only or name.startswith(tuple(only))

    for name, config in cases["runs"].items():
        if is_wanted(name):
            settings = [f"experiment_name={name}", *overrides]
            yield name, hash_results(algatross.train(config, settings, progress=False))
    for fixture in sorted(FIXTURES.glob("v*/*/run.json")):
        if is_wanted(name := f"resume_{fixture.parent.parent.name}_{fixture.parent.name}"):
            run = shutil.copytree(fixture.parent, Path("experiments", name))
            request = {"checkpoint_folder": run, "epochs": 3}
            yield name, hash_results(algatross.train(request, overrides, progress=False))
    for name, arguments in cases["evaluations"].items():
        if is_wanted(name):
            scores = run_command("evaluate", *arguments.split(), "--json")
            yield name, hashlib.sha256(scores.encode()).hexdigest()[:16]
    if is_wanted("study"):
        Path("study.yml").write_text(yaml.safe_dump(cases["study"], sort_keys=False))
        run_command("study", "study.yml")
        yield "study", hash_results(Path("experiments/study"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--save", type=Path, help="Write the digests to this file.")
    parser.add_argument("--check", type=Path, help="Compare the digests with this file.")
    parser.add_argument("--only", nargs="+", default=[], help="The starts of the names of cases.")
    parser.add_argument("--set", nargs="+", default=[], help="Overrides, as ray.address=local.")
    parser.add_argument("--keep", type=Path, help="Train in this new folder, and leave it.")
    arguments = parser.parse_args()
    expected = json.loads(arguments.check.read_text()) if arguments.check else {}
    sys.path.append(str(ROOT))
    digests, changed = {}, []
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.keep:
            arguments.keep.mkdir()
        with contextlib.chdir(arguments.keep or scratch):
            for name, digest in compute_digests(arguments.only, arguments.set):
                digests[name] = digest
                differs = bool(arguments.check) and digest != expected.get(name)
                changed += [name] * differs
                print(f"{name:28}{digest}{'  CHANGED' * differs}", flush=True)
    if arguments.save:
        arguments.save.write_text(json.dumps(digests, indent=1) + "\n")
    if changed:
        sys.exit(f"{len(changed)} of {len(digests)} results have changed.")


if __name__ == "__main__":
    # RLlib keeps agents in sets, so its results follow Python's seed for hashing text.
    if os.environ.get("PYTHONHASHSEED") != "2":
        os.execve(sys.executable, [sys.executable, *sys.argv], os.environ | {"PYTHONHASHSEED": "2"})
    main()
