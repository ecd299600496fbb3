"""Chooses loopback ports."""

import random
import socket

from common import HOST, Failure

# Below those that the system hands out, so no outgoing connection takes the port of a server that is down.
RANGE = range(10_000, 32_000)
_untried = iter(random.sample(RANGE, 1_000))


def is_free(port: int) -> bool:
    with socket.socket() as probe:
        # As the servers do, so that closed connections don't count.
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((HOST, port))
        except OSError:
            return False
    return True


def free_port() -> int:
    """Never returns the same port twice."""
    for port in _untried:
        if is_free(port):
            return port
    raise Failure(f"found no free port on {HOST}")
