"""Episodes of saved teams, as GIFs. No display is needed."""

from contextlib import closing
from pathlib import Path

from PIL import Image

from algatross.config.goals import Reference, Selector
from algatross.environments.protocol import BatchedEnv
from algatross.errors import InputError
from algatross.inference.stage import Stage
from algatross.runs.folder import RunFolder
from algatross.runs.fronts import Front, select
from algatross.runs.trust import Trust
from algatross.seeding import derive

_FRAME_MS = 80
_LONGEST_SIDE = 480
_FRAMES_PER_EPISODE = 150  # A longer episode is thinned evenly.


def write_unit_gifs(
    run: RunFolder, epoch: int | None, episodes: int, trust_code: Trust
) -> list[Path]:
    """One GIF in each unit's folder: an island's fittest member, or a mainland's balanced team.

    The other agents are played by the run's own mainlands or islands, where it has any.
    """
    with closing(Stage(run, epoch, trust_code, render=True)) as stage:
        units = stage.checkpoint.units
        teams = {("islands", name): stage.island(name).only([0]) for name in units["islands"]}
        teams |= {
            ("mainlands", m): select(stage.mainland(m), Selector()) for m in units["mainlands"]
        }
        players = {
            slot.agent: Reference(island=name) if kind == "islands" else Reference(mainland=name)
            for (kind, name), team in teams.items()
            for slot in team.slots
        }
        paths = []
        for (kind, name), team in teams.items():
            own = {slot.agent for slot in team.slots}
            opponents = {agent: each for agent, each in players.items() if agent not in own}
            frames = [f for n in range(episodes) for f in _episode(stage, team, name, opponents, n)]
            paths.append(stage.checkpoint.folder / kind / name / "episodes.gif")
            try:
                frames[0].save(
                    paths[-1], save_all=True, append_images=frames[1:], duration=_FRAME_MS, loop=0
                )
            except OSError as error:
                raise InputError(f"{paths[-1]} cannot be written ({error.strerror}).") from None
    return paths


def _episode(
    stage: Stage, team: Front, unit: str, opponents: dict[str, Reference], number: int
) -> list[Image.Image]:
    frames: list[Image.Image] = []
    seen, stride = 0, 1

    def watch(env: BatchedEnv) -> None:
        nonlocal seen, stride
        if seen % stride == 0:
            if (picture := env.render()) is None:
                raise InputError(
                    f"'{stage.config.env.name}' cannot be drawn: it has no rgb_array rendering."
                )
            frames.append(Image.fromarray(picture))
            frames[-1].thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
        if len(frames) > _FRAMES_PER_EPISODE:
            frames[:], stride = frames[::2], 2 * stride
        seen += 1

    match, team = stage.match(team, unit, opponents, 1, derive(stage.config.seed, "film", number))
    for _ in match.play(team.bench, (), watch=watch):
        pass
    return frames
