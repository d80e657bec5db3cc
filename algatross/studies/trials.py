"""The trials of a search over hyper-parameters, drawn by Ray Tune.

Only Tune's search spaces and its random search are used. Its own runner would start Ray, and
resumes by unpickling its folder; the study trains and resumes trials like any other runs.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from algatross.config.study import Domain, StudyConfig
from algatross.config.yaml_io import Node
from algatross.core.errors import InputError
from algatross.core.seeding import generator

Trial = Mapping[str, Node]
"""Values by dotted key."""
_DRAWS_PER_TRIAL = 100
_DIGITS = 3


def draw_trials(study: StudyConfig, algorithm: str, written: Node) -> list[Trial]:
    """The config as it is, then distinct draws. Asking for more leaves the first ones the same."""
    if study.tuning is None:
        return [{}]
    from ray.tune.search.variant_generator import generate_variants

    search, wanted = study.algorithms[algorithm].search, study.tuning.trials - 1
    space = {key: _tune_domain(domain) for key, domain in search.items()}
    source = generator(study.tuning.search_seed, algorithm)
    drawn: list[dict[str, Any]] = []
    for _ in range(_DRAWS_PER_TRIAL * wanted):
        _, values = next(generate_variants(space, random_state=source))
        values = {key: _rounded(value, search[key]) for key, value in values.items()}
        drawn += [values] * (values not in drawn)
        if len(drawn) == wanted:
            return [{}, *(_as_nodes(each, written) for each in drawn)]
    raise InputError(
        f"{written.origin}: algorithms.{algorithm}.search: {wanted} different draws are needed, "
        f"and it has {len(drawn)}. Widen it, or lower tuning.trials."
    )


def _tune_domain(domain: Domain) -> Any:
    from ray import tune

    kind, given = next((kind, given) for kind, given in domain if given is not None)
    # A choice is drawn as a place in its list, whose items may be lists or blocks themselves.
    return tune.randint(0, len(given)) if kind == "choice" else getattr(tune, kind)(*given)


def _rounded(value: float, domain: Domain) -> float:
    """Short enough to type, and the same on machines whose logarithms differ in the last bit."""
    ends = domain.uniform or domain.loguniform
    if ends is None:
        return int(value)
    short = float(f"{value:.{_DIGITS}g}")
    return short if ends[0] < short < ends[1] else float(f"{value:.10g}")


def _as_nodes(values: Mapping[str, Any], written: Node) -> Trial:
    nodes = {}
    for key, value in values.items():
        entry = written.value[key]
        chosen = entry.value["choice"].value[value] if "choice" in entry.value else None
        nodes[key] = chosen or replace(entry, value=value)
    return nodes
