import signal
import time

import psutil
import pytest

import algatross
from algatross.core.errors import EnvError, RunError
from algatross.runs.folder import RunFolder
from tests.support.archipelago import orchard, plain
from tests.support.commands import launch, written
from tests.support.faults import assert_is_undisturbed, with_mishaps
from tests.support.processes import running


@pytest.mark.slow
def test_an_epoch_in_which_the_environment_hangs_is_played_again(tmp_path, capsys):
    config = with_mishaps(tmp_path, orchard(), "spin")
    run = algatross.train(config)
    said = capsys.readouterr().err
    assert "The environment hung for 1 s, at " in said
    assert "mishaps.py" in said
    assert "Playing epoch 2 again (1/3)" in said
    assert_is_undisturbed(config, run)


@pytest.mark.slow
def test_retries_are_bounded_and_the_run_can_then_be_resumed(tmp_path):
    config = with_mishaps(tmp_path, plain(), "sleep", "sleep", retries=1)
    with pytest.raises(RunError, match=r"Epoch 2 has failed 2 times.* hung for 1 s"):
        algatross.train(config)
    run = RunFolder(tmp_path / "run")
    assert (run.status, run.epochs(), "hung" in run.info["reason"]) == ("failed", [0, 1], True)
    assert_is_undisturbed(config, algatross.train(config, resume=True))


def test_an_epoch_in_which_a_batched_environment_raises_once_is_played_again(tmp_path, capsys):
    config = with_mishaps(tmp_path, plain(), "raise", env_timeout=60)
    run = algatross.train(config)
    assert "ConnectionError('The simulator has gone away.')" in capsys.readouterr().err
    assert_is_undisturbed(config, run)


def test_one_that_raises_again_at_the_same_place_fails_the_run(tmp_path):
    config = with_mishaps(tmp_path, plain(), "raise", "raise", "raise", env_timeout=60)
    with pytest.raises(EnvError, match=r"^The environment raised ConnectionError"):
        algatross.train(config)
    assert (tmp_path / "script").read_text() == "raise"


@pytest.mark.system
@pytest.mark.parametrize(
    ("address", "sent"), [("inline", signal.SIGTERM), ("local", signal.SIGINT)]
)
@pytest.mark.sample(2)
def test_a_signal_stops_even_a_run_that_hangs_and_leaves_no_process(tmp_path, address, sent):
    config = with_mishaps(tmp_path, plain(ray={"address": address}), "sleep", env_timeout=900)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # The driver would inherit "ignore".
    script = [
        "-c",
        f"import algatross\ntry: algatross.train({config})\nexcept KeyboardInterrupt: exit(130)",
    ]
    command = ["-m", "algatross", "train", written(tmp_path / "run.yml", config)]
    driver = launch(*(script if address == "inline" else command))
    assert any(line.startswith("epoch 1/") for line in driver.stderr)
    while (tmp_path / "script").read_text():
        assert driver.poll() is None
    time.sleep(0.5)  # Python misses a signal that comes in the instant before it goes to sleep.
    family = psutil.Process(driver.pid).children(recursive=True)
    # A terminal sends Ctrl-C to every process of the command.
    for process in [driver, *(family if sent == signal.SIGINT else ())]:
        process.send_signal(sent)
    errors = driver.communicate(timeout=120)[1]
    assert (driver.returncode, running(family)) == (130, [])
    assert f"To go on: algatross resume {tmp_path / 'run'} --trust-code" in errors
    assert "Traceback" not in errors
    assert_is_undisturbed(config, algatross.train(config, "ray.address=inline", resume=True))
