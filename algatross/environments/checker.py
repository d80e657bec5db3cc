"""`algatross check-env`: describes an environment, plays it at random and reports its mistakes."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from algatross.config import registry
from algatross.config.environment import EnvConfig
from algatross.core.errors import EnvError
from algatross.core.protocol import BatchedEnv, EnvSource, Observation, Wrapper
from algatross.core.spec import EnvSpec
from algatross.environments.adapters.batch import CopiesEnv
from algatross.environments.adapters.copies import Blueprint
from algatross.environments.adapters.generators import borrowed_generators, seed_generators
from algatross.environments.audit import FINITE, Audited, Broken, Problem, differences, unequal
from algatross.environments.catalogue import open_environment

STEPS = 300
"""Of random play in each world, or fewer once every world has finished `EPISODES`."""
EPISODES, REPLAYED_STEPS = 4, 8
_SEED_CURE = (
    "Draw every random number from a generator that reset() makes from its seed, and set all of "
    "the episode's state there."
)
# The adapters refuse these in training too. A cure is added where their message has none.
_REFUSALS = (
    (r"action_mask .* is empty", "mask", ""),
    (r"reward .* has shape", "reward", ""),
    (r"NaN|infinite|not a finite", "nan", FINITE),
    (r"does not fit: .* outside", "bounds", "Widen the observation space, or mend the value."),
    (r"does not fit", "shape", "Return what the space describes, or change the space to match."),
    (r" raised ", "error", "Mend the code that raised it."),
    (r"", "protocol", ""),
)


@dataclass(frozen=True)
class Report:
    """What `check_environment` found. `str(report)` is the text that the command prints."""

    name: str
    spec: EnvSpec | None
    """None if the environment failed before it could be described."""
    problems: tuple[Problem, ...]
    notes: tuple[str, ...] = ()
    steps: int = 0
    """How many world steps were played at random."""
    episodes: int = 0
    """How many episodes ended in them."""

    @property
    def ok(self) -> bool:
        return not self.problems

    def __str__(self) -> str:
        lines = [self.name, *(_description(self.spec) if self.spec else ())]
        for note in self.notes:
            lines += ["", _wrapped("Note: ", note)]
        for problem in self.problems:
            lines += ["", _wrapped(f"Problem ({problem.kind}): ", problem.message)]
            lines += [_wrapped("  Cure: ", problem.cure)] if problem.cure else []
        count = len(self.problems)
        verdict = f"{count or 'No'} problem{'' if count == 1 else 's'} found"
        played = f" in {self.steps} steps of random play ({self.episodes} whole episodes)"
        return "\n".join([*lines, "", f"{verdict}{played if self.steps else ''}."])


def check_environment(config: EnvConfig, plugins: Sequence[str] = ()) -> Report:
    """Raises ConfigError if `config` is at fault; the environment's own faults are reported."""
    registry.load_plugins(plugins)
    found: dict[str, Problem] = {}
    report = Report(config.name, None, ())
    try:
        source = open_environment(config, plugins)
        report = replace(report, spec=source.spec, notes=source.notes)
        if config.agent_groups:  # The members are played, as a group would hide whose fault it is.
            plain = config.model_copy(update={"agent_groups": {}, "types": {}})
            source = open_environment(plain, plugins)
        with closing(Audited(_batch(source), found)) as env, torch.no_grad():
            steps, episodes = _play(env)
            report = replace(report, steps=steps, episodes=episodes)
            problem, notes = _judge_seeds(env)
        found |= {problem.cure: problem} if problem else {}
        if not episodes:
            notes.append(f"No episode ended within {STEPS} steps, so endings were not checked.")
        report = replace(report, notes=(*report.notes, *notes))
    except Broken as error:
        found[""] = error.problem
    except EnvError as error:
        found[""] = _refusal(str(error))
    return replace(report, problems=tuple(found.values()))


def _batch(source: EnvSource) -> BatchedEnv:
    """A number of worlds that is the length of no other axis, so that swapped axes show."""
    spec = source.spec
    taken = (len(spec.agents), spec.observation_size, spec.mask_size, spec.state_size)
    worlds = next(n for n in range(3, 8) if n not in taken)
    worlds = min(worlds, source.max_worlds or worlds)
    try:
        return source.make(worlds, torch.device("cpu"), False)
    except EnvError:
        raise
    except Exception as error:
        message = f"Making {worlds} worlds raised {error!r}."
        raise Broken(Problem("error", message, "Size the state by num_worlds.")) from error


def _refusal(message: str) -> Problem:
    kind, cure = next(rest for pattern, *rest in _REFUSALS if re.search(pattern, message))
    return Problem(kind, message, cure)


def _random_actions(spec: EnvSpec, seen: Observation, seeds: Tensor, step: int) -> Tensor:
    """Legal actions, which in each world depend on its entry of `seeds` and not on its place."""
    actions = np.zeros((spec.action_size, len(spec.agents), len(seeds)), np.float32)
    masks = None if seen.mask is None else seen.mask.numpy()
    for world, seed in enumerate(seeds.tolist()):
        generator = np.random.default_rng([seed, step])
        for a, codec in enumerate(spec.action_codecs):
            mask = None if masks is None else masks[:, a, world]
            actions[: codec.size, a, world] = codec.sample(generator, mask)
    return torch.from_numpy(actions)


def _play(env: Audited) -> tuple[int, int]:
    """Play as training does, with worlds out of phase. Returns the steps and whole episodes."""
    worlds = torch.arange(env.num_worlds)
    seen = env.reset(worlds)
    if env.spec.scripted:
        env.scripted_actions()
    steps, episodes = 0, torch.zeros_like(worlds)
    for step in range(1, STEPS + 1):
        steps += int(env.running.sum())
        waiting = ~env.running
        result = env.step(_random_actions(env.spec, seen, worlds, step))
        episodes += result.done & ~waiting
        # World 0 is stepped once more after its end, and the last is restarted in mid-episode.
        where = ~env.running & ((worlds > 0) | waiting)
        where[-1] |= step == 2
        seen = env.reset(worlds + step * env.num_worlds, where)
        if episodes.min() >= EPISODES:
            break
    return steps, int(episodes.sum())


def _opening(env: Audited, seeds: Tensor, moves: Tensor) -> list[tuple[Observation, Tensor]]:
    """The first observations of the episodes `seeds`, each with its worlds' utilities and ends."""
    seen = env.reset(seeds)
    record = [(seen, torch.zeros(1, env.num_worlds))]
    for step in range(REPLAYED_STEPS):
        result = env.step(_random_actions(env.spec, seen, moves, step))
        seen = result.observation
        record.append((seen, torch.cat([*result.utilities.values(), result.done[None]])))
    return record


def _first_difference(
    one: list[tuple[Observation, Tensor]], other: list[tuple[Observation, Tensor]], shift: int = 0
) -> int | None:
    """The step at which a world of `one` parts from the world `shift` places on in `other`."""
    running = torch.ones(one[0][1].shape[-1], dtype=torch.bool)
    for step, ((seen, rest), (again, more)) in enumerate(zip(one, other, strict=True)):
        moved = {name: x.roll(-shift, -1) for name, x in vars(again).items() if x is not None}
        differs = differences(seen, replace(again, **moved)) | unequal(rest, more.roll(-shift, -1))
        if (differs & running).any():
            return step
        running &= rest[-1] == 0
    return None


def _judge_seeds(env: Audited) -> tuple[Problem | None, list[str]]:
    seeds = 1000 + torch.arange(env.num_worlds)
    first = _opening(env, seeds, seeds)
    if (step := _first_difference(first, _opening(env, seeds, seeds))) is not None:
        message = f"The same seed and actions gave another episode, from step {step} on."
        return Problem("seed", message, _SEED_CURE), []
    moved = seeds.roll(1)
    if (step := _first_difference(first, _opening(env, moved, moved), shift=1)) is not None:
        message = f"A seed gave another episode in another world of the batch, from step {step} on."
        cure = (
            "Draw each world's numbers from its own entry of `seeds`, for instance with "
            "algatross.environments.randomness.uniform."
        )
        return Problem("seed", message, cure), []
    if (blueprint := _blueprint(env)) and _starts_by_global_generators(blueprint):
        message = (
            "reset() ignores its seed, and draws from a global generator. Training seeds those "
            "itself, but anywhere else the same seed starts another episode."
        )
        return Problem("seed", message, _SEED_CURE), []
    if _first_difference(first, _opening(env, seeds + 1000, seeds)) is None:
        return None, [
            f"Every seed gave the same first {REPLAYED_STEPS} steps. If chance has a part in this "
            "task, then reset() ignores its seed: make the generator from it."
        ]
    return None, []


def _blueprint(env: BatchedEnv) -> Blueprint | None:
    while isinstance(env, Wrapper):
        env = env.inner
    return env._blueprint if isinstance(env, CopiesEnv) else None


def _starts_by_global_generators(blueprint: Blueprint) -> bool:
    """Reset new copies with one seed, and with the global generators in different states."""
    codecs = dict(zip(blueprint.agents, blueprint.spec.observation_codecs, strict=True))
    starts = set()
    with borrowed_generators():
        for state in range(4):
            seed_generators(0, 0)
            world = blueprint.build(False)
            with closing(world.env):
                seed_generators(state, 0)
                moment = world.reset(0)
                features = [codecs[a].encode(moment.observations[a]) for a in moment.acting]
                starts.add(b"".join(each.tobytes() for each in features))
    return len(starts) > 1


def _description(spec: EnvSpec) -> Iterator[str]:
    for name, positions in spec.types.items():
        a = positions[0]
        yield ""
        yield f"Type {name}"
        names = [str(spec.agents[each]) for each in positions]
        shown = names if len(names) <= 16 else [*names[:3], "...", f"{names[-1]} ({len(names)})"]
        yield _wrapped("  agents:      ", ", ".join(shown))
        for agent in filter(spec.groups.__contains__, names):
            yield _wrapped("  group:       ", f"{agent} = {', '.join(spec.groups[agent])}")
        for label, space in (
            ("  observation: ", spec.observation_spaces[a]),
            ("  action:      ", spec.action_spaces[a]),
        ):
            with np.printoptions(threshold=8, edgeitems=2, precision=4):
                yield _wrapped(label, " ".join(str(space).split()))
    yield ""
    yield _wrapped("Utilities: ", ", ".join(spec.utilities))
    length = f"{spec.max_steps} step{'' if spec.max_steps == 1 else 's'}"
    yield f"Episodes:  {'exactly' if spec.fixed_length else 'at most'} {length}"
    yield f"State:     {f'{spec.state_size} values' if spec.state_size else 'none'}"
    yield f"Scripted:  {'yes' if spec.scripted else 'no'}"


def _wrapped(label: str, text: str) -> str:
    indent = " " * (2 if label.startswith("Problem") else len(label))
    return textwrap.fill(
        label + text, 100, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )
