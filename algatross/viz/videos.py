"""Frames, as the bytes of a video."""

import io
from collections.abc import Sequence

from PIL import Image, ImageOps

FPS = 12.5


def encoded(frames: Sequence[Image.Image], kind: str, fps: float = FPS) -> bytes:
    """`kind` is `gif` or `mp4`. Frames take the size of the first."""
    size = frames[0].size
    frames = [x if x.size == size else ImageOps.pad(x, size, color="white") for x in frames]
    return (_mp4 if kind == "mp4" else _gif)(frames, fps)


def _gif(frames: Sequence[Image.Image], fps: float) -> bytes:
    first, *rest = (frame.quantize(255, Image.Quantize.FASTOCTREE) for frame in frames)
    video = io.BytesIO()
    first.save(video, "gif", save_all=True, append_images=rest, duration=1000 / fps, loop=0)
    return video.getvalue()


def _mp4(frames: Sequence[Image.Image], fps: float) -> bytes:
    from fractions import Fraction

    import av

    with av.open(video := io.BytesIO(), "w", format="mp4") as container:
        stream = container.add_stream("h264", Fraction(fps).limit_denominator(100))
        # What every player takes. Its colours have half the resolution, so sides must be even.
        stream.pix_fmt = "yuv420p"
        stream.width, stream.height = (side + side % 2 for side in frames[0].size)
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_image(frame)))
        container.mux(stream.encode())
    return video.getvalue()
