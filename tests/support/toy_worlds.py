"""Native tasks small enough to work out by hand, or to learn in a second."""

import numpy as np
import torch
from gymnasium import spaces

from algatross.core.protocol import BatchedEnv, EnvSource, Observation, Transition
from algatross.core.spec import EnvSpec
from algatross.environments.randomness import hash_counters, uniform

UNBOUNDED = spaces.Box(-np.inf, np.inf, (1,))


def vector(size):
    return spaces.Box(-np.inf, np.inf, (size,))


def source_of(cls, max_worlds=None, **params):
    def make(worlds, device, render):
        return cls(worlds, device, **params)

    return EnvSource(make(1, "cpu", False).spec, make, max_worlds=max_worlds)


class Toy(BatchedEnv):
    """Keeps each world's seed and its step count, `t`."""

    def __init__(self, num_worlds, device="cpu"):
        super().__init__(num_worlds, device)
        self.seeds = self.t = torch.zeros(num_worlds, dtype=torch.int64, device=self.device)

    def reset(self, seeds, where=None):
        where = torch.ones_like(seeds, dtype=torch.bool) if where is None else where
        self.seeds, self.t = seeds.where(where, self.seeds), self.t * ~where
        return self.observe()

    def for_all(self, values):
        return values.expand(len(self.spec.agents), self.num_worlds)

    def outcome(self, reward, done):
        """A step in which every agent terminates when the episode does."""
        ended = self.for_all(done)
        return Transition(
            self.observe(), {"reward": self.for_all(reward)}, ended, torch.zeros_like(ended), done
        )


class Timetable(Toy):
    """Follows a line of text per agent, with a letter per step. Agents observe the step count.

    `a` acts, `w` waits and `.` is absent. An agent terminates in its last step before an absence;
    the others end as `ending` says. Without `rewards`, each step in the world pays 1.
    """

    def __init__(self, num_worlds, device="cpu", *, plan, rewards=None, ending="terminated"):
        super().__init__(num_worlds, device)
        lines = [line + ("." if ending == "terminated" else line[-1]) for line in plan.values()]
        self.alive, self.acting = (
            torch.tensor([[letter in letters for letter in line] for line in lines], device=device)
            for letters in ("aw", "a")
        )
        self.rewards = self.alive if rewards is None else torch.tensor(rewards, device=device)
        count = len(plan)
        self.spec = EnvSpec(
            tuple(plan), [UNBOUNDED] * count, [spaces.Discrete(2)] * count, len(lines[0]) - 1
        )

    def observe(self):
        features = self.for_all(self.t.float())[None]
        return Observation(features, self.alive[:, self.t], self.acting[:, self.t])

    def step(self, actions):
        before = self.t.clamp_max(self.spec.max_steps - 1)
        self.t = before + 1
        seen, done = self.observe(), self.t == self.spec.max_steps
        terminated = self.alive[:, before] & ~seen.alive
        rewards = {"reward": self.rewards[:, before]}
        return Transition(seen, rewards, terminated, seen.alive & done, done)


class Echo(Toy):
    """Pays each agent the first entry of its action, and shows it the step and the world's luck.

    Episodes have `lengths` steps, world by world, or else from 2 to `longest`, by their seed.
    """

    def __init__(
        self,
        num_worlds,
        device="cpu",
        agents=("agent_0",),
        actions=UNBOUNDED,
        lengths=None,
        longest=6,
        allowed=None,
    ):
        super().__init__(num_worlds, device)
        self.lengths = None if lengths is None else torch.tensor(lengths, device=device)
        count = len(agents)
        self.mask = None
        if allowed is not None:
            flags = torch.tensor(allowed, dtype=torch.bool, device=device)
            self.mask = flags[:, None, None].expand(-1, count, num_worlds)
        self.spec = EnvSpec(agents, [vector(2)] * count, [actions] * count, longest, scripted=True)

    def observe(self):
        features = self.for_all(self.t.float()), self.for_all(uniform(self.seeds, 1))
        return Observation(torch.stack(features), mask=self.mask)

    def step(self, actions):
        self.t = self.t + 1
        drawn = 2 + self.seeds % (self.spec.max_steps - 1)
        return self.outcome(actions[0], self.t >= (drawn if self.lengths is None else self.lengths))

    def scripted_actions(self):
        return self.for_all(torch.full_like(self.t, -7).float())[None]


class Cue(Toy):
    """One step: the agent is shown one of three cues, and earns up to 1 for the right answer.

    A choice must name the cue, and a number must be 12, 15 or 18. If `masked`, the cue itself is
    forbidden and would pay -100, and the right choice is the one after it.
    """

    def __init__(self, num_worlds, device="cpu", *, actions, masked=False):
        super().__init__(num_worlds, device)
        self.masked = masked
        self.spec = EnvSpec(("solo",), [vector(3)], [actions], 1, fixed_length=True)

    def observe(self):
        shown = torch.arange(3, device=self.device)[:, None, None] == self.seeds % 3
        return Observation(shown.float(), mask=~shown if self.masked else None)

    def step(self, actions):
        cue, split = self.seeds % 3, self.spec.action_codecs[0].continuous
        numbers = 1 - (actions[:split] - (12 + 3 * cue)).abs() / 3
        choices = (actions[split:] == (cue + self.masked) % 3).float()
        choices = choices - 100 * self.masked * (actions[split:] == cue)
        return self.outcome(torch.cat([numbers, choices]).mean(0), cue >= 0)


class Recall(Toy):
    """A sign is shown at the start only. The fourth step pays 1 for naming it."""

    def __init__(self, num_worlds, device="cpu"):
        super().__init__(num_worlds, device)
        self.spec = EnvSpec(("solo",), [vector(2)], [spaces.Discrete(2)], 4, fixed_length=True)

    def observe(self):
        sign = (2 * (self.seeds % 2) - 1) * (self.t == 0)
        return Observation(torch.stack([sign, self.t]).float()[:, None])

    def step(self, actions):
        self.t = self.t + 1
        done = self.t >= 4
        return self.outcome((actions[0] == self.seeds % 2) & done, done)


class Patience(Toy):
    """Episodes of 6 to 10 steps. Grabbing pays 0.1, but only one who never grabs gets the final 2.

    The prize lies beyond any rollout of four steps, so it must travel back through the critic.
    """

    def __init__(self, num_worlds, device="cpu"):
        super().__init__(num_worlds, device)
        self.grabbed = self.t > 0
        self.spec = EnvSpec(("solo",), [vector(2)], [spaces.Discrete(2)], 10)

    def observe(self):
        self.grabbed = self.grabbed & (self.t > 0)
        left = 6 + self.seeds % 5 - self.t
        return Observation(torch.stack([left, self.grabbed]).float()[:, None])

    def step(self, actions):
        grabs = actions[0, 0] == 1
        self.t, self.grabbed = self.t + 1, self.grabbed | grabs
        done = self.t >= 6 + self.seeds % 5
        return self.outcome(0.1 * grabs + 2.0 * (done & ~self.grabbed), done)


class Spot(Toy):
    """One step: say whether the bright pixel of an 8×8 picture is in its upper half."""

    def __init__(self, num_worlds, device="cpu", dark=0.0, bright=1.0):
        super().__init__(num_worlds, device)
        self.levels = dark, bright
        picture = spaces.Box(0, bright, (8, 8, 1))
        self.spec = EnvSpec(("solo",), [picture], [spaces.Discrete(2)], 1, fixed_length=True)

    def observe(self):
        lit = torch.arange(64, device=self.device)[:, None, None] == self.pixel()
        return Observation(torch.where(lit, self.levels[1], self.levels[0]))

    def pixel(self):
        return hash_counters(self.seeds, self.t) % 64

    def step(self, actions):
        return self.outcome(actions[0] == (self.pixel() < 32), self.t >= 0)
