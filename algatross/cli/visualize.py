"""Defines the command that scripts/visualize/cleanrl/viz_moaim_island.py runs."""

import os
from contextlib import closing
from typing import Annotated

import typer

from algatross.cli import options as flags

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


@app.command()
def visualize(
    experiment_config: Annotated[
        str,
        typer.Argument(
            help="A run folder, its config.yml, a resume file, or the config it came from."
        ),
    ],
    num_episodes: Annotated[int, typer.Argument(min=1, help="Episodes in each GIF.")] = 3,
    epoch: flags.Epoch = None,
    trust_code: flags.TrustCode = False,
) -> None:
    """Write a GIF of each island and mainland into the run folder, and print their paths."""
    from algatross.experiments.locate import find_run

    run, named, trusted = find_run(experiment_config)

    from algatross.inference.loaded_run import LoadedRun
    from algatross.runs.files import write_output
    from algatross.viz.episodes import record_unit_videos

    epoch = named if epoch is None else epoch
    with (
        flags.quiet_single_thread(),
        closing(LoadedRun.from_folder(run, epoch, trust_code or trusted, True)) as loaded_run,
    ):
        videos = record_unit_videos(loaded_run, num_episodes, "gif")
    for name, video in videos.items():
        path = loaded_run.checkpoint.folder / name
        elsewhere = None if os.access(path.parent, os.W_OK) else f"{path.parent.name}.gif"
        print(write_output(elsewhere, path, video))
