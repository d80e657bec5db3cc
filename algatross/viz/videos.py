"""Encodes frames as GIF or MP4 videos."""

import io
from collections.abc import Sequence

from PIL import Image, ImageOps

FPS = 12.5


def encode_video(frames: Sequence[Image.Image], kind: str, fps: float = FPS) -> bytes:
    """Return the bytes of a video, where `kind` is `gif` or `mp4`.

    Every frame is scaled and padded to the size of the first.
    """
    size = frames[0].size
    frames = [x if x.size == size else ImageOps.pad(x, size, color="white") for x in frames]
    return (_encode_mp4 if kind == "mp4" else _encode_gif)(frames, fps)


def _encode_gif(frames: Sequence[Image.Image], fps: float) -> bytes:
    first, *rest = (frame.quantize(255, Image.Quantize.FASTOCTREE) for frame in frames)
    video = io.BytesIO()
    first.save(video, "gif", save_all=True, append_images=rest, duration=1000 / fps, loop=0)
    return video.getvalue()


def _encode_mp4(frames: Sequence[Image.Image], fps: float) -> bytes:
    from fractions import Fraction

    import av

    with av.open(video := io.BytesIO(), "w", format="mp4") as container:
        stream = container.add_stream("h264", Fraction(fps).limit_denominator(100))
        # Every player accepts this format. It halves the colour resolution, so sides must be even.
        stream.pix_fmt = "yuv420p"
        stream.width, stream.height = (side + side % 2 for side in frames[0].size)
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_image(frame)))
        container.mux(stream.encode())
    return video.getvalue()
