"""Turn-based play, through PettingZoo's AEC API and RLlib's."""

import pytest
import torch
from pettingzoo.classic.tictactoe import tictactoe

from algatross.config import registry
from algatross.core.errors import ConfigError
from tests.support.playing import (
    CPU,
    opened,
    random_playback,
    random_rollout,
    same_action,
    started,
    targets,
)

SHIFTS = "tests.support.rllib_envs:Shifts"
# Each move lists who moves, who is rewarded, and who dies.
REWARDED_BY_B = [("A", "", ""), ("B", "A", ""), ("A", "", ""), ("B", "", "AB")]


def test_a_reward_from_anothers_move_goes_to_the_previous_action():
    rollout = random_rollout(opened("Relay", {"script": REWARDED_BY_B}), 4)
    assert rollout.acting[..., 0].int().tolist() == [[1, 0], [0, 1], [1, 0], [0, 1]]
    assert targets(rollout, gamma=0.5) == [[1, 0], [0, 0]]


def test_a_dead_agents_step_is_hidden_and_loses_no_reward():
    script = [("A", "", ""), ("B", "AC", "A"), ("C", "", ""), ("B", "B", "BC")]
    rollout = random_rollout(opened("Relay", {"script": script}), 4)
    assert rollout.acting[..., 0].int().argmax(1).tolist() == [0, 1, 2, 1]
    assert rollout.utilities[:, 0, :, 0].tolist() == [[0, 0, 0], [1, 0, 1], [0, 0, 0], [0, 1, 0]]
    assert rollout.terminated[..., 0].nonzero().tolist() == [[1, 0], [3, 1], [3, 2]]
    assert rollout.done[:, 0].tolist() == [False, False, False, True]


def test_each_moves_info_counts_once():
    source = opened("Relay", {"script": REWARDED_BY_B})
    assert source.spec.utilities == ("reward", "info.moves")
    assert random_rollout(source, 4).utilities[:, 1, :, 0].sum(0).tolist() == [2, 2]


def test_a_time_limit_gives_the_waiting_agent_a_final_observation_too():
    rollout = random_rollout(opened("Relay", {"script": REWARDED_BY_B}, max_steps=3), 3)
    assert rollout.truncated[2].all()
    assert rollout.finals[2][..., 0].T.tolist() == [[3, 0], [3, 1]]


def test_tictactoe_is_won_by_three_in_a_row():
    env, seen = started(opened("pettingzoo/classic.tictactoe_v3"))
    for move, square in enumerate([0, 3, 1, 4, 2]):
        assert seen.acting[:, 0].tolist() == [move % 2 == 0, move % 2 == 1]
        assert seen.mask[:, move % 2, 0].sum() == 9 - move
        result = env.step(same_action(env, square))
        seen = result.observation
    assert result.utilities["reward"][:, 0].tolist() == [1, -1]
    assert result.terminated.all()
    assert result.done.all()


def test_random_tictactoe_replays_move_for_move_on_pettingzoo():
    env = opened("pettingzoo/classic.tictactoe_v3").make(12, CPU, False)
    rollout, live = random_playback(env).run_episodes(keep=torch.arange(18))
    assert len(live.sum(0).unique()) > 1
    for b in range(12):
        game = tictactoe.raw_env()
        game.reset()
        for t in range(int(live[:, b].sum())):
            a = game.possible_agents.index(game.agent_selection)
            seen, square = game.observe(game.agent_selection), int(rollout.actions[t, 0, a, b])
            assert rollout.features[t, :, a, b].tolist() == seen["observation"].ravel().tolist()
            assert seen["action_mask"][square]
            game.step(square)
        assert all(game.terminations.values())
        assert rollout.utilities[:, 0, :, b].sum(0).tolist() == list(game.rewards.values())


@pytest.mark.parametrize("name", [SHIFTS, "tests.support.rllib_envs:KeywordShifts", "rllib/shifts"])
def test_in_rllib_those_observed_act_next(name):
    registry.load_plugins(["tests.support.rllib_envs"])
    source = opened(name, {"length": 5})
    assert source.spec.types == {"0-like": (0, 1), "2": (2,)}
    rollout = random_rollout(source, 5)
    acting = [[1, 0, 0], [0, 1, 0], [1, 0, 1], [0, 1, 0], [1, 0, 0]]
    assert rollout.acting[..., 0].int().tolist() == acting
    assert rollout.terminated[..., 0].nonzero().tolist() == [[2, 2], [4, 0], [4, 1]]
    assert targets(rollout) == [[2, 1, 0], [2, 1], [0]]
    assert source.spec.utilities == ("reward", "info.clock")
    assert rollout.utilities[:, 1, 0, 0].tolist() == [1, 2, 3, 4, 5]


def test_rllibs_truncation_of_all_is_no_termination():
    rollout = random_rollout(opened(SHIFTS, {"ending": "truncated"}), 4)
    assert rollout.truncated[3, :, 0].tolist() == [True, True, False]
    assert not rollout.terminated[3].any()


def test_a_misspelt_key_of_an_env_config_is_refused():
    with pytest.raises(ConfigError, match=r"'lenght'. Did you mean 'length'") as caught:
        opened(SHIFTS, {"lenght": 5})
    assert caught.value.key == ("env", "params", "lenght")


@pytest.mark.parametrize(
    "name",
    [
        "tic_tac_toe:TicTacToe",
        "rock_paper_scissors:RockPaperScissors",
        "guess_the_number_game:GuessTheNumberGame",
    ],
)
def test_rllibs_own_examples_play_to_their_end(name):
    source = opened(f"ray.rllib.examples.envs.classes.multi_agent.{name}")
    rollout, live = random_playback(source.make(3, CPU, False)).run_episodes()
    assert live.sum(0).max() <= 100
    assert (rollout.terminated | rollout.truncated).sum(0).eq(1).all()
    assert rollout.utilities[:, 0].any()
