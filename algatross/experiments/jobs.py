"""Turns a config or a resume file into a job, without starting or writing anything."""

from collections.abc import Iterable

from algatross.config.loader import ConfigSource, apply_overrides, get_top_key, read_tree, to_config
from algatross.config.schema import ResumeConfig
from algatross.experiments import resumes
from algatross.experiments.planning import Job, plan_job


def prepare_job(source: ConfigSource, overrides: Iterable[str] = (), requeued: bool = False) -> Job:
    """Read and check a config, and return its job.

    Args:
        source: The path of a YAML file, or a dict. One with a `checkpoint_folder` resumes that run.
        overrides: Settings of the form `a.b=value`, as for `--set`.
        requeued: Whether to go on with the run of this `experiment_name`, if there is one.

    Raises:
        InputError: The config, or the run that it resumes, cannot be used.
    """
    overrides = [overrides] if isinstance(overrides, str) else list(overrides)
    # These overrides say which run to resume. The others apply to that run's own config.
    first = [
        each for each in overrides if get_top_key(each) in (*ResumeConfig.model_fields, "log_dir")
    ]
    later = [each for each in overrides if each not in first]
    tree = apply_overrides(read_tree(source), first)
    if "checkpoint_folder" in tree.value:
        return resumes.plan_resumed_job(tree, later)
    tree = apply_overrides(tree, later)
    config = to_config(tree)
    return resumes.plan_requeued_job(config, tree) if requeued else plan_job(config, tree)
