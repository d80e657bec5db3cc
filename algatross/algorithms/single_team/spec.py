"""How a run that trains a single team is planned, started and resumed."""

from functools import partial

from algatross.algorithms.base import AlgorithmSpec
from algatross.algorithms.learners.base import takes_bytes
from algatross.algorithms.learners.policy_mapping import find_learner
from algatross.algorithms.memory import Need, UnitMemory
from algatross.algorithms.server_group import SingleUnitTrainer
from algatross.algorithms.single_team.plan import TEAM, SingleTeamPlan, plan_single_team
from algatross.algorithms.single_team.trainer import SingleTeamUnit
from algatross.config.schema import Config
from algatross.core.errors import FIXED_ON_RESUME, ConfigError
from algatross.core.snapshot import Snapshot
from algatross.environments.sources import EnvSources
from algatross.policies.front import PolicySource


def _estimate_memory(config: Config, sources: EnvSources) -> list[Need]:
    spec = sources.open().spec
    needs: list[Need] = []
    for name, own in [("", None), *config.learners.items()]:
        key = ("learners", name) if own else ()
        unit, algorithm = (
            UnitMemory(config, spec, key, own),
            (own and own.algorithm) or config.algorithm,
        )
        learner = find_learner(algorithm.name, (*key, "algorithm"))
        needs += [
            *unit.estimate_training(packs=takes_bytes(learner)),
            unit.estimate_scoring("front.episodes", config.front.episodes),
        ]
        if "buffer_size" in learner.settings:
            needs += unit.estimate_replay("sequence_steps" in learner.settings)
        by_agent = unit.settings.learner.critic_values == "agent" and len(spec.agents) > 1
        if by_agent and "critic_values" in learner.settings and not config.learners:
            needs.append(unit.estimate_agent_critics())
    return needs


def _check_resume(plan: SingleTeamPlan, before: Config, snapshot: Snapshot) -> None:
    agents = [slot["agent"] for slot in snapshot.mainlands[TEAM].state["slots"]]
    trained = {
        name: (r.state["algorithm"], r.state["agents"]) for name, r in snapshot.islands.items()
    }
    planned = {p.name: (x.algorithm, list(p.agents)) for x in plan.assignments for p in x.policies}
    if agents != [slot.agent for slot in plan.slots] or trained != planned:
        blocks = ("opponents", "learners", "policy")
        changed = [key for key in blocks if getattr(plan.config, key) != getattr(before, key)]
        raise ConfigError(
            f"the run trains {', '.join(agents)} with the policies "
            f"{', '.join(snapshot.islands)}. {FIXED_ON_RESUME}",
            (*changed, "env")[:1],
        )
    for assignment in plan.assignments:
        central = not find_learner(assignment.algorithm).local_critic
        teams = snapshot.islands[assignment.policies[0].name].state["teams"]
        if teams != [list(team) for team in assignment.own_teams] and central:
            raise ConfigError("each team has its own critic, so this cannot change.", ("teams",))
        now = assignment.learner.critic_values
        if central and snapshot.islands[assignment.policies[0].name].state["critic_values"] != now:
            message = "the critics have been trained the other way, so this cannot change."
            raise ConfigError(message, ("learner", "critic_values"))
    for policy in plan.policies:
        saved = PolicySource.from_json(snapshot.islands[policy.name].state["home"])
        saved.check_same(policy.policy_source, (), ())


SINGLE_TEAM = AlgorithmSpec(
    lambda config, sources, *rest: plan_single_team(config, sources.open().spec, *rest),
    partial(SingleUnitTrainer, make_unit=SingleTeamUnit),
    _check_resume,
    _estimate_memory,
)
