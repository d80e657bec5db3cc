"""Draws a VMAS world with Pillow, for machines that lack the OpenGL that VMAS's viewer needs."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

_SIDE = 1400  # The picture is drawn at twice its final size, for smooth edges.


def draw(world: Any, index: int) -> NDArray[np.uint8]:
    """Draw the bodies of world `index`, without a scenario's extra marks such as lidar rays."""
    bodies = [body for body in world.entities if body.is_rendering[index]]
    reach = max([1.2, *(float(agent.state.pos[index].abs().max()) + 0.2 for agent in world.agents)])
    scale = _SIDE / 2 / reach
    picture = Image.new("RGB", (_SIDE, _SIDE), "white")
    pen = ImageDraw.Draw(picture, "RGBA")
    for body in bodies:
        x, y = body.state.pos[index].tolist()
        centre, shape = complex(_SIDE / 2 + x * scale, _SIDE / 2 - y * scale), body.shape
        tint = body.color[index] if getattr(body.color, "ndim", 1) > 1 else body.color
        colour = (*(round(255 * float(part)) for part in tint[:3]), 200)
        if hasattr(shape, "radius"):
            pen.circle((centre.real, centre.imag), shape.radius * scale, colour)
            continue
        angle = -float(body.state.rot[index])
        turn = complex(math.cos(angle), math.sin(angle))
        # A line's width is in pixels.
        width = shape.width * (1 if type(shape).__name__ == "Line" else scale / 2)
        half = complex(shape.length * scale / 2, width)
        corners = [centre + turn * x for x in (half, half.conjugate(), -half, -half.conjugate())]
        pen.polygon([(point.real, point.imag) for point in corners], colour)
    return np.asarray(picture.reduce(2))
