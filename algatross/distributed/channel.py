"""Carries calls and their answers between two processes of a run, over pipes or a socket.

A request is a pickled `(function, arguments)`, and its answer the fields of an `Answer`. So both
ends must trust each other: a channel joins a process to its own child, or to a peer with its key.
"""

import copyreg
import io
import os
import pickle
import select
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from algatross.core.errors import AlgatrossError, RunError

# An array of this many bytes goes beside its message, which saves copying it twice.
_LARGE = 2**16

end_callbacks: list[Callable[[], None]] = []
"""`serve` calls these when its channel has closed."""


class ChannelClosed(Exception):
    """The other process has gone, or has not taken or finished a message in time."""


class Answer(NamedTuple):
    """What a function returned or raised in the other process, and how long it ran."""

    value: Any
    error: AlgatrossError | None = None
    seconds: float = 0.0


class Channel:
    """Sends and receives messages in turn. It owns the two file descriptors that it is given."""

    def __init__(self, reading: int, writing: int) -> None:
        self._reader, self._writer = os.fdopen(reading, "rb"), os.fdopen(writing, "wb")
        if sys.platform != "win32":
            self._poller = select.poll()
            self._poller.register(reading, select.POLLIN)
        self.broken = False
        """Also set while a message is in transit, since an interruption leaves half of it."""

    def send(self, message: Any, is_plain: bool = False) -> None:
        """Send a message. If it cannot be pickled, that is raised and nothing is sent.

        A message with no tensor and no large array goes faster if it is said to be plain.
        """
        data, buffers = (message, []) if is_plain else _pickle(message)
        packed = pickle.dumps((data, None if is_plain else [each.nbytes for each in buffers]))
        if self.broken:
            raise ChannelClosed
        self.broken = True
        try:
            self._writer.write(packed)
            for buffer in buffers:
                self._writer.write(buffer)
            self._writer.flush()
        except (OSError, ValueError) as error:
            raise ChannelClosed from error
        self.broken = False

    def receive(self) -> Any:
        """Wait for the next message."""
        if self.broken:
            raise ChannelClosed
        self.broken = True
        try:
            data, sizes = pickle.load(self._reader)
            buffers = [np.empty(size, np.uint8) for size in sizes] if sizes else ()
            for buffer in buffers:
                if self._reader.readinto(buffer.data) != len(buffer):
                    raise EOFError
        except (EOFError, OSError, TypeError, ValueError, pickle.UnpicklingError) as error:
            raise ChannelClosed from error
        self.broken = False
        return data if sizes is None else pickle.loads(data, buffers=buffers)

    def poll(self, seconds: float | None) -> bool:
        """Wait for so long, or with None for ever. Return whether `receive` need not wait."""
        if sys.platform == "win32":
            return self.broken or _wait_for_pipe(self._reader.fileno(), seconds)
        return self.broken or bool(self._poller.poll(seconds and 1000 * max(seconds, 0)))

    def close(self) -> None:
        """Close both ends."""
        self.broken = True
        for stream in (self._writer, self._reader):
            with suppress(OSError, ValueError):
                stream.close()


if sys.platform == "win32":

    def _wait_for_pipe(descriptor: int, seconds: float | None) -> bool:
        """Windows cannot wait for an anonymous pipe, so this looks into it again and again."""
        import _winapi
        import msvcrt

        deadline = time.monotonic() + (float("inf") if seconds is None else seconds)
        with suppress(OSError):  # The other end is closed, which `receive` reports.
            while not _winapi.PeekNamedPipe(msvcrt.get_osfhandle(descriptor))[0]:
                if time.monotonic() >= deadline:
                    return False
                time.sleep(0.001)
        return True


def serve(channel: Channel) -> None:
    """Answer requests until the channel closes.

    A request with no function calls the last one again, and its answer is sent as a plain one.
    That spares the steps of worlds, which are many and short, most of the cost of pickling.
    """
    function: Any = None
    try:
        while True:
            try:
                given, arguments = channel.receive()
                function, started = given or function, time.perf_counter()
                channel.send((function(*arguments), None, time.perf_counter() - started), not given)
            except ChannelClosed:
                return
            except Exception as error:
                known = error if isinstance(error, AlgatrossError) else RunError(repr(error))
                with suppress(ChannelClosed):
                    channel.send((None, known, 0.0))
    finally:
        channel.close()
        for callback in end_callbacks:
            callback()


def _pickle(message: Any) -> tuple[bytes, list[memoryview]]:
    """Return a message's pickle, and the memory of its large arrays."""
    buffers: list[memoryview] = []

    def keep_inside(buffer: pickle.PickleBuffer) -> bool:
        if (memory := buffer.raw()).nbytes >= _LARGE:
            buffers.append(memory)
        return memory.nbytes < _LARGE

    pickler = pickle.Pickler(data := io.BytesIO(), 5, buffer_callback=keep_inside)
    if tensor := getattr(sys.modules.get("torch"), "Tensor", None):
        pickler.dispatch_table = copyreg.dispatch_table | {tensor: _reduce_tensor}
    pickler.dump(message)
    return data.getvalue(), buffers


def _reduce_tensor(tensor: Any) -> tuple[Any, ...]:
    """Keep the strides, on which rounding depends. Torch's own pickling is ten times as slow."""
    import torch

    memory = torch.empty(0, dtype=torch.uint8).set_(tensor.untyped_storage()).numpy()
    view = tuple(tensor.shape), tensor.stride(), tensor.storage_offset()
    return _rebuild_tensor, (memory, tensor.dtype, view)


def _rebuild_tensor(memory: Any, dtype: Any, view: tuple[Any, ...]) -> Any:
    import torch

    aligned = torch.empty(len(memory) // dtype.itemsize, dtype=dtype)
    aligned.view(torch.uint8).numpy()[:] = memory
    return aligned.as_strided(*view)
