"""Checks a config against its environment, and turns it into a job that can be run."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from algatross.algorithms.epoch_size import add_constraint_episodes, add_epoch_steps
from algatross.algorithms.memory import GIB, Need, check_fits, split_by_device
from algatross.config import registry
from algatross.config.loader import locate_errors
from algatross.config.schema import Config
from algatross.config.yaml_io import Node
from algatross.core.errors import Key
from algatross.core.snapshot import Snapshot
from algatross.distributed.machine import memory_limit
from algatross.distributed.watchdog import watch_environment
from algatross.distributed.worker_context import WorkerContext, use_threads
from algatross.experiments.context import build_worker_context, is_multi_node, iterate_texts
from algatross.runs.external_teams import load_external_teams
from algatross.runs.folder import RunFolder
from algatross.runs.metrics import Metrics
from algatross.runs.trust import list_code
from algatross.runs.warm_start import load_pretrained
from algatross.tracking.callback_list import CallbackList
from algatross.tracking.early_stopping import EarlyStopping

if TYPE_CHECKING:
    from algatross.algorithms.base import Plan
    from algatross.environments.sources import EnvSources


@dataclass(frozen=True)
class Job:
    """Everything that the driver needs in order to start a run, or to resume one."""

    plan: "Plan"
    tree: Node
    """The config as it was read, so that an error can name the file and line of a setting."""
    notes: tuple[str, ...]
    """The messages that the user is shown before training."""
    callback_list: CallbackList
    needs: Sequence[Need]
    """The estimates of the memory that the run's large arrays take."""
    source: RunFolder | None = None
    """The saved run that this job resumes, if any."""
    snapshot: Snapshot | None = None
    """The state from which training goes on, or None to begin with epoch 0."""
    history: Sequence[Metrics] = ()
    """The metrics of the epochs up to `snapshot`."""
    in_place: bool = False
    """Whether training goes on in the folder of `source`, rather than in a new one."""
    requeued: bool = False
    """Whether the run may use an existing folder that holds no run, such as a scheduler's logs."""
    step_budget: int | None = None
    """If this is set, the last epoch within so many world steps gets a checkpoint. A study compares
    its runs at that epoch."""

    @property
    def config(self) -> Config:
        """The config, with the defaults that depend on the environment filled in."""
        return self.plan.config

    @property
    def finished(self) -> bool:
        """Whether `snapshot` has already reached the stopping point, or stopped early."""
        last = self.snapshot
        if last is None:
            return False
        reached = self.config.is_finished(last.epoch, last.env_steps)
        return reached or bool(self.make_stopper().reason)

    def make_stopper(self) -> EarlyStopping:
        """Return the run's early-stopping rule, which has already seen `history`."""
        with locate_errors(self.tree):
            return EarlyStopping(self.config.early_stopping, self.plan.scores, self.history)


def plan_job(
    config: Config, tree: Node, run: RunFolder | None = None, trust_code: bool = False
) -> Job:
    """Check a config against its environment and this machine, and return its job.

    Args:
        config: The config.
        tree: The config as it was read.
        run: The run that is being resumed, whose own copies of external teams are then used.
        trust_code: Whether to import any module that the runs of those teams name.

    Raises:
        InputError: A setting is wrong. The message names its file and line.
    """
    from algatross.algorithms.catalogue import find_algorithm, list_unused_settings
    from algatross.algorithms.devices import check_precisions, choose_device

    # A plan may hold initial weights, and their rounding depends on the number of threads.
    with (
        locate_errors(tree),
        watch_environment(config.faults.env_timeout),
        use_threads(config.threads),
    ):
        registry.load_plugins(config.plugins)
        algorithm = find_algorithm(config)
        callback_list = CallbackList(config)
        sources = _open_with_rare_infos(config, algorithm.has_mainlands)
        is_local = not is_multi_node(config.ray.address)
        device = choose_device(sources, is_local, algorithm.has_mainlands, is_new=not run)
        config = sources.config = device.config
        sized = config if run else add_constraint_episodes(add_epoch_steps(config))
        sources.config = config = algorithm.complete_config(sized, sources)
        needs = algorithm.estimate_memory(config, sources)
        _check_memory(config, needs, device.gpu_memory)
        trust = trust_code or list_code(config)
        external_teams = load_external_teams(config, run, trust) | load_pretrained(
            config, run, algorithm.warm_start
        )
        plan = algorithm.plan(
            config, sources, external_teams, WorkerContext((), (), config.threads)
        )
        plan = replace(plan, cpu_only=plan.cpu_only or not device.may_use_gpu)
        if is_local:
            check_precisions(plan, "cpu" if plan.cpu_only else "cuda")
        if config.ray.address != "inline":
            # This comes last, since importing a user's module may have extended `sys.path`.
            plan = replace(plan, worker_context=build_worker_context(config))
    notes = [*sources.notes, *plan.notes, *device.notes]
    if unused := list_unused_settings(plan):
        notes.append(f"Unused by {config.algorithm}: {', '.join(unused)}.")
    if config.ray.address == "inline" and (config.ray.reserves or config.ray.max_cpus):
        notes.append("With `ray.address: inline` nothing is reserved for units.")
    job = Job(plan, tree, tuple(notes), callback_list, needs)
    job.make_stopper()  # This checks the `early_stopping` block.
    return job


def _open_with_rare_infos(config: Config, has_units: bool) -> "EnvSources":
    """Open the environments, and return them with the config that describes them.

    The config may name an info that an environment gives too rarely for it to be found on opening.
    Such infos are searched for, and added to that environment's `info_keys`.
    """
    from algatross.environments.sources import EnvSources
    from algatross.evaluation.rare_infos import find_rare_infos

    sources = EnvSources(config)
    named = [text for text in iterate_texts(config.model_dump()) if text.startswith("info.")]
    units = [x for x in config.unit_keys if has_units and config.get_env(x) is not config.env]
    for unit in [(), *units]:
        env = sources.config.get_env(unit)
        if rare := find_rare_infos(env, sources.open(unit), named, config.plugins):
            path = (*unit, "env", "info_keys")
            sources.config = _replace_at(sources.config, path, (*env.info_keys, *rare))
    return sources


def _replace_at(block: Any, path: Key, value: object) -> Any:
    """Return a copy of a block of settings, with `value` at `path`."""
    if not path:
        return value
    update = {path[0]: _replace_at(dict(block)[path[0]], path[1:], value)}
    return block | update if isinstance(block, dict) else block.model_copy(update=update)


def _check_memory(config: Config, needs: Sequence[Need], gpu_memory: int) -> None:
    """Raise ConfigError if the run's arrays cannot fit in `memory_gb`, or else in this machine."""
    kept, on_gpu = split_by_device(needs)
    if config.memory_gb:
        check_fits(needs, config.memory_gb * GIB, "memory_gb")
    elif gpu_memory:
        check_fits(on_gpu, gpu_memory, "the GPU")
        check_fits(kept, memory_limit(), "this machine")
    else:  # On a cluster, the workers' part is checked once Ray is joined.
        check_fits(
            kept if is_multi_node(config.ray.address) else needs, memory_limit(), "this machine"
        )
