"""Habitat, against episodes that were worked by hand."""

import math

import numpy as np
import pytest
import torch
from pettingzoo.test import parallel_api_test

import algatross
from algatross.config.environment import EnvConfig
from algatross.environments.checker import check_environment
from algatross.environments.native.habitat import COUNTED, DUG, MARKED, UNMARKED, Habitat
from algatross.environments.native.habitat_layouts import SCENARIOS

ROVERS, EXCAVATORS, DRONE, AWAY = [0, 1, 2], [3, 4, 5], [6], (-25.0, -25.0)


@pytest.fixture(params=[True, False], ids=["kernel", "torch"])
def either_path(request, monkeypatch):
    monkeypatch.setattr("algatross.backends.cpu.ENABLED", request.param)


def staged(sites, values, scenario="variegated"):
    """One squad, far from the given sites, of which the first half are coarse."""
    counts = {"num_rovers": 3, "num_excavators": 3, "num_drones": 1, "num_sites": len(sites)}
    env = Habitat(1, scenario=scenario, **counts)
    env.reset(torch.tensor([0]))
    env.sites, env.values = torch.tensor([sites]).float(), torch.tensor([values]).float()
    env.radius = torch.full((1, 7), 6.0)
    env.position = torch.tensor([[AWAY] * 7])
    return env


def stand(env, agents=(), at=AWAY):
    """Put agents at a point, take a step without moving, and return its utilities."""
    env.position = env.position.clone()
    env.position[0, list(agents)] = torch.tensor(at).float()
    return {k: x[:, 0].tolist() for k, x in env.step(torch.zeros(2, 7, 1)).utilities.items()}


def choose(counts, worlds):
    return torch.cat([torch.arange(12) < n for n in counts])[:, None].repeat(1, worlds)


def test_a_site_needs_three_rovers_then_three_excavators_and_then_a_drone(either_path):
    env, stages, paid = staged([(10, 0), (0, 20)], [4, 2]), [], []
    for agents, at in [
        (EXCAVATORS, (10, 1)),
        (ROVERS[:2], (9, 0)),
        (EXCAVATORS[2:], AWAY),
        (ROVERS[2:], (12, 0)),
        (EXCAVATORS[2:], (10, -2)),
        (DRONE, (10, 6.1)),
        (DRONE, (10, 6)),
        ((), AWAY),
    ]:
        paid.append(stand(env, agents, at)["coarse"])
        stages.append(int(env.status[0, 0]))
    assert stages == [*[UNMARKED] * 3, MARKED, DUG, DUG, COUNTED, COUNTED]
    assert paid == [[0] * 7] * 6 + [[4] * 7, [0] * 7]


@pytest.mark.parametrize(
    ("scenario", "wait", "stage"),
    [("volatile", 7, DUG), ("volatile", 8, UNMARKED), ("dispersed", 30, DUG)],
)
def test_a_mark_lapses_after_eight_steps_where_marks_lapse(either_path, scenario, wait, stage):
    env = staged([(10, 0), (0, 20)], [4, 2], scenario)
    stand(env, ROVERS, (10, 0))
    for _ in range(wait):
        stand(env, ROVERS, AWAY)
    stand(env, EXCAVATORS, (10, 0))
    assert env.status[0, 0] == stage


def test_fine_sites_follow_the_papers_curve_up_to_its_peak(either_path):
    sites = [(25, 25)] * 12 + [(5 * i - 29, 0) for i in range(12)]
    env = staged(sites, [5] * 24)
    paid = [stand(env, range(7), site) for site in sites[12:]]
    curve = [n * math.exp(-n / 10) for n in [*range(1, 11), 10, 10]]
    assert np.cumsum([each["fine"][0] for each in paid]) == pytest.approx(curve, rel=1e-5)
    assert sum(each["share_counted"][0] for each in paid) == pytest.approx(0.5)


def test_a_visit_pays_one_agent_once(either_path):
    env = staged([(10, 0), (11, 0)], [4, 2])
    first, again = stand(env, [3], (10.5, 1)), stand(env, [0], (8, 0))
    assert (first["coarse_visited"][3], first["fine_visited"][3]) == (4, 2)
    assert (again["coarse_visited"], sum(again["fine_visited"])) == ([4, 0, 0, 0, 0, 0, 0], 0)
    assert (again["site_distance"][0], again["agent_distance"][1]) == (2, 0)
    assert again["agent_distance"][0] == pytest.approx(math.hypot(2.5, 1))


def test_agents_sense_by_quadrant_within_their_radius(either_path):
    env = staged([(3, 4), (20, 0), (-3, -4), (0.3, -0.4)], [2, 5, 4, 3])
    env.position[0, :5] = torch.tensor([(0, 0), (-4, 3), (7, 0), (0, 0), (2, -1e-6)])
    env.status = torch.tensor([[UNMARKED, MARKED, MARKED, UNMARKED]], dtype=torch.int32)
    rover = np.zeros((7, 4))  # The quadrants are north-east, north-west, south-east and south-west.
    rover[0, 1], rover[1, 0], rover[1, 2] = 1 / 5, 1, 1 / 2
    rover[4, 3], rover[5, 0], rover[6, 2] = 4 / 5, 2 / 5, 3
    features = env.observe().features[..., 0]
    np.testing.assert_allclose(features[:, 0], rover.ravel(), 1e-6)
    np.testing.assert_allclose(features[12:, 3], [*rover[3:5].ravel(), *[0] * 8], 1e-6)


def test_a_move_is_limited_by_its_length_and_by_the_map(either_path):
    env = staged([(10, 0), (0, 20)], [4, 2])
    env.position[0, 1] = torch.tensor([29.0, 0])
    result = env.step(torch.tensor([5.0, -1.5]).view(2, 1, 1).repeat(1, 7, 1))
    assert env.position[0, :2].tolist() == [[-23, -26.5], [30, -1.5]]
    assert result.utilities["effort"][0, 0] == 1.25


def play(scenario, policy, worlds=8):
    env = Habitat(worlds, scenario=scenario)
    env.choose_agents(choose((7, 7, 6), worlds))
    env.reset(torch.arange(worlds))
    return [env.step(policy(env)) for _ in range(60)]


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_the_scripted_team_scores_well_and_random_play_next_to_nothing(scenario):
    draws = torch.Generator().manual_seed(0)
    scripted, random = (
        sum(float(step.utilities["share_counted"][0].mean()) for step in play(scenario, policy))
        for policy in (
            Habitat.scripted_actions,
            lambda _: 4 * torch.rand(2, 36, 8, generator=draws) - 2,
        )
    )
    assert scripted > (0.3 if scenario == "dispersed" else 0.9)
    assert random < 0.01


def test_the_kernel_plays_as_torch_does(monkeypatch):
    compiled = play("variegated", Habitat.scripted_actions, 19)
    monkeypatch.setattr("algatross.backends.cpu.ENABLED", False)
    for ours, plain in zip(compiled, play("variegated", Habitat.scripted_actions, 19), strict=True):
        torch.testing.assert_close(ours.observation.features, plain.observation.features)
        torch.testing.assert_close(ours.utilities, plain.utilities)


@pytest.mark.parametrize(("name", "coarse"), [(x, 16 if x == "flock" else 24) for x in SCENARIOS])
def test_sites_lie_on_the_map_and_outside_the_camp(name, coarse):
    scenario = SCENARIOS[name]
    positions, values = scenario.draw(torch.arange(50), 48)
    distances = torch.hypot(*positions)
    assert positions.abs().max() <= scenario.side / 2
    assert distances.min() >= 7 - 1e-4
    assert 1 <= values.min() < 1.5 < 4.5 < values.max() <= 5
    assert scenario.count_coarse(48) == coarse
    assert (distances[:coarse].min() > distances[coarse:].max()) == (name == "volatile")
    rising = np.corrcoef(distances[:coarse].ravel(), values[:coarse].ravel())[0, 1]
    assert (rising > 0.9) == (name == "variegated")


def test_it_passes_its_own_check_and_can_be_drawn():
    report = check_environment(EnvConfig(name="habitat", params={"max_cycles": 8}))
    assert (report.problems, report.composes) == ((), True)
    env = algatross.pettingzoo_env("habitat", render_mode="rgb_array")
    env.reset(seed=0)
    assert env.render().shape == (400, 400, 3)
    assert env.render().std() > 5


def test_its_pettingzoo_face_keeps_to_the_api_and_plays_the_same_episode():
    parallel_api_test(
        algatross.pettingzoo_env({"name": "habitat", "params": {"max_cycles": 5}}), 12
    )
    face, env, chosen = algatross.pettingzoo_env("habitat"), Habitat(1), choose((3, 3, 1), 1)
    agents = {face.possible_agents[a]: a for a in chosen.nonzero()[:, 0].tolist()}
    assert list(face.reset(seed=4, options={"agents": list(agents)})[0]) == list(agents)
    env.choose_agents(chosen)
    env.reset(torch.tensor([4]))
    total = 0
    while face.agents:
        result = env.step(actions := env.scripted_actions())
        seen, rewards, _, _, infos = face.step(
            {x: actions[:, a, 0].numpy() for x, a in agents.items()}
        )
        np.testing.assert_array_equal(seen["drone_0"], result.observation.features[:20, 24, 0])
        assert infos["rover_1"]["coarse"] == result.utilities["coarse"][1, 0]
        total += rewards["rover_0"]
    assert total > 10
