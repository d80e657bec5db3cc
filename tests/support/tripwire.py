"""Import this before Ray starts. What would reach beyond loopback then raises instead."""

from ray._private import services


def _trip(*args, **kwargs):
    raise AssertionError("Ray was about to reach beyond this machine.")


services.start_api_server = _trip
services.node_ip_address_from_perspective = _trip
