"""Turns an environment's name into an `EnvFactory`, and checks its parameters."""

import importlib
import importlib.util
import inspect
import os
import re
import sys
import traceback
import warnings
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from algatross.config import registry
from algatross.config.base import Component
from algatross.core.errors import (
    AlgatrossError,
    ConfigError,
    describe_unknown,
    format_install_command,
)
from algatross.distributed.watchdog import time_limited
from algatross.environments.adapters.copies import describe_error
from algatross.environments.adapters.drivers import find_driver, find_driver_of
from algatross.environments.adapters.grid_tasks import find_team_driver
from algatross.environments.adapters.gymnasium_worlds import (
    GymnasiumWorld,
    has_several_agents,
    has_tuple_of_actions,
)
from algatross.environments.adapters.opengl import choose_mujoco_backend
from algatross.environments.adapters.quirks import (
    REQUIRED_PARAMS,
    find_special_driver,
    find_special_maker,
)
from algatross.environments.adapters.worlds import RLlibWorld, World
from algatross.environments.adapters.wrappers import WrapperCall, resolve_wrapper, wrap_first

_NAME, _PARAMS = ("env", "name"), ("env", "params")
_KINDS = "PettingZoo's ParallelEnv or AECEnv, RLlib's MultiAgentEnv, Gymnasium's Env"
_UNEXPECTED = re.compile(r"(\S+)\(\) got an unexpected keyword argument '(\w+)'")


@dataclass
class EnvFactory:
    """Makes one copy of an environment, inside its driver. It can be sent to another process."""

    name: str
    function: Callable[..., Any]
    params: dict[str, Any]
    takes_config: bool = False
    """Whether the parameters are passed as one dict, like RLlib's `env_config`."""
    driver: type[World] | None = None
    """If this is None, the environment's class decides the driver."""
    render_params: dict[str, Any] = field(default_factory=dict)
    read_keys: set[Any] = field(default_factory=set)
    """The environment has looked up these keys in its `env_config`."""
    keeps_config: bool = False
    """Whether the environment holds on to its `env_config`, and so may read more of it later."""
    wrappers: list[WrapperCall] = field(default_factory=list)
    """These are put round each copy, from the innermost."""

    def __call__(self, render: bool) -> World:
        env = self._make_unwrapped(render)
        if render:
            choose_mujoco_backend()
        for call in self.wrappers:
            env = call.function(env, **_copy_params(call.params))
        return (self.driver or self._find_driver(env))(env)

    @time_limited
    def make_first(self, wrappers: Sequence[Component] = ()) -> World:
        """Make the first copy, and learn how to wrap, drive and render it.

        A failure is a `ConfigError`.
        """
        try:
            world = self._make_inspected(wrappers)
        except AlgatrossError:
            raise
        except ImportError as error:
            raise explain_import_error(self.name, error) from error
        except Exception as error:
            match = _UNEXPECTED.search(str(error)) if isinstance(error, TypeError) else None
            if match and match[2] in self.params:
                valid = _find_valid_parameters(error, match[1])
                message = describe_unknown("parameter", match[2], valid)
                raise ConfigError(message, (*_PARAMS, match[2])) from None
            raise ConfigError(
                f"making '{self.name}' raised {describe_error(error)}. Check env.params.", ("env",)
            ) from error
        modes = (getattr(world.env, "metadata", None) or {}).get("render_modes") or ()
        if "rgb_array" in modes and (self.takes_config or _accepts(self.function, "render_mode")):
            self.render_params = {"render_mode": "rgb_array"}
        return world

    def check_unread_params(self) -> list[str]:
        """Return a note for each parameter that an RLlib environment has not looked up.

        Raises `ConfigError` if the name looks misspelt, or if the environment no longer holds its
        config and so never can read it.
        """
        notes = []
        for name in self.params if self.takes_config else ():
            if name not in self.read_keys:
                others = sorted(map(str, self.read_keys - self.params.keys()))
                message = describe_unknown("parameter", name, others)
                if not self.keeps_config or "Did you mean" in message:
                    message = describe_unknown("parameter", name, sorted(map(str, self.read_keys)))
                    raise ConfigError(message, (*_PARAMS, name))
                notes.append(f"{self.name} did not read its parameter '{name}' in a short trial.")
        return notes

    def _make_inspected(self, wrappers: Sequence[Component]) -> World:
        """Make a copy, and on the way decide the wrappers and the driver of all later ones."""
        env, self.wrappers = self._make_unwrapped(False), []
        for position, component in enumerate(wrappers):
            self._find_driver(env)
            key = ("env", "wrappers", position)
            self.wrappers.append(call := resolve_wrapper(component, env, key))
            env = wrap_first(env, call, _copy_params(call.params), key)
        if wrappers and self.driver:
            is_other_api = not issubclass(self.driver, self._find_driver(env))
            if is_other_api or self.driver.fast_path:  # That steps a task beneath its wrappers.
                self.driver = None
        driver = self.driver or self._find_driver(env)
        if driver is GymnasiumWorld and has_tuple_of_actions(env):
            # Finding out takes a step, which the copy might remember.
            with closing(env):
                self.driver = find_team_driver(env) if has_several_agents(env) else driver
            return self(False)
        return driver(env)

    def _make_unwrapped(self, render: bool) -> Any:
        params = _copy_params({**self.params, **self.render_params} if render else self.params)
        return self._make_with_config(params) if self.takes_config else self.function(**params)

    def _find_driver(self, env: Any) -> type[World]:
        if (driver := find_driver_of(env)) is None:
            raise ConfigError(f"'{self.name}' made a {type(env).__name__}, not {_KINDS}.", _NAME)
        return driver

    def _make_with_config(self, params: dict[str, Any]) -> Any:
        from algatross.environments.adapters.rllib_registry import RecordingEnvContext

        config = RecordingEnvContext(params, self.read_keys)
        env, watch = self.function(config), weakref.ref(config)
        del config
        self.keeps_config = watch() is not None
        return env


def _copy_params(value: Any) -> Any:
    """Copy parameters, so that an environment may change them without harm to other copies."""
    if isinstance(value, dict):
        return {key: _copy_params(part) for key, part in value.items()}
    if isinstance(value, list):
        return [_copy_params(part) for part in value]
    return value.copy() if isinstance(value, np.ndarray) else value


def _accepts(function: Callable[..., Any], name: str) -> bool:
    parameters = inspect.signature(function).parameters
    return name in parameters or any(p.kind is p.VAR_KEYWORD for p in parameters.values())


def _named_parameters(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    return {
        name: p
        for name, p in inspect.signature(function).parameters.items()
        if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL) and name != "self"
    }


def _constructors(cls: type) -> Iterator[Any]:
    return (init for base in cls.__mro__ if inspect.isfunction(init := vars(base).get("__init__")))


def _find_valid_parameters(error: Exception, rejected_by: str) -> list[str]:
    """List the parameters of the function `rejected_by`, and of those that passed it `**kwargs`."""
    names: list[str] = []
    for frame, _ in traceback.walk_tb(error.__traceback__):
        code = frame.f_code
        if code.co_flags & inspect.CO_VARKEYWORDS:
            names += code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    for value in [*frame.f_locals.values(), *frame.f_globals.values()]:
        owner = value if inspect.isclass(value) else type(value)
        for function in [value] if inspect.isfunction(value) else _constructors(owner):
            if function.__qualname__ == rejected_by:
                names += _named_parameters(function)
    return [name for name in dict.fromkeys(names) if name != "self"]


def explain_import_error(name: str, error: ImportError) -> ConfigError:
    advice = "Install what it needs."
    if family := re.fullmatch(r"pettingzoo\.(\w+)\.\w+", _list_spellings(name).get(name, "")):
        advice = f'Install it with: pip install "pettingzoo[{family[1]}]"'
    return ConfigError(f"'{name}' cannot be imported: {error}. {advice}", _NAME)


def _environment_modules(package: str, pattern: str) -> list[str]:
    """List a package's versioned modules, oldest first, without importing it."""
    spec = importlib.util.find_spec(package)
    found = [
        ".".join((package, *path.relative_to(root).with_suffix("").parts))
        for root in (spec.submodule_search_locations or () if spec else ())
        for path in Path(root).glob(pattern)
        if re.fullmatch(r"\w+_v\d+", path.stem)
    ]
    return sorted(found, key=lambda module: (module.rpartition("_v")[0], len(module), module))


def _list_spellings(name: str) -> dict[str, str]:
    """Map every spelling of every environment in `name`'s library to its module."""
    library = name.partition("/")[0]
    if library == "momaland":
        modules = _environment_modules("momaland", "envs/**/*_v*.py")
    elif library == "pettingzoo":
        modules = _environment_modules("pettingzoo", "*/*_v*.py")
        modules += _environment_modules("mpe2", "*_v*.py")
    else:
        return {}
    spellings = {}
    for module in modules:
        for spelling in (module, module.removeprefix("pettingzoo."), module.rpartition(".")[2]):
            spellings[f"{library}/{spelling}"] = module
            spellings[f"{library}/{spelling.rpartition('_v')[0]}"] = module
    return spellings


def make_library_factory(name: str, params: Mapping[str, Any]) -> EnvFactory:
    """Make the factory of `pettingzoo/<module>` or `momaland/<env>`.

    No module but one of those libraries' environments can be imported this way.
    """
    library, _, short = name.partition("/")
    short = short.replace("/", ".").replace("-v", "_v")  # PettingZoo's ids: classic/rps-v2.
    name = f"{library}/{short}"
    modules = _list_spellings(name)
    if not modules:
        command = (
            format_install_command("momaland")
            if library == "momaland"
            else "pip install pettingzoo mpe2"
        )
        raise ConfigError(
            f"'{name}' needs {library}, which is not installed. Run: {command}",
            _NAME,
        )
    if name not in modules:
        known = [module.removeprefix("pettingzoo.") for module in dict.fromkeys(modules.values())]
        if library == "momaland" or "." not in short:
            known = [module.rpartition(".")[2] for module in known]
        raise ConfigError(describe_unknown(f"{library} environment", short, known), _NAME)
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")  # It greets on standard output.
    try:
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            module = importlib.import_module(modules[name])
    except ImportError as error:
        raise explain_import_error(name, error) from error
    function = (
        find_special_maker(module.__name__) or getattr(module, "parallel_env", None) or module.env
    )
    params = check_library_params(
        {**REQUIRED_PARAMS.get(module.__name__, {}), **params}, module.raw_env
    )
    return EnvFactory(name, function, params, driver=find_special_driver(module.__name__))


def check_library_params(params: Mapping[str, Any], raw_env: Any) -> dict[str, Any]:
    """Check and convert `params` against the classes behind a library's `**kwargs`."""
    members = vars(sys.modules[raw_env.__module__]).values()
    classes = [c for c in members if inspect.isclass(c) and c.__module__ == raw_env.__module__]
    checked = dict(params)
    for init in (init for cls in classes if find_driver(cls) for init in _constructors(cls)):
        named = _named_parameters(init)
        accepted = {name: value for name, value in checked.items() if name in named}
        checked |= registry.check_params(
            init, accepted, _PARAMS, {"self", *named} - accepted.keys()
        )
        for name in accepted:
            if isinstance(named[name].default, np.ndarray) and isinstance(accepted[name], list):
                try:
                    checked[name] = np.array(accepted[name])
                except ValueError:
                    raise ConfigError("its rows must be equally long.", (*_PARAMS, name)) from None
        if not any(p.kind is p.VAR_KEYWORD for p in inspect.signature(init).parameters.values()):
            break
    return checked


def make_rllib_factory(name: str, params: Mapping[str, Any]) -> EnvFactory:
    """Make the factory of `rllib/<registered name>`."""
    from algatross.environments.adapters.rllib_registry import find_creator

    creator = find_creator(name.removeprefix("rllib/"))
    return EnvFactory(name, creator, dict(params), takes_config=True)


def make_object_factory(name: str, found: Any, params: Mapping[str, Any]) -> EnvFactory:
    """Make the factory of `found`, the object that `name` refers to.

    It may be an environment class, a PettingZoo factory called `env` or `parallel_env`, or any
    function that a plugin registered.
    """
    if inspect.isclass(found):
        allowed = find_driver(found) is not None
    else:
        named_like_one = name.partition(":")[2] in ("env", "parallel_env")
        allowed = callable(found) and (named_like_one or ":" not in name)
    if not allowed:
        raise ConfigError(
            f"'{name}' must be a subclass of {_KINDS} or algatross.BatchedEnv, or a PettingZoo "
            "factory called `parallel_env` or `env`.",
            _NAME,
        )
    module, _, attribute = name.partition(":")
    if attribute == "parallel_env" and module.partition(".")[0] in (
        "mpe2",
        "momaland",
        "pettingzoo",
    ):
        listed = f"{'momaland' if module.startswith('momaland') else 'pettingzoo'}/{module}"
        # What is known of a library's task holds under any of its names.
        if listed in _list_spellings(listed):
            return replace(make_library_factory(listed, params), name=name)
    if inspect.isclass(found) and find_driver(found) is RLlibWorld and _wants_config(found, params):
        return EnvFactory(name, found, dict(params), takes_config=True)
    return EnvFactory(name, found, registry.check_params(found, params, _PARAMS))


def _wants_config(cls: type, params: Mapping[str, Any]) -> bool:
    """Tell whether an RLlib class takes one dict, as most do, and not keyword arguments."""
    first = next(iter(_named_parameters(cls).values()), None)
    if first is None or first.name in params or first.kind is first.KEYWORD_ONLY:
        return False
    return bool(re.search(r"conf|cfg|ctx|context|^_$|^params$|^options$|^settings$", first.name))
