"""A module that only a run folder names is imported only if the user says that they trust it."""

from collections.abc import Iterable

from algatross.config.schema import Config
from algatross.errors import InputError
from algatross.runs.fronts import Front


def networks_in(front: Front) -> list[str]:
    """The `module:Class` names of the networks that its teams use."""
    policies = [front.homes[home].policy.config for home in set(front.teams.homes.ravel().tolist())]
    return sorted({c.name for each in policies for c in (each.actor, each.critic) if ":" in c.name})


def code_in(config: Config) -> list[str]:
    """The modules and classes that training with `config` would import."""
    names = [*config.plugins, config.env.name if ":" in config.env.name else ""]
    units = [*config.islands.values(), *config.mainlands.values(), *config.learners.values()]
    for unit in [config, *units]:
        names += [name for name in [getattr(unit, "algorithm", None)] if name and ":" in name]
        components = [unit.policy.actor, unit.policy.critic, *getattr(unit, "emitters", ())]
        components += [
            getattr(unit, slot) for slot in ("archive", "descriptor") if hasattr(unit, slot)
        ]
        names += [component.name for component in components if ":" in component.name]
    return [name for name in dict.fromkeys(names) if name]


def require_trust(names: Iterable[str], run: object) -> None:
    if listed := ", ".join(f"'{name}'" for name in names):
        raise InputError(
            f"{run} needs code that only the run folder names: {listed}. If you trust it, pass "
            "--trust-code (`trust_code: true` in a resume file, `trust_code=True` in Python)."
        )
