"""An episode of as many teams as time and room allow, for the page."""

import base64
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from functools import cache
from itertools import groupby, zip_longest

from algatross.core.errors import AlgatrossError
from algatross.distributed.watchdog import watch_environment
from algatross.inference.loaded_run import LoadedRun
from algatross.policies.front import Front
from algatross.runs.fronts import read_front
from algatross.runs.trust import Trust
from algatross.viz.episodes import Camera
from algatross.viz.report.data import Role, RunData
from algatross.viz.videos import encoded

_MOST_BYTES = 8_000_000
_SIDE, _MOST_FRAMES = 260, 60


def films_of(runs: Sequence[RunData], seconds: float, trust: Trust) -> dict[str, str]:
    """Data URIs, by `Role.film`. A run that cannot be filmed gets a note that says why."""
    films: dict[str, str] = {}
    deadline, size, failed = time.monotonic() + seconds, 0, set()
    with ExitStack() as stack:

        @cache
        def loaded_run(number: int) -> LoadedRun:
            run = runs[number]
            made = LoadedRun.of(run.folder, run.roles[-1].epoch, trust, render=True)
            return stack.enter_context(closing(made))

        @cache
        def front(number: int, epoch: int, mainland: str) -> Front:
            found = read_front(runs[number].folder.checkpoint(epoch), mainland)
            loaded_run(number).vet(found)
            return found

        for number, role in _by_importance(runs):
            if time.monotonic() >= deadline or size >= _MOST_BYTES:
                break
            if role.film in films or number in failed:
                continue
            try:
                team = front(number, role.epoch, role.mainland).only([role.row])
                with watch_environment(loaded_run(number).config.faults.env_timeout):
                    camera = Camera(loaded_run(number), {}, _SIDE, _MOST_FRAMES)
                    video = encoded(camera.episodes(team, role.mainland), "gif")
            except AlgatrossError as error:
                if runs[number].folder.epoch_folder(role.epoch).exists():
                    failed.add(number)
                    runs[number].notes.append(
                        f"No episodes of {runs[number].shown['name']}: {error}"
                    )
                continue
            films[role.film] = "data:image/gif;base64," + base64.b64encode(video).decode()
            size += len(films[role.film])
    return films


def _by_importance(runs: Sequence[RunData]) -> Iterator[tuple[int, Role]]:
    """Every run's latest epoch before any earlier one, and each front in turn."""
    by_age = []
    for number, run in enumerate(runs):
        epochs = [list(own) for _, own in groupby(run.roles, lambda role: role.epoch)][::-1]
        by_age.append([(number, own) for own in epochs])
    for generation in zip_longest(*by_age):
        fronts = [
            [(number, role) for role in _coarse_to_fine(list(own))]
            for number, roles in filter(None, generation)
            for _, own in groupby(roles, lambda role: role.mainland)
        ]
        yield from (each for turn in zip_longest(*fronts) for each in turn if each)


def _coarse_to_fine(roles: list[Role]) -> list[Role]:
    """Its ends, then its middle, and so on: however few are filmed, they span the front."""
    return sorted(
        roles, key=lambda x: -(len(roles) if x.row in (0, len(roles) - 1) else x.row & -x.row)
    )
