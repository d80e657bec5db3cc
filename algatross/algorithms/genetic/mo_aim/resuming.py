"""Refuses a resume whose config would give the saved islands and mainlands another meaning."""

from algatross.algorithms.genetic.mo_aim.mainlands.planning import choose_mainland_uda
from algatross.algorithms.genetic.mo_aim.plan import ArchipelagoPlan, IslandPlan, MainlandPlan
from algatross.algorithms.genetic.mo_aim.slots import Choice
from algatross.config import registry
from algatross.config.evolution import inherit
from algatross.config.schema import Config
from algatross.core.errors import FIXED_ON_RESUME, ConfigError
from algatross.core.snapshot import Record, Snapshot
from algatross.policies.front import Front, PolicySource


def check_resume(plan: ArchipelagoPlan, before: Config, snapshot: Snapshot) -> None:
    """Raise ConfigError if the plan cannot go on from a snapshot that `before` made."""
    if plan.islands and plan.config.warmup_iterations != before.warmup_iterations:
        raise ConfigError(f"the warm-up is over. {FIXED_ON_RESUME}", ("warmup_iterations",))
    for kind in ("islands", "mainlands"):
        saved = list(getattr(snapshot, kind))
        if [unit.name for unit in getattr(plan, kind)] != saved:
            raise ConfigError(f"the run's are {', '.join(saved)}. {FIXED_ON_RESUME}", (kind,))
    for island in plan.islands:
        _check_island(island, plan.config, before, snapshot.islands[island.name])
    for mainland in plan.mainlands:
        _check_mainland(mainland, before, snapshot.mainlands[mainland.name])


def _check_island(plan: IslandPlan, config: Config, before: Config, record: Record) -> None:
    state, own, unit = record.state, config.islands[plan.name], ("islands", plan.name)
    if not plan.components["uda"].is_described_in(state):
        raise _explain_other_uda(plan.name, plan.components["uda"])
    if state["type"] != plan.type:
        message = f"it has been playing '{state['type']}'. {FIXED_ON_RESUME}"
        raise ConfigError(message, (*unit, "plays"))
    saved = PolicySource.from_json(state["home"])
    if state["genes"] != len(plan.initial_genome):
        changed = own.algorithm != before.islands[plan.name].algorithm
        if changed or saved.policy == plan.policy_source.policy:
            message = f"its members have another kind of critic. {FIXED_ON_RESUME}"
            raise ConfigError(message, (*unit, "algorithm") if changed else ("env",))
    saved.check_same(plan.policy_source, own.policy.model_fields_set, unit)


def _check_mainland(plan: MainlandPlan, before: Config, record: Record) -> None:
    uda, unit, front = plan.components["uda"], ("mainlands", plan.name), Front.from_record(record)
    if not _has_same_uda(plan, before, record):
        raise _explain_other_uda(plan.name, uda)
    agents = [slot.agent for slot in front.slots]
    if agents != [slot.agent for slot in plan.slots]:
        moved = plan.config.team != before.mainlands[plan.name].team
        message = f"the teams of '{plan.name}' are {', '.join(agents)}. {FIXED_ON_RESUME}"
        raise ConfigError(message, (*unit, "team") if moved else ("env",))
    if (
        plan.config.composition
        != inherit(before.mainlands[plan.name], before, ["composition"]).composition
    ):
        raise ConfigError(
            f"the teams of '{plan.name}' have other make-ups. {FIXED_ON_RESUME}",
            plan.locate("composition"),
        )
    uda.make().check_resume(plan, before, record)
    if plan.islands:
        return
    own = plan.run_config.mainlands[plan.name].policy.model_fields_set
    if front.teams.source_ids[0].tolist() != plan.columns:
        names = ", ".join(source.name for source in front.sources)
        message = f"the teams of '{plan.name}' have the policies {names}. {FIXED_ON_RESUME}"
        raise ConfigError(message, plan.locate("policy", "share"))
    for saved, source in zip(front.sources, plan.sources, strict=True):
        saved.check_same(source, own, unit)


def _has_same_uda(plan: MainlandPlan, before: Config, record: Record) -> bool:
    """Compare a mainland's algorithm with the saved one, importing nothing that `before` names."""
    uda = plan.components["uda"]
    if uda.describe() or not uda.is_described_in(record.state):
        return uda.is_described_in(record.state)
    # Both are built in, so a user's class under the top-level `uda` was for the islands.
    if before.uda and not registry.is_built_in("uda", before.uda.name):
        before = before.model_copy(update={"uda": None})
    return choose_mainland_uda(before, plan.name).named.name.lower() == uda.named.name.lower()


def _explain_other_uda(unit: str, uda: Choice) -> ConfigError:
    message = f"'{unit}' holds the state of another algorithm, or of one with other parameters."
    return ConfigError(f"{message} {FIXED_ON_RESUME}", uda.key)
