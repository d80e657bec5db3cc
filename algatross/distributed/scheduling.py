"""Gives jobs to Ray actors, and has those with no job help the ones that are still working."""

from collections.abc import Callable, Sequence
from typing import Any

from algatross.core.errors import Fault
from algatross.distributed.ray_calls import ActorProxy, WorkerLost, get_results, wait_for_any


class JobQueue:
    """Runs one list of jobs. `Executor.distribute` explains the arguments.

    A server takes a job only once its last call has ended, so one that is stuck, or that Ray has
    not started yet, holds nothing up.
    """

    def __init__(
        self,
        servers: list[ActorProxy],
        method: str,
        jobs: Sequence[tuple[Any, ...]],
        homes: Sequence[ActorProxy] | None,
        replace: Callable[[ActorProxy, int, Fault], None] | None,
    ) -> None:
        self._servers, self._method, self._jobs = servers, method, jobs
        self._homes, self._replace = homes, replace
        self._waiting = list(range(len(jobs)))
        self._running: dict[ActorProxy, int] = {}
        self._invitations: dict[ActorProxy, Any] = {}
        self._helped: dict[ActorProxy, list[ActorProxy]] = {}
        """For each running server, those that have been sent to help it."""
        self._repeated: set[int] = set()

    def run(self) -> list[Any]:
        """Return the results, in the order of the jobs."""
        results: list[Any] = [None] * len(self._jobs)
        while self._waiting or self._running:
            for server in self._servers:
                if server.pending is None:
                    self._start_job(server)
            for server in self._servers:
                if server.pending is None and len(self._servers) > 1:
                    self._lend(server)
            busy = {x.pending: x for x in self._servers if x.pending is not None}
            for reference in wait_for_any(list(busy)):
                server = busy[reference]
                server.pending, job = None, self._running.pop(server, None)
                self._helped.pop(server, None)
                server.has_started = True
                if job is None:  # If this call failed with its server, so will the next job.
                    continue
                try:
                    (results[job],) = get_results([reference])
                except WorkerLost as fault:
                    self._recover(server, job, fault)
                    continue
                # The last to finish has kept its helpers, so it should get the longest job next.
                self._servers.remove(server)
                self._servers.insert(0, server)
        return results

    def _start_job(self, server: ActorProxy) -> None:
        fitting = (x for x in self._waiting if not self._homes or self._homes[x] is server)
        if (job := next(fitting, None)) is not None:
            self._waiting.remove(job)
            self._invitations[server], self._helped[server] = server.submit("invite"), []
            server.pending, self._running[server] = (
                server.submit(self._method, *self._jobs[job]),
                job,
            )

    def _lend(self, server: ActorProxy) -> None:
        """Send an idle server to the job that has the fewest, and then the one that began first."""
        others = [each for each, helpers in self._helped.items() if server not in helpers]
        if others:
            helped = min(others, key=lambda each: len(self._helped[each]))
            self._helped[helped].append(server)
            server.pending = server.submit("help", self._invitations[helped])

    def _recover(self, server: ActorProxy, job: int, fault: Fault) -> None:
        """Queue a lost server's job again, unless it has been already or nobody is left for it."""
        left = [x for x in self._servers if x is not server and x.has_started]
        if not (self._replace and left) or self._homes or job in self._repeated:
            raise fault
        self._repeated.add(job)
        self._waiting.insert(0, job)
        self._replace(server, job, fault)
