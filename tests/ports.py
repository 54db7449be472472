"""Ports for servers that cannot be handed an open socket."""

import contextlib
import secrets
import socket
from collections import deque

# Below the range from which the system itself gives ports to clients and to servers that ask for any.
_PORTS = range(12_000, 32_000)
_CLAIMS = deque()
_MOST_CLAIMS = 32


def free_port():
    """No other test process gets it while its server starts or restarts: the UDP port of that number is the claim."""
    while True:
        port, claim = secrets.choice(_PORTS), socket.socket(type=socket.SOCK_DGRAM)
        with contextlib.suppress(OSError), socket.socket() as probe:
            claim.bind(("127.0.0.1", port))
            probe.bind(("127.0.0.1", port))
            _CLAIMS.append(claim)
            if len(_CLAIMS) > _MOST_CLAIMS:
                _CLAIMS.popleft().close()
            return port
        claim.close()
