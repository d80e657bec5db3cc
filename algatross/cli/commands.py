"""The commands. Each imports what it needs when it runs, so that --help and mistakes are quick."""

import typer

from algatross.cli import training, using

app = typer.Typer(
    help="Multi-objective multi-agent reinforcement learning, from one YAML file.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    training.init,
    training.check,
    training.check_env,
    training.train,
    training.resume,
    training.study,
    using.runs,
    using.report,
    using.render,
    using.evaluate,
    using.export,
    using.serve,
):
    app.command()(command)
