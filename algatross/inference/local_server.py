"""Serves a run's fronts from this process, with no Ray. It is how one local replica runs."""

import socket
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import uvicorn

from algatross.core.errors import InputError, RunError
from algatross.inference.routes import make_app
from algatross.inference.service import Answers, InferenceService, ValidatedRequest

_SHUTDOWN_SECONDS = 3


def listen(host: str, port: int) -> socket.socket:
    """Return a socket that listens on `port`, or with 0 on any free one, or raise InputError."""
    try:
        family = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0][0]
        return socket.create_server((host, port), family=family)
    except (OSError, UnicodeError) as error:
        raise InputError(
            f"Cannot listen on {host}, port {port} ({error}). Change --port or --host."
        ) from None


@contextmanager
def serve_locally(
    service: InferenceService, listener: socket.socket, max_bytes: int
) -> Iterator[None]:
    """Answer requests in a thread until the block ends."""

    async def answer(worlds: Sequence[ValidatedRequest]) -> Answers:
        return service.answer(worlds)

    config = uvicorn.Config(
        make_app(service, answer, max_bytes),
        log_level="error",
        access_log=False,
        lifespan="off",
        ws="none",
        interface="asgi3",
        proxy_headers=False,
        timeout_keep_alive=90,
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
    )
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    try:
        while not server.started:
            if not thread.is_alive():
                raise RunError("The server could not start. Its cause is above.")
            time.sleep(0.01)
        yield
    finally:
        server.should_exit = True
        thread.join()
