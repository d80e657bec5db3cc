import signal

import psutil
import pytest

import algatross
from algatross.core.errors import RunError
from algatross.runs.folder import RunFolder
from tests.support.archipelago import orchard, plain, saved_bytes
from tests.support.commands import launch, written
from tests.support.processes import running


@pytest.fixture
def mishaps(tmp_path):
    def config(base, *lines, **faults):
        (tmp_path / "script").write_text("\n".join(lines))
        env = {
            "name": "tests.support.mishaps:Mishaps",
            "params": {"script": str(tmp_path / "script")},
        }
        place = {"log_dir": str(tmp_path), "experiment_name": "run", "epochs": 4}
        return base | place | {"env": env, "faults": {"env_timeout": 1} | faults}

    return config


def assert_is_undisturbed(config, run):
    calm = algatross.train(config, ["experiment_name=calm", "ray.address=inline"])
    assert saved_bytes(run, 4) == saved_bytes(calm, 4)
    assert [line["epoch"] for line in RunFolder(run).metrics()] == [0, 1, 2, 3, 4]


def test_an_epoch_in_which_the_environment_hangs_is_played_again(mishaps, capsys):
    config = mishaps(orchard(), "spin")
    run = algatross.train(config)
    said = capsys.readouterr().err
    assert "The environment hung for 1 s, at " in said
    assert "mishaps.py" in said
    assert "Playing epoch 2 again (1/3)" in said
    assert_is_undisturbed(config, run)


def test_retries_are_bounded_and_the_run_can_then_be_resumed(mishaps, tmp_path):
    config = mishaps(plain(), "sleep", "sleep", retries=1)
    with pytest.raises(RunError, match=r"Epoch 2 has failed 2 times.* hung for 1 s"):
        algatross.train(config)
    run = RunFolder(tmp_path / "run")
    assert (run.status, run.epochs(), "hung" in run.info["reason"]) == ("failed", [0, 1], True)
    assert_is_undisturbed(config, algatross.train(config, resume=True))


@pytest.mark.system
def test_on_ray_a_learner_outlives_a_crash_a_hang_and_native_code_that_hangs(mishaps, capsys):
    config = mishaps(plain("hasac", ray={}), "exit", "sleep", "native", env_timeout=2)
    config["learner"] |= {"warmup_steps": 16, "batch_size": 8, "updates_per_epoch": 30}
    run = algatross.train(config)
    said = capsys.readouterr().err
    assert (
        said.count("Warning: A Ray worker was lost"),
        said.count("Warning: The environment hung"),
    ) == (2, 1)
    assert_is_undisturbed(config, run)


@pytest.mark.system
@pytest.mark.parametrize(
    ("address", "sent"), [("inline", signal.SIGTERM), ("local", signal.SIGINT)]
)
def test_a_signal_stops_even_a_run_that_hangs_and_leaves_no_process(
    mishaps, tmp_path, address, sent
):
    config = mishaps(plain(ray={"address": address}), "sleep", env_timeout=900)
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
    family = psutil.Process(driver.pid).children(recursive=True)
    for process in [
        driver,
        *(family if sent == signal.SIGINT else ()),
    ]:  # A terminal tells them all.
        process.send_signal(sent)
    errors = driver.communicate(timeout=120)[1]
    assert (driver.returncode, running(family)) == (130, [])
    assert f"To go on: algatross resume {tmp_path / 'run'} --trust-code" in errors
    assert "Traceback" not in errors
    assert_is_undisturbed(config, algatross.train(config, "ray.address=inline", resume=True))
