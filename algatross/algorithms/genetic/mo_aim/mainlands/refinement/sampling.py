"""Chooses the preferences at which a conditioned team trains, and at which it is scored."""

import numpy as np
import torch

from algatross.algorithms.genetic.mo_aim.mainlands.refinement.preferences import to_preferences
from algatross.algorithms.genetic.mo_aim.mainlands.refinement.score_model import Matrix, ScoreModel
from algatross.algorithms.genetic.mo_aim.plan import MainlandPlan
from algatross.core.rollout import TEAM_SIZE
from algatross.pareto.dominance import Indices, SignedScores, objective_ranges
from algatross.pareto.subsets import choose_additions

_TABLE_SIZE, CANDIDATES = 4096, 256
_END_EPISODES = 1e5
"""An end of the front is due this many episodes, times their variance in units of its range."""


def draw_training_preferences(
    model: ScoreModel, end_share: float, rng: np.random.Generator
) -> Matrix:
    """Return the (N, M) preferences from which the episodes of a phase of training draw.

    The more that episodes vary at a preference, the more of them it takes to learn there. So half
    of the draws are in proportion to that variance. Besides, `end_share` of them go to the ends of
    the front that are still due episodes, since a hard skill is learnt sooner by itself.
    """
    ends = np.eye(len(model.end_episodes))
    drawn = to_preferences(torch.tensor(rng.random((len(ends), _TABLE_SIZE)))).numpy().T
    variances = model.predict_variance(drawn) + 1e-12
    chances = (variances / variances.sum() + 1 / len(drawn)) / 2
    variances = model.predict_variance(ends) if model.is_fitted else np.ones(len(ends))
    due = np.sqrt((_END_EPISODES * variances - model.end_episodes).clip(0))
    share = end_share * due.any()
    chances = np.concatenate([(1 - share) * chances, share * due / (due.sum() or 1)])
    return rng.choice(np.concatenate([drawn, ends]), _TABLE_SIZE, p=chances)


def drop_team_size(plan: MainlandPlan, preferences: Matrix) -> Matrix:
    """Give the share of any objective that counts members to the others. No action changes it."""
    is_played = np.array([each.utility != TEAM_SIZE for each in plan.objective_specs])
    if not plan.composition or is_played.all() or not is_played.any():
        return preferences
    shares = (preferences + 1e-12) * is_played
    return (shares / shares.sum(1, keepdims=True)).round(9)


def choose_proposals(
    plan: MainlandPlan,
    model: ScoreModel,
    front: SignedScores,
    reference: SignedScores,
    count: int,
    rng: np.random.Generator,
    offsets: Matrix | None,
) -> tuple[Matrix, Indices]:
    """Return (count, M) preferences, some of them where `front` is predicted to gain most.

    One in M is drawn instead, since the best predictions are also those that err most. `offsets`
    are what each of `CANDIDATES` make-ups adds to the scores, if those are searched. The second
    result says which of them goes with each preference.
    """
    candidates = drop_team_size(plan, _spread_preferences(len(reference), CANDIDATES, rng))
    predicted = model.predict(candidates) + (0 if offsets is None else offsets)
    # Greedy teams outscore those that explore, so predictions are raised to the front's level.
    ranges = objective_ranges(np.concatenate([front, predicted]))
    lags = ((front[:, None] - predicted) / ranges).min(2).max(0)
    predicted += ranges * max(np.quantile(lags, 0.75), 0)
    guided = int(count * (1 - 1 / len(reference)) + rng.random())
    rows = choose_additions(predicted, front, reference, guided)
    drawn = _spread_preferences(len(reference), count - len(rows), rng)
    preferences = np.concatenate([candidates[rows], drop_team_size(plan, drawn)])
    return preferences, np.array([*rows, *range(len(drawn))], np.int64)


def _spread_preferences(objectives: int, count: int, rng: np.random.Generator) -> Matrix:
    """Draw preferences by Latin hypercube sampling, so that even a few are well spread."""
    cuts = rng.permuted(np.tile(np.arange(count), (objectives - 1, 1)), axis=1)
    cuts = np.sort((cuts + rng.random(cuts.shape)) / max(count, 1), axis=0)
    gaps = np.diff(cuts, axis=0, prepend=0, append=1)
    return to_preferences(torch.tensor(np.exp(-gaps))).numpy().T
