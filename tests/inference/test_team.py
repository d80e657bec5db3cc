import csv
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

import algatross
from algatross.config.goals import Objective
from algatross.core.errors import InputError
from algatross.policies.teams import Teams
from algatross.runs.checkpoints import write_checkpoint
from algatross.runs.folder import RunFolder
from algatross.runs.fronts import read_front
from tests.support.archipelago import orchard
from tests.support.commands import launch
from tests.support.tasks import Orchard

# A concave front: no weighted sum would choose 20 or 30.
SCORES = {10: (10, 100), 20: (6, 75), 30: (4, 55), 40: (0, 0)}
SEEN = {"picker_0": [1, 0.2, 0], "picker_1": [-1, 0.2, 1]}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    config = orchard(log_dir=str(tmp_path_factory.mktemp("runs")), epochs=1)
    both = "mainlands.everyone.objectives={reward: max}"
    return algatross.train(
        config, [both, "islands.pear.policy.actor=gru", "islands.porter.policy.actor=gru"]
    )


@pytest.fixture(scope="module")
def run(trained, tmp_path_factory):
    """Copy the trained run, and add an epoch 2 whose only mainland has the front `SCORES`."""
    folder = RunFolder(shutil.copytree(trained, tmp_path_factory.mktemp("runs") / "made"))
    front = read_front(folder.checkpoint(), "harvest").only([0] * 4)
    front = replace(
        front,
        objectives={"points": Objective(goal="max"), "energy": Objective(goal="min")},
        teams=Teams(np.array(list(SCORES)), front.teams.source_ids, front.teams.genomes),
        scores=np.array(list(SCORES.values()), float),
    )
    snapshot = replace(
        folder.checkpoint().snapshot(), epoch=2, mainlands={"made": front.to_record()}
    )
    write_checkpoint(folder.epoch_folder(2), snapshot)
    return folder.path


@pytest.mark.parametrize(
    ("selectors", "team"),
    [
        ({}, 30),
        ({"preference": {"points": 1}}, 10),
        ({"preference": {"energy": 5}}, 40),
        ({"preference": {"points": 0.6, "energy": 0.4}}, 20),
        ({"team": 20}, 20),
        ({"team": "20"}, 20),
        ({"team": np.float64(20)}, 20),
        ({"where": {"energy": {"max": 75}}, "preference": {"points": 1}}, 20),
        ({"where": {"points": {"min": 5}, "energy": {"min": 80}}}, 10),
        ({"mainland": "made", "epoch": 2}, 30),
    ],
)
def test_selectors_pick_the_hand_worked_team(run, selectors, team):
    loaded = algatross.load_team(run, **selectors)
    assert (loaded.id, tuple(loaded.objectives.values())) == (team, SCORES[team])


@pytest.mark.parametrize(
    ("selectors", "message"),
    [
        ({"epoch": 1}, "several mainlands. Name one of: harvest, everyone"),
        ({"epoch": 9}, "no epoch 9"),
        ({"mainland": "maid"}, "Did you mean 'made'"),
        ({"team": 11}, "Its teams: 10, 20, 30, 40"),
        ({"where": {"energy": {"max": -1}}}, "runs from 0 to 100"),
        ({"where": {"energy": {"most": 1}}}, "a bound is min or max"),
        ({"preference": {"point": 1}}, "Did you mean 'points'"),
        ({"preference": {"points": -1}}, "preference.points: must be greater than or equal to 0"),
        ({"preference": {"points": 0}}, "needs a weight above 0"),
    ],
)
def test_a_bad_selector_is_refused(run, selectors, message):
    with pytest.raises(InputError, match=message):
        algatross.load_team(run, **selectors)


def test_every_row_of_front_csv_loads(trained):
    with (trained / "epoch-0001/mainlands/harvest/front.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert len(rows) > 1
    for row in rows:
        team = algatross.load_team(trained, "harvest", team=row.pop("team"))
        assert team.objectives == {name: float(x) for name, x in row.items()}


def test_a_loaded_team_earns_its_row_of_front_csv(trained, monkeypatch):
    """The team plays one world at a time, with masks in the infos and an agent that leaves."""
    from algatross.core.seeding import derive
    from algatross.environments.randomness import hash_counters

    team = algatross.load_team(trained, "everyone")
    streams = hash_counters(derive(derive(1000, "everyone", "front"), "test"), torch.arange(8))
    env, total = Orchard(1), 0.0
    for seed in hash_counters(streams, torch.zeros(8, dtype=torch.int64)):
        seen, done = env.reset(seed[None]), False
        team.reset()
        while not done:
            alive = [a for a in range(3) if seen.alive[a]]
            names = env.spec.agents
            actions = team.act(
                {names[a]: seen.features[: 3 - a // 2, a, 0].numpy() for a in alive},
                {names[a]: {"action_mask": seen.mask[:, a, 0].numpy()} for a in alive if a < 2},
            )
            assert list(actions) == [names[a] for a in alive]
            assert all(actions[names[a]] in env.spec.action_spaces[a] for a in alive)
            flat = [float(np.squeeze(actions.get(name, 0))) for name in names]
            result = env.step(torch.tensor(flat)[None, :, None])
            seen, done = result.observation, bool(result.done)
            total += float(result.utilities["reward"].mean())
    assert total / 8 == pytest.approx(team.objectives["reward"], abs=1e-4)


def test_memory_belongs_to_each_clone_and_reset_clears_it(trained):
    team, seen = algatross.load_team(trained, "everyone"), {"porter_0": [1, 0.5]}
    first = team.act(seen)["porter_0"]
    clone = team.clone()
    team.act(SEEN)  # The porter is absent, so its memory stays as it is.
    second = team.act(seen)["porter_0"]
    assert first != second
    assert [clone.act(seen)["porter_0"] for _ in range(2)] == [first, second]
    team.reset()
    assert team.act(seen)["porter_0"] == first


def test_sampling_follows_the_seed_and_the_mask(trained):
    team = algatross.load_team(trained, "harvest", epoch=0)
    infos = {agent: {"action_mask": [1, 0, 1]} for agent in SEEN}

    def draws(seed):
        team.reset(seed)
        return [team.act(SEEN, infos, deterministic=False)["picker_0"] for _ in range(200)]

    assert draws(1) == draws(1) != draws(2)
    assert set(draws(1)) == {0, 2}


@pytest.mark.parametrize(
    ("seen", "message"), [([1, 0], "has shape"), ([1, np.nan, 0], "not finite")]
)
def test_an_observation_that_does_not_fit_is_named(trained, seen, message):
    with pytest.raises(InputError, match=f"'picker_0' does not fit: .*{message}"):
        algatross.load_team(trained, "harvest").act({"picker_0": seen})


@pytest.mark.slow
def test_loading_imports_no_ray_no_environment_and_no_untrusted_code(trained, tmp_path):
    config = orchard(log_dir=str(tmp_path), epochs=0, plugins="tests.support.components")
    runs = [
        algatross.train(config, [f"policy.actor='{name}'"])
        for name in ("tiny", "tests.support.components:Tiny")
    ]
    script = f"""
import sys, algatross
print(algatross.load_team({str(trained)!r}, "harvest").act({SEEN}).keys())
runs = {[str(run) for run in runs]}
for run in runs:
    try:
        algatross.load_team(run)
    except algatross.InputError as error:
        print("trust_code" in str(error))
print([name for name in ("ray", "ribs", "pettingzoo", "tests") if name in sys.modules])
print([len(algatross.load_team(run, trust_code=True).act({SEEN})) for run in runs])
"""
    output, errors = launch("-c", script).communicate()
    assert output.splitlines() == [
        "dict_keys(['picker_0', 'picker_1'])",
        "True",
        "True",
        "[]",
        "[2, 2]",
    ], errors
