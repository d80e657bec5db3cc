"""Finds the class that a config names, and checks it and its parameters before it is called."""

import importlib
import inspect
import itertools
import pkgutil
import sys
import typing
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any, Literal

from pydantic import ConfigDict, TypeAdapter, ValidationError

from algatross.config.messages import diagnose_comma, explain_error
from algatross.core.errors import AlgatrossError, ConfigError, Key, describe_unknown

ComponentSlot = Literal[
    "env", "network", "archive", "emitter", "descriptor", "algorithm", "logger", "callback",
    "uda", "udp", "selection", "variation", "topology", "migration", "scalariser",
]  # fmt: skip

_GENETIC = "algatross.algorithms.genetic"
_MOAIM = f"{_GENETIC}.mo_aim"
# These are paths rather than classes, so that nothing is imported until a config names it.
BUILT_IN: dict[str, dict[str, str]] = {
    "env": {
        "simple_tag": "algatross.environments.native.tag:SimpleTag",
        "simple_spread": "algatross.environments.native.spread:SimpleSpread",
        "inspection": "algatross.environments.native.inspection:Inspection",
        "harvest": "algatross.environments.native.harvest:Harvest",
        "habitat": "algatross.environments.native.habitat:Habitat",
        "concave": "algatross.environments.native.concave:Concave",
        "orders": "algatross.environments.native.orders:Orders",
    },
    "network": {
        "mlp": "algatross.policies.networks:MLP",
        "nearest": "algatross.policies.nearest:NearestFirst",
        "cnn": "algatross.policies.networks:MLP",
        "gru": "algatross.policies.networks:GRU",
        "attention": "algatross.policies.attention:Attention",
    },
    "archive": {
        name: f"{_MOAIM}.islands.builtin_components:{name}" for name in ("proximity", "grid", "cvt")
    },
    "emitter": {
        name: f"{_MOAIM}.islands.builtin_components:{name}"
        for name in ("gaussian", "iso_line", "sep_cma_es", "lm_ma_es", "openai_es")
    },
    "descriptor": {
        "pca": f"{_MOAIM}.islands.descriptors:PCADescriptor",
        "step_pca": f"{_MOAIM}.islands.descriptors:StepPCADescriptor",
        "utilities": f"{_MOAIM}.islands.descriptors:UtilityDescriptor",
    },
    "logger": {
        "tensorboard": "algatross.tracking.tensorboard:TensorBoard",
        "wandb": "algatross.tracking.wandb:WeightsAndBiases",
    },
    "callback": {},
    "uda": {
        "qd_ppo": f"{_MOAIM}.islands.qd_ppo:QualityDiversityPPO",
        "refined_nsga2": f"{_MOAIM}.mainlands.refined_nsga2:RefinedNSGA2",
        "nsga2": f"{_MOAIM}.mainlands.nsga2:NSGA2",
        "momappo": f"{_MOAIM}.mainlands.weight_sweep:WeightSweep",
    },
    "udp": {"standard": f"{_MOAIM}.problem:Problem"},
    "selection": {
        "auto": f"{_GENETIC}.selection:AutoSelection",
        "nsga2": f"{_GENETIC}.selection:CrowdingSelection",
        "nsga3": f"{_GENETIC}.selection:DirectionSelection",
    },
    "variation": {
        "crossover_mutation": f"{_GENETIC}.variation:CrossoverMutation",
        "swap": f"{_GENETIC}.variation:MemberSwap",
    },
    "topology": {
        "softmax": f"{_MOAIM}.topology:SoftmaxTopology",
        "allocation": f"{_MOAIM}.topology:Allocation",
    },
    "migration": {"tournament": f"{_MOAIM}.migration:Migration"},
    "scalariser": {
        "linear": f"{_MOAIM}.mainlands.scalarisers:LinearScalariser",
        "tchebycheff": f"{_MOAIM}.mainlands.scalarisers:TchebycheffScalariser",
    },
    "algorithm": {
        name.lower(): f"algatross.algorithms.learners.on_policy.learners:{name}"
        for name in ("IPPO", "MAPPO", "HAPPO", "HATRPO", "HAA2C")
    }
    | {
        name.lower(): f"algatross.algorithms.learners.off_policy.{module}:{name}"
        for module, names in {
            "hasac": ["HASAC"],
            "actor_critic": ["HATD3", "HADDPG", "MADDPG", "MATD3"],
            "had3qn": ["HAD3QN"],
            "qmix": ["QMIX", "VDN"],
        }.items()
        for name in names
    }
    | {"cleanrl_ppo": "algatross.algorithms.learners.cleanrl_ppo:CleanRLPPO"},
}
# These values of `algorithm` are not learners. Each is an AlgorithmSpec or a mainland algorithm.
WHOLE_RUNS = {
    "moaim": f"{_MOAIM}.spec:MOAIM",
    "momappo": BUILT_IN["uda"]["momappo"],
    "nsga2": BUILT_IN["uda"]["nsga2"],
    "rllib_ppo": "algatross.integrations.rllib.plan:RLLIB_PPO",
}
# The defaults that differ from the schema's, by algorithm.
ALGORITHM_DEFAULTS: dict[str, dict[str, Any]] = {
    # The schema's defaults suit trained networks, which need gentler variation than random ones.
    "nsga2": {
        "variation": {"mutation": 1.0, "sigma": 0.05},
        "n_teams": 32,
        "mainland_iterations": 5,
    },
    # Action values must be told apart finely, which takes a larger network than a policy does.
    **{
        name: {
            "policy": {"hidden": [128, 128], "activation": "relu"},
            "learner": {"lr": 2e-3, "gamma": 0.9},
        }
        for name in ("qmix", "vdn")
    },
}
_registered: dict[str, dict[str, Any]] = {slot: {} for slot in BUILT_IN}


def register(slot: ComponentSlot, name: str, component: Any) -> None:
    """Make a class available to YAML under a short name. Call it in a module that `plugins` lists.

    Args:
        slot: The kind of component, such as `"network"`, `"env"` or `"selection"`.
        name: The name for configs to use. It cannot be built in, or contain `:` or `/`.
        component: The class. Its base is checked when a config names it.
    """
    if slot not in BUILT_IN:
        raise ConfigError(describe_unknown("slot", slot, BUILT_IN))
    if name.lower() in (*BUILT_IN[slot], *WHOLE_RUNS) or ":" in name or "/" in name:
        raise ConfigError(f"The {slot} name '{name}' is built in, or has a : or /. Choose another.")
    _registered[slot][name] = component


def normalise_algorithm_name(name: str) -> str:
    """Return a built-in name in lower case, and any other name as it is."""
    return name.lower() if name.lower() in (*WHOLE_RUNS, *BUILT_IN["algorithm"]) else name


def find_registered(names: Iterable[str]) -> dict[str, dict[str, Any]]:
    """Return, by slot, the classes among `names` that another process could not import.

    Those are the ones that were registered in this process or defined in `__main__`.
    """
    found: dict[str, dict[str, Any]] = {slot: {} for slot in _registered}
    for name, slot in itertools.product(names, found):
        if name in _registered[slot]:
            found[slot][name] = _registered[slot][name]
        elif name.startswith("__main__:"):
            found[slot][name] = getattr(sys.modules["__main__"], name.partition(":")[2], None)
    return found


def merge_registered(entries: Mapping[str, Mapping[str, Any]]) -> None:
    """Register what `find_registered` returned in another process. Existing names are kept."""
    for slot, components in entries.items():
        _registered[slot] = {**components, **_registered[slot]}


def is_built_in(slot: ComponentSlot, name: str) -> bool:
    """Return whether `name` is one of Algatross's own components for the slot."""
    return name.lower() in BUILT_IN[slot]


def is_registered(slot: ComponentSlot, name: str) -> bool:
    """Return whether `name` is built in or already registered, so that no plugin is needed."""
    return is_built_in(slot, name) or (name in _registered[slot] and ":" not in name)


def import_module(name: str, key: Key) -> ModuleType:
    """Import a user's module, which may be in the working directory, or raise ConfigError."""
    # A console script, unlike `python -m`, does not look there by itself.
    if not name.startswith("algatross.") and str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    if not all(part.isidentifier() for part in name.split(".")) or name.endswith(".py"):
        raise ConfigError(f"'{name}' is not a module. Write it as in an import: my.module.", key)
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        package, _, last = name.rpartition(".")
        # A package may offer a module of its own under a shorter name than that module's path.
        if inspect.ismodule(offered := getattr(sys.modules.get(package), last, None)):
            return offered
        if error.name == name and package in sys.modules:
            members = vars(sys.modules[package]).items()
            modules = {each for each, x in members if inspect.ismodule(x) and each[0] != "_"}
            paths = getattr(sys.modules[package], "__path__", ())
            modules |= {each.name for each in pkgutil.iter_modules(paths)}
            message = describe_unknown(f"module in {package}", last, sorted(modules))
            raise ConfigError(message, key) from error
        raise ConfigError(
            f"cannot import '{name}': {error}. Install it, or put it in the working directory "
            "or on PYTHONPATH.",
            key,
        ) from error
    except (Exception, SystemExit) as error:
        raise ConfigError(f"importing '{name}' raised {error!r}.", key) from error


def load_plugins(modules: Iterable[str]) -> None:
    """Import the modules of a config's `plugins`, in order."""
    for position, module in enumerate(modules):
        import_module(module, ("plugins", position))


def find(slot: ComponentSlot, name: str, key: Key) -> Any:
    """Return the object that `name` stands for, without calling it or checking what it is."""
    if name in _registered[slot]:
        return _registered[slot][name]
    path = BUILT_IN[slot].get(name.lower(), name)
    if ":" not in path:
        if slot == "algorithm" and name in WHOLE_RUNS:
            raise ConfigError(
                f"{name} is a whole run. Use one of {', '.join(BUILT_IN[slot])}.", key
            )
        known = [*(WHOLE_RUNS if slot == "algorithm" else ()), *BUILT_IN[slot], *_registered[slot]]
        raise ConfigError(
            f"{describe_unknown(slot, name, known)} Or give package.module:Class.", key
        )
    module_name, _, attribute = path.partition(":")
    module = import_module(module_name, key)
    if not hasattr(module, attribute):
        classes = [each for each, value in vars(module).items() if inspect.isclass(value)]
        raise ConfigError(describe_unknown(f"class in {module_name}", attribute, classes), key)
    return getattr(module, attribute)


def find_class(slot: ComponentSlot, name: str, base: type, key: Key) -> Any:
    """Return the class that `name` stands for, or raise ConfigError if it is not a `base`."""
    found = find(slot, name, key)
    if not (inspect.isclass(found) and issubclass(found, base)):
        raise ConfigError(f"'{name}' must be a subclass of algatross.{base.__name__}.", key)
    return found


def construct(cls: type, params: Mapping[str, Any], key: Key, *arguments: Any) -> Any:
    """Call a component's constructor, and turn whatever it raises into a ConfigError at `key`."""
    if missing := sorted(getattr(cls, "__abstractmethods__", ())):
        raise ConfigError(f"'{cls.__name__}' must define {' and '.join(missing)}.", (*key, "name"))
    try:
        return cls(*arguments, **params)
    except ConfigError as error:
        raise ConfigError(str(error), error.key or key) from error
    except AlgatrossError:
        raise
    except Exception as error:
        raise ConfigError(f"making '{cls.__name__}' raised {error!r}.", key) from error


def filter_accepted(target: Callable[..., Any], offered: Mapping[str, Any]) -> dict[str, Any]:
    """Return the entries of `offered` that `target` names as parameters."""
    names = inspect.signature(target).parameters
    return {name: value for name, value in offered.items() if name in names}


def check_params(
    target: Callable[..., Any], params: Mapping[str, Any], key: Key, supplied: Collection[str] = ()
) -> dict[str, Any]:
    """Check `params` against a constructor's signature, and convert them to its annotated types.

    Args:
        target: The class or function that will be called.
        params: The keyword arguments that the config gives.
        key: The key of the `params` block, for error messages.
        supplied: The names of arguments that the caller passes itself, which the config cannot set.
    """
    everything = inspect.signature(target).parameters.values()
    open_ended = any(each.kind is each.VAR_KEYWORD for each in everything)
    named = {
        each.name: each
        for each in everything
        if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL) and each.name not in supplied
    }
    try:
        function = target.__init__ if inspect.isclass(target) else target
        hints = typing.get_type_hints(function, include_extras=True)
    except Exception:  # An annotation may name a type that only a type checker imports.
        hints = {}
    checked = {}
    for name, value in params.items():
        if name in supplied or (name not in named and not open_ended):
            raise ConfigError(describe_unknown("parameter", name, named), (*key, name))
        default = named[name].default if name in named else inspect.Parameter.empty
        if name in hints and not (value is None and default is None):
            value = _check_type(value, hints[name], (*key, name))
        elif (
            isinstance(value, str)
            and isinstance(default, int | float)
            and (cure := diagnose_comma(value))
        ):
            raise ConfigError(cure, (*key, name))
        checked[name] = value
    for name, parameter in named.items():
        if parameter.default is parameter.empty and name not in params:
            raise ConfigError(f"the parameter '{name}' is required. Add it under params.", key)
    return checked


def _check_type(value: Any, hint: Any, key: Key) -> Any:
    try:
        adapter = TypeAdapter(hint, config=ConfigDict(allow_inf_nan=False))
    except Exception:  # A type that pydantic cannot check is left for the component to check.
        return value
    try:
        return adapter.validate_python(value)
    except ValidationError as error:
        raise ConfigError(explain_error(error.errors()[0]), key) from None
