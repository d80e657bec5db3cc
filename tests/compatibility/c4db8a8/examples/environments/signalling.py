"""An RLlib `MultiAgentEnv` whose agents have different spaces and act one after the other.

algatross train examples/environments/signalling.yml
"""

from typing import Any

from gymnasium import spaces
from ray.rllib.env.multi_agent_env import MultiAgentEnv

ByAgent = dict[str, Any]


class Signalling(MultiAgentEnv):
    """A scout sees which door hides the prize and says one word. A runner then picks a door."""

    def __init__(self, config: dict[str, Any] | None = None) -> None:
        super().__init__()
        config = config or {}
        doors = spaces.Discrete(config.get("doors", 3))
        words = spaces.Discrete(config.get("words", 5))
        self.agents = self.possible_agents = ["scout", "runner"]
        self.observation_spaces = {"scout": doors, "runner": words}
        self.action_spaces = {"scout": words, "runner": doors}

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[ByAgent, ByAgent]:
        super().reset(seed=seed)
        self.prize = int(self.np_random.integers(self.action_spaces["runner"].n))
        return {"scout": self.prize}, {}  # Those who are observed act next.

    def step(self, actions: ByAgent) -> tuple[ByAgent, ...]:
        going = {"__all__": False}
        if "scout" in actions:
            return {"runner": actions["scout"]}, {}, going, going, {}
        rewards = dict.fromkeys(self.agents, float(actions["runner"] == self.prize))
        return {}, rewards, {"__all__": True}, going, {}
