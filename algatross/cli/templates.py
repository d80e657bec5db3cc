"""Makes the file that `algatross init` writes: a shipped example, or a commented config."""

import posixpath
import re
import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from algatross.config import registry
from algatross.config.base import make_safe_name
from algatross.config.loader import apply_overrides, locate_errors, merge, read_tree, to_config
from algatross.config.schema import DEFAULT_EPOCHS, Config
from algatross.config.shipped import SCHEMA, list_shipped_files
from algatross.config.yaml_io import Node, dump_yaml
from algatross.core.errors import InputError, describe_unknown

if TYPE_CHECKING:
    from algatross.core.protocol import EnvSource
    from algatross.core.spec import EnvSpec

_FOR_EDITORS = f"# yaml-language-server: $schema={SCHEMA.as_uri()}\n"
_COMMON_KEYS = (
    "seed",
    "log_dir",
    "policy.hidden",
    "learner.lr",
    "learner.gamma",
    "learner.num_envs",
)
_MAX_LISTED = 40


def read_example(name: str) -> str:
    """Return the text of a shipped example, with its `extends` changed to work from any folder."""
    files, name = list_shipped_files("example"), name.removesuffix(".yml")
    if name not in files:
        raise InputError(f"--example: {describe_unknown('example', name, files)}")

    def name_as_example(base: re.Match[str]) -> str:
        return f"extends: 'example:{posixpath.normpath(posixpath.join(name, '..', base[1]))}'"

    text = re.sub(r"extends: ([\w./]+)\.yml", name_as_example, files[name].read_text("utf-8"))
    return text if name.startswith("studies/") else _FOR_EDITORS + text


def format_config(env: str, overrides: Sequence[str]) -> str:
    """Return the text of a commented config for an environment, after checking that it can run.

    Args:
        env: The environment's name, as `env.name` takes it.
        overrides: Settings of the form `a.b=value`, which replace the suggested ones.
    """
    from algatross.algorithms.catalogue import find_algorithm
    from algatross.environments.catalogue import open_environment
    from algatross.experiments.planning import plan_job

    given = apply_overrides(read_tree({"algorithm": "moaim", "env": {"name": env}}), overrides)
    config = to_config(given)
    with locate_errors(given):
        registry.load_plugins(config.plugins)
        find_algorithm(config)
        source = open_environment(config.env, config.plugins)
    spec = source.spec
    stop = {} if config.max_env_steps else {"epochs": DEFAULT_EPOCHS}
    suggested = {
        "algorithm": config.algorithm.name,
        "env": {},
        **stop,
        **_get_common_settings(config),
        **_suggest_goals(config, spec),
    }
    if not {"mainlands", "teams", "opponents"} & given.value.keys():
        suggested |= _suggest_rivals(config, source)
    for chosen in {"mainlands", "reward"} & given.value.keys():
        suggested.pop(chosen, None)
    tree = merge(Node.of(suggested, "config"), given)
    plan_job(to_config(tree), tree)
    blocks = [_format_block(key, value, spec) for key, value in tree.to_python().items()]
    title = "# Check this file with `algatross check`, which also prints every other setting.\n"
    return "\n".join([_FOR_EDITORS + title, *blocks])


def _get_common_settings(config: Config) -> dict[str, Any]:
    """Return the settings that users tune first, with the values that they have in `config`."""
    values: dict[str, Any] = {}
    everything = config.model_dump(mode="json")
    for block, _, key in (dotted.partition(".") for dotted in _COMMON_KEYS):
        if block == "learner" and config.algorithm.name == "nsga2":
            continue
        own = everything[block]
        values[block] = {**values.get(block, {}), key: own[key]} if key else own
    return values


def _list_rewards(spec: "EnvSpec") -> list[str]:
    rewards = [x for x in spec.utilities if re.fullmatch(r"reward_\d+", x)]
    return rewards or [x for x in spec.utilities if x == "reward"] or [*spec.utilities[:1]]


def _suggest_rivals(config: Config, source: "EnvSource") -> dict[str, Any]:
    """Return settings that set two sides against each other, if their rewards cancel."""
    from algatross.algorithms.catalogue import find_algorithm
    from algatross.evaluation.random_play import RandomPlay

    spec, rewards = source.spec, _list_rewards(source.spec)
    if spec.teams or len(spec.agents) < 2:
        return {}
    play, everyone = RandomPlay(source, rewards), range(len(spec.agents))
    sides = next(filter(None, (play.find_sides(name, everyone) for name in rewards)), None)
    if sides is None:
        return {}
    first, second = names = [[str(spec.agents[a]) for a in side] for side in sides]
    if not find_algorithm(config).has_mainlands:
        is_mirrored = len(spec.agents) == 2 and len(spec.types) == 1
        return {
            "opponents": dict.fromkeys(second, {"earlier": first[0]} if is_mirrored else "random")
        }
    types: dict[str, list[str]] = {}
    mainlands: dict[str, Any] = {}
    for side, agents in zip(sides, names, strict=True):
        team = []
        for kind, seats in spec.types.items():
            own = [str(spec.agents[a]) for a in seats if a in side]
            if 0 < len(own) < len(seats):  # A mainland's team is made of whole types.
                kind = make_safe_name(f"{own[0]}_side", [*types, *spec.types], 40)
                types[kind] = own
            team += [kind] if own else []
        name = make_safe_name(f"{agents[0]}_team", mainlands, 40)
        mainlands[name] = {"team": team, "objectives": dict.fromkeys(rewards, "max")}
    return {
        "env": {"name": config.env.name, "types": types} if types else {},
        "mainlands": mainlands,
    }


def _suggest_goals(config: Config, spec: "EnvSpec") -> dict[str, Any]:
    """Return a `reward` for a single team, or else a mainland for each side of the task."""
    from algatross.algorithms.catalogue import find_algorithm

    rewards = _list_rewards(spec)
    if not find_algorithm(config).has_mainlands:
        return {"reward": dict.fromkeys(rewards, 1)}
    objectives = dict.fromkeys(rewards, "max")
    if len(objectives) == 1 and "effort" in spec.utilities:
        objectives["effort"] = "min"
    sides = [
        [kind for kind, seats in spec.types.items() if {kind, spec.index[seats[0]]} & set(team)]
        for team in config.teams or spec.teams
    ]
    if len(sides) < 2 or not all(sides):
        return {"mainlands": {"teams": {"objectives": objectives}}}
    mainlands: dict[str, Any] = {}
    for side in sides:
        name = make_safe_name(f"{side[0]}_team", mainlands, 40)
        mainlands[name] = {"team": side, "objectives": dict(objectives)}
    return {"mainlands": mainlands}


def _format_block(key: str, value: Any, spec: "EnvSpec") -> str:
    """Return a top-level key as YAML, with the schema's help for it as a comment above."""
    field = Config.model_fields[key]
    types = [f"{kind} ({len(seats)})" for kind, seats in spec.types.items()]
    utilities = f"The utilities are: {_format_names(spec.utilities)}."
    more = {
        "env": f"Its agent types are: {_format_names(types)}.",
        "mainlands": f"Each one evolves teams toward utilities, with max or min. {utilities}",
        "reward": utilities,
    }
    text = _format_comment(f"{field.description} {more.get(key, '')}", "")
    if key not in ("policy", "learner") or not isinstance(value, dict):
        return text + dump_yaml({key: value})
    inner = field.default.__class__.model_fields
    lines = [
        _format_comment(inner[name].description, "  ") + textwrap.indent(dump_yaml({name: x}), "  ")
        for name, x in value.items()
    ]
    return f"{text}{key}:\n{''.join(lines)}"


def _format_names(names: Sequence[str]) -> str:
    return ", ".join([*names[:_MAX_LISTED], *(["…"] if names[_MAX_LISTED:] else [])])


def _format_comment(text: str, indent: str) -> str:
    text = " ".join("".join(x if x.isprintable() else " " for x in text).split())
    return (
        textwrap.fill(text, 100, initial_indent=f"{indent}# ", subsequent_indent=f"{indent}# ")
        + "\n"
    )
