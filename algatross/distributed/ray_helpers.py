"""Helpers that Ray places: tasks that hold one CPU each, and servers that have no unit to play.

A task that finds no free CPU waits in Ray's queue. That is how a run asks an autoscaler for nodes,
and how it takes up those that join. A call through Ray costs several times what a world's step may,
so each helper opens a socket to the server that it helps, and proves that it holds that server's
key before anything is unpickled.
"""

import os
import secrets
import socket
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count
from multiprocessing import AuthenticationError
from multiprocessing.connection import answer_challenge, deliver_challenge
from struct import pack
from typing import Any

from algatross.distributed.channel import Channel, ChannelClosed, serve
from algatross.distributed.helpers import Helper, Supply, warn
from algatross.distributed.worker_context import WorkerContext, apply_once

# A peer counts as gone if connecting, or a message that has begun, stalls for this long.
_STALL_SECONDS = 20
_MAX_FAILURES = 3


@dataclass(frozen=True)
class Invitation:
    """Says how to reach the server that is to be helped."""

    address: tuple[str, int]
    key: bytes = field(repr=False)
    ticket: int
    """The number of the task, or for an idle server that of the job which it may help with."""


class RayHelpers(Supply):
    """Listens for the helpers of one server, and asks Ray for them.

    Args:
        context: What a task needs in order to see the user's components.
        limit: The most tasks that this server may have, or None for all that it can use. An idle
            server brings its own limit along to the one that it helps.
        run: A token that keeps Ray from giving the tasks the processes of another run, whose
            modules may be out of date. A private Ray needs none.
    """

    def __init__(self, context: WorkerContext, limit: int | None, run: str | None) -> None:
        import ray

        self._context, self._limit, self._run = context, limit, run
        host = ray.util.get_node_ip_address()
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self._listener = socket.create_server((host, 0), family=family, backlog=1024)
        self._invitation = Invitation(self._listener.getsockname()[:2], secrets.token_bytes(32), 0)
        self._lock, self._tickets = threading.Lock(), count(1)
        self._job: int | None = None
        self._arrived: list[Helper] = []
        self._waiting: dict[int, Any] = {}
        """Ray's references to the tasks that have not connected yet, by ticket."""
        self._tasks: list[Helper] = []
        self._lent: dict[Helper, int] = {}
        """The idle servers that help with this job, each with its limit."""
        self._submit: Any = None
        self._failures, self._asked = 0, 0.0
        threading.Thread(target=self._accept, name="algatross-helpers", daemon=True).start()

    @property
    def running(self) -> int:
        """The number of tasks that hold a CPU."""
        return sum(not helper.lost for helper in self._tasks)

    def invite(self) -> Invitation:
        """Begin a job, and return the invitation with which idle servers can help with it."""
        self._job = next(self._tickets)
        return replace(self._invitation, ticket=self._job)

    def take(self, missing: int) -> list[Helper]:
        self._drop_failed()
        with self._lock:
            arrived, self._arrived = self._arrived, []
            missing -= len(arrived) + len(self._waiting)
            if self._limit is not None:
                limit = self._limit + sum(self._lent.values())
                missing = min(missing, limit - self.running - len(self._waiting))
            for _ in range(missing if self._failures < _MAX_FAILURES else 0):
                self._start_task()
        return arrived

    def is_coming(self, seconds: float) -> bool:
        return bool(self._waiting) and time.perf_counter() < self._asked + seconds

    def end_job(self, wanted: int) -> None:
        """Let the idle servers go, and every task beyond the `wanted` and this server's limit."""
        import ray

        kept = max(wanted if self._limit is None else min(wanted, self._limit), 0)
        with self._lock:
            tasks = [helper for helper in self._tasks if not helper.lost]
            leaving, self._tasks = [*self._lent, *tasks[kept:]], tasks[:kept]
            self._job, self._lent = None, {}
            surplus = list(self._waiting)[kept - len(self._tasks) :]
            for ticket in surplus:
                ray.cancel(self._waiting.pop(ticket))
        for helper in leaving:
            helper.close()

    def help(self, invitation: Invitation) -> None:
        """Give up this server's own helpers, and help another until its job has ended."""
        self.end_job(0)
        _help(invitation, self._limit or 0)

    def _start_task(self) -> None:
        import ray

        if self._submit is None:
            apart = {"runtime_env": {"env_vars": {"ALGATROSS_RUN": self._run}}} if self._run else {}
            task = ray.remote(num_cpus=1, max_retries=0, **apart)(help_unit)
            self._submit = partial(task.remote, ray.put(self._context))
        ticket, self._asked = next(self._tickets), time.perf_counter()
        self._waiting[ticket] = self._submit(replace(self._invitation, ticket=ticket))

    def _drop_failed(self) -> None:
        """Forget the tasks that ended before they connected, and give up if that keeps on."""
        import ray

        tickets = {reference: ticket for ticket, reference in self._waiting.copy().items()}
        for reference in (
            tickets and ray.wait(list(tickets), num_returns=len(tickets), timeout=0)[0]
        ):
            self._waiting.pop(tickets[reference], None)
            try:
                ray.get(reference)
            except ray.exceptions.RayError as error:
                self._failures += 1
                if self._failures == _MAX_FAILURES:
                    host, port = self._invitation.address
                    warn(
                        f"Helpers fail to start or to reach {host}:{port}, so this server asks "
                        f"for no more. One raised {getattr(error, 'cause', error)!r}."
                    )

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                peer = self._listener.accept()
                threading.Thread(target=self._admit, args=peer, daemon=True).start()

    def _admit(self, connection: socket.socket, address: tuple[Any, ...]) -> None:
        """Take in a peer that holds the key, if it is still wanted."""
        try:
            channel = _open_channel(connection, self._invitation.key, is_server=True)
            ticket, limit, has_torch = channel.receive()
        except (OSError, EOFError, AuthenticationError, AssertionError, ChannelClosed):
            return
        with self._lock:
            if ticket != self._job and ticket not in self._waiting:
                channel.close()
                return
            helper = Helper(channel, partial(_stop, self._waiting.pop(ticket, None), address[0]))
            helper.has_torch = has_torch
            if ticket == self._job:
                self._lent[helper] = limit
            else:
                self._tasks.append(helper)
                self._failures = 0
            self._arrived.append(helper)


def help_unit(context: WorkerContext, invitation: Invitation) -> None:
    """The Ray task of a helper. It ends when the server lets it go."""
    apply_once(replace(context, threads=1))
    _help(invitation, 0)


def _help(invitation: Invitation, limit: int) -> None:
    connection = socket.create_connection(invitation.address, _STALL_SECONDS)
    channel = _open_channel(connection, invitation.key, is_server=False)
    with suppress(ChannelClosed):
        channel.send((invitation.ticket, limit, "torch" in sys.modules))
    serve(channel)


def _stop(task: Any, host: str, is_working: bool) -> str:
    """A helper that is not working leaves by itself, once it finds its socket closed."""
    import ray

    if task and is_working:
        ray.cancel(task, force=True)
    return f"on {host}" + ", where it did not answer" * is_working


class _Handshake:
    """Gives a socket the two methods that the challenges of `multiprocessing` use."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection

    def send_bytes(self, message: bytes) -> None:
        self._connection.sendall(bytes([len(message)]) + message)

    def recv_bytes(self, _most: int) -> bytes:
        message = b""
        while len(message) < 1 + sum(message[:1]):
            if not (byte := self._connection.recv(1)):
                raise EOFError
            message += byte
        return message[1:]


def _open_channel(connection: socket.socket, key: bytes, is_server: bool) -> Channel:
    """Have each end prove that it holds the key. The channel then owns the socket."""
    with connection:
        connection.settimeout(_STALL_SECONDS)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        handshake: Any = _Handshake(connection)
        for step in (deliver_challenge, answer_challenge)[:: 1 if is_server else -1]:
            step(handshake, key)
        connection.settimeout(None)
        if is_server:
            for option in (socket.SO_RCVTIMEO, socket.SO_SNDTIMEO):
                connection.setsockopt(socket.SOL_SOCKET, option, pack("ll", _STALL_SECONDS, 0))
        else:  # A helper waits for its next call as long as the server's node lives.
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, True)
            for name in {"TCP_KEEPIDLE", "TCP_KEEPINTVL", "TCP_KEEPCNT"} & vars(socket).keys():
                connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), 4)
        return Channel(os.dup(connection.fileno()), connection.detach())
