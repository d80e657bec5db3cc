"""Teams along a front, side by side in the same episode."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from PIL import Image, ImageDraw, ImageFont

from algatross.pareto.dominance import non_dominated_rows
from algatross.policies.front import Front
from algatross.viz.plot_data import PlotData, evenly
from algatross.viz.plots import draw_front, png

Film = Sequence[Image.Image]
_MOMENTS = 5
_LINE, _GAP = 16, 6  # pixels


def along(front: Front, count: int) -> list[int]:
    """Its ends, and the rows that are best spread between them, in its own order."""
    return sorted(non_dominated_rows(front.scores * front.signs, count).tolist())


def still_sheet(front: Front, rows: Sequence[int], films: Sequence[Film]) -> bytes:
    """A PNG with a line for each team: its place on the front, then moments of its episode."""
    figure = Figure(figsize=(3.4 + 2 * _MOMENTS, 2.4 * len(rows)), dpi=100, layout="constrained")
    grid = figure.subplots(
        len(rows), 1 + _MOMENTS, squeeze=False, width_ratios=[1.4, *[1] * _MOMENTS]
    )
    sketch = PlotData.of_front("", "", front)
    for row, film, (place, *panels) in zip(rows, films, grid, strict=True):
        draw_front(place, sketch, row)
        place.tick_params(labelsize=8)
        for label in (place.xaxis.label, place.yaxis.label):
            label.set_fontsize(8)
        name, *scores = _caption(front, row)
        place.set_title(name, fontsize=10, fontweight="bold")
        for panel in panels:
            panel.axis("off")
        for panel, frame in zip(panels, evenly(film, _MOMENTS), strict=False):
            panel.imshow(np.asarray(frame))
        title = panels[0].set_title(",  ".join(scores), loc="left", fontsize=10, parse_math=False)
        title.set_in_layout(False)
    return png(figure)


def moving_sheet(front: Front, rows: Sequence[int], films: Sequence[Film]) -> list[Image.Image]:
    """A grid of the episodes, playing together. One that has ended holds its last frame."""
    columns = math.ceil(math.sqrt(len(rows)))
    top = _LINE * (1 + len(front.objectives)) + _GAP
    width, height = films[0][0].width + _GAP, films[0][0].height + top + _GAP
    places = [(width * (n % columns) + _GAP, height * (n // columns)) for n in range(len(rows))]
    sheet = Image.new("RGB", (width * columns + _GAP, places[-1][1] + height), "white")
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(_LINE - 3)
    for row, (x, y) in zip(rows, places, strict=True):
        for line, text in enumerate(_caption(front, row)):
            pen.text((x, y + _GAP // 2 + _LINE * line), text, "black", font)
    frames = []
    for moment in range(max(map(len, films))):
        for film, (x, y) in zip(films, places, strict=True):
            sheet.paste(film[min(moment, len(film) - 1)], (x, y + top))
        frames.append(sheet.copy())
    return frames


def _caption(front: Front, row: int) -> list[str]:
    scores = zip(front.objectives, front.scores[row], strict=True)
    return [f"team {front.teams.ids[row]}", *(f"{name} {value:.4g}" for name, value in scores)]
