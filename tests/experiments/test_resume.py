import json
import shutil

import pytest
import torch

import algatross
from algatross.core.errors import EnvError, InputError
from algatross.distributed.worker_context import use_threads
from algatross.experiments.jobs import prepare_job
from algatross.runs.folder import RunFolder
from algatross.runs.writer import RunWriter
from tests.support.archipelago import orchard, saved_bytes


@pytest.fixture(scope="module")
def straight(tmp_path_factory):
    return algatross.train(orchard(log_dir=str(tmp_path_factory.mktemp("runs")), epochs=3))


@pytest.fixture
def run(straight, tmp_path):
    """A run that was killed after epoch 1, while it wrote epoch 2, and has been moved since."""
    path = shutil.copytree(straight, tmp_path / "moved here" / "00123456")
    (path / "epoch-0002").rename(path / ".epoch-0002.tmp")
    shutil.rmtree(path / "epoch-0003")
    return path


def resume(run, *overrides, **keys):
    return algatross.train({"checkpoint_folder": run, "trust_code": True, **keys}, overrides)


def column(run, name):
    return [line[name] for line in RunFolder(run).metrics()]


def test_a_run_folder_has_the_documented_files(straight):
    assert len(straight.name) == 8
    epoch = straight / "epoch-0003"
    island = {"archive.csv", "policies.safetensors", "state.json"}
    assert {path.name for path in (epoch / "islands/pear").iterdir()} == island
    mainland = {"front.csv", "teams.safetensors", "state.json"}
    assert {path.name for path in (epoch / "mainlands/harvest").iterdir()} == mainland
    assert (epoch / "mainlands/harvest/front.csv").read_text().startswith("team,apples,pears\n")
    assert (epoch / "topology.csv").read_text().count("\nharvest,") == 2
    info = json.loads((straight / "run.json").read_text())
    assert (info["format_version"], info["status"], info["parent"]) == (2, "finished", None)
    assert column(straight, "epoch") == [0, 1, 2, 3]
    for name in ("env_steps", "seconds"):
        assert column(straight, name) == sorted(set(column(straight, name)))


def test_the_latest_epoch_goes_on_in_place_to_the_same_bytes(straight, run):
    assert resume(run) == run
    assert saved_bytes(run, 3) == saved_bytes(straight, 3)
    assert column(run, "env_steps") == column(straight, "env_steps")
    assert not (run / ".epoch-0002.tmp").exists()


def test_a_name_of_digits_is_found_in_log_dir(straight, run, tmp_path):
    (tmp_path / "go.yml").write_text(
        f"checkpoint_folder: 00123456\nlog_dir: {run.parent}\ntrust_code: true\nepochs: 2\n"
    )
    assert algatross.train(tmp_path / "go.yml") == run
    assert RunFolder(run).epochs() == [0, 1, 2]


def test_an_earlier_epoch_starts_a_new_run_that_names_its_parent(straight, run):
    before = saved_bytes(run, 1)
    child = resume(run, resume_epoch=0, epochs=1)
    assert (child.parent, child != run) == (run.parent, True)
    parent = RunFolder(child).info["parent"]
    assert (parent["run"], parent["epoch"]) == (run.name, 0)
    assert saved_bytes(child, 1) == saved_bytes(run, 1) == before
    assert saved_bytes(child, 0) == saved_bytes(run, 0)
    assert column(child, "epoch") == [0, 1]


@pytest.mark.parametrize(
    "overrides",
    [
        ["learner.lr=0.001"],
        ["seed=5", "n_teams=5", "archive_size=2", "front.size=1"],
        ["emitters=iso_line", "descriptor={params: {dimensions: 2}}", "archive=grid"],
    ],
)
def test_a_change_that_alters_results_starts_a_new_run(straight, run, overrides):
    child = resume(run, *overrides, epochs=2)
    assert RunFolder(run).epochs() == [0, 1]
    assert saved_bytes(child, 2) != saved_bytes(straight, 2)
    assert resume(child, epochs=3) == child


def test_changed_objectives_score_the_kept_front_again(run):
    child = resume(
        run,
        "mainlands.harvest.objectives={pears: null, ripe: min}",
        "env.params.prize=100",
        epochs=2,
    )
    team = algatross.load_team(child, preference={"apples": 1})
    assert list(team.objectives) == ["apples", "ripe"]
    record = RunFolder(child).checkpoint().record("mainlands", "harvest")
    assert (record.arrays["validation"][:, 0] % (100 / 16) == 0).all()
    assert team.objectives["apples"] > 100


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("policy.hidden=[9]", r"policy\.hidden: the networks of 'apple' have \[8\]"),
        ("islands.pear.policy.activation=relu", r"islands\.pear\.policy\.activation: "),
        ("islands.extra.plays=porter", "islands: the run's are apple, pear, porter"),
        ("islands.pear.plays=porter", r"islands\.pear\.plays: it has been playing 'picker'"),
        ("mainlands.harvest.team=[picker, porter]", r"mainlands\.harvest\.team: "),
        ("warmup_iterations=3", "the warm-up is over"),
        ("algorithm=ippo", "algorithm: the run's is moaim"),
        ("resume_epoch=7", "has no epoch 7. Saved: 0, 1"),
        ("trust_code=false", "'tests.support.tasks:Orchard'. If you trust it"),
    ],
)
def test_what_cannot_change_is_refused_and_nothing_is_written(run, override, message):
    with pytest.raises(InputError, match=message):
        resume(run, override)
    assert list(run.parent.iterdir()) == [run]


def test_a_change_with_nothing_left_to_train_is_refused(straight):
    with pytest.raises(InputError, match="epochs: epoch 3 has reached this"):
        resume(straight, "learner.lr=0.5")


def test_a_step_budget_ends_the_run_and_the_last_epoch_is_always_saved(straight, run):
    budget = column(straight, "env_steps")[2] + 1
    assert resume(run, max_env_steps=budget, ckpt_interval_epochs=5) == run
    assert RunFolder(run).epochs() == [0, 1, 3]
    assert saved_bytes(run, 3) == saved_bytes(straight, 3)


def test_an_existing_folder_is_refused_unless_the_job_is_requeued(straight, run):
    config = orchard(log_dir=str(run.parent), experiment_name=run.name, epochs=2)
    with pytest.raises(InputError, match="Choose another name, or pass --resume"):
        algatross.train(config)
    with pytest.raises(InputError, match=r"learner\.lr: this differs"):
        algatross.train(config, ["learner.lr=1"], resume=True)
    assert algatross.train(config, resume=True) == run
    assert saved_bytes(run, 2) == saved_bytes(straight, 2)
    assert algatross.train(config, ["experiment_name=new", "epochs=0"], resume=True).name == "new"


def test_a_requeued_job_takes_a_folder_of_logs_and_a_file_in_another_order(straight, run):
    config = orchard(log_dir=str(run.parent), experiment_name=run.name, epochs=2)
    config["islands"] = dict(reversed(config["islands"].items()))
    assert saved_bytes(algatross.train(config, resume=True), 2) == saved_bytes(straight, 2)
    (run.parent / "logs").mkdir()
    (run.parent / "logs/job.out").write_text("queued")
    assert algatross.train(config, ["experiment_name=logs", "epochs=0"], resume=True).name == "logs"


def test_overrides_reach_into_the_runs_own_components_and_replace_default_weights(run, monkeypatch):
    monkeypatch.chdir(run)
    request = {"checkpoint_folder": ".", "trust_code": True}
    config = prepare_job(
        request, ["emitters.params.batch_size=3", "islands.porter.reward={push: 1}"]
    ).config
    assert config.emitters[0].params == {"sigma": 0.2, "batch_size": 3}
    assert config.islands["porter"].reward == {"push": 1}
    assert config.log_dir == str(run.parent)
    typed = prepare_job({"checkpoint_folder": run}, "env.name=tests.support.tasks:Orchard")
    assert typed.in_place


def test_a_second_writer_is_refused(run):
    first = RunWriter(run)
    with pytest.raises(InputError, match="Another process is writing"):
        resume(run)
    first.close()


def test_a_damaged_file_is_named(run):
    path = run / "epoch-0001/islands/pear/policies.safetensors"
    path.write_bytes(path.read_bytes()[:-1] + b"!")
    with pytest.raises(InputError, match=r"pear/policies\.safetensors is damaged"):
        resume(run)


def test_an_environment_that_goes_wrong_leaves_a_whole_last_checkpoint(tmp_path):
    config = orchard(
        log_dir=str(tmp_path), experiment_name="nan", epochs=50, ckpt_interval_epochs=40
    )
    with pytest.raises(EnvError, match="utility 'apples' of agent 'picker_0' is nan at step"):
        algatross.train(config, ["env.params.nan_after=600"])
    folder = RunFolder(tmp_path / "nan")
    assert folder.info["status"] == "failed"
    assert folder.checkpoint().snapshot().epoch == folder.metrics()[-1]["epoch"] > 0


def test_another_runs_team_is_copied_in_and_outlives_that_run(run, tmp_path):
    opponent = {"picker": {"run": str(run), "preference": {"pears": 1}}}
    config = orchard(
        log_dir=str(tmp_path / "second"),
        epochs=0,
        islands={"porter": {"plays": "porter"}},
        mainlands={
            "yard": {"team": "porter", "objectives": {"pears": {"goal": "max", "of": "picker"}}}
        },
        opponents=opponent,
        eval_opponents=opponent,
    )
    pears = algatross.load_team(run, preference={"pears": 1}).objectives["pears"]
    second = algatross.train(config, ["front.episodes=64"])
    shutil.rmtree(run)
    assert resume(second, epochs=1) == second
    assert algatross.load_team(second).objectives["pears"] == pytest.approx(pears, abs=1)
    assert pears > 4.5  # Random pickers take 2.6.


def test_threads_hold_during_a_run_and_are_given_back(run, monkeypatch):
    from tests.support.tasks import Orchard

    seen, step = set(), Orchard.step
    monkeypatch.setattr(Orchard, "step", lambda *a: seen.add(torch.get_num_threads()) or step(*a))
    resume(run, "threads=2", epochs=2)
    assert (seen, torch.get_num_threads()) == ({2}, 1)


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_cuda_without_a_gpu_is_refused(run):
    with pytest.raises(InputError, match="device: there is no GPU"):
        resume(run, "device=cuda")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_run_moves_between_cpu_and_gpu(run):
    assert resume(run, "device=cuda", epochs=2) == resume(run, "device=cpu", epochs=3) == run
    assert column(run, "harvest/hypervolume")[-1] > 0


def test_first_weights_do_not_depend_on_the_threads_that_the_driver_happens_to_have():
    """They come from a QR factorisation, whose rounding does. Ray Jobs gives a driver one."""
    founders = set()
    for count in (1, 2, 4):
        with use_threads(count):
            plan = prepare_job({"extends": "example:simple_tag/test_algatross"}).plan
        founders.add(b"".join(island.initial_genome.tobytes() for island in plan.islands))
    assert len(founders) == 1
