"""The commands. Each imports what it needs when it runs, so that --help and mistakes are quick."""

import json
import sys
from contextlib import redirect_stdout
from dataclasses import asdict
from typing import Annotated

import typer

from algatross.cli import options as flags

app = typer.Typer(
    help="Multi-objective multi-agent reinforcement learning, from one YAML file.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.command()
def train(
    config: flags.ConfigFile,
    overrides: flags.Overrides = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on with this config's run, if it exists.")
    ] = False,
) -> None:
    """Train, and print the run folder."""
    from algatross.experiments.ray_experiment import train

    print(train(config, overrides or (), resume=resume))


@app.command()
def resume(
    run: flags.Run,
    epoch: flags.Epoch = None,
    overrides: flags.Overrides = None,
    trust_code: flags.TrustCode = False,
) -> None:
    """Go on with a run, and print the run folder."""
    from algatross.experiments.ray_experiment import train

    request = {"checkpoint_folder": run, "resume_epoch": epoch, "trust_code": trust_code}
    print(train(request, overrides or ()))


@app.command()
def check(config: flags.ConfigFile, overrides: flags.Overrides = None) -> None:
    """Check a config against its environment, and print it resolved, as JSON."""
    from algatross.experiments.jobs import prepare

    with redirect_stdout(sys.stderr):  # An environment may print.
        job = prepare(config, overrides or ())
    for note in job.notes:
        print(note, file=sys.stderr)
    print(json.dumps(job.config.model_dump(mode="json"), indent=2))


@app.command()
def check_env(
    name: Annotated[str, typer.Argument(help="A value of env.name, or a YAML file with an env.")],
    overrides: Annotated[
        flags.Texts,
        typer.Option(
            "--set",
            metavar="KEY=VALUE",
            help="A parameter, as num_good=2, or a setting, as env.max_steps=50.",
        ),
    ] = None,
) -> None:
    """Describe an environment, and test it for the usual mistakes. Exits with 1 if it has any."""
    from algatross.config.loader import located, read_tree, to_config, with_overrides

    is_file = name.lower().endswith((".yml", ".yaml"))
    settings = [
        each if each.startswith(("env.", "env=", "plugins=")) else f"env.params.{each}"
        for each in overrides or ()
    ]
    tree = with_overrides(read_tree(name if is_file else {"env": name}), settings)
    config = to_config(tree)

    from algatross.environments.checker import check_environment

    with located(tree), redirect_stdout(sys.stderr):
        report = check_environment(config.env, config.plugins)
    print(report)
    raise typer.Exit(0 if report.ok else 1)


@app.command()
def evaluate(
    run: flags.Run,
    episodes: Annotated[int, typer.Option(min=1, help="Episodes per team.")] = 100,
    opponent: Annotated[
        flags.Texts,
        typer.Option(
            metavar="TYPE=REF",
            help="Who plays a type or an agent: random, scripted, '{mainland: name}', "
            "'{island: name}' or '{run: path}'. By default the run's eval_opponents.",
        ),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    mainland: flags.Mainland = None,
    team: flags.TeamId = None,
    prefer: flags.Prefer = None,
    where: flags.Where = None,
    epoch: flags.Epoch = None,
    seed: Annotated[int, typer.Option(help="Another value gives other episodes.")] = 0,
    trust_code: flags.TrustCode = False,
) -> None:
    """Score saved teams on fresh episodes: all of them, or those that the flags select."""
    from algatross.inference.selection import selector_of

    selector = selector_of(
        mainland, epoch, team, flags.bounds_of(where), flags.preference_of(prefer)
    )
    opponents = flags.opponents_of(opponent)

    from algatross.cli.tables import score_tables
    from algatross.inference.evaluate import evaluate
    from algatross.processes import limit_threads

    limit_threads(1)
    with redirect_stdout(sys.stderr):
        scores = evaluate(run, selector, episodes, opponents, seed, trust_code)
    print(
        json.dumps([asdict(each) for each in scores], indent=2) if as_json else score_tables(scores)
    )


@app.command()
def study(
    file: Annotated[str, typer.Argument(help="A study's YAML file.")],
    overrides: Annotated[
        flags.Texts,
        typer.Option("--set", metavar="KEY=VALUE", help="Override a key of it: 'seeds=[1,2,3]'."),
    ] = None,
    only_check: Annotated[
        bool, typer.Option("--check", help="Check every run's config, and train nothing.")
    ] = False,
) -> None:
    """Compare algorithms over tasks, settings and seeds. Prints the report, then its folder."""
    from algatross.experiments.study.design import Design
    from algatross.experiments.study.driver import run_study
    from algatross.processes import threads_limited

    def say(message: str) -> None:
        print(message, file=sys.stderr, flush=True)

    with redirect_stdout(sys.stderr), threads_limited(1):
        design = Design(file, overrides or ())
        for note in design.notes:
            say(note)
        if only_check:
            say("Every run's config is valid.")
            return
        outcome = run_study(design, say)
    print(f"{outcome.report}\n{design.folder}")
    if outcome.failed:
        say(f"Failed runs: {outcome.failed}. See {design.folder / 'failures.csv'}.")
        raise typer.Exit(1)
