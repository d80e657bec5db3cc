"""Calls Ray's actors and waits for results, with our own errors in place of Ray's."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from algatross.core.errors import AlgatrossError, Fault

_POLL_SECONDS = 0.5
_poll_callback: ContextVar[Callable[[], None] | None] = ContextVar("poll_callback", default=None)


class WorkerLost(Fault):
    """One of Ray's processes has died, or its node has."""


class ActorProxy:
    """Calls an actor's methods as if they were local."""

    def __init__(self, handle: Any) -> None:
        self.handle, self.has_started = handle, False
        self.pending: Any = None
        """Ray's reference to a call that keeps the actor from taking a job, if there is one."""

    def submit(self, method: str, *arguments: Any) -> Any:
        """Start a call, and return Ray's reference to its result."""
        return getattr(self.handle, method).remote(*arguments)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("_") or name == "handle":
            raise AttributeError(name)
        return lambda *arguments: get_results([self.submit(name, *arguments)])[0]


@contextmanager
def poll_callback(check: Callable[[], None]) -> Iterator[None]:
    """While this thread waits for Ray, call `check` now and then. It may raise, to give up."""
    token = _poll_callback.set(check)
    try:
        yield
    finally:
        _poll_callback.reset(token)


def get_results(references: list[Any]) -> list[Any]:
    """Wait for calls, and raise our own errors as they were raised, without Ray's wrapping."""
    import ray
    from ray.exceptions import GetTimeoutError, RayError, RayTaskError

    check = _poll_callback.get()
    while True:
        try:
            return ray.get(references, timeout=_POLL_SECONDS if check else None)
        except RayError as error:
            cause = error.cause if isinstance(error, RayTaskError) else error
            if isinstance(cause, AlgatrossError):
                raise cause from None
            if not isinstance(cause, RayError):
                raise
            if not (check and isinstance(cause, GetTimeoutError)):
                raise WorkerLost(f"A Ray worker was lost: {_summarise(cause)}") from error
        check()


def wait_for_any(references: list[Any]) -> list[Any]:
    """Return a call that has ended, or none if that takes a while."""
    import ray

    finished, _ = ray.wait(references, timeout=_POLL_SECONDS)
    if check := _poll_callback.get():
        check()
    return finished


def _summarise(error: BaseException) -> str:
    """Return Ray's account of an error, without its ids and its list of guesses."""
    lines = [line.strip() for line in str(error).splitlines()]
    kept = [x for x in lines if x and not x.startswith(("actor_id:", "namespace:", "name:"))]
    text = "; ".join(kept).split(" Some common causes")[0].split(" There are some potential")[0]
    return text[:600].rstrip(".") + "."
