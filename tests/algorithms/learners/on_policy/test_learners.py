"""IPPO, MAPPO and the heterogeneous-agent learners, driven by the policy manager."""

import numpy as np
import pytest
import torch
from torch.distributions import Categorical, Normal, kl_divergence

import algatross
from algatross.algorithms.learners.on_policy.batches import RolloutBatch, Shuffles
from algatross.algorithms.learners.on_policy.ppo import StackedPPO
from algatross.algorithms.learners.on_policy.trpo import conjugate_gradient
from algatross.config.learning import LearnerConfig
from algatross.core.errors import InputError
from algatross.experiments.jobs import prepare_job
from tests.support.archipelago import digest, open_island, orchard, plain, reports, started

FAMILY = ["ippo", "mappo", "happo", "hatrpo", "haa2c"]
SPLIT = np.zeros((2,) * 4)
SPLIT[0, 0, 1, 1] = SPLIT[1, 1, 0, 0] = 1


def game(algorithm, *overrides, name="Matrix", **params):
    config = {
        "algorithm": algorithm,
        "env": {"name": f"tests.support.games:{name}", "params": params},
        "device": "cpu",
        "policy": {"hidden": []},
        "learner": {
            "num_envs": 512,
            "rollout_steps": 1,
            "lr": 0.05,
            "minibatches": 1,
            "entropy_coef": 0,
        },
    }
    return algatross.PolicyManager.from_config(config, overrides)


def train(manager, updates):
    return [manager.learn(manager.collect()) for _ in range(updates)]


def earned(manager, explore):
    return float(manager.rewards(manager.collect(8, explore)).mean())


@pytest.mark.parametrize("algorithm", FAMILY[1:])
def test_it_learns_the_orchard(algorithm):
    """The best is 9.5 for the first picker and the porter, and 4 for the second picker."""
    settings = ["learner={num_envs: 32, lr: 0.01, max_kl: 0.02}", "front.episodes=128"]
    history = reports(plain(algorithm), *settings, epochs=3)
    assert history[0].metrics["team/best/reward"] < 6
    assert history[-1].metrics["team/best/reward"] == pytest.approx(23 / 3, abs=0.7)


def test_separate_actors_can_split_evenly_and_a_shared_one_cannot():
    separate, shared = (game(name, payoffs=SPLIT.tolist()) for name in ("happo", "mappo"))
    train(separate, 40)
    train(shared, 40)
    assert earned(separate, explore=False) == 1
    assert earned(shared, explore=True) == pytest.approx(2 / 2**4, abs=0.02)


@pytest.mark.parametrize(("algorithm", "payoff"), [("mappo", -1), ("happo", 2), ("haa2c", 2)])
def test_best_responses_clash_unless_they_are_made_in_turn(algorithm, payoff):
    manager = game(
        algorithm,
        "policy.share=none",
        "learner={num_envs: 4096, sgd_epochs: 40, lr: 0.1, clip: 100}",
    )
    (learner,) = manager.learners
    for name, policy in learner.policies.items():
        weights = policy.weights(learner.genomes[name][:, : policy.trained_size])
        weights.actor["head.bias"].copy_(torch.tensor([0.7, 0.3]).log())
    train(manager, 1)
    assert earned(manager, explore=True) == pytest.approx(payoff, abs=0.1)


def test_the_best_shared_policy_of_that_game_earns_four_fifths():
    manager = game("mappo", "learner={num_envs: 2048, lr: 0.01, critic_values: team}")
    train(manager, 20)
    assert earned(manager, explore=True) == pytest.approx(0.8, abs=0.03)


def test_a_centralised_critic_sees_the_global_state():
    losses = [
        train(game(name, name="Secret"), 25)[-1]["agent_1/value_loss"] for name in ("ippo", "mappo")
    ]
    assert losses == pytest.approx([0.5, 0], abs=0.05)


def test_without_a_state_it_sees_every_observation_and_whose_value_it_gives():
    manager = algatross.PolicyManager.from_config(plain("mappo"))
    rollout, (learner,) = manager.collect(), manager.learners
    (critic,) = learner.critics
    seen = critic.experience(rollout, manager.rewards(rollout), learner.cells_of([2])).features
    features = rollout.features[3, :, :, 1]
    expected = [*features[:, 2], *features[:, 0], *features[:, 1], *features[:2, 2], 0, 0, 1]
    assert seen[0, :, 3, 1].tolist() == [float(x) for x in expected]


def test_a_teams_one_value_runs_on_after_a_death_and_the_dead_get_no_samples():
    manager = algatross.PolicyManager.from_config(plain("happo"), ["learner.critic_values=team"])
    rollout, (learner,) = manager.collect(13), manager.learners
    (critic,), cells = learner.critics, learner.cells_of([0, 1, 2])
    seen = critic.experience(rollout, manager.rewards(rollout), cells)
    assert seen.features.shape == (1, 3 + 3 + 2, 13, 4)
    assert (seen.acting.all(), seen.terminated.any()) == (True, False)
    assert seen.truncated[:, 0].equal(rollout.done)
    estimates = critic.estimates(learner.trainees[critic.name].prepare(seen), rollout, cells)
    alive = rollout.acting[:, 1]
    assert estimates[1].weights[0, 0].equal(alive.float())
    assert estimates[1].advantages.equal(estimates[0].advantages * alive)
    with pytest.raises(InputError, match="one value cannot serve"):
        prepare_job(plain("happo", team_reward="own"), ["learner.critic_values=team"])


def test_competing_types_have_their_own_teams_and_critics():
    def teams(*overrides):
        plan = prepare_job({"algorithm": "mappo", "env": "simple_tag"}, overrides).plan
        return plan.assignments[0].own_teams, plan.assignments[0].team_reward

    assert teams() == ([(0, 1, 2), (3,)], "mean")
    assert teams("teams=[[adversary_0, agent]]", "team_reward=sum") == ([(0, 3), (1, 2)], "sum")
    assert teams("algorithm=ippo")[1] == "own"


def test_hatrpo_steps_to_the_edge_of_its_trust_region_and_no_further():
    for limit in (0.001, 0.01):
        (metrics,) = train(game("hatrpo", f"learner.max_kl={limit}", payoffs=[[0, 1], [1, 2]]), 1)
        for agent in ("agent_0", "agent_1"):
            assert 0.5 * limit < metrics[f"{agent}/kl"] < limit


def test_a_large_batch_uses_every_sample_once_in_a_fresh_order():
    ids = torch.arange(4800.0).view(1, 1, -1)
    batch = RolloutBatch(ids, -ids, ids, ids)
    shuffles = Shuffles.draw(batch, LearnerConfig(minibatches=7), 0)
    passes = [list(shuffles.minibatches(batch, number)) for number in range(2)]
    first, second = (torch.cat([part.inputs for part in parts], 2) for parts in passes)
    assert first.sort().values.equal(ids)
    assert not first.equal(second)
    assert all(part.advantages.equal(-part.inputs) for part in passes[0])


def test_conjugate_gradient_solves_each_learners_own_system():
    roots = torch.randn(3, 5, 5, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    matrices, target = roots @ roots.mT + torch.eye(5), roots[:, 0]
    found = conjugate_gradient(lambda x: (matrices @ x[..., None])[..., 0], target, 10)
    assert found == pytest.approx(torch.linalg.solve(matrices, target))


def test_divergence_is_torchs_own():
    from gymnasium import spaces

    from algatross.core.spaces import ActionCodec
    from algatross.policies.distributions import ActionHead

    head = ActionHead(
        ActionCodec(spaces.Tuple([spaces.Box(-1, 1, (1,)), spaces.Discrete(3)])), "cpu"
    )
    old, new = torch.randn(2, 1, 4, 1, generator=torch.Generator().manual_seed(0))
    scales, mask = torch.tensor([0.5, 2]), torch.tensor([True, False, True])
    expected = kl_divergence(
        Normal(old[0, 0], scales[0]), Normal(new[0, 0], scales[1])
    ) + kl_divergence(*(Categorical(logits=each[0, 1:, 0][mask]) for each in (old, new)))
    first, second = scales.log().view(2, 1, 1, 1)
    assert head.divergence(old, first, new, second, mask[None, :, None]).item() == pytest.approx(
        expected.item()
    )


@pytest.mark.parametrize("algorithm", ["mappo", "happo"])
@pytest.mark.parametrize(("actor", "low", "high"), [("gru", 0.95, 1), ("mlp", 0.3, 0.7)])
def test_a_gru_remembers_a_sign_and_an_mlp_cannot(algorithm, actor, low, high):
    config = {"algorithm": algorithm, "env": "tests.support.toy_worlds:Recall", "device": "cpu"}
    settings = [
        f"policy={{actor: {actor}, hidden: 16}}",
        "learner={num_envs: 64, rollout_steps: 8, lr: 0.01, minibatches: 1}",
    ]
    manager = algatross.PolicyManager.from_config(config, settings)
    train(manager, 25)
    assert low <= 4 * earned(manager, explore=False) <= high


def test_a_schedule_goes_on_from_where_it_stopped(monkeypatch):
    settings = [
        "learner={schedule_steps: 1000, num_envs: 10, rollout_steps: 10, updates_per_epoch: 6}"
    ]
    settings += [
        "learner={lr: 1, critic_lr: 0.5, entropy_coef: 0.1, final_entropy_coef: 0.2, sgd_epochs: 1}"
    ]
    config, rates, real = plain("ippo", opponents={"porter": "random"}), [], StackedPPO.train
    halted = reports(config, *settings, epochs=1)[-1].snapshot
    monkeypatch.setattr(
        StackedPPO, "train", lambda self, *a: rates.append(self.rates) or real(self, *a)
    )
    started(config, *settings, snapshot=halted).evolve()
    assert halted.env_steps == 600
    assert [each.actor for each in rates] == pytest.approx([0.4, 0.3, 0.2, 0.1, 0, 0])
    assert (rates[0].critic, rates[0].entropy, rates[-1].entropy) == pytest.approx((0.2, 0.16, 0.2))
    floor = prepare_job(config, [*settings, "learner.final_lr_share=0.1"]).config.learner
    assert floor.rates_at(5000).actor == pytest.approx(0.1)
    with pytest.raises(InputError, match=r"needs learner\.schedule_steps"):
        prepare_job(config, ["learner.final_lr_share=0.1"])


@pytest.mark.parametrize("algorithm", FAMILY[1:])
def test_an_epoch_is_a_function_of_the_snapshot(algorithm):
    settings = ["learner.updates_per_epoch=2", "policy.actor=gru", "teams=[[porter]]"]
    history = reports(plain(algorithm), *settings)
    resumed = started(plain(algorithm), *settings, snapshot=history[1].snapshot)
    assert (
        digest(resumed.evolve().snapshot)
        == digest(history[2].snapshot)
        != digest(history[1].snapshot)
    )


def test_each_algorithm_reports_the_settings_that_it_does_not_read():
    def notes(algorithm):
        return prepare_job(plain(algorithm), ["learner={clip: 0.1, max_kl: 0.1}"]).notes

    assert notes("happo") == ("Unused by happo: learner.max_kl.",)
    assert notes("hatrpo") == ("Unused by hatrpo: learner.clip.",)
    assert notes("HAA2C") == ("Unused by haa2c: learner.clip, learner.max_kl.",)


@pytest.mark.parametrize("algorithm", ["mappo", "happo", "hatrpo"])
def test_an_island_trains_its_candidates_with_the_learner_that_it_names(algorithm):
    settings = [
        f"islands.apple.algorithm={algorithm}",
        "candidate_updates=8",
        "learner.max_kl=0.05",
    ]
    config = orchard(islands={"apple": {"plays": "picker", "reward": {"ripe": 1}}})
    settings += [
        "learner.num_envs=16",
        "mainlands.harvest.objectives={ripe: max, apples: null, pears: null}",
    ]
    history = reports(config, *settings, epochs=2)
    front = history[-1].snapshot.mainlands["harvest"]
    assert front.table.rows[0][1] > 5.8  # Of about 6.75; random pickers reach 2.6.
    resumed = started(config, *settings, snapshot=history[1].snapshot)
    assert digest(resumed.evolve().snapshot) == digest(history[2].snapshot)


@pytest.mark.parametrize("algorithm", ["happo", "hatrpo"])
def test_stacked_candidates_do_not_affect_each_other(algorithm):
    def opened():
        return open_island(orchard(), f"islands.apple.algorithm={algorithm}")

    candidates = opened().ask()

    def trained(rows):
        return opened().train(candidates[rows])

    assert trained([0, 1, 2])[1] == pytest.approx(trained([1])[0], abs=2e-3)
    assert np.abs(trained([1]) - candidates[1]).max() > 0.05
