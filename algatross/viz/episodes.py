"""Episodes of saved teams, as frames. No display is needed."""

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
from algatross.runs.fronts import select
from algatross.viz.videos import encoded


@dataclass(frozen=True)
class Camera:
    loaded_run: LoadedRun
    opponents: Mapping[str, Reference]
    """Those that differ from the unit's `eval_opponents`."""
    side: int = 480
    """Pixels, at most."""
    most_frames: int = 300
    """A longer episode is thinned evenly."""
    seed: int = 0

    def episodes(self, team: Front, unit: str, count: int = 1) -> list[Image.Image]:
        """One after another. Every team meets the same ones."""
        return [frame for number in range(count) for frame in self._episode(team, unit, number)]

    def _episode(self, team: Front, unit: str, number: int) -> list[Image.Image]:
        frames: list[Image.Image] = []
        loaded_run, seen, stride = self.loaded_run, 0, 1

        def watch(env: BatchedEnv) -> None:
            nonlocal seen, stride
            if seen % stride == 0:
                frames.append(_picture(env, loaded_run.config.env.name))
                frames[-1].thumbnail((self.side, self.side), Image.Resampling.BOX)
            if len(frames) > self.most_frames:
                frames[:], stride = frames[::2], 2 * stride
            seen += 1

        key = derive(loaded_run.config.seed, "film", self.seed, number)
        rollout_spec, team = loaded_run.make_rollout_spec(team, unit, self.opponents, 1, key)
        for _ in rollout_spec.play(loaded_run.worlds, team.policy_pool, (), watch=watch):
            pass
        return frames


@time_limited
def _picture(env: BatchedEnv, name: str) -> Image.Image:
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


def unit_videos(loaded_run: LoadedRun, episodes: int, kind: str) -> dict[str, bytes]:
    """An island's fittest member, or a mainland's balanced team, by path in the epoch's folder.

    The other agents are played by the run's own mainlands or islands, where it has any.
    """
    units = loaded_run.checkpoint.units
    teams = {("islands", name): loaded_run.island(name).only([0]) for name in units["islands"]}
    teams |= {
        ("mainlands", m): select(loaded_run.mainland(m), Selector()) for m in units["mainlands"]
    }
    players = {
        slot.agent: Reference(island=name) if place == "islands" else Reference(mainland=name)
        for (place, name), team in teams.items()
        for slot in team.slots
    }
    videos = {}
    for (place, name), team in teams.items():
        own = {slot.agent for slot in team.slots}
        camera = Camera(loaded_run, {agent: x for agent, x in players.items() if agent not in own})
        frames = camera.episodes(team, name, episodes)
        videos[f"{place}/{name}/episodes.{kind}"] = encoded(frames, kind)
    return videos
