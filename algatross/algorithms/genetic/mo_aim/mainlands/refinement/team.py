"""A team that has been trained for every preference, from which ordinary teams are made."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from algatross.algorithms.genetic.mo_aim.mainlands.refinement.preferences import (
    count_conditions,
    to_conditions,
)
from algatross.algorithms.genetic.mo_aim.mainlands.refinement.score_model import Matrix, ScoreModel
from algatross.algorithms.genetic.mo_aim.plan import MainlandPlan
from algatross.algorithms.learners.training import (
    Arrays,
)
from algatross.pareto.dominance import SignedScores
from algatross.policies.conditioned import ConditionedPolicy
from algatross.policies.stacked import CPU
from algatross.policies.teams import Teams


@dataclass(frozen=True)
class ConditionedTeam:
    """A policy for each agent type, which takes the preference and the member's role as inputs."""

    origin: Teams
    """The one team from which it started. Its first member of each type gives the architecture."""
    arrays: Arrays
    """The weights and the learners' state. There are none before the first training."""

    def make_teams(self, plan: MainlandPlan, preferences: Matrix) -> Teams:
        """Return an ordinary team for each of (N, M) preferences. Their ids mean nothing."""
        teams = self.origin[np.zeros(len(preferences), np.int64)]
        for number, slots in enumerate(plan.slots_by_type):
            policy, genome = self.make_policy(plan, slots, CPU)
            lifted = torch.tensor(self.arrays[f"{number}.genome"])
            conditions = to_conditions(torch.tensor(preferences.T).float(), len(slots))
            for member, slot in enumerate(slots):
                own = lifted[[member % len(lifted)]]
                teams.genomes[:, slot] = policy.fold(own, conditions[:, member].T, genome).numpy()
            teams.source_ids[:, slots] = self.origin.source_ids[0, slots[0]]
        return teams

    def load_model(self, plan: MainlandPlan, reference: SignedScores) -> ScoreModel:
        """Return the model of the scores that it has had in training."""
        model = ScoreModel(reference, len(plan.constraint_specs))
        if self.arrays:
            model.load_state(self.arrays)
        return model

    def list_starts(self, plan: MainlandPlan, slots: list[int]) -> list[Tensor]:
        """Return the genome from which each of a type's networks starts. It may have only one."""
        sources = self.origin.source_ids[0]
        own = [slot if sources[slot] == sources[slots[0]] else slots[0] for slot in slots]
        own = own if plan.config.policy.share == "none" else own[:1]
        return [torch.tensor(self.origin.genomes[0, slot]) for slot in own]

    def make_policy(
        self, plan: MainlandPlan, slots: list[int], device: torch.device
    ) -> tuple[ConditionedPolicy, Tensor]:
        """Return the architecture of the type that fills `slots`, and its original genome."""
        source, count = plan.sources[self.origin.source_ids[0, slots[0]]], len(plan.objective_specs)
        policy = ConditionedPolicy(
            source.policy,
            count_conditions(count, len(slots)),
            len(plan.front_task.objectives),
            device,
        )
        return policy, torch.tensor(self.origin.genomes[0, slots[0]])
