import json

import pytest
import torch

import algatross
from algatross.algorithms.learners.rewards import Returns, Rewards
from algatross.core.errors import InputError
from algatross.experiments.jobs import prepare_job
from tests.support.archipelago import digest, orchard, plain, reports, saved_bytes


def test_ippo_learns_the_orchard_with_a_network_per_type():
    """The best is 9.5 for the first picker and the porter, and 4 for the second picker."""
    history = reports(
        plain(), "learner.num_envs=16", "learner.lr=0.01", "front.episodes=128", epochs=4
    )
    assert list(history[-1].snapshot.islands) == ["picker", "porter"]
    assert history[0].metrics["team/best/reward"] < 5.5
    assert history[-1].metrics["team/best/reward"] == pytest.approx(23 / 3, abs=0.6)
    assert history[-1].metrics["picker_1/episode_return"] == pytest.approx(4, abs=0.2)


def test_two_epochs_a_reload_and_two_more_give_the_weights_of_four(tmp_path):
    config = plain(log_dir=str(tmp_path))
    settings = ["learner.updates_per_epoch=2", "learner.kl_target=1e-4", "learner.kl_coef=0.1"]
    straight = algatross.train(config, [*settings, "epochs=4"])
    halted = algatross.train(config, [*settings, "epochs=2"])
    assert algatross.train({"checkpoint_folder": halted, "epochs": 4, "trust_code": True}) == halted
    assert saved_bytes(halted, 4) == saved_bytes(straight, 4)
    assert (halted / "epoch-0004/mainlands/team/front.csv").read_text().count("\n") == 2
    assert (
        json.loads((halted / "metrics.jsonl").read_text().splitlines()[-1])["env_steps"]
        == 4 * 2 * 16
    )
    assert algatross.load_team(halted).agents == ("picker_0", "picker_1", "porter_0")


def test_a_default_epoch_grows_until_every_world_has_finished_two_episodes():
    def steps(limit):
        env = {"name": "simple_spread", "params": {"max_cycles": limit}}
        return reports(plain(env=env), "learner.sgd_epochs=1", epochs=1)[-1].snapshot.env_steps

    assert [steps(5), steps(50)] == [20 * 16, 25 * 16]


def test_an_agent_with_an_opponent_does_not_learn():
    snapshot = reports(plain(opponents={"porter": "scripted", "picker_1": "random"}), epochs=1)[
        -1
    ].snapshot
    assert list(snapshot.islands) == ["picker"]
    assert [slot["agent"] for slot in snapshot.mainlands["team"].state["slots"]] == ["picker_0"]


def test_reward_pooling_and_teams_each_change_what_is_learnt():
    variants = [
        [],
        ["reward={pears: 1}"],
        ["team_reward=mean"],
        ["team_reward=mean", "teams=[[picker]]"],
    ]
    last = [
        reports(plain(), "learner.updates_per_epoch=1", *each, epochs=1)[-1] for each in variants
    ]
    assert len({digest(report.snapshot, with_state=False) for report in last}) == 4


@pytest.mark.parametrize(
    ("pooling", "expected"), [("own", [1, 2, 4]), ("sum", [5, 2, 5]), ("mean", [2.5, 2, 2.5])]
)
def test_rewards_are_pooled_within_a_team(pooling, expected):
    rewards = Rewards({"reward": 1}, pooling, [(0, 2), (1,)], torch.device("cpu"))
    assert rewards.pool(torch.tensor([[[1.0], [2], [4]]])).flatten().tolist() == expected


def test_returns_count_whole_episodes_across_rollouts():
    returns = Returns()
    returns.add(torch.ones(3, 1, 2), torch.tensor([[0, 0], [0, 0], [0, 0]]).bool())
    assert returns.means() is None
    returns.add(torch.ones(3, 1, 2), torch.tensor([[1, 0], [0, 0], [0, 0]]).bool())
    returns.add(torch.ones(3, 1, 2), torch.tensor([[0, 0], [1, 0], [0, 0]]).bool())
    assert returns.means() == [4]


def test_settings_of_the_other_algorithm_are_reported_once():
    (note,) = prepare_job(orchard(), ["algorithm=ippo"]).notes
    assert note.startswith("Unused by ippo: archive_size, candidate_updates, emitters,")
    assert "islands" in note
    notes = prepare_job(orchard(), ["reward={pears: 1}", "learner.updates_per_epoch=3"]).notes
    assert notes == ("Unused by moaim: learner.updates_per_epoch, reward.",)
    meant = plain(opponents={"porter": {"island": "porter"}}, eval_opponents={"porter": "scripted"})
    assert prepare_job(meant).notes == ("Unused by ippo: eval_opponents.porter, opponents.porter.",)
    assert prepare_job(plain()).notes == prepare_job(orchard()).notes == ()


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("reward={pear: 1}", "Did you mean 'pears'"),
        ("teams=[[picker], [picker_1]]", "'picker_1' is in two teams"),
        ("opponents={picker: random, porter: random}", "no agent is left to learn"),
    ],
)
def test_mistakes_are_refused(override, message):
    with pytest.raises(InputError, match=message):
        prepare_job(plain(), [override])
