"""Registers the commands of `algatross`.

Each command imports what it needs only when it runs, so that --help and usage errors are quick. A
command's docstring is its --help text.
"""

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
