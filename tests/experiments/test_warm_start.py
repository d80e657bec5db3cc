import shutil

import pytest

import algatross
from algatross.core.errors import InputError
from algatross.runs.folder import RunFolder
from tests.support.archipelago import orchard, plain, saved_bytes

RIPE = {"harvest": {"team": ["picker"], "objectives": {"ripe": "max", "apples": "max"}}}
FROZEN = ["learner.lr=0", "epochs=0"]


@pytest.fixture(scope="module")
def parent(tmp_path_factory):
    """Its pickers have learnt to pick what is ripe."""
    config = orchard(log_dir=str(tmp_path_factory.mktemp("runs")), epochs=2, candidate_updates=12)
    config["islands"]["apple"]["reward"] = {"ripe": 1}
    return algatross.train(config, ["mainlands.harvest.objectives={ripe: max, apples: null}"])


def best_ripe(run):
    return algatross.load_team(run, preference={"ripe": 1}).objectives["ripe"]


@pytest.mark.parametrize(
    ("algorithm", "use"),
    [
        ("moaim", "both"),
        ("moaim", "archives"),
        ("moaim", "teams"),
        ("nsga2", "both"),
    ],
)
@pytest.mark.sample(2)
def test_a_search_with_other_objectives_begins_where_the_parent_ended(
    parent, tmp_path, algorithm, use
):
    config = orchard(log_dir=str(tmp_path), algorithm=algorithm, mainlands=RIPE, seed=5)
    cold = algatross.train(config, FROZEN)
    warm = algatross.train(config | {"warm_start": {"run": str(parent), "use": use}}, FROZEN)
    assert list(algatross.load_team(warm).objectives) == ["ripe", "apples"]
    assert best_ripe(warm) > 0.85 * best_ripe(parent) > best_ripe(cold)


@pytest.mark.parametrize("algorithm", ["ippo", "mappo", "happo", "cleanrl_ppo", "momappo"])
def test_a_learner_begins_with_the_selected_team(parent, tmp_path, algorithm):
    chosen = {"preference": {"ripe": 1}}
    config = plain(algorithm, log_dir=str(tmp_path), warm_start={"run": str(parent), **chosen})
    config["mainlands"] = RIPE
    teams = (
        algatross.load_team(algatross.train(config, "epochs=0")),
        algatross.load_team(parent, **chosen),
    )
    seen = [{"picker_0": [ripe, step / 13, 0]} for ripe in (-1, 1) for step in range(13)]
    assert [*map(teams[0].act, seen)] == [*map(teams[1].act, seen)]
    assert len({teams[0].act(each)["picker_0"] for each in seen}) > 1


def test_it_resumes_exactly_once_the_parent_is_gone(parent, tmp_path):
    copy = shutil.copytree(parent, tmp_path / "parent")
    config = orchard(log_dir=str(tmp_path), warm_start=str(copy), epochs=1)
    straight, halted = algatross.train(config), algatross.train(config, "epochs=0")
    shutil.rmtree(copy)
    shutil.rmtree(halted / "epoch-0000")
    algatross.train({"checkpoint_folder": halted, "trust_code": True, "epochs": 1})
    assert RunFolder(halted).epochs() == [0, 1]
    assert saved_bytes(halted, 1) == saved_bytes(straight, 1)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("policy.hidden=[9]", r"policy\.hidden: in the run of warm_start, .* has \[8\]"),
        ("warm_start.epoch=7", "warm_start: .* has no epoch 7"),
        ("warm_start.mainland=harvets", "Did you mean 'harvest'"),
        ("warm_start={use: archives, team: 3}", "this selects teams"),
        ("warm_start=nowhere", "'nowhere' is not a run folder"),
    ],
)
def test_a_parent_that_does_not_fit_is_refused(parent, tmp_path, setting, message):
    with pytest.raises(InputError, match=message):
        algatross.train(orchard(log_dir=str(tmp_path), warm_start=str(parent)), setting)
    assert list(tmp_path.iterdir()) == []
