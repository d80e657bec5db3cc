"""From a name to a function that makes a Python environment, with its parameters checked."""

import importlib
import importlib.util
import inspect
import os
import re
import sys
import traceback
import warnings
import weakref
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from algatross.config import registry
from algatross.core.errors import AlgatrossError, ConfigError, extra_command, unknown
from algatross.distributed.watchdog import time_limited
from algatross.environments.adapters.copies import describe
from algatross.environments.adapters.quirks import NEEDED_PARAMS, driver_for
from algatross.environments.adapters.worlds import RLlibWorld, World, world_for

_NAME, _PARAMS = ("env", "name"), ("env", "params")
_KINDS = "PettingZoo's ParallelEnv or AECEnv, RLlib's MultiAgentEnv"
_UNEXPECTED = re.compile(r"(\S+)\(\) got an unexpected keyword argument '(\w+)'")


@dataclass
class Factory:
    """Makes one copy of an environment with its driver. It can be sent to another process."""

    name: str
    function: Callable[..., Any]
    params: dict[str, Any]
    takes_config: bool = False
    """The parameters go in as one dict, as RLlib has it."""
    driver: type[World] | None = None
    """None picks it by the environment's class."""
    render_params: dict[str, Any] = field(default_factory=dict)
    asked: set[Any] = field(default_factory=set)
    """The keys that have been looked up in that dict."""
    keeps_config: bool = False

    def __call__(self, render: bool) -> World:
        params = _own({**self.params, **self.render_params} if render else self.params)
        env = self._with_config(params) if self.takes_config else self.function(**params)
        driver = world_for(type(env)) or world_for(type(getattr(env, "unwrapped", None)))
        if driver is None:
            raise ConfigError(f"'{self.name}' made a {type(env).__name__}, not {_KINDS}.", _NAME)
        return (self.driver or driver)(env)

    @time_limited
    def first(self) -> World:
        """The first copy. If it cannot be made, the config is to blame."""
        try:
            world = self(False)
        except AlgatrossError:
            raise
        except ImportError as error:
            raise _not_installed(self.name, error) from error
        except Exception as error:
            match = _UNEXPECTED.search(str(error)) if isinstance(error, TypeError) else None
            if match and match[2] in self.params:
                valid = _parameters_on_the_way(error, match[1])
                message = unknown("parameter", match[2], valid)
                raise ConfigError(message, (*_PARAMS, match[2])) from None
            raise ConfigError(
                f"making '{self.name}' raised {describe(error)}. Check env.params.", ("env",)
            ) from error
        modes = (getattr(world.env, "metadata", None) or {}).get("render_modes") or ()
        if "rgb_array" in modes and (self.takes_config or _takes(self.function, "render_mode")):
            self.render_params = {"render_mode": "rgb_array"}
        return world

    def unread(self) -> list[str]:
        """Notes on the parameters that an RLlib environment has not looked up, but still can."""
        notes = []
        for name in self.params if self.takes_config else ():
            if name not in self.asked:
                others = sorted(map(str, self.asked - self.params.keys()))
                message = unknown("parameter", name, others)
                if not self.keeps_config or "Did you mean" in message:
                    message = unknown("parameter", name, sorted(map(str, self.asked)))
                    raise ConfigError(message, (*_PARAMS, name))
                notes.append(f"{self.name} did not read its parameter '{name}' in a short trial.")
        return notes

    def _with_config(self, params: dict[str, Any]) -> Any:
        from algatross.environments.adapters.rllib_registry import WatchedContext

        config = WatchedContext(params, self.asked)
        env, watch = self.function(config), weakref.ref(config)
        del config
        self.keeps_config = watch() is not None
        return env


def _own(value: Any) -> Any:
    """A copy of parameters that an environment may change without harm to other copies."""
    if isinstance(value, dict):
        return {key: _own(part) for key, part in value.items()}
    if isinstance(value, list):
        return [_own(part) for part in value]
    return value.copy() if isinstance(value, np.ndarray) else value


def _takes(function: Callable[..., Any], name: str) -> bool:
    parameters = inspect.signature(function).parameters
    return name in parameters or any(p.kind is p.VAR_KEYWORD for p in parameters.values())


def _named(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    return {
        name: p
        for name, p in inspect.signature(function).parameters.items()
        if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL) and name != "self"
    }


def _constructors(cls: type) -> Iterator[Any]:
    return (init for base in cls.__mro__ if inspect.isfunction(init := vars(base).get("__init__")))


def _parameters_on_the_way(error: Exception, refuser: str) -> list[str]:
    """The parameters of the function that refused one, and of those that passed it `**kwargs`."""
    names: list[str] = []
    for frame, _ in traceback.walk_tb(error.__traceback__):
        code = frame.f_code
        if code.co_flags & inspect.CO_VARKEYWORDS:
            names += code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    for value in [*frame.f_locals.values(), *frame.f_globals.values()]:
        owner = value if inspect.isclass(value) else type(value)
        for function in [value] if inspect.isfunction(value) else _constructors(owner):
            if function.__qualname__ == refuser:
                names += _named(function)
    return [name for name in dict.fromkeys(names) if name != "self"]


def _not_installed(name: str, error: ImportError) -> ConfigError:
    cure = "Install what it needs."
    if family := re.fullmatch(r"pettingzoo\.(\w+)\.\w+", _modules_of(name).get(name, "")):
        cure = f'Install it with: pip install "pettingzoo[{family[1]}]"'
    return ConfigError(f"'{name}' cannot be imported: {error}. {cure}", _NAME)


def _environment_modules(package: str, pattern: str) -> list[str]:
    """A package's versioned modules, oldest first, found without importing it."""
    spec = importlib.util.find_spec(package)
    found = [
        ".".join((package, *path.relative_to(root).with_suffix("").parts))
        for root in (spec.submodule_search_locations or () if spec else ())
        for path in Path(root).glob(pattern)
        if re.fullmatch(r"\w+_v\d+", path.stem)
    ]
    return sorted(found, key=lambda module: (module.rpartition("_v")[0], len(module), module))


def _modules_of(name: str) -> dict[str, str]:
    """Every spelling of every environment in `name`'s library, with the module it stands for."""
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


def from_library(name: str, params: Mapping[str, Any]) -> Factory:
    """`pettingzoo/<module>` or `momaland/<env>`. Only their environment modules are imported."""
    library, _, short = name.partition("/")
    short = short.replace("/", ".").replace("-v", "_v")  # PettingZoo's ids: classic/rps-v2.
    name = f"{library}/{short}"
    modules = _modules_of(name)
    if not modules:
        cure = extra_command("momaland") if library == "momaland" else "pip install pettingzoo mpe2"
        raise ConfigError(
            f"'{name}' needs {library}, which is not installed. Run: {cure}",
            _NAME,
        )
    if name not in modules:
        known = [module.removeprefix("pettingzoo.") for module in dict.fromkeys(modules.values())]
        if library == "momaland" or "." not in short:
            known = [module.rpartition(".")[2] for module in known]
        raise ConfigError(unknown(f"{library} environment", short, known), _NAME)
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")  # It greets on standard output.
    try:
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            module = importlib.import_module(modules[name])
    except ImportError as error:
        raise _not_installed(name, error) from error
    function = getattr(module, "parallel_env", None) or module.env
    params = _typed({**NEEDED_PARAMS.get(module.__name__, {}), **params}, module.raw_env)
    return Factory(name, function, params, driver=driver_for(module.__name__))


def _typed(params: Mapping[str, Any], raw_env: Any) -> dict[str, Any]:
    """`params`, checked against the classes that lie behind a library's `**kwargs`."""
    home = vars(sys.modules[raw_env.__module__]).values()
    classes = [c for c in home if inspect.isclass(c) and c.__module__ == raw_env.__module__]
    checked = dict(params)
    for init in (init for cls in classes if world_for(cls) for init in _constructors(cls)):
        named = _named(init)
        own = {name: value for name, value in checked.items() if name in named}
        checked |= registry.check_params(init, own, _PARAMS, {"self", *named} - own.keys())
        for name in own:
            if isinstance(named[name].default, np.ndarray) and isinstance(own[name], list):
                try:
                    checked[name] = np.array(own[name])
                except ValueError:
                    raise ConfigError("its rows must be equally long.", (*_PARAMS, name)) from None
        if not any(p.kind is p.VAR_KEYWORD for p in inspect.signature(init).parameters.values()):
            break
    return checked


def from_rllib(name: str, params: Mapping[str, Any]) -> Factory:
    """`rllib/<registered name>`."""
    from algatross.environments.adapters.rllib_registry import registered_creator

    creator = registered_creator(name.removeprefix("rllib/"))
    return Factory(name, creator, dict(params), takes_config=True)


def from_object(name: str, found: Any, params: Mapping[str, Any]) -> Factory:
    """A class, one of PettingZoo's two factories, or any function that a plugin registered."""
    if inspect.isclass(found):
        allowed = world_for(found) is not None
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
        if listed in _modules_of(listed):  # What is known of a library's task holds by any name.
            return replace(from_library(listed, params), name=name)
    if inspect.isclass(found) and world_for(found) is RLlibWorld and _wants_config(found, params):
        return Factory(name, found, dict(params), takes_config=True)
    return Factory(name, found, registry.check_params(found, params, _PARAMS))


def _wants_config(cls: type, params: Mapping[str, Any]) -> bool:
    """Whether an RLlib class takes one dict, as most do, and not keyword arguments."""
    first = next(iter(_named(cls).values()), None)
    if first is None or first.name in params or first.kind is first.KEYWORD_ONLY:
        return False
    return bool(re.search(r"conf|cfg|ctx|context|^_$|^params$|^options$|^settings$", first.name))
