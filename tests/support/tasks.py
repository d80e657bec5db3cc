"""A tiny task for whole runs, with episodes that are unequal and longer than a rollout."""

import torch
from gymnasium import spaces

from algatross import BatchedEnv, EnvSpec, Observation, Transition
from algatross.environments.randomness import hash_counters


class Orchard(BatchedEnv):
    """Two pickers choose apples, pears or rest at each step; a porter chooses how hard to push.

    An episode has 6 to 13 steps, by its seed. In each step one fruit is ripe, as the pickers see,
    and at every third step resting is masked. `picker_1` leaves after step 4. The porter is paid
    for matching a number that it sees.
    """

    def __init__(self, num_worlds, device="cpu", prize: float = 1.0, nan_after: int | None = None):
        super().__init__(num_worlds, device)
        self.spec = EnvSpec(
            agents=("picker_0", "picker_1", "porter_0"),
            observation_spaces=[spaces.Box(-1, 1, (3,))] * 2 + [spaces.Box(-1, 1, (2,))],
            action_spaces=[spaces.Discrete(3)] * 2 + [spaces.Box(-1, 1, (1,))],
            max_steps=13,
            utilities=("reward", "apples", "pears", "ripe", "push"),
            scripted=True,
        )
        self.prize, self.nan_after, self.steps_taken = prize, nan_after, 0
        self.seeds = self.clock = torch.zeros(num_worlds, dtype=torch.int64, device=self.device)

    def reset(self, seeds, where=None):
        where = torch.ones_like(seeds, dtype=torch.bool) if where is None else where
        self.seeds, self.clock = seeds.where(where, self.seeds), self.clock * ~where
        return self._observe()

    def step(self, actions):
        alive, choice = self._observe().alive, actions[0]
        picker = alive & (torch.arange(3, device=self.device)[:, None] < 2)
        ripe = picker & (choice == self._ripe())
        matched = 1 - (choice - self._ripe() + 0.5).abs()
        utilities = {
            "reward": self.prize * ripe.float().where(picker, matched) * alive,
            "apples": self.prize * (picker & (choice == 0)),
            "pears": self.prize * (picker & (choice == 1)),
            "ripe": ripe.float(),
            "push": choice[2].expand(3, -1),
        }
        self.clock = self.clock + 1
        self.steps_taken += 1
        if self.nan_after is not None and self.steps_taken > self.nan_after:
            utilities["apples"][0] = torch.nan
        done = self.clock >= 6 + self.seeds % 8
        seen = self._observe()
        left = alive & ~seen.alive
        return Transition(seen, utilities, left, done & alive & ~left, done)

    def scripted_actions(self):
        return torch.stack([self._ripe(), self._ripe(), self._ripe() - 0.5])[None]

    def _ripe(self):
        return (hash_counters(self.seeds, self.clock) % 2).float()

    def _observe(self):
        features = torch.stack([2 * self._ripe() - 1, self.clock / 13, 0 * self.clock])
        features = features[:, None].repeat(1, 3, 1)
        features[2, 1] = 1
        alive = torch.ones(3, self.num_worlds, dtype=torch.bool, device=self.device)
        alive[1] = self.clock < 4
        mask = torch.ones(3, 3, self.num_worlds, dtype=torch.bool, device=self.device)
        mask[2] = self.clock % 3 > 0
        return Observation(features, alive, mask=mask)
