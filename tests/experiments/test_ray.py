"""Runs and studies on a real Ray, and the placement of their actors."""

import json
import os
import signal
import threading
from types import SimpleNamespace

import psutil
import pytest
import ray
import torch

import algatross
import tests.support.tripwire  # noqa: F401
from algatross.algorithms.genetic.mo_aim.archipelago.ray_archipelago import MOAIMRayArchipelago
from algatross.core.errors import EnvError, InputError, RunError
from algatross.distributed.cluster import embedded_ray, open_executor_for
from algatross.distributed.loopback import check_sockets
from algatross.distributed.ray_executor import RayExecutor
from algatross.distributed.resources import Resources, even_share, pack
from algatross.experiments.jobs import prepare_job
from algatross.runs.folder import RunFolder
from algatross.studies.history import read_history
from tests.support.archipelago import orchard, plain, saved_bytes
from tests.support.commands import command, launch, written
from tests.support.faults import assert_is_undisturbed, with_mishaps
from tests.support.processes import addresses_of, running
from tests.support.studies import orchard_task, rows_of, runs_in, scores_of, small_study
from tests.support.tasks import Orchard


@pytest.mark.system
def test_ray_stays_on_loopback_stops_cleanly_and_gives_the_bytes_of_inline(tmp_path):
    config = orchard(log_dir=str(tmp_path), experiment_name="ray", epochs=1000, ray={})
    file = written(tmp_path / "run.yml", config | {"plugins": "tests.support.tripwire"})
    driver = launch("-m", "algatross", "train", file)
    assert any(line.startswith("epoch 2/") for line in driver.stderr)
    family = psutil.Process(driver.pid).children(recursive=True)
    titles = " ".join(" ".join(process.cmdline()[:3]) for process in family)
    hosts = addresses_of([psutil.Process(driver.pid), *family])
    driver.send_signal(signal.SIGTERM)
    _, errors = driver.communicate()

    assert driver.returncode == 130
    assert f"algatross resume {tmp_path / 'ray'} --trust-code" in errors
    assert "Traceback" not in errors
    assert running(family) == []
    assert "ray::IslandServer" in titles
    for in_the_driver in ("MOAIMRayArchipelago", "PopulationServer"):
        assert f"ray::{in_the_driver}" not in titles
    assert "dashboard.py" not in titles
    assert hosts
    assert all(host.is_loopback for host in hosts)

    run = tmp_path / "ray"
    assert json.loads((run / "run.json").read_text())["status"] == "interrupted"
    inline = algatross.train(orchard(log_dir=str(tmp_path), epochs=4))
    resume = {"checkpoint_folder": run, "resume_epoch": 2, "epochs": 4, "trust_code": True}
    earlier = set(psutil.Process().children(recursive=True))
    resumed = algatross.train(resume, ["ray.island_servers=3"])
    assert not ray.is_initialized()
    assert running(set(psutil.Process().children(recursive=True)) - earlier) == []
    assert saved_bytes(run, 2) == saved_bytes(inline, 2)
    assert saved_bytes(resumed, 4) == saved_bytes(inline, 4)


@pytest.mark.system
class TestOnARayThatIsUp:
    """These share one Ray, which is slow to start."""

    @pytest.fixture(scope="class")
    @staticmethod
    def address():
        with embedded_ray(gpus=2, cpus=2):
            yield ray.get_runtime_context().gcs_address

    @pytest.mark.parametrize(("device", "count", "share"), [("cuda", 3, 0.5), ("cpu", 1, 0)])
    @pytest.mark.slow
    def test_island_servers_ask_for_their_share_of_the_gpus(self, address, device, count, share):
        settings = [f"ray={{address: '{address}', island_servers: {count}}}", f"device={device}"]
        plan = prepare_job(orchard(), settings).plan
        archipelago = MOAIMRayArchipelago(plan, RayExecutor())

        def placed(server):
            return server.device, ray.get_runtime_context().get_assigned_resources()

        try:
            found = ray.get(
                [each.handle.__ray_call__.remote(placed) for each in archipelago.servers]
            )
        finally:
            archipelago.close()
        assert [(kind, own.get("GPU", 0)) for kind, own in found] == [(device, share)] * count

    def test_a_gpu_that_ray_sees_and_torch_cannot_use(self, address, tmp_path):
        if torch.cuda.is_available():
            pytest.skip("This needs a torch that has no GPU.")
        config = plain(
            epochs=1, log_dir=str(tmp_path), ray={"address": address, "gpus_per_unit": 1}
        )
        with pytest.raises(InputError, match=r"device: there is no GPU that torch can use\. \w"):
            algatross.train(config, ["device=cuda"])
        fallen_back = algatross.train(config, ["device=auto"])
        assert saved_bytes(fallen_back, 1) == saved_bytes(
            algatross.train(config | {"ray": {"address": "inline"}}), 1
        )

    def test_a_clusters_address_is_joined_and_the_cluster_left_up(self, address, tmp_path):
        config = {key: orchard()[key] for key in ("env", "device", "learner")}
        config |= {"algorithm": "ippo", "epochs": 1, "log_dir": str(tmp_path)}
        file = written(tmp_path / "run.yml", config | {"ray": {"address": address}})
        driver = launch("-m", "algatross", "train", file, "--set", "experiment_name=joined")
        output, errors = driver.communicate()
        assert output.splitlines()[-1:] == [str(tmp_path / "joined")], errors
        assert ray.cluster_resources()["GPU"] == 2
        inline = algatross.train(config, ["ray.address=inline"])
        assert saved_bytes(tmp_path / "joined", 1) == saved_bytes(inline, 1)

    @pytest.mark.slow
    def test_another_address_than_the_callers_own_ray_is_refused(self, address, tmp_path):
        config = plain(epochs=0, log_dir=str(tmp_path), ray={"address": "127.0.0.1:1"})
        with pytest.raises(InputError, match=rf"ray\.address: .* the Ray at {address}\."):
            algatross.train(config)
        assert list(tmp_path.iterdir()) == []
        with open_executor_for(prepare_job(config, f"ray.address='{address}'").config) as executor:
            assert executor.gpus() == 2

    def test_what_the_callers_program_registered_reaches_the_workers(self, address, tmp_path):
        class Doubled(Orchard):
            def __init__(self, num_worlds, device):
                super().__init__(num_worlds, device, prize=2)

        algatross.register("env", "doubled", Doubled)
        config = {"algorithm": "ippo", "env": "doubled", "epochs": 0, "log_dir": str(tmp_path)}
        runs = [
            algatross.train(config, [f"ray.address={x}", "device=cpu"]) for x in ("local", "inline")
        ]
        assert saved_bytes(runs[0], 0) == saved_bytes(runs[1], 0)

    @pytest.mark.slow
    def test_a_study_outlives_a_worker_and_scores_as_inline(
        self, address, tmp_path, capsys, monkeypatch
    ):
        class Fatal(Orchard):
            def step(self, actions):
                if os.getpid() != driver:
                    os._exit(1)
                return super().step(actions)

        def study(*settings):
            return command(capsys, "study", file, *(f"--set={each}" for each in settings))

        driver, tasks = (
            os.getpid(),
            {"sound": orchard_task(), "fatal": orchard_task(env="fatal", faults={"retries": 1})},
        )
        algatross.register("env", "fatal", Fatal)
        monkeypatch.setattr("algatross.studies.report._plot", lambda *_: None)
        file = written(tmp_path / "study.yml", small_study(tmp_path, tasks=tasks))
        status, _, errors = study("ray.address=local")
        assert status == 1
        assert errors.count("Playing epoch 0 again (1/1).") == 1
        cause = "Epoch 0 has failed 2 times, and faults.retries is 1. A Ray worker was lost"
        assert f"fatal, nsga2, seed 1: failed. {cause}" in errors
        assert study("name=inline", "tasks=[sound]")[0] == 0
        fronts = [rows_of(tmp_path / x / "tasks/sound/fronts.csv") for x in ("study", "inline")]
        assert fronts[0] == fronts[1] != []

    @pytest.mark.slow
    def test_a_studys_runs_train_side_by_side_and_each_saves_when_it_is_interrupted(
        self, address, tmp_path, capsys, monkeypatch
    ):
        def interrupt():
            free.append(ray.available_resources().get("CPU", 0))
            signal.pthread_kill(threading.main_thread().ident, signal.SIGTERM)

        class Meeting(algatross.Callback):
            def on_epoch(self, run, metrics):
                if metrics["epoch"] == 1:
                    both_trained.wait(300)

            def on_end(self, run, status):
                ended.append(status)

        def study(*settings):
            return command(capsys, "study", file, *(f"--set={each}" for each in settings))

        both_trained, free, ended = threading.Barrier(2, interrupt), [], []
        algatross.register("callback", "meeting", Meeting)
        monkeypatch.setattr("algatross.studies.report._plot", lambda *_: None)
        config = {"ckpt_interval_epochs": 10**6}
        file = written(tmp_path / "study.yml", small_study(tmp_path, seeds=[1, 2], config=config))
        status, _, errors = study("ray.address=local", "env_steps=1e9", "config.callbacks=meeting")
        assert (status, free, ended) == (130, [0], ["interrupted"] * 2), errors
        assert ("Warning" in errors, "failed" in errors) == (False, False)
        runs = [RunFolder(path) for path in sorted(tmp_path.glob("study/runs/*/*/*/seed-*"))]
        for run in runs:
            last = read_history(run.path)[-1]
            assert (run.status, run.epochs(), last.epoch > 0) == ("interrupted", [0, last.epoch], 1)

        budget = f"env_steps={max(read_history(run.path)[-1].env_steps for run in runs) + 1}"
        assert (study(budget)[0], study(budget, "name=straight")[0]) == (0, 0)
        straight = runs_in(tmp_path / "straight")
        assert [scores_of(run.path) for run in runs] == list(map(scores_of, straight))

    @pytest.mark.slow
    def test_a_learner_outlives_a_crash_a_hang_and_native_code_that_hangs(
        self, address, tmp_path, capsys
    ):
        mishaps = ("exit", "sleep", "native")
        config = with_mishaps(tmp_path, plain("hasac", ray={}), *mishaps, env_timeout=2)
        config["learner"] |= {"warmup_steps": 16, "batch_size": 8, "updates_per_epoch": 30}
        run = algatross.train(config)
        said = capsys.readouterr().err
        assert said.count("Warning: A Ray worker was lost") == 2
        assert said.count("Warning: The environment hung") == 1
        assert_is_undisturbed(config, run)

    def test_an_error_in_an_actor_arrives_as_it_was_raised(self, address, tmp_path):
        config = {"algorithm": "ippo", "env": orchard()["env"], "log_dir": str(tmp_path)}
        with pytest.raises(EnvError, match=r"^The utility 'apples' of agent 'picker_0' is nan"):
            algatross.train(config, ["env.params.nan_after=20", "reward={apples: 1}", "device=cpu"])
        assert ray.is_initialized()


@pytest.mark.parametrize(
    ("gpus", "servers", "share"), [(1, 3, 0.3333), (2, 3, 0.5), (8, 2, 1), (0, 2, 0)]
)
def test_a_server_never_spans_two_gpus(gpus, servers, share):
    assert even_share(gpus, servers) == share


@pytest.mark.parametrize(
    ("requests", "nodes", "places"),
    [
        ([(1, 0)] * 2, [(4, 0)] * 2, "ab"),
        ([(2, 0), (3, 0), (2, 0), (3, 0), (2, 0)], [(6, 0)] * 2, "babab"),
        ([(1, 0.5)] * 4, [(9, 0), (4, 2)], "bbbb"),
        ([(1, 0.6)] * 3, [(9, 2)], ""),
        ([(3, 0)], [(2, 0)] * 2, ""),
    ],
)
def test_units_get_the_hand_worked_nodes(requests, nodes, places):
    named = {name: Resources(*each) for name, each in zip("ab", nodes, strict=False)}
    assert (
        "".join(each.node for each in pack([Resources(*x) for x in requests], named) or ())
        == places
    )


def test_a_newer_ray_that_listens_beyond_loopback_is_refused(monkeypatch):
    def process(host):
        sockets = [SimpleNamespace(laddr=SimpleNamespace(ip=host))]
        return SimpleNamespace(cmdline=lambda: [ray.__file__], net_connections=lambda: sockets)

    family = [process("127.0.0.1"), process("::ffff:127.0.0.1")]
    monkeypatch.setattr(psutil.Process, "children", lambda *_, **__: family)
    monkeypatch.setattr(ray, "__version__", "2.100.0")
    check_sockets()
    family.append(process("0.0.0.0"))
    with pytest.raises(RunError, match=r"Ray 2\.100\.0 has opened a socket on 0\.0\.0\.0"):
        check_sockets()


def test_a_ray_that_cannot_be_guarded_is_not_started(monkeypatch):
    monkeypatch.delattr(ray._private.node.Node, "start_api_server")
    monkeypatch.setattr(ray, "init", lambda **_: pytest.fail("Ray was started."))
    with pytest.raises(RunError, match="cannot be kept on loopback"), embedded_ray():
        pass
