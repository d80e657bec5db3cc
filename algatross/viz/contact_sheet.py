"""Draws contact sheets, which show several teams of a front side by side in the same episode."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from PIL import Image, ImageDraw, ImageFont

from algatross.pareto.dominance import non_dominated_rows
from algatross.policies.front import Front
from algatross.viz.plot_data import PlotData, subsample
from algatross.viz.plots import draw_front, encode_png

Frames = Sequence[Image.Image]
_STILL_FRAMES = 5
_LINE_HEIGHT, _GAP = 16, 6  # pixels


def pick_spread_rows(front: Front, count: int) -> list[int]:
    """Return up to `count` rows, in order: the front's ends, and the best spread between them."""
    return sorted(non_dominated_rows(front.scores * front.signs, count).tolist())


def draw_still_sheet(front: Front, rows: Sequence[int], videos: Sequence[Frames]) -> bytes:
    """Return a PNG with a line for each team: its place on the front, then frames of its episode.

    `videos` holds the frames of each team in `rows`.
    """
    figure = Figure(
        figsize=(3.4 + 2 * _STILL_FRAMES, 2.4 * len(rows)), dpi=100, layout="constrained"
    )
    grid = figure.subplots(
        len(rows), 1 + _STILL_FRAMES, squeeze=False, width_ratios=[1.4, *[1] * _STILL_FRAMES]
    )
    plot_data = PlotData.from_front("", "", front)
    for row, video, (front_axes, *panels) in zip(rows, videos, grid, strict=True):
        draw_front(front_axes, plot_data, row)
        front_axes.tick_params(labelsize=8)
        for label in (front_axes.xaxis.label, front_axes.yaxis.label):
            label.set_fontsize(8)
        name, *scores = _make_caption(front, row)
        front_axes.set_title(name, fontsize=10, fontweight="bold")
        for panel in panels:
            panel.axis("off")
        for panel, frame in zip(panels, subsample(video, _STILL_FRAMES), strict=False):
            panel.imshow(np.asarray(frame))
        title = panels[0].set_title(",  ".join(scores), loc="left", fontsize=10, parse_math=False)
        title.set_in_layout(False)
    return encode_png(figure)


def draw_moving_sheet(
    front: Front, rows: Sequence[int], videos: Sequence[Frames]
) -> list[Image.Image]:
    """Return the frames of a video in which the teams' episodes play together, in a grid.

    An episode that has ended keeps showing its last frame.
    """
    columns = math.ceil(math.sqrt(len(rows)))
    top = _LINE_HEIGHT * (1 + len(front.objectives)) + _GAP
    width, height = videos[0][0].width + _GAP, videos[0][0].height + top + _GAP
    corners = [(width * (n % columns) + _GAP, height * (n // columns)) for n in range(len(rows))]
    sheet = Image.new("RGB", (width * columns + _GAP, corners[-1][1] + height), "white")
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(_LINE_HEIGHT - 3)
    for row, (x, y) in zip(rows, corners, strict=True):
        for line, text in enumerate(_make_caption(front, row)):
            draw.text((x, y + _GAP // 2 + _LINE_HEIGHT * line), text, "black", font)
    frames = []
    for step in range(max(map(len, videos))):
        for video, (x, y) in zip(videos, corners, strict=True):
            sheet.paste(video[min(step, len(video) - 1)], (x, y + top))
        frames.append(sheet.copy())
    return frames


def _make_caption(front: Front, row: int) -> list[str]:
    scores = zip(front.objectives, front.scores[row], strict=True)
    return [f"team {front.teams.ids[row]}", *(f"{name} {value:.4g}" for name, value in scores)]
