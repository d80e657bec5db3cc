import json

import jsonschema
import pytest
import yaml

from algatross.config import json_schema
from algatross.config.shipped import SCHEMA, list_shipped_files
from tests.support.commands import QUICK, ROOT, made, printed, refused
from tests.support.configs import SAMPLE, in_scratch_folder, load  # noqa: F401

EXAMPLES = {name: x for name, x in list_shipped_files("example").items() if "studies/" not in name}
EDITOR = jsonschema.Draft202012Validator(json.loads(SCHEMA.read_text()))


def test_with_no_arguments_it_writes_the_quick_example_where_train_looks(capsys):
    assert "`algatross init`" in refused(capsys, "train")
    path = made(capsys, "init")
    assert printed(capsys, "check") == printed(capsys, "check", QUICK)
    assert path.read_text().startswith(f"# yaml-language-server: $schema={SCHEMA.as_uri()}\n")
    path.write_text("mine")
    assert "algatross.yml exists" in refused(capsys, "init", "simple_spread")
    assert path.read_text() == "mine"


@pytest.mark.parametrize(
    ("flags", "wanted", "said"),
    [
        (["simple_tag", "--set=num_good=2"], ["adversary_team", "agent_team"], "agent (2)"),
        (["vmas/balance", "--algorithm=nsga2"], ["teams"], "agent (3)"),
        (
            ["pettingzoo/classic.tictactoe_v3", "--set=seed=3"],
            ["player_1_team", "player_2_team"],
            "seed: 3",
        ),
        (["tests.support.quiz:Quiz", "--set=vector=true"], ["teams"], "reward_1: max"),
        (["tests.support.quiz:Quiz", "--set=vector=true", "--algorithm=MAPPO"], [], "reward_1: 1"),
    ],
)
def test_a_config_for_an_environment_is_commented_and_passes_check(capsys, flags, wanted, said):
    text = made(capsys, "init", *flags).read_text()
    assert list(json.loads(printed(capsys, "check"))["mainlands"]) == wanted
    assert said in text
    assert "  # Adam's learning rate.\n  lr: " in text or "nsga2" in text
    EDITOR.validate(yaml.safe_load(text))


def test_such_a_config_trains(capsys):
    made(capsys, "init", "concave", "--set=ray.address=inline", "--set=epochs=0")
    assert (made(capsys, "train") / "epoch-0000/mainlands/teams/front.csv").exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["simple_teg"], "Did you mean 'simple_tag'"),
        (["simple_tag", "--set=num_god=1"], "Did you mean 'num_good'"),
        (["simple_tag", "--algorithm=hatd3"], "hatd3"),
        (["--example=simple_spread/mapo"], "Did you mean 'simple_spread/mappo'"),
        (["--algorithm=ippo"], "need an environment"),
    ],
)
def test_a_mistake_leaves_no_file(capsys, tmp_path, flags, message):
    assert message in refused(capsys, "init", *flags)
    assert list(tmp_path.iterdir()) == []


def test_an_example_that_extends_another_works_away_from_it(capsys):
    path = made(capsys, "init", "--example=simple_spread/hatrpo")
    assert load(path) == load(EXAMPLES["simple_spread/hatrpo"])
    printed(
        capsys, "study", made(capsys, "init", "--example=studies/example", "--out=s.yml"), "--check"
    )


def test_the_schema_is_up_to_date_and_takes_every_shipped_file():
    assert SCHEMA.read_text() == json_schema.format_schema()
    EDITOR.check_schema(EDITOR.schema)
    files = [
        *EXAMPLES.values(),
        *list_shipped_files("preset").values(),
        *ROOT.glob("examples/*/*.yml"),
    ]
    for text in [SAMPLE, *(path.read_text() for path in files)]:
        EDITOR.validate(yaml.safe_load(text))
    EDITOR.validate(load(SAMPLE).model_dump(mode="json"))


@pytest.mark.parametrize(
    "text",
    [
        "epocs: 3",
        "epochs: -1",
        "learner: {gamma: 2}",
        "policy: {hidden: [wide]}",
        "policy: {activation: sine}",
        "mainlands: {a: {objectives: {x: most}}}",
        "opponents: {agent: randm}",
    ],
)
def test_an_editor_marks_a_mistake(text):
    assert not EDITOR.is_valid(yaml.safe_load(text))
