"""Python environments that fail when a file tells them to, and note where they are stepped."""

import os
import random
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np

from tests.support.pettingzoo_envs import Clock


class Flaky(Clock):
    """Its state depends on every action. In step 3 it obeys, and deletes, a file in `folder`.

    A file named `raise…` is obeyed by any process. One named `exit…` or `stop…` is obeyed
    only by a process that has no torch, which is a helper. Every process that takes a step leaves
    its number in `folder/pids`.
    """

    def __init__(self, folder: str, length: int = 6, pause: float = 0, forgets: bool = False):
        super().__init__(length)
        self.folder, self.pause, self.forgets = Path(folder), pause, forgets

    def reset(self, seed=None, options=None):
        self.total = 0.0
        return super().reset(seed, options)

    def observe(self, agent):
        return np.array([self.t, self.total], np.float32)

    def reward(self, agent):
        return np.array([self.actions[agent], -self.total])

    def info(self, agent):
        return {"total": self.total}

    def step(self, actions):
        self.total += 0.1 * sum(actions.values()) * random.random()
        self.total += self.forgets * np.random.default_rng().random()
        (self.folder / "pids").mkdir(exist_ok=True)
        (self.folder / "pids" / str(os.getpid())).touch()
        time.sleep(self.pause)
        if self.t == 2:
            self._obey()
        return super().step(actions)

    def _obey(self):
        names = ("raise",) if "torch" in sys.modules else ("raise", "exit", "stop")
        for order in sorted(x for x in self.folder.iterdir() if x.name.startswith(names))[:1]:
            with suppress(FileNotFoundError):
                order.unlink()
                if order.name.startswith("raise"):
                    raise ConnectionError("The simulator has gone away.")
                os.kill(os.getpid(), signal.SIGKILL if order.name[0] == "e" else signal.SIGSTOP)
