"""A user's learner, examples/algorithms/reinforce.py, inside the searches."""

from tests.support.archipelago import orchard, reports

REINFORCE = "examples.algorithms.reinforce:Reinforce"
LEARNER = {"lr": 0.02, "num_envs": 16, "rollout_steps": 13}


def test_it_trains_the_candidates_of_an_island():
    config = orchard(learner=LEARNER, candidate_updates=20)
    config["islands"]["apple"] |= {"algorithm": REINFORCE, "reward": {"ripe": 1}, "seats": "all"}
    trained, untrained = (
        reports(config, f"learner.lr={lr}", epochs=1)[-1].metrics for lr in (0.02, 1e-9)
    )
    assert "apple/policy_loss" in trained
    assert trained["apple/mean_fitness"] > 1.3 * untrained["apple/mean_fitness"]


def test_it_trains_each_weight_of_a_sweep():
    config = {key: orchard()[key] for key in ("env", "ray", "policy", "front", "mainlands")}
    config |= {"algorithm": "momappo", "sweep_algorithm": REINFORCE, "n_weights": 2}
    first, *_, last = reports(config | {"learner": LEARNER}, "learner.updates_per_epoch=15")
    for fruit in ("apples", "pears"):
        assert first.metrics[f"harvest/best/{fruit}"] < 3
        assert last.metrics[f"harvest/best/{fruit}"] > 6
