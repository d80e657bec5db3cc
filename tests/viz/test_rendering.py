import time

import av
import numpy as np
import pytest
from PIL import Image, ImageSequence

import algatross
from algatross.runs.folder import RunFolder
from algatross.runs.fronts import read_island
from tests.support.commands import command, made, refused


def read_frames(path):
    if path.suffix == ".mp4":
        with av.open(path) as video:
            return np.array([frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)])
    with Image.open(path) as gif:
        held = [(x.convert("RGB"), x.info.get("duration", 80)) for x in ImageSequence.Iterator(gif)]
    # A GIF merges equal frames into one of longer duration.
    return np.array([frame for frame, ms in held for _ in range(ms // 80)])


def test_a_gif_and_an_mp4_show_the_same_episode_of_the_chosen_team(tag_run, tmp_path, capsys):
    def render(*flags):
        return made(capsys, "render", tag_run, "--mainland=prey", *flags)

    team = algatross.load_team(tag_run, "prey", preference={"tag_score": 1}).id
    gif = render("--prefer=tag_score=1")
    assert gif == tag_run / f"prey-team-{team}-epoch-0001.gif"
    frames, video = (
        read_frames(gif),
        read_frames(render(f"--team={team}", "--out", tmp_path / "a.mp4")),
    )
    assert frames.shape == video.shape == (26, 360, 360, 3)
    assert np.abs(frames - video.astype(int)).mean() < 3
    assert (frames[0] != frames[-1]).any()
    other = read_frames(render("--prefer=closest_landmark_distance=1", "--episodes=2"))
    assert len(other) == 52
    assert (other[0] == frames[0]).all()
    assert (other[25] != frames[25]).any()


def test_any_member_of_an_archive_can_be_rendered(tag_run, capsys):
    ids = read_island(RunFolder(tag_run).checkpoint(0), "hider").teams.ids
    flags = ["render", tag_run, "--island=hider", "--epoch=0"]
    videos = made(capsys, *flags), made(capsys, *flags, "--member", ids[-1])
    assert [path.name for path in videos] == [
        f"hider-member-{ids[n]}-epoch-0000.gif" for n in (0, -1)
    ]
    assert videos[0].read_bytes() != videos[1].read_bytes()


def test_a_sheet_has_a_line_or_a_tile_for_each_team(tag_run, tmp_path, capsys):
    flags = ["render", tag_run, "--mainland=prey", "--sheet-teams=2"]
    assert read_frames(made(capsys, *flags)).shape[:2] == (1, 480)
    tiles = read_frames(made(capsys, *flags, "--out", tmp_path / "sheet.gif"))[:, -326:-6]
    left, right = tiles[:, :, 6:326], tiles[:, :, 332:652]
    assert (left[0] == right[0]).all()
    assert (left[-1] != right[-1]).any()


@pytest.mark.parametrize(
    "env", ["inspection", "harvest", "vmas/balance", "pettingzoo/mpe2.simple_spread_v4"]
)
def test_every_kind_of_environment_is_rendered_with_no_display(env, tmp_path, capsys, monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    config = {"algorithm": "ippo", "env": {"name": env, "max_steps": 8}, "epochs": 0}
    run = algatross.train(config, [f"log_dir={tmp_path}", "ray.address=inline", "front.episodes=1"])
    frames = read_frames(made(capsys, "render", run, "--out", tmp_path / "video.mp4")).astype(int)
    assert len(frames) == 9
    assert np.abs(frames[0] - frames[-1]).max() > 50


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "several mainlands"),
        (["--mainland=prey", "--out=a.avi"], "must end in .gif or .mp4"),
        (["--island=hidr"], "Did you mean 'hider'"),
        (["--island=hider", "--member=9999"], "Its members: "),
        (["--member=1"], "needs --island"),
        (["--island=hider", "--team=1"], "Leave out the flags"),
        (["--sheet", "--team=1"], "shows several teams"),
    ],
)
def test_flags_that_cannot_be_honoured_are_refused(tag_run, capsys, flags, message):
    assert message in refused(capsys, "render", tag_run, *flags)


@pytest.mark.parametrize(
    ("render", "message"),
    [
        (lambda *_: 1 / 0, "render() raised ZeroDivisionError"),
        (lambda *_: np.zeros((4, 4, 3)), "array of uint8"),
        (lambda *_: time.sleep(1000), "The environment hung"),
    ],
)
def test_a_render_that_goes_wrong_costs_a_report_only_its_episodes(
    tmp_path, capsys, monkeypatch, render, message
):
    config = {"algorithm": "ippo", "env": "concave", "epochs": 0, "log_dir": str(tmp_path)}
    run = algatross.train(config, ["ray.address=inline", "faults.env_timeout=1"])
    monkeypatch.setattr("algatross.environments.native.concave.Concave.render", render)
    status, _, errors = command(capsys, "report", run)
    assert (status, message in errors) == (0, True)
