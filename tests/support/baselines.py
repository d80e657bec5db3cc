"""Configs for the PPO baselines."""

from gymnasium import spaces

from tests.support.archipelago import orchard
from tests.support.toy_worlds import Cue

ANSWERS = {
    "Box": spaces.Box(10, 20, (2,)),
    "Discrete": spaces.Discrete(3),
    "MultiDiscrete": spaces.MultiDiscrete([3, 4]),
    "hybrid": spaces.Tuple([spaces.Box(10, 20, (1,)), spaces.Discrete(3)]),
}


class Quiz(Cue):
    """`Cue`, with an action space that a config can name."""

    def __init__(self, num_worlds, device="cpu", kind: str = "Discrete", masked: bool = False):
        super().__init__(num_worlds, device, actions=ANSWERS[kind], masked=masked)


def baseline(algorithm, **changes):
    shared = {key: orchard()[key] for key in ("env", "ray", "device", "policy", "learner", "front")}
    return {"algorithm": algorithm, **shared, **changes}


def quiz(kind, masked=False):
    return {"name": f"{__name__}:Quiz", "params": {"kind": kind, "masked": masked}}


def timetable(**plan):
    return {"name": "tests.support.toy_worlds:Timetable", "params": {"plan": plan}}
