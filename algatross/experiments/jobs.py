"""From a config or a resume file to a job that is ready to run. Nothing is started or written."""

from collections.abc import Iterable

from algatross.config.loader import ConfigSource, get_top_key, read_tree, to_config, with_overrides
from algatross.config.schema import ResumeConfig
from algatross.experiments import resumes
from algatross.experiments.planning import Job, plan_job


def prepare_job(source: ConfigSource, overrides: Iterable[str] = (), requeued: bool = False) -> Job:
    """Raises InputError for anything wrong. A `requeued` job goes on in its folder, if any."""
    overrides = [overrides] if isinstance(overrides, str) else list(overrides)
    # On a resume the others apply to the run's own config, which these are needed to find.
    first = [
        each for each in overrides if get_top_key(each) in (*ResumeConfig.model_fields, "log_dir")
    ]
    later = [each for each in overrides if each not in first]
    tree = with_overrides(read_tree(source), first)
    if "checkpoint_folder" in tree.value:
        return resumes.plan_resumed_job(tree, later)
    tree = with_overrides(tree, later)
    config = to_config(tree)
    return resumes.plan_requeued_job(config, tree) if requeued else plan_job(config, tree)
