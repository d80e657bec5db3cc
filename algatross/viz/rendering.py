"""What `algatross render` makes: a video of a team or an archive's member, or a contact sheet."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from algatross.config.goals import Selector
from algatross.core.errors import InputError
from algatross.runs.files import output_kind, write_output
from algatross.runs.fronts import mainland_name, select, within
from algatross.viz.episodes import Camera
from algatross.viz.videos import encoded


@dataclass(frozen=True)
class Rendering:
    camera: Camera
    out: str | None
    episodes: int
    fps: float

    def team(self, selector: Selector) -> Path:
        kind, loaded_run = output_kind(self.out, "gif", "mp4"), self.camera.loaded_run
        name = mainland_name(loaded_run.checkpoint, selector.mainland)
        team = select(loaded_run.mainland(name), selector)
        video = encoded(self.camera.episodes(team, name, self.episodes), kind, self.fps)
        return self._written(f"{name}-team-{team.teams.ids[0]}", kind, video)

    def member(self, island: str, member: int | None) -> Path:
        """By default the fittest. It plays every agent of its type."""
        kind, members = output_kind(self.out, "gif", "mp4"), self.camera.loaded_run.island(island)
        ids = members.teams.ids.tolist()
        if member is not None and member not in ids:
            listed = ", ".join(map(str, ids))
            raise InputError(f"'{island}' has no member {member}. Its members: {listed}.")
        row = 0 if member is None else ids.index(member)
        frames = self.camera.episodes(members.only([row]), island, self.episodes)
        video = encoded(frames, kind, self.fps)
        return self._written(f"{island}-member-{ids[row]}", kind, video)

    def sheet(self, selector: Selector, count: int) -> Path:
        from algatross.viz.contact_sheet import along, moving_sheet, still_sheet

        kind, loaded_run = output_kind(self.out, "png", "gif", "mp4"), self.camera.loaded_run
        name = mainland_name(loaded_run.checkpoint, selector.mainland)
        front = loaded_run.mainland(name)
        allowed = np.flatnonzero(within(front, selector))
        rows = allowed[along(front.only(allowed), count)].tolist()
        films = [self.camera.episodes(front.only([row]), name, self.episodes) for row in rows]
        if kind == "png":
            content = still_sheet(front, rows, films)
        else:
            content = encoded(moving_sheet(front, rows, films), kind, self.fps)
        return self._written(f"{name}-sheet", kind, content)

    def _written(self, what: str, kind: str, content: bytes) -> Path:
        """By default at the top of the run, since retention may delete the epoch's folder."""
        epoch = self.camera.loaded_run.checkpoint.folder
        return write_output(self.out, epoch.with_name(f"{what}-{epoch.name}.{kind}"), content)
