"""Records an episode for the report of as many teams as the limits on time and size allow."""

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
from algatross.viz.episodes import EpisodeRecorder
from algatross.viz.report.data import RunData, VideoCandidate
from algatross.viz.videos import encode_video

_MAX_BYTES = 8_000_000
_MAX_SIDE, _MAX_FRAMES = 260, 60


def record_videos(runs: Sequence[RunData], seconds: float, trust: Trust) -> dict[str, str]:
    """Return GIFs as data URIs, keyed by `VideoCandidate.digest`.

    If a run cannot be recorded, a note that says why is added to its `notes`.
    """
    videos: dict[str, str] = {}
    deadline, size, failed = time.monotonic() + seconds, 0, set()
    with ExitStack() as stack:

        @cache
        def load_run(number: int) -> LoadedRun:
            run = runs[number]
            loaded_run = LoadedRun.from_folder(
                run.folder, run.candidates[-1].epoch, trust, render=True
            )
            return stack.enter_context(closing(loaded_run))

        @cache
        def load_front(number: int, epoch: int, mainland: str) -> Front:
            found = read_front(runs[number].folder.checkpoint(epoch), mainland)
            load_run(number).check_trust(found)
            return found

        for number, candidate in _order_by_importance(runs):
            if time.monotonic() >= deadline or size >= _MAX_BYTES:
                break
            if candidate.digest in videos or number in failed:
                continue
            try:
                team = load_front(number, candidate.epoch, candidate.mainland).only([candidate.row])
                with watch_environment(load_run(number).config.faults.env_timeout):
                    recorder = EpisodeRecorder(load_run(number), {}, _MAX_SIDE, _MAX_FRAMES)
                    video = encode_video(recorder.record(team, candidate.mainland), "gif")
            except AlgatrossError as error:
                if runs[number].folder.epoch_folder(candidate.epoch).exists():
                    failed.add(number)
                    runs[number].notes.append(
                        f"No episodes of {runs[number].shown['name']}: {error}"
                    )
                continue
            videos[candidate.digest] = "data:image/gif;base64," + base64.b64encode(video).decode()
            size += len(videos[candidate.digest])
    return videos


def _order_by_importance(runs: Sequence[RunData]) -> Iterator[tuple[int, VideoCandidate]]:
    """Yield each candidate with the index of its run, the most important first.

    Every run's latest epoch comes before any earlier one. Among epochs of the same age, the fronts
    take turns.
    """
    by_age = []
    for number, run in enumerate(runs):
        epochs = [list(group) for _, group in groupby(run.candidates, lambda x: x.epoch)][::-1]
        by_age.append([(number, group) for group in epochs])
    for same_age in zip_longest(*by_age):
        fronts = [
            [(number, candidate) for candidate in _order_coarse_to_fine(list(group))]
            for number, candidates in filter(None, same_age)
            for _, group in groupby(candidates, lambda x: x.mainland)
        ]
        yield from (each for turn in zip_longest(*fronts) for each in turn if each)


def _order_coarse_to_fine(candidates: list[VideoCandidate]) -> list[VideoCandidate]:
    """Put a front's ends first, then bisect it, so that even a few videos span the whole front."""
    count = len(candidates)
    # `row & -row` is the largest power of two that divides the row.
    return sorted(candidates, key=lambda x: -(count if x.row in (0, count - 1) else x.row & -x.row))
