"""The commands that write configs, check them and train."""

import json
import sys
from contextlib import redirect_stdout
from typing import Annotated

import typer

from algatross.cli import options as flags
from algatross.cli.options import DEFAULT_CONFIG, say
from algatross.core.errors import InputError, Key


def init(
    env: Annotated[
        str | None, typer.Argument(help="A value of env.name. Without one: the quick example.")
    ] = None,
    out: Annotated[str, typer.Option(help="The file to write.")] = DEFAULT_CONFIG,
    algorithm: Annotated[str | None, typer.Option(help="By default moaim.")] = None,
    overrides: Annotated[
        flags.Texts,
        typer.Option(
            "--set",
            metavar="KEY=VALUE",
            help="A parameter, as num_good=2, or a setting, as learner.lr=3e-4.",
        ),
    ] = None,
    example: Annotated[
        str | None, typer.Option(help="Copy a shipped config, such as simple_spread/mappo.")
    ] = None,
) -> None:
    """Write a commented config file, and print its path.

    Without ENV or --example, this writes the quick example. It never overwrites a file.
    """
    from pathlib import Path

    from algatross.cli.templates import format_config, read_example
    from algatross.config.schema import Config
    from algatross.config.shipped import QUICK_EXAMPLE
    from algatross.runs.files import write_output

    path = Path(out).expanduser()
    path = path / DEFAULT_CONFIG if path.is_dir() or out.endswith("/") else path
    if path.exists():
        raise InputError(f"{path} exists. Name another file with --out.")
    if env is None and (algorithm or overrides):
        raise InputError("--algorithm and --set need an environment: algatross init simple_tag.")
    if env is not None and example is not None:
        raise InputError("An example has its own environment. Give ENV or --example, not both.")
    settings = flags.qualify_overrides(overrides, Config.model_fields)
    settings += [f"algorithm={algorithm}"] if algorithm else []
    with redirect_stdout(sys.stderr):
        text = format_config(env, settings) if env else read_example(example or QUICK_EXAMPLE)
    print(write_output(str(path), path, text.encode()))


def train(
    config: flags.ConfigFile = None,
    overrides: flags.Overrides = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on with this config's run, if it exists.")
    ] = False,
) -> None:
    """Train from a config, and print the run folder."""
    from algatross.experiments.ray_experiment import train

    print(train(flags.resolve_config_file(config), overrides or (), resume=resume))


def resume(
    run: flags.Run,
    epoch: flags.Epoch = None,
    overrides: flags.Overrides = None,
    trust_code: flags.TrustCode = False,
) -> None:
    """Continue a saved run, and print the run folder.

    Resuming from an earlier epoch, or with settings that change what is learnt, starts a new run
    beside the old one.
    """
    from algatross.experiments.ray_experiment import train

    request = {"checkpoint_folder": run, "resume_epoch": epoch, "trust_code": trust_code}
    print(train(request, overrides or ()))


def check(config: flags.ConfigFile = None, overrides: flags.Overrides = None) -> None:
    """Check a config without training.

    The config is checked against its environment, which is also played briefly at random. It is
    then printed as JSON, with every default filled in.
    """
    from algatross.algorithms.memory import GIB, estimate_peak
    from algatross.experiments.jobs import prepare_job

    with redirect_stdout(sys.stderr):  # An environment may print.
        job = prepare_job(flags.resolve_config_file(config), overrides or ())
        from algatross.experiments.constants import check_by_random_play

        warnings = check_by_random_play(job.plan).values()
    for note in (*job.notes, *warnings):
        say(note)
    if (needed := estimate_peak(job.needs) / GIB) >= 0.1:
        say(f"Its arrays need at least {needed:,.1f} GiB of memory.")
    print(json.dumps(job.config.model_dump(mode="json"), indent=2))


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
    """Test an environment for the usual mistakes.

    This prints a description of the environment, and exits with status 1 if it finds a mistake.
    """
    from algatross.config.loader import apply_overrides, locate_errors, read_tree, to_config

    is_file = name.lower().endswith((".yml", ".yaml"))
    settings = flags.qualify_overrides(overrides, ("env", "plugins"))
    tree = apply_overrides(read_tree(name if is_file else {"env": name}), settings)
    config = to_config(tree)

    from algatross.config.evolution import inherit
    from algatross.environments.checker import check_environment
    from algatross.environments.sources import identify, locate_in_unit

    # Each distinct environment is checked once, for every unit that plays in it.
    units: dict[str, list[Key]] = {}
    for unit in config.unit_keys or [()]:
        units.setdefault(identify(config.get_env(unit)), []).append(unit)
    is_ok = True
    for number, sharing in enumerate(units.values()):
        composed = [config.mainlands[str(x[1])] for x in sharing if x[:1] == ("mainlands",)]
        needs_composition = any(inherit(x, config, ["composition"]).composition for x in composed)
        with locate_errors(tree), locate_in_unit(config, sharing[0]), redirect_stdout(sys.stderr):
            report = check_environment(
                config.get_env(sharing[0]), config.plugins, needs_composition
            )
        names = ", ".join(".".join(map(str, unit)) for unit in sharing)
        print("\n" * bool(number) + f"For {names}: " * (len(units) > 1) + str(report))
        is_ok &= report.ok
    raise typer.Exit(0 if is_ok else 1)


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
    """Compare algorithms over tasks, settings and seeds.

    This trains the study's runs, then prints its report and its folder.
    """
    from algatross.distributed.worker_context import use_threads
    from algatross.studies.design import Design
    from algatross.studies.driver import run_study

    with redirect_stdout(sys.stderr), use_threads(1):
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
