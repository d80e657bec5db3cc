"""The commands that use saved runs."""

import json
import sys
import time
from contextlib import closing, redirect_stdout
from dataclasses import asdict
from functools import partial
from typing import Annotated, Any

import typer

from algatross.cli import options as flags
from algatross.cli.options import say
from algatross.core.errors import InputError


def runs(
    log_dir: Annotated[str, typer.Argument(help="The folder that holds runs.")] = "experiments",
    as_json: flags.Json = False,
) -> None:
    """List runs, with their status and best scores.

    The newest run comes first.
    """
    from algatross.cli.tables import format_run_table
    from algatross.runs.listing import list_runs

    found = list_runs(log_dir)
    if as_json:
        print(json.dumps([asdict(each) for each in found], indent=2))
    elif found:
        print(format_run_table(found))
    else:
        say(f"There are no runs in {log_dir} yet.")


def report(
    runs: Annotated[list[str], typer.Argument(help="Runs, studies, or folders of runs.")],
    out: flags.Out = None,
    video_seconds: Annotated[
        float, typer.Option(min=0, help="The most time to spend on recording videos of teams.")
    ] = 12,
    trust_code: flags.TrustCode = False,
) -> None:
    """Write an HTML page on which to choose a team.

    The page shows the fronts, archives and learning curves of the runs. Its path is printed.
    """
    from algatross.viz.report.page import write_report

    with flags.quiet_single_thread():
        path = write_report(runs, out, video_seconds, trust_code, say)
    print(path)


def render(
    run: flags.Run,
    out: Annotated[
        str | None,
        typer.Option(help="A .gif or .mp4, or for a sheet a .png. By default in the run."),
    ] = None,
    episodes: Annotated[int, typer.Option(min=1, max=100, help="They play one after another.")] = 1,
    island: Annotated[str | None, typer.Option(help="Record a member of this island.")] = None,
    member: Annotated[
        int | None,
        typer.Option(help="A value of archive.csv's policy column. By default the fittest."),
    ] = None,
    sheet: Annotated[bool, typer.Option("--sheet", help="Show teams along the front.")] = False,
    sheet_teams: Annotated[
        int | None, typer.Option(min=1, max=25, help="How many. By default 6.")
    ] = None,
    fps: Annotated[float, typer.Option(min=0.1, max=50, help="Frames a second.")] = 12.5,
    opponent: flags.Opponents = None,
    overrides: flags.EnvOverrides = None,
    mainland: flags.Mainland = None,
    team: flags.TeamId = None,
    prefer: flags.Prefer = None,
    where: flags.Where = None,
    epoch: flags.Epoch = None,
    seed: flags.Seed = 0,
    trust_code: flags.TrustCode = False,
) -> None:
    """Write a video of a team, and print its path.

    With --island, the video shows one member of that island. With --sheet, the file is a contact
    sheet, which shows several teams of the front in the same episode.
    """
    selector = flags.parse_selector(mainland, epoch, team, where, prefer)
    opponents, sheet = flags.parse_opponents(opponent), sheet or sheet_teams is not None
    if member is not None and island is None:
        raise InputError("--member needs --island, to say whose member it is.")
    if island is not None and (sheet or mainland or team or prefer or where):
        raise InputError("--island records one member. Leave out the flags that choose teams.")
    if sheet and (team or prefer):
        raise InputError("--sheet shows several teams. Narrow them with --where, not to one.")

    from algatross.distributed.watchdog import watch_environment
    from algatross.inference.loaded_run import LoadedRun
    from algatross.runs.folder import RunFolder
    from algatross.viz.episodes import EpisodeRecorder
    from algatross.viz.rendering import Renderer

    with (
        flags.quiet_single_thread(),
        closing(
            LoadedRun.from_folder(RunFolder(run), epoch, trust_code, True, overrides or ())
        ) as loaded_run,
        watch_environment(loaded_run.config.faults.env_timeout),
    ):
        recorder = EpisodeRecorder(loaded_run, opponents, max_side=320 if sheet else 480, seed=seed)
        renderer = Renderer(recorder, out, episodes, fps)
        if island is not None:
            path = renderer.render_member(island, member)
        elif sheet:
            path = renderer.render_sheet(selector, sheet_teams or 6)
        else:
            path = renderer.render_team(selector)
    print(path)


def evaluate(
    run: flags.Run,
    episodes: Annotated[int, typer.Option(min=1, help="Episodes per team.")] = 100,
    opponent: flags.Opponents = None,
    cross_play: Annotated[
        str | None,
        typer.Option(
            metavar="RUN", help="Meet each team of another run: its folder, or '{run: path, …}'."
        ),
    ] = None,
    exploit: Annotated[
        bool, typer.Option("--exploit", help="Train a fresh opponent, and print what it gains.")
    ] = False,
    exploit_steps: Annotated[
        int | None, typer.Option(min=1, help="Its budget of world steps. By default 500,000.")
    ] = None,
    overrides: flags.EnvOverrides = None,
    address: Annotated[
        str, typer.Option(help="Where to play: inline, local for a private Ray, or a cluster.")
    ] = "inline",
    as_json: flags.Json = False,
    mainland: flags.Mainland = None,
    team: flags.TeamId = None,
    prefer: flags.Prefer = None,
    where: flags.Where = None,
    epoch: flags.Epoch = None,
    seed: flags.Seed = 0,
    trust_code: flags.TrustCode = False,
) -> None:
    """Score saved teams on fresh episodes.

    Every team is scored, unless the flags select some. This prints the mean of each objective with
    its 95% confidence interval. With --exploit, one team of each mainland is frozen, by default its
    equilibrium, and a fresh opponent is trained against it.
    """
    selector = flags.parse_selector(mainland, epoch, team, where, prefer)
    opponents, rival = flags.parse_opponents(opponent), flags.parse_cross_play(cross_play)
    exploit = exploit or exploit_steps is not None
    if exploit and (rival or address != "inline"):
        raise InputError("--exploit trains in this process. Leave out --cross-play and --address.")

    from algatross.cli.tables import format_exploitations, format_score_tables
    from algatross.distributed.cluster import open_executor_from_flag
    from algatross.distributed.watchdog import watch_environment
    from algatross.evaluation.parallel import run_on_workers
    from algatross.experiments.context import build_worker_context
    from algatross.inference.evaluate import Evaluation
    from algatross.inference.loaded_run import LoadedRun
    from algatross.runs.folder import RunFolder

    with (
        flags.quiet_single_thread(),
        closing(
            LoadedRun.from_folder(RunFolder(run), epoch, trust_code, False, overrides or ())
        ) as loaded_run,
    ):
        config = loaded_run.config.model_copy(update={"threads": 1})
        results: list[Any] = []
        if exploit:
            from algatross.experiments.exploit import DEFAULT_STEPS, plan_exploiters

            steps = exploit_steps or DEFAULT_STEPS
            with watch_environment(config.faults.env_timeout):
                for exploiter in plan_exploiters(loaded_run, selector, opponents, seed):
                    say(f"Training against '{exploiter.mainland}' for {steps:,} steps.")
                    results.append(exploiter.measure(steps, episodes))
        else:
            evaluation = Evaluation(loaded_run, selector, episodes, opponents, seed, rival)
            for note in evaluation.notes:
                say(note)
            with open_executor_from_flag(address) as executor:
                if executor.remote:
                    context = build_worker_context(config, address)
                    results = evaluation.scores(partial(run_on_workers, executor, context))
                else:
                    with watch_environment(config.faults.env_timeout):
                        results = evaluation.scores()
    if as_json:
        print(json.dumps([*map(asdict, results)], indent=2))
    else:
        print(format_exploitations(results) if exploit else format_score_tables(results))


def export(
    run: flags.Run,
    out: flags.Out = None,
    mainland: flags.Mainland = None,
    team: flags.TeamId = None,
    prefer: flags.Prefer = None,
    where: flags.Where = None,
    epoch: flags.Epoch = None,
    trust_code: flags.TrustCode = False,
) -> None:
    """Export a team as an ONNX model, and print its path."""
    selector = flags.parse_selector(mainland, epoch, team, where, prefer)

    from algatross.inference.export import export_team
    from algatross.runs.folder import RunFolder

    with flags.quiet_single_thread():
        path = export_team(RunFolder(run), selector, out, trust_code)
    print(path)


def serve(
    run: flags.Run,
    host: Annotated[
        str, typer.Option(help="Where to listen. Whoever can reach it may use the teams.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any that is free.")] = 8000,
    replicas: Annotated[int, typer.Option(min=1, max=256, help="Processes that answer.")] = 1,
    max_bytes: Annotated[
        int | None, typer.Option(min=1, help="The largest request. By default 1 MiB, or what fits.")
    ] = None,
    address: Annotated[str, typer.Option(help="local for this machine, or a cluster.")] = "local",
    mainland: flags.Mainland = None,
    team: flags.TeamId = None,
    prefer: flags.Prefer = None,
    where: flags.Where = None,
    epoch: flags.Epoch = None,
    trust_code: flags.TrustCode = False,
) -> None:
    """Serve the actions of a run's teams over HTTP.

    This prints the URL once the server answers, and runs until it is stopped.
    """
    selector = flags.parse_selector(mainland, epoch, team, where, prefer)

    from algatross.cli.serve import serve_run
    from algatross.runs.folder import RunFolder

    results = sys.stdout
    with (
        redirect_stdout(sys.stderr),
        serve_run(
            RunFolder(run), selector, trust_code, address, host, port, replicas, max_bytes
        ) as url,
    ):
        say(f"POST {url}/act. {url}/openapi.json describes it. Ctrl-C stops.")
        print(url, file=results, flush=True)
        while True:
            time.sleep(3600)
