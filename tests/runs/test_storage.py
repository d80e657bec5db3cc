import csv
import io
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import algatross
from algatross.core.errors import InputError
from algatross.core.snapshot import Record, Snapshot, Table
from algatross.runs.checkpoints import Checkpoint, write_checkpoint
from algatross.runs.folder import RunFolder
from algatross.runs.writer import RunWriter
from tests.support.archipelago import orchard, plain, saved_bytes
from tests.support.commands import ROOT, launch, made, printed, refused

TINY = plain(epochs=2, experiment_name="run", learner={"updates_per_epoch": 1, "num_envs": 2})


@pytest.fixture(scope="module")
def straight(tmp_path_factory):
    return algatross.train(TINY, f"log_dir={tmp_path_factory.mktemp('runs')}")


@pytest.fixture
def run(straight, tmp_path):
    return shutil.copytree(straight, tmp_path / "run")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def assert_nothing_is_torn(run):
    if (run / "run.json").exists():
        text = (run / "metrics.jsonl").read_text()
        assert [json.loads(x)["epoch"] for x in text.splitlines()] == list(range(text.count("\n")))
    for folder in run.glob("epoch-*"):
        Checkpoint(folder).snapshot()


def assert_goes_on_to_the_end(run, straight):
    algatross.train(TINY, f"log_dir={run.parent}", resume=True)
    assert [line["epoch"] for line in RunFolder(run).metrics()] == [0, 1, 2]
    assert all(saved_bytes(run, n) == saved_bytes(straight, n) for n in range(3))
    assert (RunFolder(run).status, list(run.glob(".epoch*"))) == ("finished", [])


KILLER = """
import json, os, signal, sys
import algatross

config, folder = json.loads(sys.argv[1]), sys.argv[2]
algatross.train(config, f"log_dir={folder}/warm", progress=False)

def count_down(event, arguments):
    global left
    changes = event in ("os.rename", "os.mkdir", "os.remove", "os.rmdir", "fcntl.flock")
    if changes or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)):
        left -= 1
        if left < 0:
            os.kill(os.getpid(), signal.SIGKILL)

for moment in range(10_000):
    if not os.fork():
        left = moment
        sys.addaudithook(count_down)
        algatross.train(config, f"log_dir={folder}/{moment}", progress=False)
        os._exit(0)
    if not os.wait()[1]:
        break
"""


@pytest.mark.system
@pytest.mark.slow
def test_a_kill_before_any_change_to_the_disk_leaves_a_run_that_goes_on(straight, tmp_path):
    config = json.dumps(TINY | {"plot_interval_epochs": 0})
    _, errors = launch("-c", KILLER, config, tmp_path).communicate()
    runs = list(tmp_path.glob("[0-9]*/run"))
    assert len(runs) > 60, errors
    for run in runs:
        assert_nothing_is_torn(run)
        assert not (run / "run.json").exists() or RunFolder(run).status != "running"
        assert_goes_on_to_the_end(run, straight)


FILLER = """
import json, os, shutil, subprocess, sys
import algatross

config, folder = json.loads(sys.argv[1]), sys.argv[2]
os.mkdir(disk := f"{folder}/disk")
for pages in range(1, 1000):
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={4 * pages}k", "none", disk], check=True)
    try:
        algatross.train(config, f"log_dir={disk}", progress=False)
        break
    except algatross.RunError as error:
        print(error)
    shutil.copytree(disk, f"{folder}/{pages}")
    subprocess.run(["umount", "--lazy", disk], check=True)
"""


def in_own_mounts(*line):
    unshare = ["unshare", "--mount", *(["--map-root-user"] if os.getuid() else [])]
    if not shutil.which("unshare") or subprocess.run([*unshare, "true"]).returncode:
        pytest.skip("This needs mount namespaces.")
    return subprocess.run([*unshare, *map(str, line)], cwd=ROOT, capture_output=True, text=True)


@pytest.mark.system
@pytest.mark.slow
def test_a_disk_that_fills_at_any_page_leaves_a_run_that_goes_on(straight, tmp_path):
    config = json.dumps(TINY | {"plot_interval_epochs": 0})
    done = in_own_mounts(sys.executable, "-c", FILLER, config, tmp_path)
    messages = done.stdout.splitlines()
    assert (done.returncode, len(messages) > 30) == (0, True), done.stderr
    assert all("No space left on device" in each for each in messages)
    for folder in tmp_path.glob("[0-9]*"):
        assert_nothing_is_torn(folder / "run")
        assert_goes_on_to_the_end(folder / "run", straight)


@pytest.mark.system
@pytest.mark.slow
def test_a_read_only_run_is_used_and_goes_on_elsewhere(tag_run, tmp_path):
    script = f"""
        set -e; mount --bind "$0" "$0"; mount -o remount,ro,bind "$0"; cd {tmp_path}
        algatross() {{ {sys.executable} -m algatross "$@"; }}
        algatross report "$0" --video-seconds 0
        algatross render "$0" --mainland prey
        algatross resume "$0" --set epochs=2 ||
            algatross resume "$0" --set epochs=2 --set log_dir=mine
    """
    done = in_own_mounts("bash", "-c", script, tag_run)
    assert done.returncode == 0, done.stderr
    assert "--set log_dir=FOLDER" in done.stderr
    page, film, child = (tmp_path / line for line in done.stdout.splitlines())
    assert (page.parent, page.exists(), film.parent, film.exists()) == (tmp_path, True) * 2
    assert RunFolder(child).epochs() == [1, 2]


def test_a_fork_that_cannot_copy_its_checkpoint_leaves_no_run_to_start_afresh(run, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("algatross.runs.writer.write_checkpoint", full)
    with pytest.raises(algatross.RunError, match="No space left"):
        algatross.train({"checkpoint_folder": run, "resume_epoch": 1, "trust_code": True})
    assert list(run.parent.iterdir()) == [run]


def test_a_lost_copy_of_another_runs_team_is_named_and_not_fetched_again(run, capsys):
    config = TINY | {
        "experiment_name": "host",
        "epochs": 0,
        "opponents": {"porter": {"run": str(run)}},
    }
    host = algatross.train(config, f"log_dir={run.parent}")
    (copy,) = host.glob("guests/*")
    copy.unlink()
    assert str(copy) in refused(capsys, "resume", host, "--trust-code", "--set=epochs=1")


def test_a_line_that_the_disk_takes_in_part_is_taken_back(run):
    script = f"""
import resource, signal, pathlib
from algatross.runs.files import append_line
path = pathlib.Path({str(run / "metrics.jsonl")!r})
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (path.stat().st_size + 5,) * 2)
append_line(path, b"0123456789")
"""
    before = contents(run)
    assert "File too large" in launch("-c", script).communicate()[1]
    assert contents(run) == before


@pytest.mark.parametrize(
    "harm", [Path.unlink, lambda path: path.write_bytes(path.read_bytes()[:-9])]
)
def test_each_damaged_file_is_named_with_the_last_whole_epoch_and_nothing_is_deleted(
    run, capsys, harm
):
    resume = ["resume", run, "--trust-code", "--set=epochs=3"]
    for path, content in contents(run / "epoch-0002").items():
        harm(path)
        before = contents(run)
        message = refused(capsys, *resume)
        assert str(path) in message
        assert "Epoch 1 is whole: resume with --epoch 1" in message
        assert contents(run) == before
        path.write_bytes(content)
    harm(run / "epoch-0001/topology.csv")
    harm(run / "epoch-0002/topology.csv")
    assert "Epoch 0 is whole" in refused(capsys, *resume)
    assert RunFolder(made(capsys, *resume, "--epoch=0")).epochs() == [0, 1, 2, 3]


@pytest.mark.parametrize("name", ["run.json", "config.yml", "metrics.jsonl"])
@pytest.mark.parametrize("content", [None, b"\0" * 99 + b"\n", b"[1]\n"])
def test_a_damaged_file_at_the_top_is_named(run, capsys, name, content):
    (run / name).unlink() if content is None else (run / name).write_bytes(content)
    before = contents(run)
    assert name in refused(capsys, "resume", run, "--trust-code", "--set=epochs=3")
    assert contents(run) == before


def test_a_run_survives_a_zip_and_a_file_managers_litter(straight, tmp_path, capsys):
    halted = algatross.train(TINY, [f"log_dir={tmp_path / 'old'}", "epochs=1"])
    for folder in [halted, *(path for path in halted.rglob("*") if path.is_dir())]:
        for litter in (".DS_Store", "Thumbs.db", "._state.json", "._epoch-0009"):
            (folder / litter).write_bytes(b"\0\5\26\7")
    shutil.copytree(halted / "epoch-0001", halted / "epoch-0001 copy")
    packed = shutil.make_archive(tmp_path / "sent", "zip", halted)
    shutil.rmtree(halted)
    assert "Unzip it" in refused(capsys, "resume", packed)
    shutil.unpack_archive(packed, run := tmp_path / "un zipped (1)")
    assert made(capsys, "resume", run, "--trust-code", "--set=epochs=2") == run
    assert saved_bytes(run, 2) == saved_bytes(straight, 2)
    printed(capsys, "report", run, "--video-seconds=0")


@pytest.mark.parametrize(
    ("retention", "kept"),
    [
        ({"last": 1}, [7]),
        ({"every_epochs": 3}, [0, 3, 6, 7]),
        ({"last": 3, "every_epochs": 4}, [0, 4, 5, 6, 7]),
    ],
)
def test_retention_keeps_the_last_few_and_every_kth(tmp_path, retention, kept):
    run = RunFolder(
        algatross.train(TINY | {"retention": retention, "epochs": 7}, f"log_dir={tmp_path}")
    )
    assert (run.epochs(), len(run.metrics()), list(run.path.glob(".epoch*"))) == (kept, 8, [])


@pytest.mark.slow
def test_runs_lists_status_and_best_scores_and_the_readme_repeats_them(run, tag_run, capsys):
    best = algatross.load_team(run).objectives["reward"]
    assert f"- The best of `team`: `reward` {best:.4g}\n" in (run / "README.md").read_text()
    for name in ("live", "killed", "broken"):
        shutil.copytree(run, run.parent / "more" / name)
    writers = [RunWriter(run.parent / "more" / name) for name in ("live", "killed")]
    for writer in writers:
        writer.set_status("running")
    writers[1].close()
    (run.parent / "more/broken/run.json").write_text("")
    listed = {
        Path(x["run"]).name: x for x in json.loads(printed(capsys, "runs", run.parent, "--json"))
    }
    statuses = {
        "run": "finished",
        "live": "running",
        "killed": "interrupted",
        "broken": "unreadable",
    }
    assert {name: each["status"] for name, each in listed.items()} == statuses
    assert (listed["run"]["best"], listed["run"]["epoch"]) == ({"team": {"reward": best}}, 2)
    tags = algatross.load_team(tag_run, "predators", preference={"tag_score": 1}).objectives[
        "tag_score"
    ]
    assert f"predators: tag_score {tags:.4g}" in printed(capsys, "runs", tag_run.parent)
    assert "There is no folder" in refused(capsys, "runs", run / "nowhere")
    writers[0].close()


@pytest.mark.parametrize(
    "name", ["../up", "/top", "a/b", "a\\b", "..", "=1+1", "-2", "@sum", "CON", "a ", "x" * 200]
)
@pytest.mark.parametrize("place", ["run", "island", "mainland", "objective"])
def test_a_name_cannot_leave_its_folder_or_start_a_formula(tmp_path, name, place):
    changes = {
        "run": {"experiment_name": name},
        "island": {"islands": {name: {"plays": "picker"}}},
        "mainland": {"mainlands": {name: {"objectives": {"apples": "max"}}}},
        "objective": {
            "mainlands": {"a": {"objectives": {name: {"utility": "apples", "goal": "max"}}}}
        },
    }
    with pytest.raises(InputError, match="cannot name a folder"):
        algatross.train(orchard(log_dir=str(tmp_path / "runs"), **changes[place]))
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("other", ["Été", "e\u0301te\u0301", "ÉTÉ"])
def test_names_that_a_case_blind_disk_would_confuse_are_refused(tmp_path, other):
    island, goal = {"plays": "picker"}, {"utility": "apples", "goal": "max"}
    (tmp_path / "été").mkdir()
    for changes in (
        {"experiment_name": other},
        {"islands": {"été": island, other: island}},
        {
            "mainlands": {
                name: {"team": "picker", "objectives": {"a": goal}} for name in ("été", other)
            }
        },
    ):
        with pytest.raises(InputError):
            algatross.train(orchard(log_dir=str(tmp_path), **changes))
    assert [path.name for path in tmp_path.iterdir()] == ["été"]


@given(
    st.lists(st.text(st.sampled_from("=+-@\t\r\n \"',1a")) | st.floats(allow_nan=False), min_size=2)
)
def test_no_cell_is_a_formula_and_numbers_stay_numbers(cells):
    _, row = csv.reader(io.StringIO(Table(["a"], [cells]).to_csv(), newline=""))
    for given_, cell in zip(cells, row, strict=True):
        if isinstance(given_, float):
            assert float(cell) == given_
        elif cell.lstrip().startswith(("=", "+", "-", "@")):
            assert float(cell) < 0


records = st.builds(
    Record,
    st.dictionaries(st.text(), st.integers() | st.text() | st.lists(st.floats(allow_nan=False))),
    st.dictionaries(
        st.from_regex(r"[a-z.]{1,9}", fullmatch=True),
        arrays.arrays(
            st.sampled_from(["f4", "f8", "i8", "u1", "?"]),
            arrays.array_shapes(min_dims=0, min_side=0),
        ).map(np.transpose),
        max_size=3,
    ),
    st.just(Table(["a"], [["1"]])),
)
units = st.dictionaries(st.sampled_from(["a", "é 1", "b.c"]), records, max_size=2)


@settings(max_examples=30)
@given(st.integers(0, 10**5), units, units, st.data())
def test_any_snapshot_comes_back_exactly_and_any_flipped_bit_is_noticed(
    tmp_path_factory, epoch, islands, mainlands, data
):
    folder = tmp_path_factory.mktemp("run") / f"epoch-{epoch:04d}"
    write_checkpoint(folder, Snapshot(epoch, 2**60, islands, mainlands, Table(["x"], [])))
    back = Checkpoint(folder).snapshot()
    assert (back.epoch, back.env_steps) == (epoch, 2**60)
    for ours, theirs in [(islands, back.islands), (mainlands, back.mainlands)]:
        assert list(ours) == list(theirs)
        for one, other in zip(ours.values(), theirs.values(), strict=True):
            assert one.state == other.state
            first, second = (
                {k: (x.dtype, x.shape, x.tobytes()) for k, x in r.arrays.items()}
                for r in (one, other)
            )
            assert first == second
    files = sorted(contents(folder).items())
    path, content = data.draw(st.sampled_from([x for x in files if x[0].name != "checkpoint.json"]))
    flipped = bytearray(content)
    flipped[data.draw(st.integers(0, len(content) - 1))] ^= 1 << data.draw(st.integers(0, 7))
    path.write_bytes(flipped)
    with pytest.raises(InputError, match="checksum does not match"):
        Checkpoint(folder).snapshot()
