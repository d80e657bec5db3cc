"""The `check-env` command: describe an environment, play it at random and report its mistakes."""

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
from algatross.environments.adapters.batch import PythonBatchedEnv
from algatross.environments.adapters.copies import EnvDefinition
from algatross.environments.adapters.generators import borrowed_generators, seed_generators
from algatross.environments.audit import (
    NOT_FINITE_CURE,
    AuditedEnv,
    FatalProblem,
    Problem,
    observations_differ,
    tensors_differ,
)
from algatross.environments.catalogue import open_environment
from algatross.environments.optional_agents import CURE, find_composition_fault

STEPS = 300
"""The most steps of random play in each world."""
EPISODES = 4
"""Random play stops early once every world has finished this many episodes."""
REPLAYED_STEPS = 8
"""How many steps of an episode are played again to check that its seed determines it."""
_SEED_CURE = (
    "Draw every random number from a generator that reset() makes from its seed, and set all of "
    "the episode's state there."
)
# The errors that the adapters raise, in training too: a pattern of the message, the kind of
# problem, and a cure where the message has none.
_ERROR_KINDS = (
    (r"action_mask .* is empty", "mask", ""),
    (r"reward .* has shape", "reward", ""),
    (r"NaN|infinite|not a finite", "nan", NOT_FINITE_CURE),
    (r"does not fit: .* outside", "bounds", "Widen the observation space, or mend the value."),
    (r"does not fit", "shape", "Return what the space describes, or change the space to match."),
    (r"called sys.exit", "error", ""),
    (r" raised ", "error", "Mend the code that raised it."),
    (r"", "protocol", ""),
)


@dataclass(frozen=True)
class Report:
    """What `check_environment` found. `str(report)` is the text that the command prints."""

    name: str
    spec: EnvSpec | None
    """The environment's spec, or None if it failed before it could be described."""
    problems: tuple[Problem, ...]
    notes: tuple[str, ...] = ()
    steps: int = 0
    """The number of steps that were played at random, summed over worlds."""
    episodes: int = 0
    """The number of episodes that ended in those steps."""
    composes: bool | None = None
    """Whether it can leave agents out, as `composition` needs. It is None if that was not tried."""

    @property
    def ok(self) -> bool:
        """Whether no problem was found."""
        return not self.problems

    def __str__(self) -> str:
        lines = [self.name, *(_describe_spec(self.spec) if self.spec else ())]
        if self.composes is not None:
            lines.append(f"Make-up:   {'agents can be left out' if self.composes else 'fixed'}")
        for note in self.notes:
            lines += ["", _wrap("Note: ", note)]
        for problem in self.problems:
            lines += ["", _wrap(f"Problem ({problem.kind}): ", problem.message)]
            lines += [_wrap("  Cure: ", problem.cure)] if problem.cure else []
        count = len(self.problems)
        verdict = f"{count or 'No'} problem{'' if count == 1 else 's'} found"
        played = f" in {self.steps} steps of random play ({self.episodes} whole episodes)"
        return "\n".join([*lines, "", f"{verdict}{played if self.steps else ''}."])


def check_environment(
    config: EnvConfig, plugins: Sequence[str] = (), needs_composition: bool = False
) -> Report:
    """Play an environment at random, and return a report of its mistakes.

    `plugins` names modules to import first. A mistake in `config` itself is not reported, but
    raises ConfigError. It is a mistake not to support `composition` only with `needs_composition`.
    """
    registry.load_plugins(plugins)
    problems: dict[str, Problem] = {}
    report = Report(config.name, None, ())
    try:
        source = grouped = open_environment(config, plugins)
        report = replace(report, spec=source.spec, notes=source.notes)
        if config.agent_groups:
            # Play the members separately, because a group would hide which one is at fault.
            ungrouped = config.model_copy(update={"agent_groups": {}, "types": {}})
            source = open_environment(ungrouped, plugins)
        with closing(AuditedEnv(_make_batch(source), problems)) as env, torch.no_grad():
            steps, episodes = _play_randomly(env)
            report = replace(report, steps=steps, episodes=episodes)
            problem, notes = _check_seeding(env)
        problems |= {problem.cure: problem} if problem else {}
        if not episodes:
            notes.append(f"No episode ended within {STEPS} steps, so endings were not checked.")
        report = replace(report, notes=(*report.notes, *notes))
        if (count := len(grouped.spec.agents)) > 1:
            # One world lacks the last agent, and another has only the first.
            fault = find_composition_fault(grouped, np.arange(count)[:, None] < [count - 1, 1])
            report = replace(report, composes=fault is None)
            if fault and needs_composition:
                problems[CURE] = Problem(
                    "composition", f"It cannot leave agents out: {fault}", CURE
                )
    except FatalProblem as error:
        problems[""] = error.problem
    except EnvError as error:
        problems[""] = _classify_error(str(error))
    return replace(report, problems=tuple(problems.values()))


def _make_batch(source: EnvSource) -> BatchedEnv:
    """Make a batch whose size differs from the length of other axes, so that swapped axes show."""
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
        raise FatalProblem(Problem("error", message, "Size the state by num_worlds.")) from error


def _classify_error(message: str) -> Problem:
    """Turn the message of an adapter's EnvError into a problem."""
    kind, cure = next(rest for pattern, *rest in _ERROR_KINDS if re.search(pattern, message))
    return Problem(kind, message, cure)


def _sample_actions(spec: EnvSpec, observation: Observation, seeds: Tensor, step: int) -> Tensor:
    """Draw legal actions. A world's depend on its entry of `seeds`, and not on its index."""
    actions = np.zeros((spec.action_size, len(spec.agents), len(seeds)), np.float32)
    masks = None if observation.mask is None else observation.mask.numpy()
    for world, seed in enumerate(seeds.tolist()):
        generator = np.random.default_rng([seed, step])
        for a, codec in enumerate(spec.action_codecs):
            mask = None if masks is None else masks[:, a, world]
            actions[: codec.size, a, world] = codec.sample(generator, mask)
    return torch.from_numpy(actions)


def _play_randomly(env: AuditedEnv) -> tuple[int, int]:
    """Play as training does, with worlds out of phase. Return the counts of steps and episodes."""
    worlds = torch.arange(env.num_worlds)
    observation = env.reset(worlds)
    if env.spec.scripted:
        env.scripted_actions()
    steps, episodes = 0, torch.zeros_like(worlds)
    for step in range(1, STEPS + 1):
        steps += int(env.running.sum())
        waiting = ~env.running
        result = env.step(_sample_actions(env.spec, observation, worlds, step))
        episodes += result.done & ~waiting
        # World 0 is stepped once more after its end, and the last is restarted in mid-episode.
        where = ~env.running & ((worlds > 0) | waiting)
        where[-1] |= step == 2
        observation = env.reset(worlds + step * env.num_worlds, where)
        if episodes.min() >= EPISODES:
            break
    return steps, int(episodes.sum())


def _record_opening(
    env: AuditedEnv, seeds: Tensor, action_seeds: Tensor
) -> list[tuple[Observation, Tensor]]:
    """Play the first steps of the episodes that `seeds` start, and record each step.

    A record is the observation, and a tensor that holds the utilities and, in its last row, `done`.
    """
    observation = env.reset(seeds)
    record = [(observation, torch.zeros(1, env.num_worlds))]
    for step in range(REPLAYED_STEPS):
        result = env.step(_sample_actions(env.spec, observation, action_seeds, step))
        observation = result.observation
        record.append((observation, torch.cat([*result.utilities.values(), result.done[None]])))
    return record


def _first_difference(
    one: list[tuple[Observation, Tensor]], other: list[tuple[Observation, Tensor]], shift: int = 0
) -> int | None:
    """Return the first step at which two recordings differ, or None if they agree.

    World b of `one` is compared with world b + `shift` of `other`, until its episode ends.
    """
    running = torch.ones(one[0][1].shape[-1], dtype=torch.bool)
    for step, ((observation, outcome), (other_observation, other_outcome)) in enumerate(
        zip(one, other, strict=True)
    ):
        shifted = {
            name: x.roll(-shift, -1) for name, x in vars(other_observation).items() if x is not None
        }
        differs = observations_differ(
            observation, replace(other_observation, **shifted)
        ) | tensors_differ(outcome, other_outcome.roll(-shift, -1))
        if (differs & running).any():
            return step
        running &= outcome[-1] == 0
    return None


def _check_seeding(env: AuditedEnv) -> tuple[Problem | None, list[str]]:
    """Check that an episode depends on its seed alone. Return any problem, and any notes."""
    seeds = 1000 + torch.arange(env.num_worlds)
    first = _record_opening(env, seeds, seeds)
    if (step := _first_difference(first, _record_opening(env, seeds, seeds))) is not None:
        message = f"The same seed and actions gave another episode, from step {step} on."
        return Problem("seed", message, _SEED_CURE), []
    shifted = seeds.roll(1)
    if (
        step := _first_difference(first, _record_opening(env, shifted, shifted), shift=1)
    ) is not None:
        message = f"A seed gave another episode in another world of the batch, from step {step} on."
        cure = (
            "Draw each world's numbers from its own entry of `seeds`, for instance with "
            "algatross.environments.randomness.uniform."
        )
        return Problem("seed", message, cure), []
    if (definition := _find_definition(env)) and _reset_uses_global_generators(definition):
        message = (
            "reset() ignores its seed, and draws from a global generator. Training seeds those "
            "itself, but anywhere else the same seed starts another episode."
        )
        return Problem("seed", message, _SEED_CURE), []
    if _first_difference(first, _record_opening(env, seeds + 1000, seeds)) is None:
        return None, [
            f"Every seed gave the same first {REPLAYED_STEPS} steps. If chance has a part in this "
            "task, then reset() ignores its seed: make the generator from it."
        ]
    return None, []


def _find_definition(env: BatchedEnv) -> EnvDefinition | None:
    """Return what builds the copies of an adapted Python environment, or None for other kinds."""
    while isinstance(env, Wrapper):
        env = env.inner
    return env._definition if isinstance(env, PythonBatchedEnv) else None


def _reset_uses_global_generators(definition: EnvDefinition) -> bool:
    """Return whether the start of an episode depends on the global random generators.

    New copies are reset with the same seed, each with the global generators in another state.
    """
    codecs = dict(zip(definition.agents, definition.spec.observation_codecs, strict=True))
    starts = set()
    with borrowed_generators():
        for state in range(4):
            seed_generators(0, 0)
            world = definition.build(False)
            with closing(world):
                seed_generators(state, 0)
                moment = world.reset(0)
                features = [codecs[a].encode(moment.observations[a]) for a in moment.acting]
                starts.add(b"".join(vector.tobytes() for vector in features))
    return len(starts) > 1


def _describe_spec(spec: EnvSpec) -> Iterator[str]:
    """Yield the lines of the report that describe the agents, spaces and utilities."""
    for name, positions in spec.types.items():
        a = positions[0]
        yield ""
        yield f"Type {name}"
        names = [str(spec.agents[position]) for position in positions]
        shown = names if len(names) <= 16 else [*names[:3], "...", f"{names[-1]} ({len(names)})"]
        yield _wrap("  agents:      ", ", ".join(shown))
        for agent in filter(spec.groups.__contains__, names):
            yield _wrap("  group:       ", f"{agent} = {', '.join(spec.groups[agent])}")
        for label, space in (
            ("  observation: ", spec.observation_spaces[a]),
            ("  action:      ", spec.action_spaces[a]),
        ):
            with np.printoptions(threshold=8, edgeitems=2, precision=4):
                yield _wrap(label, " ".join(str(space).split()))
    yield ""
    yield _wrap("Utilities: ", ", ".join(spec.utilities))
    length = f"{spec.max_steps} step{'' if spec.max_steps == 1 else 's'}"
    yield f"Episodes:  {'exactly' if spec.fixed_length else 'at most'} {length}"
    yield f"State:     {f'{spec.state_size} values' if spec.state_size else 'none'}"
    yield f"Scripted:  {'yes' if spec.scripted else 'no'}"


def _wrap(label: str, text: str) -> str:
    indent = " " * (2 if label.startswith("Problem") else len(label))
    return textwrap.fill(
        label + text, 100, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )
