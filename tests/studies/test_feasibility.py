"""A study gives no credit for an infeasible team, and prints the steps that each run had."""

from dataclasses import replace

import numpy as np

from algatross.config.schema import Config
from algatross.policies.front import Front
from algatross.studies.protocol import Scorer, build_protocol
from tests.support.archipelago import reports
from tests.support.dial import dial
from tests.support.studies import rows_of


def test_an_infeasible_team_scores_as_the_reference_point():
    both = {"up": "max", "down": "max"}
    front = Front.from_record(reports(dial(objectives=both), epochs=3)[-1].snapshot.mainlands["m"])
    config = Config.model_validate(dial(objectives=both, constraints={"cost": {"max": 0.5}}))
    scorer = Scorer(replace(build_protocol(config, "m", 2), infeasible_scores=np.array([-1, -2])))
    is_over = front.scores[:, :1] > 0.5
    assert 0 < is_over.mean() < 1
    np.testing.assert_allclose(
        scorer.score(front), np.where(is_over, [-1, -2], front.scores), atol=1e-6
    )


def test_the_report_prints_the_steps_of_each_run_and_flags_a_shortfall(
    study, no_pictures, tmp_path
):
    study(env_steps=300)
    folder = tmp_path / "study"
    (run,) = rows_of(folder / "runs.csv")
    assert int(run["env_steps"]) < 285
    assert f"| nsga2 | {run['env_steps']} | Over 5% short" in (folder / "report.md").read_text()
