import re

import pytest

from algatross.config import study as schema
from algatross.studies.design import Design
from algatross.studies.protocol import score_random_play
from tests.support.commands import ROOT, command, written
from tests.support.studies import orchard_task, small_study

SEARCH = "algorithms.nsga2.search={n_teams: {choice: [%s]}}"
TUNING = "tuning={seeds: [9], trials: 3}"


def designed(tmp_path, *overrides, **changes):
    return Design(written(tmp_path / "study.yml", small_study(tmp_path) | changes), overrides)


@pytest.mark.parametrize("file", sorted(ROOT.glob("config/studies/*.yml")), ids=lambda x: x.name)
def test_every_shipped_study_passes_its_check(capsys, file):
    if file.stem == "hopper":
        pytest.importorskip("mujoco")
    status, _, errors = command(capsys, "study", file, "--check")
    assert status == 0, errors


def test_the_docs_name_every_key():
    page = set(
        re.findall(r"\w+", " ".join((ROOT / "docs/studies.md").read_text().split("`")[1::2]))
    )
    models = [x for x in vars(schema).values() if hasattr(x, "model_fields")]
    assert {key for model in models for key in model.model_fields} <= page


@pytest.mark.parametrize(
    ("overrides", "said"),
    [
        (["seed=3"], "Did you mean 'seeds'"),
        (["seeds=[1, 2, 1]"], "1 is given twice"),
        (["env_steps=null"], "tasks.orchard: it has no budget"),
        (["name=../up"], "cannot name a folder"),
        (["settings={'=cmd': {}}"], "cannot name a folder"),
        (["settings={Default: {}}"], "too like 'default'"),
        (["settings.a.algorithms=nsga"], "Did you mean 'nsga2'"),
        (["settings.a.tasks=tag"], "unknown task 'tag'"),
        (["tasks=[tag]"], "unknown task 'tag'"),
        (["tasks.orchard.algorithms.moaim={}"], "unknown algorithm 'moaim'"),
        (["algorithms=[nsga2, mapo]"], "Did you mean 'mappo'"),
        (["config.seed=3"], "the study sets this for every run. Use its own `seeds`"),
        (["settings.a.config.algorithm=ippo"], "Use its own `algorithms`"),
        (["config.algorithm.params.a=1"], "Use its own `algorithms`"),
        (["algorithms.nsga2.config.algorithm.params.a=1"], "unknown parameter 'a'"),
        (["config.loggers=tensorbord"], "Did you mean 'tensorboard'"),
        (["settings.a.config.n_team=3"], "Did you mean 'n_teams'? (For nsga2: a on orchard.)"),
        (["settings.a.config.env.params.prize=2"], "share its environment"),
        (["settings.a.config.mainlands.harvest.team=porter"], "the team that is scored"),
        (["algorithms=ippo", "config.opponents.picker_1=random"], "so it must learn"),
        (["config.mainlands=null"], "it needs a mainland"),
        (["config.mainlands.b.objectives.push=max"], "one of: harvest, b"),
        (["tasks.orchard.reference_point={apples: 0}"], "Add pears"),
        (["tasks.orchard.true_hypervolume=3"], "Add a reference_point"),
        (["tasks.orchard.true_front={apples: [1, 2], pears: 1}"], "unequal lengths"),
        (["tasks.orchard.true_front={apples: -9, pears: 1}"], "none of it beats"),
        ([TUNING], "needs a `search` too"),
        ([TUNING, SEARCH % "3, 5", "seeds=[1, 9]"], "9 is also a reported seed"),
        ([TUNING, SEARCH % "3, 1"], "n_teams: must be greater than or equal to 2"),
        ([TUNING, SEARCH % "3"], "2 different draws are needed"),
        (["algorithms.nsga2.search.n_teams={uniform: [2, 1]}"], "low below high"),
        (["algorithms.nsga2.search.n_teams={}"], "give one of choice"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(study, tmp_path, overrides, said):
    status, _, errors = study(*(part for each in overrides for part in ("--set", each)))
    assert (status, errors.count("\n")) == (2, 1), errors
    assert said in errors
    assert [path.name for path in tmp_path.iterdir()] == ["study.yml"]


def test_a_mistake_in_the_last_setting_names_its_file_and_line(study, tmp_path):
    errors = study(settings={"a": {}, "b": {"config": {"variation": {"swap": 7}}}})[2]
    line = len((tmp_path / "study.yml").read_text().splitlines())
    assert f"study.yml:{line}: variation.swap: " in errors


def test_config_is_layered_from_the_task_to_the_setting(tmp_path):
    base = orchard_task()["config"] | {"epochs": 3, "seed": 5, "algorithm": "moaim"}
    written(tmp_path / "base.yml", base)

    def sizes(teams, count):
        keys = ("n_teams", "archive_size", "fitness_episodes", "parent_tournament")
        return dict.fromkeys(keys[:count], teams)

    design = designed(
        tmp_path,
        tasks={
            "a": {"config": {"extends": "base.yml"}, "algorithms": {"ga": sizes(7, 2)}},
            "b": orchard_task() | {"env_steps": 99},
        },
        config=sizes(5, 4),
        algorithms={"ga": {"algorithm": "nsga2", "config": sizes(6, 3)}, "ippo": None},
        settings={"big": {"tasks": "a", "algorithms": "ga", "config": sizes(8, 1)}},
    )
    runs = [run for pair in design.pairs() for run in design.reported_runs(*pair, {})]
    assert [(str(run), run.config.n_teams, run.config.max_env_steps) for run in runs] == [
        ("a, ga, seed 1", 7, 250),
        ("a, ga: big, seed 1", 8, 250),
        ("a, ippo, seed 1", 5, 250),
        ("b, ga, seed 1", 6, 99),
        ("b, ippo, seed 1", 5, 99),
    ]
    big = runs[1].config
    assert (big.archive_size, big.fitness_episodes, big.parent_tournament) == (7, 6, 5)
    assert (big.algorithm.name, big.epochs) == ("nsga2", None)


def test_a_list_in_set_picks_entries_and_keeps_their_config(tmp_path):
    algorithms = {"nsga2": {"config": {"n_teams": 9}}, "ippo": {}}
    settings = {"a": {"algorithms": "ippo"}}
    design = designed(tmp_path, "algorithms=[nsga2]", algorithms=algorithms, settings=settings)
    (run,) = (run for pair in design.pairs() for run in design.reported_runs(*pair, {}))
    assert run.config.n_teams == 9


def test_trials_stay_in_their_domains_and_more_leave_the_first_alone(tmp_path):
    search = {
        "variation.sigma": {"loguniform": [0.001, 1]},
        "variation.swap": {"uniform": [0.4, 0.6]},
        "n_teams": {"randint": [5, 7]},
        "policy.hidden": {"choice": [[2], [3, 3]]},
    }

    def drawn(**tuning):
        algorithms = {"nsga2": {"search": search}}
        design = designed(tmp_path, algorithms=algorithms, tuning={"seeds": 9, **tuning})
        return [design.tuning_runs("orchard", "nsga2", x)[0].config for x in design.trials["nsga2"]]

    written_one, *configs = drawn(trials=9)
    assert (written_one.n_teams, len({each.variation.sigma for each in configs})) == (4, 8)
    assert {each.n_teams for each in configs} == {5, 6}
    assert {each.policy.hidden for each in configs} == {(2,), (3, 3)}
    assert all(0.4 <= each.variation.swap <= 0.6 for each in configs)
    assert drawn(trials=2)[1] == configs[0] != drawn(trials=2, search_seed=1)[1]


def test_trials_are_scored_on_other_episodes_than_the_reported_runs(tmp_path):
    design = designed(tmp_path, TUNING, SEARCH % "3, 5")
    (trial,), (reported,) = (
        runs("orchard", "nsga2", {}) for runs in (design.tuning_runs, design.reported_runs)
    )
    assert (
        score_random_play(trial.task.protocol) != score_random_play(reported.task.protocol)
    ).any()
