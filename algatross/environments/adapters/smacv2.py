"""The adapter for `smacv2/<scenario>`. Each running battle is a StarCraft II process."""

import copy
import importlib
import logging
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from numpy.typing import NDArray

from algatross.config import registry
from algatross.config.base import Count
from algatross.config.environment import EnvConfig
from algatross.core.errors import AlgatrossError, ConfigError, EnvError, describe_unknown
from algatross.core.protocol import EnvSource
from algatross.core.spec import EnvSpec
from algatross.environments.adapters.smac_base import SmacBaseEnv, make_smac_spec

log = logging.getLogger(__name__)

# For each race: the benchmark's probability of each unit, and the units that may not make up a
# whole team.
RACES = {
    "protoss": ({"stalker": 0.45, "zealot": 0.45, "colossus": 0.1}, []),
    "terran": ({"marine": 0.45, "marauder": 0.45, "medivac": 0.1}, ["medivac"]),
    "zerg": ({"zergling": 0.45, "baneling": 0.1, "hydralisk": 0.45}, ["baneling"]),
}
SIZES = ("5_vs_5", "10_vs_10", "10_vs_11", "20_vs_20", "20_vs_23")
MAX_DISCONNECTS = 5
_NO_OP = 0
_NAME, _PARAMS = ("env", "name"), ("env", "params")
_NOT_PARAMETERS = {
    "map_name": "The scenario in env.name chooses the map.",
    "seed": "Games are seeded from the run's own seed.",
    "continuing_episode": "The time limit is always a truncation.",
    "heuristic_ai": "It would discard the agents' actions.",
}


@dataclass(frozen=True)
class Smacv2Options:
    """Holds the `env.params` that the adapter uses itself, and does not pass on to SMACv2."""

    keep_dead: bool = False
    max_games: Count = 8


class Game:
    """Wraps one StarCraft II process, which its first battle launches."""

    def __init__(self, build: Callable[[int], Any]) -> None:
        self._build = build
        self.env: Any = None
        self._finished_a_battle = False
        self.steps = self.dead_allies = self.dead_enemies = 0

    def start(self, seed: int) -> None:
        """Start a battle. `seed` is used only if the game has to be launched."""
        # Until it has finished a battle, SMACv2 launches a game at each reset and leaks the last.
        if not self._finished_a_battle:
            self.close()
            self.env = self._build(seed % 2**31)
        self.steps = self.dead_allies = self.dead_enemies = 0
        self.env.reset()

    def step(self, actions: list[int]) -> tuple[float, bool, Mapping[str, Any]]:
        """Apply one action for each unit. Return the reward, whether it ended, and the info."""
        self.steps += 1
        reward, ended, info = self.env.step(actions)
        self._finished_a_battle |= bool(ended and info)
        return reward, ended, info

    def close(self) -> None:
        """End the process, if there is one."""
        env, self.env, self._finished_a_battle = self.env, None, False
        if env is not None:
            env.close()


class Smacv2Env(SmacBaseEnv):
    """Plays B battles. A finished one leaves its game in `idle`, which the open `batches` share."""

    def __init__(
        self,
        spec: EnvSpec,
        num_worlds: int,
        device: torch.device | str,
        keep_dead: bool,
        build: Callable[[int], Any],
        idle: list[Game],
        batches: set["Smacv2Env"],
    ) -> None:
        super().__init__(spec, num_worlds, device, keep_dead)
        self._build, self._idle, self._batches = build, idle, batches
        batches.add(self)
        self._games: dict[int, Game] = {}
        self._last: dict[int, Game] = {}
        self._disconnects = np.zeros(num_worlds, np.int64)

    def reset_worlds(self, worlds: NDArray[np.int64], seeds: NDArray[np.int64]) -> None:
        for world, seed in zip(worlds.tolist(), seeds.tolist(), strict=True):
            if world not in self._games:
                self._games[world] = self._idle.pop() if self._idle else Game(self._build)
            game = self._last[world] = self._games[world]
            with _wrap_errors("reset()"):
                game.start(seed)
                self._read(world, game.env)

    def step_worlds(self, worlds: NDArray[np.int64], actions: NDArray[np.float32]) -> None:
        for world, team_actions in zip(worlds.tolist(), actions[..., 0], strict=True):
            game = self._games[world]
            chosen = np.where(self.alive[world], team_actions, _NO_OP).astype(np.int64).tolist()
            for unit, action in enumerate(chosen):
                if not (0 <= action < self.spec.mask_size and self.mask[world, unit, action]):
                    raise EnvError(
                        f"SMACv2, at step {game.steps + 1}: the action {action} of "
                        f"'{self.spec.agents[unit]}' is masked. Choose one that its mask allows."
                    )
            with _wrap_errors(f"step {game.steps + 1}"):
                reward, ended, info = game.step(chosen)
                if ended and not info:
                    self._handle_lost_connection(world, game)
                else:
                    self._read(world, game.env)
                    self._write_outcome(world, game, reward, ended, info)
            if ended:
                self._idle.append(self._games.pop(world))

    def render(self, world: int = 0) -> NDArray[np.uint8] | None:
        if world not in self._last or self._last[world].env is None:
            return None
        with _wrap_errors("render()"):
            return np.asarray(self._last[world].env.render(mode="rgb_array"), np.uint8)

    def close(self) -> None:
        self._idle += self._games.values()
        self._games.clear()
        self._batches.discard(self)
        while self._idle and not self._batches:
            self._idle.pop().close()

    def _read(self, world: int, env: Any) -> None:
        self.features[world] = env.get_obs()
        self.state[world] = env.get_state()
        self.mask[world] = env.get_avail_actions()
        self.alive[world] = ~self.mask[world, :, _NO_OP]  # Only the dead may do nothing.

    def _write_outcome(
        self, world: int, game: Game, reward: float, ended: bool, info: Mapping[str, Any]
    ) -> None:
        won = bool(info.get("battle_won"))
        allies, enemies = info["dead_allies"], info["dead_enemies"]
        self.step_utilities[world] = (
            reward,
            won,
            enemies - game.dead_enemies,
            allies - game.dead_allies,
        )
        game.dead_allies, game.dead_enemies = allies, enemies
        # SMACv2 reports its time limit as it does a defeat.
        timed_out = game.steps >= self.spec.max_steps and not won and self.alive[world].any()
        self.decided[world] = ended and not timed_out
        if ended:
            self._disconnects[world] = 0

    def _handle_lost_connection(self, world: int, game: Game) -> None:
        """Truncate a battle at its last observation. SMACv2 has already relaunched the game."""
        self.interrupted[world] = True
        self._disconnects[world] += 1
        if self._disconnects[world] >= MAX_DISCONNECTS:
            raise EnvError(
                f"SMACv2 lost its connection to StarCraft II in {MAX_DISCONNECTS} battles in a "
                f"row, the last at step {game.steps}. If memory is short, lower learner.num_envs "
                "and env.params.max_games."
            )
        log.warning("StarCraft II was lost at step %d, so that battle is truncated.", game.steps)


@contextmanager
def _wrap_errors(when: str) -> Iterator[None]:
    """Raise what SMACv2 raises as an `EnvError` that says `when` it happened."""
    try:
        yield
    except AlgatrossError:
        raise
    except Exception as error:
        raise EnvError(f"SMACv2 raised {error!r} in {when}.") from error


def open_source(config: EnvConfig) -> EnvSource:
    """Open a scenario. The game is launched once, so a missing one is reported before training."""
    adapter_params = {
        name: value
        for name, value in config.params.items()
        if name in Smacv2Options.__annotations__
    }
    options = Smacv2Options(**registry.check_params(Smacv2Options, adapter_params, _PARAMS))
    game_params = {
        name: value for name, value in config.params.items() if name not in adapter_params
    }
    arguments = _build_arguments(config.name.removeprefix("smacv2/"), game_params)
    package = _import_smacv2()
    if hasattr(package, "StarCraft2Env"):  # The wrapper hands its **kwargs to this class.
        registry.check_params(package.StarCraft2Env, game_params, _PARAMS)

    def build(seed: int) -> Any:
        # SMACv2 writes into the capability config that it is given.
        return package.StarCraftCapabilityEnvWrapper(**copy.deepcopy(arguments), seed=seed)

    spec = _read_spec(config.name, build)
    shared: tuple[list[Game], set[Smacv2Env]] = [], set()
    return EnvSource(
        spec,
        lambda worlds, device, _: Smacv2Env(
            spec, worlds, device, options.keep_dead, build, *shared
        ),
        notes=("SMACv2 draws teams and positions without a seed, so runs cannot be repeated.",),
        max_worlds=options.max_games,
        shareable=False,
        on_device=False,
    )


def _build_arguments(scenario: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """Return the benchmark's settings for `scenario`, with the user's merged over them."""
    races = "|".join(RACES)
    match = re.fullmatch(rf"({races})_([1-9]\d*)_vs_([1-9]\d*)|10gen_({races})", scenario)
    if not match:
        known = [f"{race}_{size}" for race in RACES for size in SIZES]
        raise ConfigError(describe_unknown("SMACv2 scenario", scenario, known), _NAME)
    for name in given.keys() & _NOT_PARAMETERS.keys():
        raise ConfigError(f"{_NOT_PARAMETERS[name]} Remove this key.", (*_PARAMS, name))
    race = match[1] or match[4]
    weights, never_alone = RACES[race]
    team = {"dist_type": "weighted_teams", "observe": True}
    team |= {"unit_types": list(weights), "weights": list(weights.values())}
    if never_alone:
        team["exception_unit_types"] = never_alone
    positions = {"dist_type": "surrounded_and_reflect", "p": 0.5, "map_x": 32, "map_y": 32}
    benchmark = {
        "map_name": f"10gen_{race}",
        "obs_own_pos": True,
        "use_unit_ranges": True,
        "capability_config": {
            "n_units": int(match[2] or 5),
            "n_enemies": int(match[3] or 5),
            "team_gen": team,
            "start_positions": positions,
        },
    }
    return _merge(benchmark, given)


def _merge(base: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in overrides.items():
        nested = isinstance(value, Mapping) and isinstance(base.get(key), Mapping)
        merged[key] = _merge(base[key], value) if nested else value
    return merged


RECIPE = (
    # With its dependencies it would bring a protobuf that Ray, TensorBoard and ONNX cannot use.
    "pip install --no-deps git+https://github.com/oxwhirl/smacv2.git pysc2 s2clientprotocol",
    "pip install portpicker websocket-client",
    "export PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION=python",
)
"""The commands that make SMACv2 importable beside Algatross."""


def _import_smacv2() -> ModuleType:
    try:
        return importlib.import_module("smacv2.env")
    except Exception as error:  # Protobuf's compiled parser raises a TypeError at its messages.
        cause = str(error).partition("\n")[0]
        raise ConfigError(
            f"SMACv2 cannot be imported ({cause}). It needs StarCraft II and: "
            f"{' && '.join(RECIPE)}. For like battles with no game, use smax/smacv2_5_units.",
            _NAME,
        ) from error


def _read_spec(name: str, build: Callable[[int], Any]) -> EnvSpec:
    """Launch the game to read its sizes, and close it again."""
    try:
        env = build(0)
    except Exception as error:
        raise ConfigError(
            f"making '{name}' raised {error!r}. Check env.params.", ("env",)
        ) from error
    try:
        env.reset()
        info = env.get_env_info()
    except Exception as error:
        raise ConfigError(
            f"StarCraft II could not be started: {error!r}. Install the game, set SC2PATH to its "
            "folder, and put SMACv2's 32x32_flat.SC2Map in Maps/SMAC_Maps there. For like battles "
            "with no game, use smax/smacv2_5_units.",
            _NAME,
        ) from error
    finally:
        env.close()
    return make_smac_spec(
        info["n_agents"],
        info["obs_shape"],
        spaces.Discrete(info["n_actions"]),
        info["state_shape"],
        info["episode_limit"],
    )
