"""Plays episodes of saved teams and records their frames. No display is needed."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from PIL import Image

from algatross.config.goals import Reference, Selector
from algatross.core.errors import AlgatrossError, EnvError, InputError
from algatross.core.protocol import BatchedEnv
from algatross.core.seeding import derive
from algatross.distributed.watchdog import time_limited
from algatross.inference.loaded_run import LoadedRun
from algatross.policies.front import Front
from algatross.runs.fronts import select_team
from algatross.viz.videos import encode_video


@dataclass(frozen=True)
class EpisodeRecorder:
    """Records teams in a run's environment, which must have been opened with `render=True`."""

    loaded_run: LoadedRun
    opponents: Mapping[str, Reference]
    """Who plays an agent or an agent type, in place of the unit's `eval_opponents`."""
    max_side: int = 480
    """A frame is shrunk until neither of its sides has more pixels than this."""
    max_frames: int = 300
    """A longer episode is thinned evenly, so that it has at most this many frames."""
    seed: int = 0

    def record(self, team: Front, unit: str, count: int = 1) -> list[Image.Image]:
        """Return the frames of `count` episodes in a row. Every team plays the same episodes.

        `team` is a front of one row, and `unit` names the island or mainland that it comes from.
        """
        return [
            frame for number in range(count) for frame in self._record_episode(team, unit, number)
        ]

    def _record_episode(self, team: Front, unit: str, number: int) -> list[Image.Image]:
        frames: list[Image.Image] = []
        loaded_run, step, stride = self.loaded_run, 0, 1

        def watch(env: BatchedEnv) -> None:
            nonlocal step, stride
            if step % stride == 0:
                frames.append(_render_frame(env, loaded_run.get_env(unit).name))
                frames[-1].thumbnail((self.max_side, self.max_side), Image.Resampling.BOX)
            if len(frames) > self.max_frames:
                frames[:], stride = frames[::2], 2 * stride
            step += 1

        seed = derive(loaded_run.config.seed, "film", self.seed, number)
        rollout_spec, team = loaded_run.make_rollout_spec(team, unit, self.opponents, 1, seed)
        for _ in rollout_spec.play(loaded_run.open_worlds(unit), team.population, (), watch=watch):
            pass
        return frames


@time_limited
def _render_frame(env: BatchedEnv, name: str) -> Image.Image:
    try:
        picture = env.render()
    except AlgatrossError:
        raise
    except Exception as error:
        raise EnvError(f"'{name}': render() raised {error!r}.") from error
    if not (
        isinstance(picture, np.ndarray) and picture.dtype == np.uint8 and picture.shape[2:] == (3,)
    ):
        raise InputError(
            f"'{name}' cannot be drawn. Give it a render() that returns a (height, width, 3) array "
            "of uint8, and `rgb_array` among any render_modes."
        )
    return Image.fromarray(picture)


def record_unit_videos(loaded_run: LoadedRun, episodes: int, kind: str) -> dict[str, bytes]:
    """Record each island's fittest member, and each mainland's team for equal weights.

    The other agents are played by the run's own mainlands or islands, where it has any for them.
    `kind` is `gif` or `mp4`. The result maps a path within the epoch's folder to the video's bytes.
    """
    units = loaded_run.checkpoint.units
    teams = {("islands", name): loaded_run.load_island(name).only([0]) for name in units["islands"]}
    teams |= {
        ("mainlands", m): select_team(loaded_run.load_mainland(m), Selector())
        for m in units["mainlands"]
    }
    players = {
        slot.agent: Reference(island=name) if folder == "islands" else Reference(mainland=name)
        for (folder, name), team in teams.items()
        for slot in team.slots
    }
    videos = {}
    for (folder, name), team in teams.items():
        others = {*map(str, loaded_run.open_worlds(name).spec.agents)} - {
            x.agent for x in team.slots
        }
        recorder = EpisodeRecorder(loaded_run, {a: x for a, x in players.items() if a in others})
        frames = recorder.record(team, name, episodes)
        videos[f"{folder}/{name}/episodes.{kind}"] = encode_video(frames, kind)
    return videos
