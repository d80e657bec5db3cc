"""One run on several of a real Ray's CPUs."""

import os
import pickle
import socket
from contextlib import suppress

import pytest
import ray

import algatross
from algatross.core.errors import InputError
from algatross.distributed.cluster import embedded_ray
from algatross.distributed.helpers import HelperPool
from algatross.distributed.ray_helpers import RayHelpers
from algatross.distributed.worker_context import WorkerContext
from tests.support.archipelago import orchard, plain, saved_bytes
from tests.support.commands import ROOT
from tests.support.helpers import eventually

pytestmark = pytest.mark.system
FRONT = {"mainlands": {"teams": {"objectives": {"reward_0": "max", "reward_1": "max"}}}}


@pytest.fixture(scope="module", autouse=True)
def _ray():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
        with embedded_ray(cpus=4):
            yield


def in_simulator(folder, base, **changes):
    """A config whose steps are slow enough to be spread."""
    params = {"folder": str(folder), "pause": 0.004}
    place = {"log_dir": str(folder), "ray": {}, "epochs": 4, "loggers": []}
    return (
        base
        | place
        | {"env": {"name": "tests.support.simulators:Flaky", "params": params}}
        | changes
    )


class Orders(algatross.Callback):
    """Leaves orders for the simulator once helpers step it, and stops when they are obeyed."""

    def __init__(self, orders: list[str], processes: int):
        self.orders, self.processes = orders, processes

    def on_epoch(self, run, metrics):
        folder = run.parent
        is_waiting = (folder / "exit").exists() or (folder / "raise").exists()
        if is_waiting or len(list(folder.glob("pids/*"))) < self.processes:
            return False
        if self.orders:
            (folder / self.orders.pop()).touch()
            return False
        return True


def assert_is_inline(config, run):
    last = max(int(path.name[6:]) for path in run.glob("epoch-*"))
    config["env"]["params"]["pause"] = 0
    settings = ["ray={address: inline}", "env.workers=1", f"epochs={last}", "experiment_name=one"]
    alone = algatross.train(config | {"callbacks": [], "ray": {}}, settings)
    far, near = (
        {name: x for name, x in saved_bytes(each, last).items() if not name.endswith(".json")}
        for each in (run, alone)
    )
    assert far == near


def test_a_learner_takes_rays_cpus_and_outlives_a_lost_helper_and_an_error(tmp_path, capsys):
    # The driver and the server also step the simulator, so the fifth process is the third helper.
    orders = {"orders": ["exit", "raise"], "processes": 5}
    algatross.register("callback", "orders", Orders)
    config = in_simulator(tmp_path, plain("mappo"), epochs=200, reward={"reward_0": 1})
    run = algatross.train(config | {"callbacks": [{"name": "orders", "params": orders}]})
    said = capsys.readouterr().err
    assert "the callback" in said
    assert "of Ray's 4 CPUs" in said
    assert "Playing epoch" not in said
    assert_is_inline(config, run)


@pytest.mark.slow
def test_moaim_keeps_to_max_cpus_and_its_idle_servers_help(tmp_path, capsys):
    search = {key: x for key, x in orchard().items() if key != "islands"} | FRONT
    config = in_simulator(tmp_path, search, ray={"max_cpus": 2}, refinement={"updates": 8})
    run = algatross.train(config)
    assert "uses 2 of Ray's 4 CPUs. It could use" in capsys.readouterr().err
    assert len(list((tmp_path / "pids").iterdir())) == 3  # The driver, and two servers.
    assert_is_inline(config, run)


def test_a_limit_below_one_servers_threads_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"ray\.max_cpus: a server needs 2 CPUs"):
        algatross.train(plain(log_dir=str(tmp_path), ray={"max_cpus": 1}, threads=2))


def test_helpers_hold_rays_cpus_and_a_peer_without_the_key_is_turned_away(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "unpickled"),)

    supply = RayHelpers(WorkerContext((), (), 1), 2, None)
    pool = HelperPool(supply)
    with socket.create_connection(supply.invite().address) as stranger:
        assert stranger.recv(100)
        stranger.sendall(b"\x10" + pickle.dumps((Trap(), None)))
        with suppress(ConnectionError):
            while stranger.recv(100):
                pass
    assert eventually(lambda: pool.refresh(8) or len(pool.helpers) == 2)
    assert eventually(lambda: ray.available_resources().get("CPU") == 2)
    assert len({each.submit(os.getpid).wait().value for each in pool.helpers}) == 2
    supply.end_job(0)
    assert eventually(lambda: ray.available_resources().get("CPU") == 4)
    assert not (tmp_path / "unpickled").exists()
