import numpy as np
import pytest

from algatross.algorithms.genetic.mo_aim.mainlands.mainland import Mainland
from algatross.core.seeding import derive
from algatross.evaluation import archive_evaluator
from algatross.evaluation.rollout_spec import RolloutSpec
from algatross.evaluation.task import EvalResult
from algatross.policies.front import Front
from tests.support.archipelago import orchard, reports, started

#                  0       1       2       3       4       5       6       7
SCORES = np.array([[1, 1], [5, 9], [3, 4], [2, 5], [0, 2], [4, 9], [3, 6], [0, 9.0]])


@pytest.mark.parametrize(
    ("second", "fraction", "survivors"),
    [("min", 3 / 8, {0, 1, 2}), ("max", 1 / 8, {1}), ("min", 2 / 8, {0, 1})],
)
def test_survivors_are_the_non_dominated_teams_unchanged(monkeypatch, second, fraction, survivors):
    trainer = started(
        orchard(),
        f"mainlands.harvest.objectives.pears={second}",
        f"selection.elite_fraction={fraction}",
        "mainland_iterations=1",
        "refinement.teams=0",
    )
    trainer.evolve()
    before = trainer.population.mainlands["harvest"].population.teams
    result = EvalResult(SCORES[:, None], env_steps=0)
    monkeypatch.setattr(Mainland, "measure", lambda *_: result)
    trainer.evolve()
    after = trainer.population.mainlands["harvest"].population
    rows = [before.ids.tolist().index(each) for each in after.elites.ids]
    assert set(rows) == survivors
    assert (after.elites.genomes == before.genomes[rows]).all()
    assert len(after.teams) == 8
    assert after.offspring.ids.min() > before.ids.max()


def test_moaim_learns_both_ends_and_the_middle_of_the_orchard():
    """Episodes have 6 to 13 steps, and a rollout 4. The pickers have 9.5 and 4 on average."""
    history = reports(
        orchard(), "candidate_updates=null", "n_teams=16", "front.episodes=64", epochs=3
    )
    scores = Front.from_record(history[-1].snapshot.mainlands["harvest"]).scores
    assert scores.max(0) == pytest.approx([6.75, 6.75], abs=0.4)
    assert scores.min(1).max() >= 2
    assert history[-1].metrics["porter/best_fitness"] > 0.85 * 6
    # Random pickers take each fruit in 7 of 18 steps.
    assert scores.sum(1).min() > 6.75 * 14 / 18 + 1


def test_the_front_keeps_its_limit_and_its_teams_keep_their_ids_and_scores():
    known = {}
    for report in reports(orchard(), "front.size=3", "n_teams=16", "variation.sigma=0.5", epochs=4):
        record = report.snapshot.mainlands["harvest"]
        assert 1 <= len(record.table.rows) <= len(record.arrays["validation"]) <= 3
        for row, genomes in zip(record.table.rows, record.arrays["front.genomes"], strict=True):
            assert known.setdefault(row[0], (row, genomes.tobytes())) == (row, genomes.tobytes())
    assert len(known) > 3


def test_the_front_is_reported_on_episodes_that_nothing_was_chosen_on(monkeypatch):
    seeds, play = [], RolloutSpec.play
    monkeypatch.setattr(
        RolloutSpec, "play", lambda self, *a, **k: seeds.append(self.seed) or play(self, *a, **k)
    )
    trainer = started(orchard())
    baseline = [trainer.evolve().snapshot for _ in range(3)][-1].mainlands["harvest"].arrays
    assert derive(trainer.plan.mainlands[0].front_task.rollout.seed, "test") in seeds

    def derive_other_test_seed(*parts):
        return derive(*("other" if part == "test" else part for part in parts))

    monkeypatch.setattr(archive_evaluator, "derive", derive_other_test_seed)
    other = reports(orchard())[-1].snapshot.mainlands["harvest"].arrays
    assert (other["teams.genomes"] == baseline["teams.genomes"]).all()
    assert (other["validation"] == baseline["validation"]).all()
    assert other["front.scores"].tolist() != baseline["front.scores"].tolist()


def test_env_steps_counts_the_steps_of_training_and_selection():
    config = orchard(
        env={"name": "simple_spread", "params": {"max_cycles": 5}},
        islands={"only": {"plays": "agent"}},
        mainlands={"all": {"objectives": {"coverage": "max"}}},
    )
    training, trial = 4 * 2 * 4 * 4, 4 * 4 * 5  # 4 candidates: 2 updates of 4 × 4; 4 episodes
    selection, validation = 8 * 4 * 5, 2 * 8 * 5  # 8 teams; 2 elites
    probes = (8 + 2) * 2 * 5  # Each first plays two episodes, which show that there is chance.
    assert (
        reports(config, epochs=0)[0].snapshot.env_steps
        == training + trial + selection + validation + probes
    )
