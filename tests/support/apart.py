"""An executor whose servers are in this process, but share as little as Ray actors do."""

import pickle
import random

from algatross.distributed.executor import LocalExecutor


class Apart(LocalExecutor):
    """Pickles whatever goes to or from a server, and gives each job to a server drawn at random.

    Attributes:
        calls: For each call so far, the server's number, the method's name and its arguments.
    """

    remote = True

    def __init__(self, seed=0):
        self.calls, self._count, self._rng = [], 0, random.Random(seed)

    def start(self, cls, *arguments, **_):
        self._count += 1
        return _Handle(cls(*_copy(arguments)), self._count - 1, self.calls)

    def distribute(self, servers, method, jobs, homes=None, replace=None):
        homes = homes or [self._rng.choice(servers) for _ in jobs]
        return super().distribute(servers, method, jobs, homes)


class _Handle:
    def __init__(self, server, number, calls):
        self._server, self._number, self._calls = server, number, calls

    def __getattr__(self, method):
        def call(*arguments):
            self._calls.append((self._number, method, arguments))
            return _copy(getattr(self._server, method)(*_copy(arguments)))

        return call


def _copy(value):
    return pickle.loads(pickle.dumps(value))
