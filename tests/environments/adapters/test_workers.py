"""Environment copies that are stepped in worker processes."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest
import torch

from algatross.config import registry
from algatross.core.errors import EnvError, Fault, RunError
from algatross.distributed import child_helpers, cores
from algatross.distributed.child_processes import ChildProcess
from algatross.distributed.cluster import embedded_ray
from tests.support.helpers import eventually, spread_at_once
from tests.support.pettingzoo_envs import Clock
from tests.support.playing import (
    CPU,
    assert_same_rollout,
    opened,
    random_playback,
    random_rollout,
    same_action,
    started,
)

ROOT = Path(__file__).parents[3]


def pids(env):
    return [int(pid) for pid in env.step(same_action(env)).utilities["info.pid"][0]]


def running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize(
    ("name", "workers"), [("Dice", 3), ("pettingzoo/classic.tictactoe_v3", 2), ("Remembers", 2)]
)
def test_results_are_the_same_for_any_number_of_workers(name, workers):
    alone, shared = (random_rollout(opened(name, workers=n), 20, worlds=5) for n in (1, workers))
    assert_same_rollout(alone, shared)


@pytest.mark.parametrize("idle", [0, 1])
def test_auto_moves_worlds_to_idle_cores_and_changes_nothing(idle, monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(child_helpers, "IDLE_INTERVAL_SECONDS", 0)
    spread_at_once(monkeypatch)
    monkeypatch.setattr(cores.IdleCores, "count", lambda self: idle)
    env = opened("Dice", workers="auto").make(4, CPU, False)
    for _ in range(3):
        random_playback(env).collect(5)
    assert eventually(lambda: random_playback(env) and any(env.dispatcher.owners) == bool(idle))
    rollout = random_playback(env).collect(20)
    assert sum(map(bool, env.dispatcher.owners)) == 2 * idle
    env.close()
    assert_same_rollout(rollout, random_rollout(opened("Dice"), 20, worlds=4))


def test_an_idle_core_is_claimed_only_once(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    first, second = cores.claim(2, idle=3), cores.claim(2, idle=3)
    assert (len(first), len(second), cores.claim(1, idle=3)) == (2, 1, [])
    first[0].release()
    assert len(cores.claim(2, idle=3)) == 1


@pytest.mark.parametrize(("busy", "quota", "idle"), [(100, 8, 3), (300, 8, 1), (100, 2, 1)])
def test_idle_cores_are_those_unused_within_the_quota(busy, quota, idle, monkeypatch):
    monkeypatch.setattr(cores, "allowed_cores", lambda: {0, 1, 2, 3})
    monkeypatch.setattr(cores, "cpu_quota", lambda: quota)
    monkeypatch.setattr(cores, "_ticks", iter([(0, 0), (busy, 400)]).__next__)
    assert cores.IdleCores().count() == idle


def test_batches_share_a_worker_which_ends_with_the_last_of_them():
    source = opened("Located", workers=2)
    (closed, _), (dropped, _) = (started(source, seeds=[0, 1]) for _ in range(2))
    here, worker = pids(closed)
    assert here == os.getpid() != worker
    closed.close()
    assert pids(dropped) == [here, worker]
    assert "torch" not in Path(f"/proc/{worker}/maps").read_text() if psutil.LINUX else True
    del dropped
    assert not running(worker)


def test_a_closed_batch_hands_its_worlds_on_and_the_last_closes_them(monkeypatch):
    source, closed = opened("Clock", workers=1), []
    first, second = (started(source, seeds=[0, 1])[0] for _ in range(2))
    monkeypatch.setattr(Clock, "close", lambda world: closed.append(world), raising=False)
    first.close()
    third = started(source, seeds=[0, 1, 2])[0]
    second.close()
    assert closed == []
    third.close()
    assert len(set(map(id, closed))) == len(closed) == 5


def test_a_new_batch_takes_the_worlds_whose_episodes_are_over(monkeypatch):
    source, made, make = opened("Clock", {"length": 1}), [], Clock.__init__
    monkeypatch.setattr(
        Clock, "__init__", lambda *given, **named: made.append(make(*given, **named))
    )
    playing = started(source, seeds=[0, 1])[0]
    finished = started(source, seeds=[0, 1, 2])[0]
    finished.step(same_action(finished))
    last = started(source, seeds=[0, 1, 2, 3])[0]
    assert len(made) == 6
    assert playing.step(same_action(playing)).observation.features[1, 0].tolist() == [0, 1]
    for env in (playing, finished, last):
        env.close()


def test_a_workers_error_is_the_local_one_and_the_batch_can_start_again():
    env, _ = started(opened("Faulty", {"fault": "nan"}, workers=2), seeds=[0, 99])
    for seeds in ([99, 0], [0, 1]):
        env.step(same_action(env))
        with pytest.raises(EnvError, match=r"step 2 .* the observation of 'a_1' has NaN"):
            env.step(same_action(env))
        assert env.reset(torch.tensor(seeds)).features[:, 0].tolist() == [[0, 0], seeds]
    env.close()


def test_the_answer_to_an_interrupted_step_is_discarded():
    env, _ = started(opened("Faulty", {"fault": "nan"}, workers=2), seeds=[99, 0])
    env.step(same_action(env))
    with pytest.raises(EnvError, match="has NaN"):  # World 0 fails before the worker is heard.
        env.step(same_action(env))
    assert env.reset(torch.tensor([4, 5])).features[:, 0].tolist() == [[0, 0], [4, 5]]
    env.close()


def test_a_worker_closes_its_environments_before_it_exits(monkeypatch, tmp_path):
    class Tidy(Clock):
        def close(self):
            (tmp_path / str(self.seed)).touch()

    monkeypatch.setitem(registry._registered["env"], "tidy", Tidy)
    env, _ = started(opened("tidy", workers=2), seeds=[500, 501])
    assert not (tmp_path / "501").exists()
    env.close()
    assert (tmp_path / "501").exists()


def test_a_lost_child_is_replaced_until_it_is_closed():
    child = ChildProcess()
    first = child.call(os.getpid)
    with pytest.raises(RunError, match="ValueError"):
        child.call(int, "no number")
    assert child.call(os.getpid) == first
    with pytest.raises(Fault, match=r"lost \(exit status 3\)"):
        child.call(os._exit, 3)
    assert child.call(os.getpid) != first
    child.close()
    with pytest.raises(Fault, match="stopped"):
        child.call(os.getpid)


def test_a_lost_worker_is_an_error_with_advice():
    env, _ = started(opened("Faulty", {"fault": "exits"}, workers=2), seeds=[0, 99])
    env.step(same_action(env))
    with pytest.raises(EnvError, match=r"lost \(exit status 7\). Set env.workers to 1"):
        env.step(same_action(env))
    env.close()


def test_a_class_of_no_module_reaches_the_workers(monkeypatch):
    class Talkative(Clock):
        def reward(self, agent):
            print("What it prints must not get into the worker's answers.")
            return self.seed

    monkeypatch.setitem(registry._registered["env"], "talkative", Talkative)
    env, _ = started(opened("talkative", workers=2), seeds=[5, 6])
    assert env.step(same_action(env)).utilities["reward"][0].tolist() == [5, 6]
    env.close()


def test_a_module_in_the_working_directory_reaches_the_workers(monkeypatch, tmp_path):
    text = "from tests.support.pettingzoo_envs import Located\nclass Mine(Located): pass\n"
    (tmp_path / "beside_the_config.py").write_text(text)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    env, _ = started(opened("beside_the_config:Mine", workers=2), seeds=[0, 1])
    assert len(set(pids(env))) == 2
    env.close()


@pytest.mark.slow
def test_a_hanging_worker_ends_when_its_parent_is_killed(tmp_path):
    marker = tmp_path / "hanging"
    script = (
        "import sys; from tests.support.playing import opened, started\n"
        "started(opened('Located', {'marker': sys.argv[1]}, workers=2), [0, 1300])"
    )
    parent = psutil.Popen(
        [sys.executable, "-c", script, marker], cwd=ROOT, stdin=subprocess.DEVNULL
    )
    try:
        eventually(lambda: marker.exists() or parent.poll() is not None)
        (worker,) = parent.children()
    finally:
        parent.kill()
        parent.wait()
    assert marker.exists()
    assert eventually(lambda: not running(worker.pid))


@pytest.mark.slow
def test_a_ray_actor_starts_workers_and_takes_them_along_when_killed(monkeypatch):
    class Host:
        def play(self):
            self.env, _ = started(opened("Located", workers=2), seeds=[0, 1])
            owners = self.env.step(same_action(self.env)).utilities["info.pid"][0]
            return owners.int().tolist(), random_rollout(opened("Dice", workers=2), 9, worlds=4)

    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    with embedded_ray(cpus=1):
        import ray

        host = ray.remote(Host).remote()
        (actor, worker), rollout = ray.get(host.play.remote())
        assert psutil.Process(worker).ppid() == actor
        ray.kill(host)
        assert eventually(lambda: not running(worker))
    assert_same_rollout(rollout, random_rollout(opened("Dice"), 9, worlds=4))
