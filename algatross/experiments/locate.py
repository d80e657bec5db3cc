"""Finds the run that a user means by a config file."""

from pathlib import Path

from algatross.config.loader import read_tree, to_config
from algatross.core.errors import InputError
from algatross.experiments.resumes import gives_same_results, split_resume
from algatross.runs.folder import RunFolder, list_run_folders
from algatross.runs.trust import Trust, list_code


def find_run(name: str) -> tuple[RunFolder, int | None, Trust]:
    """Return the run that `name` means, the epoch if it names one, and the code that is trusted.

    `name` is a run folder, a file in one, a resume file, or a config, which stands for the newest
    run that was trained from it.
    """
    path = Path(name).expanduser()
    if not path.is_file() or (path.parent / "run.json").exists():
        return RunFolder(name), None, False
    tree = read_tree(path)
    if "checkpoint_folder" in tree.value:
        request, run, _ = split_resume(tree)
        return run, request.resume_epoch, request.trust_code
    config = to_config(tree)
    log_dir = Path(config.log_dir).expanduser()
    for folder in list_run_folders(log_dir):
        try:
            run = RunFolder(folder)
            saved = to_config(run.config_tree())
        except InputError:
            continue
        named = config.experiment_name
        if (folder.name == named if named else gives_same_results(saved, config)) and run.epochs():
            return run, None, list_code(config)
    raise InputError(
        f"No run in {log_dir} was trained from {name}. Train it, or name a run folder."
    )
