from enum import Enum
from pathlib import Path

import numpy as np
import pytest

from algatross.config.learning import LearnerConfig
from algatross.config.loader import MAX_EXTENDS, locate_errors, read_tree
from algatross.config.schema import DEFAULT_EPOCHS
from algatross.config.yaml_io import dump_yaml
from algatross.core.errors import ConfigError, InputError
from tests.support.configs import ENV, SAMPLE, in_scratch_folder, load, refusal, write  # noqa: F401


def extending(base, text, *overrides):
    write("base.yml", base)
    return load(f"extends: base.yml\n{text}", *overrides)


def test_a_limit_on_steps_lifts_the_default_of_epochs():
    assert load(ENV).epochs == DEFAULT_EPOCHS
    assert load(ENV + "max_env_steps: 2e6").epochs is None
    assert load(ENV + "max_env_steps: 2e6\nepochs: 3").epochs == 3


def test_a_block_whose_lines_are_commented_out_has_its_defaults():
    text = "env:\n  name: simple_tag\n  params:\nlearner:\n  # lr: 1\nplugins:\npolicy: null"
    assert load(text) == load(ENV)


@pytest.mark.parametrize(
    ("text", "start", "cause"),
    [
        ("epocs: 3", "2: epocs", "Did you mean 'epochs'?"),
        ("Seed: 3", "2: Seed", "Did you mean 'seed'?"),
        ("extend: base.yml", "2: extend", "Did you mean 'extends'?"),
        ("learner:\n  clip: 1\n  gama: 1", "4: learner.gama", "Did you mean 'gamma'?"),
        ("x-a: &a\n  gama: 1\nlearner: {<<: *a}", "3: learner.gama", "Did you mean 'gamma'?"),
        ("shared: &a {lr: 1}\nlearner: *a", "2: shared", "name it x-shared"),
        ("islands:\n  a: {play: x}", "3: islands.a.play", "Did you mean 'plays'?"),
        ("opponents: {a: {run: r, where: {e: {mx: 1}}}}", "2: opponents.a.where.e.mx", "'max'?"),
        ("learner:\nlr: 1", "3: lr", "It belongs under learner."),
        ("learner: {seed: 1}", "2: learner.seed", "It belongs at the top level."),
        ("islands: {a: {plays: x, lr: 1}}", "2: islands.a.lr", "under islands.a.learner."),
        ("emitters: {name: gaussian, sigma: 1}", "2: emitters.0.sigma", "under `params`"),
        ("selection: {name: a, sigma: 1}", "2: selection.sigma", "under `params`"),
        ("front: {name: a}", "2: front.name", "unknown key 'name'. Valid: size, episodes, steps."),
        ("name: a", "2: name", "It belongs under env."),
        ("resume_epoch: 1", "2: resume_epoch", "in a file that has a checkpoint_folder"),
        ("learner: {lr:1}", "2: learner.lr:1", "a colon needs a space"),
        ("learner:\n  lr:1", "2: learner", "a colon needs a space"),
        ("learner:\n\u00a0\u00a0lr: 1", "3: \u00a0\u00a0lr", "non-breaking"),
        ("learner:\n  lr: 0,001", "3: learner.lr", "has a decimal comma. Write 0.001."),
        ("max_env_steps: 1,000,000", "2: max_env_steps", "Write 1000000."),
        ("policy:\n  hidden: 64,128", "3: policy.hidden", "Write [64, 128]."),
        ("policy:\n  hidden:\n  - 64\n  - 0", "5: policy.hidden.1", "or equal to 1, but it is 0"),
        ("policy: {activation: tahn}", "2: policy.activation", "Did you mean 'tanh'?"),
        ("learner: {lr: .nan}", "2: learner.lr", "expected a finite number"),
        ("learner: {lr: 1e999}", "2: learner.lr", "expected a finite number"),
        ("seed: 1.5", "2: seed", "expected a whole number, but found 1.5"),
        ("seed: yes", "2: seed", "expected a number, not true"),
        ("seed:", "2: seed", "but found nothing"),
        ("max_env_steps: None", "2: max_env_steps", "YAML calls that null"),
        ("ray: inline", "2: ray", "Its keys: address"),
        ("emitters: []", "2: emitters", "at least 1"),
        ("islands:\n  a: {reward: {r: 1}}", "3: islands.a.plays", "'plays' is required"),
        ("islands:\n  ../a: {plays: x}", "3: islands.../a", "cannot name a folder"),
        (
            "mainlands:\n  m:\n    objectives:\n      effort: min\n      reward:",
            "6: mainlands.m.objectives.reward",
            "but found nothing",
        ),
        ('log_dir: "C:\\temp\\new"', "2: log_dir", "use single quotes"),
        ("log_dir: “my runs”", "2: log_dir", "curly quotes"),
    ],
)
def test_a_mistake_gets_one_message_with_file_line_key_and_cause(text, start, cause):
    message = refusal(ENV + text)
    assert message.startswith(f"c.yml:{start}")
    assert cause in message


def test_a_later_check_is_located_at_the_deepest_key_that_was_written():
    tree = read_tree(write("c.yml", SAMPLE))
    for key, start in {
        ("islands", "evader", "reward", "tag_score"): "c.yml:10: islands.evader.reward.tag_score",
        ("learner", "minibatches"): "c.yml:7: learner.minibatches",
    }.items():
        with pytest.raises(InputError) as caught, locate_errors(tree):
            raise ConfigError("no.", key)
        assert str(caught.value) == f"{start}: no."


def test_bases_are_found_beside_the_file_that_names_them_and_later_ones_win():
    write("configs/shared/root.yml", ENV + "seed: 1\nepochs: 1\nthreads: 1")
    write("configs/shared/first.yml", "extends: root.yml\nseed: 2\nepochs: 2\nthreads: 2")
    write("configs/second.yml", "epochs: 3\nthreads: 3")
    config = load(write("configs/c.yml", "extends: [shared/first.yml, second.yml]\nthreads: 4"))
    assert (config.env.name, config.seed, config.epochs, config.threads) == ("simple_tag", 2, 3, 4)


def test_blocks_merge_lists_replace_and_null_removes():
    config = extending(
        SAMPLE + "policy: {hidden: [8, 8, 8]}",
        """
policy: {hidden: [4]}
learner: {clip: 1}
islands: {hunter: null}
env: {params: {num_good: null}}
mainlands: {prey: {objectives: {tag_score: {time: last}}}}
""",
    )
    assert (config.policy.hidden, config.learner.lr, config.learner.clip) == ((4,), 3e-4, 1)
    assert list(config.islands) == ["evader"]
    assert config.env.params == {"num_good": None, "continuous_actions": True}
    objective = config.mainlands["prey"].objectives["tag_score"]
    assert (objective.goal, objective.time) == ("max", "last")


def test_commenting_out_a_blocks_lines_keeps_the_bases_block():
    assert extending(SAMPLE, "learner:\n  # lr: 1\nislands:\n  hunter:\n") == load(SAMPLE)


def test_an_opponent_is_replaced_whole():
    config = extending(SAMPLE, "islands: {hunter: {opponents: {agent: {island: evader}}}}")
    reference = config.islands["hunter"].opponents["agent"]
    assert (reference.island, reference.mainland) == ("evader", None)


def test_a_component_keeps_its_parameters_until_it_becomes_another():
    base = ENV + "archive: {name: proximity, params: {a: 1}}"
    assert extending(base, "archive: {params: {b: 2}}").archive.params == {"a": 1, "b": 2}
    assert extending(base, "archive: {name: proximity}").archive.params == {"a": 1}
    assert extending(base, "archive: {name: grid, params: {b: 2}}").archive.params == {"b": 2}
    assert load(base, "archive.name=grid").archive.params == {}
    assert load(SAMPLE, "env.name=pettingzoo/tag").env.params == load(SAMPLE).env.params


def test_the_upstream_preset_can_be_extended_and_overridden():
    config = load(ENV + "extends: preset:upstream\nlearner: {gamma: 0.5}")
    assert (config.n_teams, config.learner.gae_lambda, config.learner.gamma) == (50, 0.85, 0.5)


def test_a_mistake_in_a_base_is_reported_in_the_base():
    write("base.yml", ENV + "\nlearner:\n  gamma: 2")
    message = refusal("extends: base.yml\nlearner: {lr: 1}")
    assert message.startswith("base.yml:4: learner.gamma: must be less than or equal to 1")


@pytest.mark.parametrize(
    ("base", "cause"),
    [
        ("c.yml", "leads back to itself"),
        ("nowhere.yml", "there is no file nowhere.yml"),
        ("~nobody-at-all/base.yml", "there is no file"),
        ("long" * 100, "there is no file"),
        ("preset:upstraem", "Did you mean 'preset:upstream'?"),
        ("{a: b}", "expected the path"),
    ],
)
def test_a_base_that_cannot_be_used_is_refused(base, cause):
    message = refusal(f"{ENV}extends: {base}")
    assert message.startswith("c.yml:2: extends: ")
    assert cause in message


def test_a_chain_of_bases_has_a_limit():
    for n in range(MAX_EXTENDS + 2):
        write(f"{n}.yml", f"extends: {n - 1}.yml" if n else ENV)
    assert load(Path(f"{MAX_EXTENDS}.yml")) == load(ENV)
    assert f"more than {MAX_EXTENDS} files" in refusal(Path(f"{MAX_EXTENDS + 1}.yml"))


@pytest.mark.parametrize(
    ("overrides", "text"),
    [
        (["seed=1", "seed = 2"], "seed: 2"),
        (["seed=1", "seed=null"], ""),
        (["learner.lr=1", "learner={clip: 2}"], "learner: {lr: 1, clip: 2}"),
        (["policy.hidden=[8,4]"], "policy: {hidden: [8, 4]}"),
        (["policy.hidden.1=8"], "policy: {hidden: [64, 8]}"),
        (["log_dir=runs #2: a=b"], "log_dir: 'runs #2: a=b'"),
        (["archive.params.k=1"], "archive: {name: proximity, params: {k: 1}}"),
        (["policy.actor.params.k=1"], "policy: {actor: {name: mlp, params: {k: 1}}}"),
        (["emitters.params.k=1"], "emitters: {name: gaussian, params: {k: 1}}"),
        (["emitters=[a, b]", "emitters.1.params.k=1"], "emitters: [a, {name: b, params: {k: 1}}]"),
        (["emitters=a", "emitters.0.params.k=1"], "emitters: {name: a, params: {k: 1}}"),
        (
            ["islands.a.plays=x", "islands.a.reward.info.load=-1"],
            "islands: {a: {plays: x, reward: {info.load: -1}}}",
        ),
        (
            ["opponents.critic=random", "opponents.critic.island=a"],
            "opponents: {critic: {island: a}}",
        ),
    ],
)
def test_an_override_means_what_the_file_would(overrides, text):
    assert load(ENV, *overrides) == load(ENV + text)


def test_an_override_reaches_inside_a_bare_name():
    env = load(ENV, "env.params.num_good=2").env
    assert (env.name, env.params) == ("simple_tag", {"num_good": 2})


def test_an_override_changes_one_use_of_an_anchor():
    text = "islands:\n  a: &a {plays: x, reward: {r: 1}}\n  b: *a"
    islands = load(ENV + text, "islands.b.reward.r=2").islands
    assert (islands["a"].reward, islands["b"].reward) == ({"r": 1}, {"r": 2})


@pytest.mark.parametrize(
    ("override", "cause"),
    [
        ("seed", "expected key=value"),
        ("learner..lr=1", "expected key=value"),
        ("seed=", "the value is missing"),
        ("seed.a=1", "seed: expected a whole number"),
        ("lerner.lr=1", "Did you mean 'learner'?"),
        ("learner.lr=0,001", "Write 0.001."),
        ("policy.hidden=8,8", "Write [8, 8]."),
        ("policy.hidden.2=8", "hidden is a list of 2"),
        ("policy.hidden.²=8", "hidden is a list of 2"),
        ("islands.evader.emitters.0.params.k=1", "Set it whole"),
        ("extends=preset:upstream", "only a file can extend another"),
    ],
)
def test_a_bad_override_is_quoted_with_its_cause(override, cause):
    message = refusal(SAMPLE, override)
    assert message.startswith(f"--set {override}: ")
    assert cause in message


@pytest.mark.parametrize(
    "extra",
    [
        "",
        "extends: preset:upstream",
        "experiment_name: 12e45678\nmax_env_steps: 1e6",
        "opponents: {agent: {run: 00123456, team: 007, where: {effort: {max: 1e-5}}}}",
        "archive: {name: grid, params: {a: [1.0, '1', null], '<<': {b: 'on'}, c: 1e22}}",
    ],
)
def test_a_resolved_config_is_read_back_as_itself(extra):
    config = load(SAMPLE + extra)
    saved = dump_yaml(config.model_dump(mode="json"))
    assert load(saved) == config
    assert dump_yaml(load(saved).model_dump(mode="json")) == saved


def test_a_dict_may_hold_what_python_code_has_to_hand():
    write("base.yml", "threads: 2")
    source = {
        "extends": Path("base.yml"),
        "seed": np.int64(3),
        "log_dir": Path("runs"),
        "device": Enum("Device", {"HOST": "cpu"}).HOST,
        "learner": LearnerConfig(lr=0.5),
        "policy": {"hidden": np.array([8, 4]), "normalise_observations": np.False_},
        "env": {"name": np.str_("task"), "params": {"a": np.float32(0.5), "b": (1, Path("x"))}},
    }
    text = """
{threads: 2, seed: 3, log_dir: runs, device: cpu, learner: {lr: 0.5},
 policy: {hidden: [8, 4], normalise_observations: no},
 env: {name: task, params: {a: .5, b: [1, x]}}}
"""
    assert load(source).model_dump_json() == load(text).model_dump_json()
    assert source["extends"] == Path("base.yml")


def test_a_dict_that_cannot_be_saved_is_refused_by_its_key():
    message = refusal({"env": {"name": "task", "params": {"hook": print}}})
    assert message.startswith("config: env.params.hook: ")
    assert "module:Class" in message
    looped = {"env": "task"}
    looped["learner"] = looped
    assert "nested more than" in refusal(looped)
    assert "a YAML file or a dict" in refusal(3)
