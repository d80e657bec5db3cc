"""Writes the files of `algatross render`: videos of teams and members, and contact sheets."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from algatross.config.goals import EQUILIBRIUM, Selector
from algatross.core.errors import InputError
from algatross.runs.files import check_output_format, write_output
from algatross.runs.fronts import filter_teams, resolve_mainland
from algatross.viz.episodes import EpisodeRecorder
from algatross.viz.videos import encode_video


@dataclass(frozen=True)
class Renderer:
    """Records `episodes` episodes and writes them to `out`. Each method returns the file's path."""

    recorder: EpisodeRecorder
    out: str | None
    episodes: int
    fps: float

    def render_team(self, selector: Selector) -> Path:
        """Write a video of the team that `selector` picks."""
        kind, loaded_run = check_output_format(self.out, "gif", "mp4"), self.recorder.loaded_run
        name = resolve_mainland(loaded_run.checkpoint, selector.mainland)
        team = loaded_run.load_selected(selector)
        video = encode_video(self.recorder.record(team, name, self.episodes), kind, self.fps)
        label = f"team-{team.teams.ids[0]}" if team.chances is None else EQUILIBRIUM
        return self._write(f"{name}-{label}", kind, video)

    def render_member(self, island: str, member: int | None) -> Path:
        """Write a video of an island's member, by default the fittest.

        The member plays every agent of its type.
        """
        kind, members = (
            check_output_format(self.out, "gif", "mp4"),
            self.recorder.loaded_run.load_island(island),
        )
        ids = members.teams.ids.tolist()
        if member is not None and member not in ids:
            listed = ", ".join(map(str, ids))
            raise InputError(f"'{island}' has no member {member}. Its members: {listed}.")
        row = 0 if member is None else ids.index(member)
        frames = self.recorder.record(members.only([row]), island, self.episodes)
        video = encode_video(frames, kind, self.fps)
        return self._write(f"{island}-member-{ids[row]}", kind, video)

    def render_sheet(self, selector: Selector, count: int) -> Path:
        """Write a contact sheet of up to `count` teams, spread over those that are selected."""
        from algatross.viz.contact_sheet import (
            draw_moving_sheet,
            draw_still_sheet,
            pick_spread_rows,
        )

        kind, loaded_run = (
            check_output_format(self.out, "png", "gif", "mp4"),
            self.recorder.loaded_run,
        )
        name = resolve_mainland(loaded_run.checkpoint, selector.mainland)
        front = loaded_run.load_mainland(name)
        allowed = np.flatnonzero(filter_teams(front, selector))
        rows = allowed[pick_spread_rows(front.only(allowed), count)].tolist()
        videos = [self.recorder.record(front.only([row]), name, self.episodes) for row in rows]
        if kind == "png":
            content = draw_still_sheet(front, rows, videos)
        else:
            content = encode_video(draw_moving_sheet(front, rows, videos), kind, self.fps)
        return self._write(f"{name}-sheet", kind, content)

    def _write(self, stem: str, kind: str, content: bytes) -> Path:
        """Write to `out`, or else to the top of the run: retention may delete an epoch's folder."""
        epoch = self.recorder.loaded_run.checkpoint.folder
        return write_output(self.out, epoch.with_name(f"{stem}-{epoch.name}.{kind}"), content)
