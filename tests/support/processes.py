"""Looks at the processes that a command has started."""

import ipaddress
import time

import psutil


def running(processes):
    """Return the command lines of the processes that have not ended within ten seconds."""
    deadline = time.monotonic() + 10
    while True:
        left = []
        for process in processes:
            try:
                left += [process.cmdline()] * (process.status() != psutil.STATUS_ZOMBIE)
            except psutil.NoSuchProcess:
                continue
        if not left or time.monotonic() > deadline:
            return left
        time.sleep(0.1)


def addresses_of(processes):
    """Return the IP addresses at both ends of all the processes' sockets."""
    sockets = [each for process in processes for each in process.net_connections()]
    hosts = [ipaddress.ip_address(end.ip) for s in sockets for end in (s.laddr, s.raddr) if end]
    return {getattr(host, "ipv4_mapped", None) or host for host in hosts}
