"""Draws the trials of a hyper-parameter search with Ray Tune.

Only Tune's search spaces and its random search are used. Tune's own runner would start Ray, and
would resume by unpickling its folder, so the study trains and resumes trials like any other runs.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from algatross.config.study import Domain, StudyConfig
from algatross.config.yaml_io import Node
from algatross.core.errors import InputError
from algatross.core.seeding import generator

Trial = Mapping[str, Node]
"""The config values that a trial changes, by dotted key."""
_DRAWS_PER_TRIAL = 100
_DIGITS = 3


def draw_trials(study: StudyConfig, algorithm: str, block: Node) -> list[Trial]:
    """Return an algorithm's trials: first the unchanged config, and then distinct random draws.

    Asking for more trials leaves the earlier ones the same. `block` is the algorithm's
    `search` block as it was read, so that an error can name the file and line of a drawn value.
    """
    if study.tuning is None:
        return [{}]
    from ray.tune.search.variant_generator import generate_variants

    search, wanted = study.algorithms[algorithm].search, study.tuning.trials - 1
    space = {key: _to_tune_domain(domain) for key, domain in search.items()}
    rng = generator(study.tuning.search_seed, algorithm)
    drawn: list[dict[str, Any]] = []
    for _ in range(_DRAWS_PER_TRIAL * wanted):
        _, values = next(generate_variants(space, random_state=rng))
        values = {key: _round_draw(value, search[key]) for key, value in values.items()}
        drawn += [values] * (values not in drawn)
        if len(drawn) == wanted:
            return [{}, *(_to_nodes(each, block) for each in drawn)]
    raise InputError(
        f"{block.origin}: algorithms.{algorithm}.search: {wanted} different draws are needed, "
        f"and it has {len(drawn)}. Widen it, or lower tuning.trials."
    )


def _to_tune_domain(domain: Domain) -> Any:
    from ray import tune

    kind, given = next((kind, given) for kind, given in domain if given is not None)
    # A choice is drawn as an index into its list, since the items may be lists or blocks.
    return tune.randint(0, len(given)) if kind == "choice" else getattr(tune, kind)(*given)


def _round_draw(value: float, domain: Domain) -> float:
    """Round a draw to three significant digits, or to ten if three would leave its range.

    It is then short enough to type, and equal on machines whose logarithms differ in the last bit.
    """
    ends = domain.uniform or domain.loguniform
    if ends is None:
        return int(value)
    short = float(f"{value:.{_DIGITS}g}")
    return short if ends[0] < short < ends[1] else float(f"{value:.10g}")


def _to_nodes(values: Mapping[str, Any], block: Node) -> Trial:
    """Wrap drawn values as config nodes, and replace each choice's index by the item chosen."""
    nodes = {}
    for key, value in values.items():
        entry = block.value[key]
        chosen = entry.value["choice"].value[value] if "choice" in entry.value else None
        nodes[key] = chosen or replace(entry, value=value)
    return nodes
