"""A task that crashes, raises or hangs when a file tells it to."""

import os
import time
from pathlib import Path

from tests.support.tasks import Orchard


class Mishaps(Orchard):
    """Once the run has saved epoch 1, each step takes a line from `script` and obeys it."""

    def __init__(self, num_worlds, device="cpu", script: str = ""):
        super().__init__(num_worlds, device)
        self.script = Path(script)

    def step(self, actions):
        due = self.script.exists() and (self.script.parent / "run/epoch-0001").exists()
        if due and (lines := self.script.read_text().split()):
            self.script.write_text("\n".join(lines[1:]))
            if lines[0] == "exit":
                os._exit(1)
            if lines[0] == "raise":
                raise ConnectionError("The simulator has gone away.")
            if lines[0] == "sleep":
                time.sleep(1000)
            if lines[0] == "spin":
                while True:
                    pass
            if lines[0] == "native":  # This holds the GIL, and no signal can interrupt it.
                sum(range(10**15))
        return super().step(actions)
