"""Plans the jobs that resume a saved run, either in its own folder or as a new run beside it."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from algatross.config.loader import (
    apply_overrides,
    get_top_key,
    locate_errors,
    merge,
    to_config,
    validate,
)
from algatross.config.schema import INCIDENTAL, STOPPING, Config, ResumeConfig
from algatross.config.yaml_io import Node
from algatross.core.errors import ConfigError, InputError, Key
from algatross.experiments.planning import Job, plan_job
from algatross.runs.folder import DEFAULT_LOG_DIR, RunFolder
from algatross.runs.integrity import read_epoch_replay, read_state
from algatross.runs.trust import list_code, list_typed_names, require_trust


def split_resume(tree: Node) -> tuple[ResumeConfig, RunFolder, Node]:
    """Split a resume file into its own keys, the run that it names, and its other settings."""
    own = {key: node for key, node in tree.value.items() if key in ResumeConfig.model_fields}
    rest = {key: node for key, node in tree.value.items() if key not in own}
    log_dir = (
        rest["log_dir"].text or rest["log_dir"].value if "log_dir" in rest else DEFAULT_LOG_DIR
    )
    with locate_errors(tree):
        request = validate(ResumeConfig, replace(tree, value=own))
        try:
            run = RunFolder(request.checkpoint_folder, str(log_dir))
        except InputError as error:
            if tree.origin == "config":
                raise
            cure = "Name one in this file, or pass --set checkpoint_folder=RUN."
            raise ConfigError(f"{error} {cure}", ("checkpoint_folder",)) from None
    return request, run, replace(tree, value=rest)


def plan_requeued_job(config: Config, tree: Node) -> Job:
    """Plan `train --resume`, which continues the config's run if it exists, or else starts it."""
    with locate_errors(tree):
        if config.experiment_name is None:
            raise ConfigError("--resume needs this, to find the run. Add it.", ("experiment_name",))
        path = Path(config.log_dir).expanduser() / config.experiment_name
        if not (path / "run.json").exists():
            return replace(plan_job(config, tree), requeued=True)
        run = RunFolder(path)
        saved = to_config(run.config_tree())
        config = config.model_copy(update={"epoch_steps": config.epoch_steps or saved.epoch_steps})
        if saved.islands and not config.islands:  # The run may have saved its default islands.
            config = plan_job(config, tree, run).config
        if key := _find_first_change(saved, config):
            raise ConfigError(
                f"this differs from the config of {path}, so --resume cannot go on with it. "
                "Change experiment_name, or use `algatross resume`.",
                key,
            )
    # The saved config is used, since the file may now list units or objectives in another order.
    env = saved.env.model_copy(update={"workers": config.env.workers})
    incidental = {key: getattr(config, key) for key in (*INCIDENTAL, "log_dir", "experiment_name")}
    config = saved.model_copy(update={**incidental, "env": env})
    last, history = read_state(run, None)
    job = replace(
        plan_job(config, tree, run), source=run, snapshot=last, history=history, in_place=True
    )
    return _load_replay(job, config)


def plan_resumed_job(given: Node, sets: list[str]) -> Job:
    """Plan the job of the resume file `given`. Its settings, then `sets`, override the run's own.

    The run goes on in its own folder if it resumes from its last epoch, and nothing has changed
    that affects results or says where it is kept. Otherwise a new run is started from that epoch.
    """
    request, run, overrides = split_resume(given)
    saved = run.config_tree()
    before = to_config(saved)
    # A new stopping point replaces the old one, even if it is of the other kind.
    if {*overrides.value, *map(get_top_key, sets)} & set(STOPPING):
        saved = replace(saved, value={k: x for k, x in saved.value.items() if k not in STOPPING})
    tree = apply_overrides(merge(_drop_default_rewards(saved), overrides), sets)
    config = to_config(tree)
    trust = request.trust_code or [*_list_values(overrides.to_python()), *list_typed_names(sets)]
    require_trust(list_code(config), run.path, trust)

    epochs = run.epochs()
    last, history = read_state(
        run, request.resume_epoch if epochs else request.resume_epoch or None
    )
    epoch = last.epoch if last else None
    log_dir = Path(config.log_dir).expanduser() if "log_dir" in overrides.value else run.path.parent
    renamed = config.experiment_name not in (before.experiment_name, run.path.name)
    unmoved = config.log_dir == before.log_dir and os.access(run.path, os.W_OK)
    in_place = (
        epoch == (epochs[-1] if epochs else None)
        and not _find_first_change(before, config)
        and not renamed
        and (unmoved or log_dir.resolve() == run.path.parent.resolve())
    )
    if not in_place:
        place = {
            "log_dir": str(log_dir),
            "experiment_name": config.experiment_name if renamed else None,
        }
        config = config.model_copy(update=place)
    with locate_errors(tree):
        if config.algorithm.name != before.algorithm.name:
            raise ConfigError(
                f"the run's is {before.algorithm}. Keep it, or start a new run.", ("algorithm",)
            )
        if config.warm_start != before.warm_start:
            message = "this says how the run began. Keep it, or start a new run."
            raise ConfigError(message, ("warm_start",))
    job = plan_job(config, tree, run, request.trust_code)
    job = replace(job, source=run, snapshot=last, history=history, in_place=in_place)
    with locate_errors(tree):
        if job.snapshot:
            from algatross.algorithms.catalogue import check_resume

            check_resume(job.plan, before, job.snapshot)
        if job.finished and not in_place:
            key = STOPPING[config.epochs is None or config.epochs > (epoch or 0)]
            key = "early_stopping" if job.make_stopper().reason else key
            raise ConfigError(
                f"epoch {epoch} has reached this, so nothing would be trained. Raise it.", (key,)
            )
    return _load_replay(job, before)


def _drop_default_rewards(node: Node, key: Key = ()) -> Node:
    """Remove default reward weights, so that new ones replace them as they do in a new run."""
    if not isinstance(node.value, dict) or key[:1] not in ((), ("islands",)) or len(key) > 2:
        return node
    kept = {k: x for k, x in node.value.items() if (k, x.to_python()) != ("reward", {"reward": 1})}
    return replace(node, value={k: _drop_default_rewards(x, (*key, k)) for k, x in kept.items()})


def _list_values(data: Any) -> Iterable[str]:
    """Return the values in nested lists and dicts, as strings. Keys are left out."""
    if isinstance(data, dict):
        data = list(data.values())
    return (
        [text for item in data for text in _list_values(item)]
        if isinstance(data, list)
        else [str(data)]
    )


def _load_replay(job: Job, before: Config) -> Job:
    """Add the run's saved replay buffers to the job's snapshot, if there is more to train.

    The buffers start empty if the config has changed since `before` in a way that would give their
    steps another meaning.
    """
    run, last = job.source, job.snapshot
    if not (run and last) or job.finished or not (replay := read_epoch_replay(run, last.epoch)):
        return job
    old, new = _get_replay_settings(before), _get_replay_settings(job.config)
    if changed := [key for key in old if old[key] != new[key]]:
        note = f"Replay starts empty: its steps were played with other `{changed[0]}` settings."
        emptied = {name: array[:0] for name, array in replay.items()}
        return replace(job, snapshot=replace(last, replay=emptied), notes=(*job.notes, note))
    return replace(job, snapshot=replace(last, replay=replay))


def _get_replay_settings(config: Config) -> dict[str, Any]:
    """Return the settings on which the meaning of a stored step depends."""
    pooling = {name: x.team_reward for name, x in config.learners.items() if x.team_reward}
    return {
        "env": config.env.model_dump(exclude={"workers"}),
        "reward": config.reward,
        "team_reward": (config.team_reward, pooling),
        "teams": config.teams,
    }


def _find_first_change(before: Config, after: Config) -> Key:
    """Return the key of the first changed setting that affects results, or () if there is none."""
    ignored: dict[str, Any] = dict.fromkeys((*INCIDENTAL, "log_dir", "experiment_name"), True)
    old: Any
    new: Any
    old, new = (
        c.model_dump(mode="json", exclude=ignored | {"env": {"workers", "info_keys"}})
        for c in (before, after)
    )
    key: Key = ()
    while old != new and isinstance(old, Mapping) and isinstance(new, Mapping):
        name = next(k for k in [*new, *old] if k not in old or k not in new or old[k] != new[k])
        key, old, new = (*key, name), old.get(name), new.get(name)
    return key


def gives_same_results(first: Config, second: Config) -> bool:
    """Return whether two configs differ only in settings that do not affect an epoch's result."""
    return not _find_first_change(first, second)
