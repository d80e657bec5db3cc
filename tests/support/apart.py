"""Servers that are as far apart as Ray's actors, but in this process and with all traffic kept."""

import pickle
from collections import defaultdict

from algatross.distributed.executor import LocalExecutor


class Apart(LocalExecutor):
    remote = True

    def __init__(self):
        self.servers = []
        self.traffic = defaultdict(list)
        """What has passed between each pair of processes, in either direction."""
        self.at_work = ["driver"]

    def start(self, cls, *arguments, **_):
        self.servers.append(cls(*arguments))
        return _Far(self, self.servers[-1])

    def carry(self, value, ends):
        self.traffic[ends].append(pickle.dumps(value))
        return pickle.loads(self.traffic[ends][-1])


class _Far:
    def __init__(self, placement, server):
        self._placement, self._server = placement, server

    def __getattr__(self, method):
        placement = self._placement

        def call(*arguments):
            ends = (placement.at_work[-1], self._server)
            placement.at_work.append(self._server)
            result = getattr(self._server, method)(*placement.carry(arguments, ends))
            placement.at_work.pop()
            return placement.carry(result, ends)

        return call
