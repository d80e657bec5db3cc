"""A head and two workers, each a real Ray node in a process of its own."""

import importlib
import json
import os
import subprocess

import pytest

from tests.support.archipelago import orchard, plain, saved_bytes
from tests.support.commands import ROOT, launch, written

pytestmark = pytest.mark.system
TASK = """
from pathlib import Path

from algatross.environments.native.spread import SimpleSpread


class Mine(SimpleSpread):
    def __init__(self, num_worlds, device="cpu"):
        from lab import sizes

        length = int(Path("length.txt").read_text())
        super().__init__(num_worlds, device, N=sizes.AGENTS, max_cycles=length)
"""


@pytest.fixture(scope="module")
def benchmarks():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(ROOT / "scripts/benchmarks")
        yield importlib.import_module


@pytest.mark.slow
class TestWhenOnlyTheDriverSeesItsFolder:
    @pytest.fixture(scope="class")
    @staticmethod
    def lab(benchmarks, tmp_path_factory):
        loopback, folder = benchmarks("loopback"), tmp_path_factory.mktemp("driver")
        if subprocess.run([*loopback.UNSHARE, "true"]).returncode:
            pytest.skip("This needs mount namespaces.")
        (folder / "lab").mkdir()
        (folder / "lab/sizes.py").write_text("AGENTS = 2")
        (folder / "my_task.py").write_text(TASK)
        (folder / "length.txt").write_text("6")
        islands = {
            name: {"plays": "agent", "reward": {name: -1}} for name in ("coverage", "effort")
        }
        goals = {"pair": {"objectives": {"reward": "max", "effort": "min"}}}
        written(
            folder / "algatross.yml", orchard(env="my_task:Mine", islands=islands, mainlands=goals)
        )
        with loopback.Cluster((2, 2), hidden=folder) as cluster:
            for node in [cluster.head, *cluster.workers]:
                assert os.listdir(f"/proc/{node.pid}/root{folder}") == []  # noqa: PTH208
            cluster.folder = folder
            cluster.launch = lambda *line, **env: launch(
                "-m", "algatross", *line, cwd=folder, env=os.environ | loopback.RAY_ENV | env
            )
            yield cluster

    def test_units_spread_over_the_workers_and_give_the_bytes_of_inline(self, lab):
        reserved = "cpus_per_unit: 1, units: {pair: {cpus: 2}}"
        ray = f"--set=ray={{address: '{lab.address}', files: length.txt, {reserved}}}"
        driver = lab.launch(
            "train", ray, "--set=experiment_name=far", "--set=video_interval_epochs=9"
        )
        said = next((line for line in driver.stderr if line.startswith(("epoch 0/", "Error"))), "")
        nodes = list(lab.actors("IslandServer").values())
        errors = said + driver.communicate()[1]
        assert (driver.returncode, "Warning" in errors) == (0, False), errors
        assert sorted(map(nodes.count, lab.workers)) == [1, 2]
        lab.launch(
            "train", "--set=experiment_name=near", "--set=video_interval_epochs=9"
        ).communicate()
        far, near = (lab.folder / "experiments" / name for name in ("far", "near"))
        assert saved_bytes(far, 2) == saved_bytes(near, 2)
        for name in ("front-pair.png", "episodes-pair.gif"):
            assert (far / name).read_bytes() == (near / name).read_bytes()

        line = ["evaluate", far, "--trust-code", "--json", "--episodes=200"]
        spread, inline = (
            lab.launch(*line, *more).communicate() for more in (["--address", lab.address], [])
        )
        assert json.loads(spread[0] or "null") == json.loads(inline[0]), spread[1]

    @pytest.mark.parametrize(
        ("setting", "message"),
        [("cpus_per_unit=3", "the units ask for 3, 3, 3 CPUs"), ("gpus_per_unit=1", "no GPU")],
    )
    def test_what_no_node_has_is_refused_rather_than_waited_for(self, lab, setting, message):
        sets = [f"ray.address='{lab.address}'", f"ray.{setting}", "log_dir=none"]
        driver = lab.launch("train", *(f"--set={each}" for each in sets))
        assert message in driver.communicate()[1]
        assert (driver.returncode, (lab.folder / "none").exists()) == (2, False)

    def test_a_wrong_token_is_named(self, lab):
        driver = lab.launch("train", f"--set=ray.address='{lab.address}'", RAY_AUTH_TOKEN="other")
        assert "wants its token" in driver.communicate()[1].splitlines()[-1]
        assert driver.returncode == 2


@pytest.mark.slow
def test_a_run_asks_for_more_cpus_and_takes_up_a_node_that_joins(benchmarks, tmp_path):
    def wait_for(words):
        return next((line for line in driver.stderr if words in line), "")

    loopback = benchmarks("loopback")
    env = {
        "name": "tests.support.simulators:Flaky",
        "params": {"folder": str(tmp_path), "pause": 0.004},
    }
    config = plain("mappo", env=env, reward={"reward_0": 1}, epochs=300, log_dir=str(tmp_path))
    with loopback.Cluster((1,)) as cluster:
        file = written(tmp_path / "run.yml", config | {"ray": {"address": cluster.address}})
        driver = launch("-m", "algatross", "train", file, env=os.environ | loopback.RAY_ENV)
        try:
            assert "uses 1 of Ray's 1 CPUs. It could use " in wait_for("The run uses")
            cluster.add_worker(2)
            assert wait_for("The run uses 3 of Ray's 3 CPUs")
            assert list(cluster.actors("help_unit").values()) == cluster.workers[1:] * 2
            cluster.kill(cluster.workers[1])
            assert "Playing the episodes of its worlds again" in wait_for("Warning: ")
            assert wait_for("epoch ")
        finally:
            driver.terminate()
            driver.communicate()


@pytest.mark.slow
def test_a_run_whose_parts_are_killed_ends_with_the_same_bytes(benchmarks, tmp_path):
    faults = benchmarks("faults")
    victims = [*faults.ACTORS * 2, "worker node", "driver, SIGKILL"]
    identical, kills = faults.trial(tmp_path, rounds=1, seed=0, victims=victims)
    assert (identical, set(kills)) == (1, set(victims))
    assert (tmp_path / "round-0.log").read_text().count(" again (") >= 2
