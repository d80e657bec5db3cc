import pytest

import algatross
from algatross.core.errors import InputError
from algatross.experiments.jobs import prepare_job
from algatross.policies.controllers import NetworkController
from tests.support.archipelago import digest, plain, reports, started

NIM = {"name": "examples.environments.nim:Nim", "workers": 1}


def manager_of(*overrides, **changes):
    return algatross.PolicyManager.from_config(plain(**changes), overrides)


def genomes(manager):
    return {name: x.clone() for each in manager.learners for name, x in each.genomes.items()}


@pytest.mark.parametrize(
    ("overrides", "policies"),
    [
        ([], {"agent": 3}),
        (["policy.share=none"], {"agent_0": 1, "agent_1": 1, "agent_2": 1}),
        (["algorithm=happo"], {"agent_0": 1, "agent_1": 1, "agent_2": 1}),
        (["env.types={first: agent_0}"], {"first": 1, "agent": 2}),
        (["env.types={first: agent_0}", "policy.share=all"], {"shared": 3}),
        (
            ["learners={agent_1: {algorithm: happo}}", "opponents={agent_2: random}"],
            {"agent": 1, "agent_1": 1},
        ),
    ],
)
def test_agents_are_mapped_to_policies(overrides, policies):
    manager = manager_of(*overrides, env="simple_spread")
    assert {name: len(agents) for name, agents in manager.policies.items()} == policies
    metrics = manager.learn(manager.collect())
    assert {key.partition("/")[0] for key in metrics} == {
        a for x in manager.policies.values() for a in x
    }


def test_each_agents_rows_reach_its_own_policy_and_come_back_in_order():
    manager = manager_of("policy={share: none, actor: gru}", "learner.lr=0.1", env="simple_spread")
    manager.learn(manager.collect())
    manager.reset(seed=1)
    rollout, team = manager.collect(6, explore=False), manager.team()
    assert len({tuple(rollout.actions[:, 0, a].flatten().tolist()) for a in range(3)}) == 3
    for world in range(4):
        team.reset()
        for features, actions in zip(
            rollout.features[..., world], rollout.actions[..., world], strict=True
        ):
            seen = {f"agent_{a}": features[:, a].numpy() for a in range(3)}
            assert list(team.act(seen).values()) == actions[0].tolist()


def test_an_agent_with_no_rows_is_skipped(monkeypatch):
    manager = manager_of("policy.share=none", "learner.rollout_steps=4")
    manager.learn(manager.collect())  # The second picker leaves after these four steps.
    before, calls, act = genomes(manager), [], NetworkController.write
    monkeypatch.setattr(NetworkController, "write", lambda *a: calls.append(1) or act(*a))
    metrics = manager.learn(manager.collect(2))
    assert len(calls) == 2 * 2
    assert {key.partition("/")[0] for key in metrics} == {"picker_0", "porter_0"}
    assert {name: x.equal(before[name]) for name, x in genomes(manager).items()} == {
        "picker_0": False,
        "picker_1": True,
        "porter_0": False,
    }


@pytest.mark.parametrize("algorithm", ["ippo", "happo"])
def test_a_policy_is_replaced_in_mid_episode_and_handed_back(algorithm):
    manager = manager_of("policy.share=type", algorithm=algorithm)
    untrained = manager.team()
    manager.learn(manager.collect(2))
    before = genomes(manager)
    manager.replace_policy("porter", "scripted")
    rollout = manager.collect(2)
    assert (rollout.features[0, 1] == 2 / 13).all()
    assert (manager.rewards(rollout)[:, 2] == 1).all()
    assert not any(key.startswith("porter") for key in manager.learn(rollout))
    assert genomes(manager)["porter"].equal(before["porter"])

    manager.replace_policy("porter", untrained)
    rollout = manager.collect(2)
    wanted = untrained.act({"porter_0": rollout.features[0, :2, 2, 0].numpy()})["porter_0"]
    assert rollout.actions[0, 0, 2, 0].item() == pytest.approx(wanted.item(), abs=1e-6)
    manager.replace_policy("porter", None)
    assert "porter_0/entropy" in manager.learn(manager.collect())
    assert not genomes(manager)["porter"].equal(before["porter"])


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda m: m.replace_policy("picker_0", "random"), "picker_0, picker_1 share a policy"),
        (lambda m: m.replace_policy("portr", "random"), "Did you mean 'porter'"),
        (lambda m: m.replace_policy("porter", "best"), "'best' cannot play here"),
        (lambda m: m.learn(m.collect(explore=False)), "the latest rollout"),
        (lambda m: m.learn([m.collect(), m.collect()][0]), "the latest rollout"),
    ],
)
def test_misuse_is_refused(misuse, message):
    with pytest.raises(InputError, match=message):
        misuse(manager_of())


def test_a_saved_agents_network_goes_back_to_that_agent():
    trained = manager_of("policy.share=none", "opponents={agent_0: random}", env="simple_spread")
    team, manager = trained.team(), manager_of("policy.share=none", env="simple_spread")
    manager.replace_policy("agent", team)
    rollout = manager.collect(5)
    for t, a in ((t, a) for t in range(5) for a in (1, 2)):
        (action,) = team.act({f"agent_{a}": rollout.features[t, :, a, 0].numpy()}).values()
        assert rollout.actions[t, 0, a, 0] == action


def test_different_learners_share_one_run():
    other = {
        "algorithm": "hatrpo",
        "policy": {"hidden": 4},
        "learner": {"max_kl": 0.05},
        "team_reward": "own",
    }
    config = plain(learners={"porter": other})
    history = reports(config, "learner={num_envs: 16, lr: 0.01}", epochs=3)
    islands = history[-1].snapshot.islands
    assert [
        (x.state["algorithm"], x.state["home"]["policy"]["hidden"]) for x in islands.values()
    ] == [("ippo", [8]), ("hatrpo", [4])]
    for agent in ("picker_0", "porter_0"):
        assert (
            history[-1].metrics[f"{agent}/episode_return"]
            > history[1].metrics[f"{agent}/episode_return"] + 0.5
        )
    resumed = started(config, "learner={num_envs: 16, lr: 0.01}", snapshot=history[2].snapshot)
    assert digest(resumed.evolve().snapshot) == digest(history[3].snapshot)


def test_self_play_meets_earlier_snapshots_and_resumes_exactly():
    """In Nim from ten stones the first player can always win."""
    first, second = prepare_job(plain(env=NIM)).plan.slots
    config = plain(
        env=NIM, opponents={second.agent: {"earlier": first.agent}}, self_play={"snapshots": 2}
    )
    settings = [
        "learner={num_envs: 8, rollout_steps: 16, updates_per_epoch: 6}",
        "policy.hidden=32",
        "coevolution.method=latest",
    ]
    trainer = started(config, *settings)
    history = [trainer.evolve().snapshot for _ in range(4)]
    (record,) = history[-1].islands.values()
    assert record.state["snapshots"] == [3, 2]
    (met,) = trainer.server._units[""].manager.opponents.values()
    saved = [next(iter(each.islands.values())).arrays["members.genomes"][0] for each in history]
    assert [genome.tobytes() for genome in met.teams.genomes[:, 0]] == [
        saved[2].tobytes(),
        saved[1].tobytes(),
    ]
    assert history[-1].mainlands["team"].table.rows[0][1] > 0.4
    assert digest(started(config, *settings, snapshot=history[2]).evolve().snapshot) == digest(
        history[3]
    )
    sparse = reports(
        config, *settings, "self_play.interval_epochs=2", "learner.updates_per_epoch=1", epochs=3
    )
    assert next(iter(sparse[-1].snapshot.islands.values())).state["snapshots"] == [2, 0]


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("policy.share=all", "cannot share a network. Use type or none"),
        ("algorithm=mapo", "Did you mean 'mappo'"),
        ("algorithm='torch.nn:Linear'", "must be a subclass of algatross.Learner"),
        (
            "learners={porter: {algorithm: moaim}}",
            r"learners\.porter\.algorithm: moaim is a whole run",
        ),
        ("learners={porter: {learner: {num_envs: 2}}}", "Set this at the top level"),
        ("learners={portr: {algorithm: happo}}", "Did you mean 'porter'"),
        ("opponents={porter: {earlier: picker}}", "has other spaces than 'porter_0'"),
        ("opponents={picker: {earlier: picker}}", "'picker' has 0 policies"),
    ],
)
def test_mistakes_are_refused(override, message):
    with pytest.raises(InputError, match=message):
        prepare_job(plain(), [override])


def test_the_example_algorithm_learns_resumes_and_loads_without_its_code(tmp_path):
    settings = [f"log_dir={tmp_path}", "ray.address=inline", "env.workers=1", "max_env_steps=1e4"]
    settings.append("epoch_steps=1e4")
    run = algatross.train("examples/algorithms/reinforce.yml", settings)
    algatross.train({"checkpoint_folder": run, "epochs": 2, "trust_code": True})
    scores = [algatross.load_team(run, epoch=epoch).objectives["reward"] for epoch in (0, 2)]
    assert scores[1] > scores[0] + 0.2
