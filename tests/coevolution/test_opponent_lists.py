"""Lists of opponents with weights, in configs and in rollouts."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import algatross
from algatross.config.yaml_io import dump_yaml
from algatross.policies.mixture import sample_evenly
from algatross.runs.folder import RunFolder
from tests.support.commands import printed
from tests.support.configs import ENV, in_scratch_folder, load, refusal  # noqa: F401
from tests.support.games import duel


@given(st.lists(st.floats(0, 9), min_size=1, max_size=9).filter(any), st.integers(1, 99))
def test_each_opponent_gets_its_share_of_episodes_to_within_one(weights, count):
    drawn = sample_evenly(np.array(weights), count, np.random.default_rng(count))
    due = np.array(weights) / sum(weights) * count
    counts = np.bincount(drawn, minlength=len(weights))
    assert np.abs(counts - due).max() < 1 + 1e-9
    assert not counts[due == 0].any()


def test_a_list_is_saved_and_read_back_as_it_was():
    config = load(ENV + "opponents: {agent: [Random, {mainland: prey, weight: 3}]}")
    listed = config.opponents["agent"]
    assert [(x.policy or x.mainland, w) for x, w in listed.weighted_parts] == [
        ("random", 1),
        ("prey", 3),
    ]
    assert load(dump_yaml(config.model_dump())) == pickle.loads(pickle.dumps(config)) == config
    assert listed != load(ENV + "opponents: {agent: [random, {mainland: prey}]}").opponents["agent"]


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ("[]", "opponents.agent: a list needs one or more"),
        ("[[random]]", "opponents.agent.0: a list needs"),
        ("[random, scriptd]", "opponents.agent.1: unknown policy 'scriptd'"),
        ("[{policy: random, weight: 0}]", "opponents.agent.0.weight"),
        ("[{weight: 2}]", "opponents.agent.0: give one of"),
        ("{policy: random, weight: 2}", "belongs to an entry of a list"),
    ],
)
def test_a_bad_list_is_refused_at_its_entry(written, message):
    assert message in refusal(f"{ENV}opponents: {{agent: {written}}}")


def test_weights_decide_both_the_scores_and_what_is_learnt(capsys):
    def train(name, payoffs, **changes):
        config = duel(payoffs, algorithm="ippo", epochs=2, experiment_name=name, **changes)
        return algatross.train(config)

    # Two opponents that always make their first, and their second, choice.
    only_columns = {"opponents": {"agent_0": "random"}}
    first = train("first", [[0, 1], [0, 1]], **only_columns)
    second = train("second", [[1, 0], [1, 0]], **only_columns)
    for weights, best in (((3, 1), 0), ((1, 3), 1)):
        listed = [
            {"run": str(x), "weight": w} for x, w in zip((first, second), weights, strict=True)
        ]
        opponents = {block: {"agent_1": listed} for block in ("opponents", "eval_opponents")}
        run = train(f"best{best}", [[1, 0], [0, 1]], **opponents)
        assert algatross.load_team(run).act({"agent_0": [0]}) == {"agent_0": best}
        assert RunFolder(run).metrics()[-1]["team/best/reward"] == 0.75
    assert len([*run.glob("guests/*")]) == 2
    mixed = f"agent_1=[{{run: {first}, weight: 9}}, {{run: {second}}}]"
    assert " 0.1 +- " in printed(capsys, "evaluate", run, "--trust-code", "--opponent", mixed)
