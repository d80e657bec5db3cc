from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from algatross.config.loader import validate
from algatross.config.schema import ResumeConfig
from algatross.config.yaml_io import MAX_BYTES, dump_yaml, parse_yaml
from algatross.core.entities import EntityId
from algatross.core.errors import InputError
from tests.support.configs import ENV, SAMPLE, in_scratch_folder, load, refusal  # noqa: F401

NUMBERS = {
    "3e-4": 0.0003,
    "1e6": 1_000_000,
    "2.5E+3": 2500,
    "1_000_000": 1_000_000,
    "010": 10,
    "-.5": -0.5,
    "1.0": 1.0,
}


@pytest.mark.parametrize(("text", "number"), NUMBERS.items())
def test_numbers_are_read_as_people_mean_them_in_params_and_overrides_too(text, number):
    config = load(f"env: {{name: task, params: {{a: {text}}}}}", f"env.params.b={text}")
    assert [(x, type(x)) for x in config.env.params.values()] == [(number, type(number))] * 2


def test_typed_settings_take_every_form_of_number():
    config = load(ENV + "learner: {lr: 3e-4}\nmax_env_steps: 1e6\nseed: 0010")
    assert (config.learner.lr, config.max_env_steps, config.seed) == (0.0003, 1_000_000, 10)


@pytest.mark.parametrize("name", ["12e45678", "00123456", "1234e001", "0e000000", "no", "1.10"])
def test_a_name_that_looks_like_a_number_stays_as_it_was_written(name):
    resume = validate(ResumeConfig, parse_yaml(f"checkpoint_folder: {name}", "c.yml"))
    assert resume.checkpoint_folder == name
    assert load(ENV, f"experiment_name={name}").experiment_name == name
    mainland = "mainlands: {m: {team: [N, N], objectives: {r: {goal: max, of: N}}}}"
    loaded = load(ENV + mainland.replace("N", name)).mainlands["m"]
    assert (loaded.team, loaded.objectives["r"].of) == ((name, name), (name,))


@pytest.mark.parametrize("text", ["12e45678", "1:30", "2024-01-01", "0x1f", "'3'", "!!str 3"])
def test_nothing_else_is_guessed_to_be_a_number(text):
    assert parse_yaml(text, "c.yml").to_python() == text.removeprefix("!!str ").strip("'")


def test_one_anchor_can_serve_as_text_and_as_a_number():
    config = load(ENV + "seed: &n 007\nexperiment_name: *n")
    assert (config.seed, config.experiment_name) == (7, "007")


AS_SAVED = {
    "BOM": SAMPLE.encode("utf-8-sig"),
    "CRLF": SAMPLE.replace("\n", "\r\n"),
    "UTF-16": SAMPLE.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 BE": ("\ufeff" + SAMPLE).encode("utf-16-be"),
    "markers": f"---\n{SAMPLE}...\n",
    "trailing marker": SAMPLE + "---\n",
    "trailing spaces": SAMPLE.replace("\n", " \t\n").rstrip(),
    "capitals": SAMPLE.replace(" max", " Max").replace(" min", " MIN").replace("true", "True"),
}


@pytest.mark.parametrize("form", AS_SAVED)
def test_a_file_reads_the_same_however_it_was_saved(form):
    config = load(AS_SAVED[form])
    assert config == load(SAMPLE)
    assert config.log_dir == "mes expériences/été 2"


def test_a_path_may_have_spaces_and_accents():
    path = Path("mon été.yml")
    path.write_text(ENV + "seed: 4")
    assert load(path).seed == 4


def test_a_key_given_twice_is_an_error_with_both_lines():
    message = refusal(ENV + "learner:\n  lr: 1\n  clip: 1\n  lr: 2")
    assert message == "c.yml:5: 'lr' is given twice, on lines 3 and 5. Remove one."


@pytest.mark.parametrize("holder", ["x-", "_", "."])
def test_a_merged_anchor_may_be_overridden_and_the_first_of_several_wins(holder):
    text = f"""
{holder}a: &a {{lr: 1, clip: 2}}
{holder}b: &b {{clip: 3, gamma: 0}}
learner: {{lr: 4, <<: [*a, *b]}}
"""
    learner = load(ENV + text).learner
    assert (learner.lr, learner.clip, learner.gamma) == (4, 2, 0)


@pytest.mark.parametrize(
    "value", ["!!python/object/apply:os.mkdir [made]", "!!python/name:os.mkdir", "!include made"]
)
def test_tags_that_build_objects_are_refused(value):
    assert refusal(f"{ENV}seed: {value}").startswith(
        f"c.yml:2: the tag {value.split()[0]} is refused"
    )
    assert "is refused" in refusal(ENV, f"seed={value}")
    assert not Path("made").exists()


@pytest.mark.parametrize("content", ["", "# only\n\n# comments\n", "---\n", "\ufeff"])
def test_a_file_with_nothing_in_it_is_called_empty(content):
    assert refusal(content).startswith("c.yml: the file is empty.")


@pytest.mark.parametrize(
    "saved", [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-16")]
)
@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("learner:\n\tlr: 1", 3, "a tab is used to indent"),
        ("learner:\n  lr: 1\n\tclip: 1", 4, "a tab is used to indent"),
        ("epochs:3\n\nseed: 1", 2, "a colon needs a space after it"),
        ("learner:\n  lr:1\n  # next\n  clip: 1", 3, "a colon needs a space after it"),
        ("epochs = 3\nseed: 1", 2, "in place of `key = value`"),
        ("epochs:\u00a03\nseed: 1", 2, "non-breaking"),
        ("epochs： 3\nseed: 1", 2, "full-width"),
        ("```", 2, "Markdown"),
        ('log_dir: "C:\\Users\\me"', 2, "Use single quotes"),
        ("learner: {lr: 0,001}", 2, "lr: '0,001' has a decimal comma. Write 0.001."),
        ("policy: {hidden: [64}", 2, "Check the indentation, quotes and brackets"),
        ("seed: *nowhere", 2, "no finished anchor &nowhere"),
        ("x-loop: &loop [*loop]", 2, "no finished anchor &loop"),
        ("learner: {<<: 3}", 2, "merges blocks"),
        ("learner:\n  <<: {lr: 1}\n  <<: {lr: 2}", 4, "Write <<: [*first, *second]"),
        ("? [a]\n: 1", 2, "a key must be a word"),
        ("---\nseed: 1", 2, "a second document"),
    ],
)
def test_a_slip_in_the_syntax_gets_its_line_and_its_cause(text, line, cause, saved):
    message = refusal(saved(ENV + text + "\n"))
    assert message.startswith(f"c.yml:{line}: ")
    assert cause in message


def test_commas_without_spaces_still_separate_items():
    assert parse_yaml("{a: [64,128],1: 2,3: 4}", "c.yml").to_python() == {
        "a": [64, 128],
        "1": 2,
        "3": 4,
    }


def chain(length, item):
    return "k0: &k0 1\n" + "".join(
        f"k{n + 1}: &k{n + 1} [{item(f'*k{n}')}]\n" for n in range(length)
    )


UNUSABLE = {
    "too large for a config": "#" * MAX_BYTES + "\n" + ENV,
    "over 100,000 values": chain(9, lambda alias: ", ".join([alias] * 10)),
    "c.yml:1: values are nested more than 32 deep": "a: " + "[" * 200 + "]" * 200,
    "c.yml:34: values are nested more than 32 deep": chain(400, str),
    "Save it as UTF-8": SAMPLE.encode("latin-1"),
    "expected `key: value` lines": "- simple_tag",
}


@pytest.mark.parametrize("cause", UNUSABLE)
def test_a_file_that_is_no_config_is_refused(cause):
    assert cause in refusal(UNUSABLE[cause])


@pytest.mark.parametrize("path", ["missing.yml", ".", "~nobody-at-all/c.yml", "a\0b"])
def test_a_path_that_cannot_be_read_is_named(path):
    assert refusal(Path(path)).startswith(f"{path}: cannot be read")


texts = (
    st.text(max_size=6)
    | st.text("01e._-+:# \n\x85", max_size=5)
    | st.sampled_from(["<<", "On", "~", ".INF", "12e45678", "00123456", "3e-4"])
)
values = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**64), 2**64) | st.floats(allow_nan=False) | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=8,
)


@given(st.dictionaries(texts, values, max_size=4))
def test_what_is_dumped_is_read_back_by_this_reader_and_by_pyyaml(data):
    text = dump_yaml(data)
    assert parse_yaml(text.encode(), "c.yml").to_python() == data
    assert yaml.safe_load(text) == data


def test_agent_ids_are_dumped_as_text():
    assert dump_yaml({EntityId("agent_0"): EntityId(7)}) == "agent_0: '7'\n"


@given(st.text("a1:-,[]{}&*!<>|?#'\"\\\n\t %", max_size=20))
def test_any_text_is_parsed_or_refused_with_its_origin(text):
    try:
        origin = parse_yaml(text, "c.yml").origin
    except InputError as error:
        origin = str(error)
    assert origin.startswith("c.yml")
