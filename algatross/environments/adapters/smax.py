"""The adapter for `smax/<scenario>`, which plays JaxMARL's SMAX against its scripted enemy."""

import importlib
import io
import os
import sys
from collections.abc import Callable, Iterator
from functools import cache, partial
from operator import itemgetter
from types import ModuleType
from typing import Annotated, Any, Literal

import numpy as np
import torch
from gymnasium import spaces
from numpy.typing import NDArray
from pydantic import Field, ValidationError

from algatross.config.base import Count, NonNegative, Positive, Settings
from algatross.config.environment import EnvConfig
from algatross.config.messages import explain_error
from algatross.core.errors import ConfigError, describe_unknown, format_install_command
from algatross.core.protocol import EnvSource
from algatross.environments.adapters.smac_base import UTILITIES, SmacBaseEnv, make_smac_spec

# JAX compiles anew for each batch size, so every call is padded to one of these. Battles end a
# few at a time, which makes a small one quicker for resets.
STEP_CHUNK, RESET_CHUNK = 32, 8
_PARAMS = ("env", "params")
ByUnitType = Annotated[tuple[Positive, ...], Field(min_length=6, max_length=6)]
Tree = Any
"""A tree holds arrays in any nesting that JAX can map over."""


class SmaxParams(Settings):
    """Checks `env.params`. A parameter that is not given keeps SMAX's own default."""

    keep_dead: bool = False
    max_steps: Count | None = None
    map_width: Positive | None = None
    map_height: Positive | None = None
    world_steps_per_env_step: Count | None = None
    time_per_step: Positive | None = None
    won_battle_bonus: NonNegative | None = None
    see_enemy_actions: bool | None = None
    walls_cause_death: bool | None = None
    enemy_shoots: bool | None = None
    attack_mode: Literal["closest", "random"] | None = None
    observation_type: Literal["unit_list", "conic"] | None = None
    action_type: Literal["discrete", "continuous"] | None = None
    unit_type_velocities: ByUnitType | None = None
    unit_type_attacks: ByUnitType | None = None
    unit_type_attack_ranges: ByUnitType | None = None
    unit_type_sight_ranges: ByUnitType | None = None
    unit_type_radiuses: ByUnitType | None = None
    unit_type_health: ByUnitType | None = None
    unit_type_weapon_cooldowns: ByUnitType | None = None


class SmaxSimulator:
    """Holds one scenario's `reset` and `step`, which JAX compiles when they are first called.

    Both yield, for each chunk, its worlds and their `(carry, outputs)`. The carry is a world's JAX
    key and SMAX state, which the next step needs.
    """

    def __init__(self, scenario: str, settings: SmaxParams) -> None:
        smax = _import_smax()
        import jax

        params = {
            name: jax.numpy.array(value) if isinstance(value, tuple) else value
            for name, value in settings.model_dump(exclude_none=True, exclude={"keep_dead"}).items()
        }
        self.jax = jax
        self.env = env = smax.HeuristicEnemySMAX(
            scenario=smax.map_name_to_scenario(scenario), **params
        )
        self._discrete = env.action_type == "discrete"
        self.spec = make_smac_spec(
            env.num_allies,
            env.obs_size,
            spaces.Discrete(env.num_ally_actions)
            if self._discrete
            else spaces.Box(0, 1, (len(env.continuous_action_dims),)),
            env.state_size,
            env.max_steps,
            (*UTILITIES, "damage_dealt", "damage_taken"),
        )
        self.reset = partial(self._call_in_chunks, jax.jit(jax.vmap(self._reset)), RESET_CHUNK)
        self.step = partial(self._call_in_chunks, jax.jit(jax.vmap(self._step)), STEP_CHUNK)

    def _call_in_chunks(
        self, function: Callable[..., Tree], size: int, worlds: NDArray[np.int64], *inputs: Tree
    ) -> Iterator[tuple[NDArray[np.int64], Tree]]:
        """Call `function` on the rows `worlds` of `inputs`. Yield each chunk's rows and results."""
        leaves, structure = self.jax.tree.flatten(inputs)
        for start in range(0, len(worlds), size):
            rows = worlds[start : start + size]
            padded = np.resize(rows, size)
            result = function(*structure.unflatten([leaf[padded] for leaf in leaves]))
            arrays = self.jax.tree.map(np.asarray, result)
            yield rows, self.jax.tree.map(itemgetter(slice(len(rows))), arrays)

    def _reset(self, key: Any) -> Tree:
        key, subkey = self._split_key(key)
        observations, battle = self.env.reset(subkey)
        return (key, battle), self._observe(observations, battle)

    def _step(self, carry: Tree, actions: Any) -> Tree:
        jnp, env = self.jax.numpy, self.env
        key, old = carry
        key, subkey = self._split_key(key)
        allies = env.num_allies
        if self._discrete:
            stop = env.num_movement_actions - 1
            actions = jnp.where(old.state.unit_alive[:allies], actions[:, 0].astype(int), stop)
        else:
            actions = jnp.where(old.state.unit_alive[:allies, None], actions.clip(0, 1), 0)
        # Unlike `step`, `step_env` does not start a new battle over the final observation.
        observations, new, rewards, _, _ = env.step_env(
            subkey, old, dict(zip(env.agents, actions, strict=True))
        )
        before, after = old.state, new.state
        died = before.unit_alive & ~after.unit_alive
        damage = (before.unit_health - after.unit_health) / env.unit_type_health[after.unit_types]
        allies_left, enemies_left = after.unit_alive[:allies].any(), after.unit_alive[allies:].any()
        step_utilities = {
            "reward": rewards[env.agents[0]],
            "battle_won": allies_left & ~enemies_left,
            "enemies_killed": died[allies:].sum(),
            "allies_lost": died[:allies].sum(),
            "damage_dealt": damage[allies:].mean(),
            "damage_taken": damage[:allies].mean(),
        }
        return (key, new), {
            **self._observe(observations, new),
            "step_utilities": jnp.array(
                [step_utilities[name] for name in self.spec.utilities], jnp.float32
            ),
            "decided": ~(allies_left & enemies_left),
        }

    def _split_key(self, key: Any) -> Any:
        """Split a key, which is kept as two words. Return the next key and one to use now.

        The kind of key is named, so that JAX's settings do not change the result.
        """
        random = self.jax.random
        kept, used = random.split(random.wrap_key_data(key, impl="threefry2x32"))
        return random.key_data(kept), used

    def _observe(self, observations: Any, battle: Any) -> dict[str, Any]:
        """Return one world's rows of the arrays of `SmacBaseEnv`, by attribute name."""
        jnp, env = self.jax.numpy, self.env
        outputs = {
            "features": jnp.stack([observations[agent] for agent in env.agents]),
            "state": observations["world_state"],
            "alive": battle.state.unit_alive[: env.num_allies],
        }
        if self._discrete:
            masks = env.get_avail_actions(battle)
            outputs["mask"] = jnp.stack([masks[agent] for agent in env.agents]) > 0
        return outputs


class SmaxEnv(SmacBaseEnv):
    """Plays B battles. Their state is kept in NumPy, so any of them can be put in one chunk."""

    def __init__(
        self, simulator: SmaxSimulator, num_worlds: int, device: torch.device | str, keep_dead: bool
    ) -> None:
        super().__init__(simulator.spec, num_worlds, device, keep_dead)
        self._simulator = simulator
        self._carry: Tree = None

    def reset_worlds(self, worlds: NDArray[np.int64], seeds: NDArray[np.int64]) -> None:
        keys = np.zeros((self.num_worlds, 2), np.uint32)
        keys[worlds] = np.stack(np.divmod(seeds, 2**32), axis=1)
        self._store(self._simulator.reset(worlds, keys))

    def step_worlds(self, worlds: NDArray[np.int64], actions: NDArray[np.float32]) -> None:
        all_actions = np.zeros((self.num_worlds, *actions.shape[1:]), np.float32)
        all_actions[worlds] = actions
        self._store(self._simulator.step(worlds, self._carry, all_actions))

    def render(self, world: int = 0) -> NDArray[np.uint8] | None:
        """Draw allies in blue and enemies in red, each filled as far as it has health left."""
        from PIL import Image, ImageDraw

        if self._carry is None:
            return None
        env, units = self._simulator.env, self._carry[1].state
        scale = 960 / max(env.map_width, env.map_height)  # It is halved later, for smooth edges.
        width, height = round(env.map_width * scale), round(env.map_height * scale)
        picture = Image.new("RGB", (width, height), "white")
        pen = ImageDraw.Draw(picture)
        kinds = units.unit_types[world]
        radii = np.asarray(env.unit_type_radiuses)[kinds] * scale
        health = units.unit_health[world] / np.asarray(env.unit_type_health)[kinds]
        for unit in np.flatnonzero(units.unit_alive[world]):
            x, y = units.unit_positions[world, unit] * scale
            colour = (60, 100, 220) if unit < env.num_allies else (217, 70, 70)
            pen.circle((x, height - y), radii[unit], outline=colour, width=2)
            pen.circle((x, height - y), radii[unit] * health[unit] ** 0.5, colour)
        return np.asarray(picture.reduce(2))

    def _store(self, results: Iterator[tuple[NDArray[np.int64], Tree]]) -> None:
        tree = self._simulator.jax.tree
        for rows, (carry, outputs) in results:
            if self._carry is None:
                self._carry = tree.map(
                    lambda x: np.zeros((self.num_worlds, *x.shape[1:]), x.dtype), carry
                )
            for kept, new in zip(tree.leaves(self._carry), tree.leaves(carry), strict=True):
                kept[rows] = new
            for name, values in outputs.items():
                getattr(self, name)[rows] = values


def open_source(config: EnvConfig) -> EnvSource:
    """Check the scenario and its parameters, and offer it in any batch size."""
    settings = _check_params(config)
    scenarios = _import_smax().smax_env.MAP_NAME_TO_SCENARIO
    scenario = config.name.removeprefix("smax/")
    if scenario not in scenarios:
        raise ConfigError(describe_unknown("SMAX scenario", scenario, scenarios), ("env", "name"))
    simulator = _cached_simulator(scenario, settings.model_copy(update={"keep_dead": False}))
    return EnvSource(
        simulator.spec,
        lambda worlds, device, _render: SmaxEnv(simulator, worlds, device, settings.keep_dead),
        notes=("SMAX is compiled in each process that plays it, so the first step is slow.",),
        on_device=False,
    )


_cached_simulator = cache(SmaxSimulator)


def _check_params(config: EnvConfig) -> SmaxParams:
    for name in config.params:
        if name not in SmaxParams.model_fields:
            raise ConfigError(
                describe_unknown("parameter", name, SmaxParams.model_fields), (*_PARAMS, name)
            )
    try:
        return SmaxParams(**config.params)
    except ValidationError as error:
        first = error.errors()[0]
        raise ConfigError(explain_error(first), (*_PARAMS, *first["loc"])) from None


def _import_smax() -> ModuleType:
    # A JAX built for GPUs would otherwise take most of the memory that torch needs.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    # As it is imported, JaxMARL puts the interpreter's original streams back, and then prints.
    streams = {name: getattr(sys, name) for name in ("stdout", "__stdout__", "stderr")}
    vars(sys).update(dict.fromkeys(("stdout", "__stdout__"), io.StringIO()))
    try:
        return importlib.import_module("jaxmarl.environments.smax")
    except ImportError as error:
        raise ConfigError(
            f"SMAX needs jaxmarl, which cannot be imported ({error}). "
            f"Run: {format_install_command('smax')}",
            ("env", "name"),
        ) from error
    finally:
        vars(sys).update(streams)
