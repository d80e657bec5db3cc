"""Draws one world of `inspection`: the orbit plane, and a map of the chief's surface."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

SIDE = 720  # Draw at twice the final size, for smooth edges.
DEPUTIES = ("#1f77b4", "#d62728", "#9467bd", "#17becf", "#e377c2", "#8c564b")
SEEN, LIT, DARK, SUN = "#2ca02c", "#f2b705", "#555555", "#ff7f0e"


def draw(
    deputies: NDArray[Any],  # (A, 3)
    sun: NDArray[Any],  # (3,)
    points: NDArray[Any],  # (N, 3)
    seen: NDArray[np.bool_],  # (N,)
    lit: NDArray[np.bool_],  # (N,)
    keep_out: float,
    seconds: float,
) -> NDArray[np.uint8]:
    """Return an RGB image with the orbit plane on the left and the chief's surface on the right.

    `deputies` are positions in metres, `sun` is a direction, and `keep_out` is the radius in metres
    within which a deputy crashes. `seen` and `lit` are flags for the surface `points`.
    """
    picture = Image.new("RGB", (2 * SIDE, SIDE), "white")
    pen = ImageDraw.Draw(picture)
    reach = max(120.0, 1.15 * float(np.abs(deputies[:, :2]).max()))
    scale = SIDE / 2 / reach

    def in_plane(vector: NDArray[Any]) -> tuple[float, float]:
        return SIDE / 2 + float(vector[0]) * scale, SIDE / 2 - float(vector[1]) * scale

    def on_map(vector: NDArray[Any]) -> tuple[float, float]:
        x, y, z = map(float, vector)
        longitude, latitude = np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))
        return SIDE * (1.5 + 0.45 * longitude / np.pi), SIDE * (0.52 - 0.8 * latitude / np.pi)

    centre = (SIDE / 2, SIDE / 2)
    pen.line([centre, in_plane(sun * reach * 0.9)], LIT, 2)
    pen.circle(in_plane(sun * reach * 0.9), 16, SUN)
    pen.circle(centre, keep_out * scale, outline="gray", width=2)
    pen.circle(centre, max(scale, 4), DARK)
    pen.line([(SIDE, 0), (SIDE, SIDE)], "lightgray", 2)
    for point, is_seen, is_lit in zip(points, seen, lit, strict=True):
        pen.circle(on_map(point), 8, SEEN if is_seen else LIT if is_lit else DARK)
    pen.circle(on_map(sun), 20, outline=SUN, width=5)
    for index, deputy in enumerate(deputies):
        colour = DEPUTIES[index % len(DEPUTIES)]
        pen.circle(in_plane(deputy), 10, colour)
        pen.circle(on_map(deputy), 16, outline=colour, width=5)
    pen.text((16, 12), f"{seconds:g} s, {2 * reach:.0f} m across", "black", font_size=28)
    pen.text((SIDE + 16, 12), f"{seen.sum()} of {len(seen)} points seen", "black", font_size=28)
    return np.asarray(picture.reduce(2))
