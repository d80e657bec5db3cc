"""Plays an environment briefly at random, to notice goals that no team could make progress on."""

import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing

import numpy as np
import torch
from numpy.typing import NDArray

from algatross.core.protocol import EnvSource
from algatross.core.rollout import TEAM_SIZE
from algatross.environments.runners import RolloutCollector, VecEnvCache
from algatross.evaluation.objectives import list_utilities, measure_objective
from algatross.evaluation.rollout_spec import RolloutSpec
from algatross.evaluation.validation import ObjectiveSpec
from algatross.policies.mixture import Opponent

_WORLDS, _STEPS = 16, 128
_CPU_SECONDS = 2.0
"""A slow environment plays fewer steps. Only warnings and suggestions depend on that."""
Sides = tuple[tuple[int, ...], tuple[int, ...]]


class RandomPlay:
    """The start of one episode in each of a few worlds, with the given `utilities` recorded."""

    def __init__(self, source: EnvSource, utilities: Iterable[str]) -> None:
        self._spec, names = source.spec, list(dict.fromkeys(utilities))
        worlds = min(_WORLDS, source.max_worlds or _WORLDS)
        everyone: dict[int, Opponent] = dict.fromkeys(range(len(self._spec.agents)), "random")
        with closing(VecEnvCache(source, torch.device("cpu"))) as envs:
            controllers = RolloutSpec((), everyone, worlds, 0).make_opponents(envs, 1)
            collector = RolloutCollector(envs.batch(worlds), controllers, 0, names)
            deadline = time.process_time() + _CPU_SECONDS
            rollout, self._live = collector.run_episodes(
                should_stop=lambda steps: steps >= _STEPS or time.process_time() > deadline
            )
        self._present, self._is_whole = rollout.present, bool(rollout.done.any(0).all())
        self._values = dict(zip(names, rollout.utilities.unbind(1), strict=True))

    def find_sides(self, utility: str, agents: Sequence[int]) -> Sides | None:
        """Return two sides among `agents`, if in every episode one gains what the other loses."""
        values = self._values[utility][:, list(agents)].where(self._live[:, None], 0)
        returns: NDArray[np.float64] = values.double().sum(0).numpy()
        tolerance = 1e-5 * np.abs(returns).max()
        if not tolerance or np.abs(returns.sum(0)).max() > tolerance:
            return None
        signs = np.sign(returns) * (np.abs(returns) > tolerance)
        with_first, against = ((signs == sign * signs[0]).all(1) for sign in (1, -1))
        if not (with_first | against).all():  # Each plays for itself.
            with_first = np.arange(len(agents)) == 0
        first, second = (tuple(np.compress(x, agents).tolist()) for x in (with_first, ~with_first))
        return first, second

    def explain_constant(self, objective: ObjectiveSpec) -> str | None:
        """Say why an objective has had one value in all the episodes, or return None if not."""
        scores = measure_objective(objective, self._values, self._present, self._live)
        scores = scores[~scores.isnan()]
        cancels = not objective.inputs and objective.agents in ("sum", "mean")
        if cancels and (sides := self.find_sides(objective.utility, objective.positions)):
            first, second = (", ".join(str(self._spec.agents[a]) for a in x) for x in sides)
            return (
                f"is always 0, because the '{objective.utility}' of {first} and that of {second} "
                "cancel. Those are two sides, and no training can raise their total. Train one "
                "against the other, as the config that `algatross init` writes for this task does."
            )
        if self._is_whole and len(scores) > 1 and bool((scores == scores[0]).all()):
            return (
                f"was {float(scores[0]):g} in each of {len(scores)} episodes of random play. If "
                "better play cannot change it, then check its utility and its agents."
            )
        return None


def explain_constants(source: EnvSource, objectives: Mapping[str, ObjectiveSpec]) -> dict[str, str]:
    """Return the end of a sentence for each of the objectives that random play finds constant."""
    objectives = {name: x for name, x in objectives.items() if x.utility != TEAM_SIZE}
    play = RandomPlay(source, list_utilities(objectives.values()))
    return {name: cause for name, x in objectives.items() if (cause := play.explain_constant(x))}
