import numpy as np
import pytest

from algatross.algorithms.genetic.selection import run_tournaments
from algatross.algorithms.genetic.variation import CrossoverMutation, cross_binary
from algatross.config.evolution import VariationConfig
from algatross.policies.teams import Teams

ACTORS = np.array([4, 2])


def teams(value, source_ids):
    """200 teams whose genes tell their slot: value, then value + 1."""
    genomes = np.zeros((200, 2, 6), np.float32) + value + np.arange(2, dtype=np.float32)[:, None]
    return Teams(np.arange(200), np.tile(source_ids, (200, 1)), genomes)


def children(parents, mates, **chances):
    variation = CrossoverMutation()
    variation.config = VariationConfig(**{"swap": 0, "crossover": 0, "mutation": 0} | chances)
    return variation.vary(parents, mates, ACTORS, np.random.default_rng(0))


def test_a_swapped_member_keeps_its_slot_and_its_source():
    child = children(teams(10, [0, 0]), teams(20, [1, 1]), swap=0.25)
    assert child.source_ids.mean() == pytest.approx(0.25, abs=0.06)
    assert (child.genomes == (10 + 10 * child.source_ids + np.arange(2))[..., None]).all()


def test_members_cross_only_with_members_from_the_same_island():
    child = children(teams(10, [0, 0]), teams(20, [0, 1]), crossover=1)
    assert (child.genomes[:, 0, :4] != 10).mean() > 0.99
    assert (child.genomes[:, 1] == 11).all()


def test_mutation_touches_the_actor_alone():
    parents = teams(0, [0, 1])
    change = children(parents, parents, mutation=1, sigma=0.1).genomes - parents.genomes
    assert (change != 0).any(0).tolist() == [[True] * 4 + [False] * 2, [True] * 2 + [False] * 4]
    assert change[:, 0, :4].std() == pytest.approx(0.1, rel=0.1)


def test_simulated_binary_crossover_has_the_published_spread():
    first, second = np.zeros(100_000, np.float32), np.full(100_000, 2, np.float32)
    spread = np.abs(cross_binary(first, second, 2.0, np.random.default_rng(0)) - 1)
    # P(β ≤ b) is b^(η+1) / 2 up to 1, and 1 − b^−(η+1) / 2 beyond.
    assert [(spread <= b).mean() for b in (0.5, 1, 2)] == pytest.approx(
        [1 / 16, 0.5, 15 / 16], abs=0.005
    )


def test_a_binary_tournament_favours_the_better_half_three_to_one():
    winners = run_tournaments(np.array([7, 3]), 10_000, 2, np.random.default_rng(0))
    assert (winners == 7).mean() == pytest.approx(0.75, abs=0.02)
