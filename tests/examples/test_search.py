"""The parts of the search in examples/search, run from their own YAML files."""

import ast
import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch

import algatross
from algatross import learning
from algatross.environments.native.spread import SimpleSpread
from examples.search.difference_rewards import DifferenceRewards
from examples.search.spea2 import SPEA2
from tests.support.archipelago import saved_bytes
from tests.support.commands import ROOT

FOLDER = ROOT / "examples/search"
NAMES = ["spea2", "ring", "moead", "cma_es", "difference_rewards"]
CONCAVE_HYPERVOLUME = 1 / 6
SHORT_SPREAD = ["epochs=3", "front.episodes=16", "n_teams=8", "refinement.updates=4"]


@pytest.fixture
def train(tmp_path):
    def train(name, *settings):
        place = ["ray.address=inline", f"log_dir={tmp_path}", "loggers=[]"]
        return algatross.train(FOLDER / f"{name}.yml", [*place, *settings], progress=False)

    return train


def read_metrics(run):
    return pd.DataFrame(map(json.loads, (run / "metrics.jsonl").read_text().splitlines()))


@pytest.mark.parametrize("path", [*FOLDER.glob("*.py"), ROOT / "examples/algorithms/reinforce.py"])
def test_an_example_is_short_and_uses_only_public_names(path):
    text = path.read_text()
    assert len(text.splitlines()) < 80
    public = {"algatross": algatross.__all__, "learning": learning.__all__, "self": None}
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert "algatross." not in ast.unparse(node)
        elif isinstance(node, ast.Attribute) and node.attr != "__init__":
            owner = ast.unparse(node.value)
            assert owner == "self" or not node.attr.startswith("_")
            assert node.attr in (public.get(owner) or [node.attr])


@pytest.mark.parametrize("name", ["spea2", "moead"])
def test_it_finds_most_of_a_concave_front(name, train):
    found = read_metrics(train(name))["walkers/hypervolume"] / CONCAVE_HYPERVOLUME
    assert found.iloc[0] < 0.01
    assert found.iloc[-1] > 0.85


def test_spea2_ranks_as_worked_by_hand():
    # Row 1 dominates rows 4 and 5, row 2 dominates row 5, and row 4 dominates row 5. So the raw
    # fitness of row 4 is 2, and that of row 5 is 2 + 1 + 1. Of the four others, rows 1 and 2 are
    # nearest each other, and row 1 is nearer to its second neighbour, so it is the first to go.
    scores = np.array([[0, 10], [4, 7], [5, 6], [10, 0], [3, 6.5], [2, 5]], float)
    order = SPEA2().rank(scores, 3, np.random.default_rng(0))
    assert (set(order[:3]), order[3:].tolist()) == ({0, 2, 3}, [1, 4, 5])


def test_the_ring_moves_each_mainland_on_and_the_teams_learn(train):
    run = train("ring")
    feeding = []
    for epoch in (1, 2):
        table = pd.read_csv(run / f"epoch-{epoch:04d}/topology.csv").query("probability > 0")
        feeding.append(table.groupby("mainland")["island"].agg(set).to_dict())
    assert feeding == [
        {"first": {"eastern", "either"}, "second": {"either", "western"}},
        {"first": {"either", "western"}, "second": {"western", "eastern"}},
    ]
    found = read_metrics(run)[["first/hypervolume", "second/hypervolume"]] / CONCAVE_HYPERVOLUME
    assert (found.iloc[0] < 0.01).all()
    assert (found.iloc[-1] > 0.35).all()


def test_cma_es_solves_each_island_alone_and_takes_no_gradient(train, monkeypatch):
    monkeypatch.delattr(algatross.Learner, "learn")
    monkeypatch.delattr(algatross.Island, "train")
    metrics = read_metrics(train("cma_es", "migration.return_elites=false"))
    fitness = metrics[["western/best_fitness", "eastern/best_fitness"]]
    assert (fitness.iloc[0] < 0.5).all()
    assert (fitness.iloc[-1] > 0.95).all()
    assert metrics["walkers/hypervolume"].iloc[-1] > 0.4 * CONCAVE_HYPERVOLUME


def test_a_difference_reward_is_the_coverage_that_is_lost_without_the_agent():
    env = SimpleSpread(5)
    features = env.reset(torch.arange(5)).features
    distances = env.distance[3:]  # (landmarks, agents, worlds)
    coverage = -distances.amin(1).sum(0)
    without = [-distances[:, [j for j in range(3) if j != i]].amin(1).sum(0) for i in range(3)]

    rollout = SimpleNamespace(acting=torch.ones(1, 3, 5), next_features=features[None])
    paid = DifferenceRewards().shape_rewards(rollout, {"coverage": coverage.expand(1, 3, 5)})
    torch.testing.assert_close(paid["coverage"][0], coverage - torch.stack(without))


def test_agents_that_are_paid_only_difference_rewards_learn_to_cover(train):
    best = read_metrics(train("difference_rewards", *SHORT_SPREAD))["teams/best/coverage"]
    assert best.iloc[-1] > best.iloc[0] + 5


@pytest.mark.parametrize("name", ["moead", "cma_es"])
def test_an_example_with_a_state_resumes_exactly(name, train):
    whole = train(name, "epochs=3")
    resumed = algatross.train(
        {"checkpoint_folder": whole, "resume_epoch": 1, "trust_code": True}, progress=False
    )
    assert resumed != whole
    assert saved_bytes(resumed, 3) == saved_bytes(whole, 3)
