"""Sends ready-made requests to a loopback port as fast as they are answered, at little cost of its own."""

import contextlib
import selectors
import socket
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import httptools

CLIENTS = 16
_PATIENCE_SECONDS = 30


@dataclass(frozen=True)
class Burst:
    accepted: int
    seconds: float
    own_cpu_seconds: float


def post(path: str, headers: Mapping[str, str], body: bytes) -> bytes:
    lines = [
        f"{name}: {value}" for name, value in {"Host": "127.0.0.1", "Content-Length": len(body), **headers}.items()
    ]
    return "\r\n".join([f"POST {path} HTTP/1.1", *lines, "", ""]).encode() + body


class _Client:
    def __init__(self, connection: socket.socket) -> None:
        self.connection, self.parser, self.status = connection, httptools.HttpResponseParser(self), 0

    def on_message_complete(self) -> None:
        self.status = self.parser.get_status_code()


def burst(port: int, requests: Sequence[bytes]) -> Burst:
    """Each client sends its next request once its last has been answered."""
    unsent, statuses = list(reversed(requests)), []
    with contextlib.ExitStack() as stack, selectors.DefaultSelector() as selector:
        began, cpu = time.monotonic(), time.thread_time()
        for _ in range(min(CLIENTS, len(unsent))):
            connection = stack.enter_context(socket.create_connection(("127.0.0.1", port)))
            selector.register(connection, selectors.EVENT_READ, _Client(connection))
            connection.sendall(unsent.pop())
        while len(statuses) < len(requests):
            if not (ready := selector.select(_PATIENCE_SECONDS)):
                raise TimeoutError(f"port {port} has answered nothing for {_PATIENCE_SECONDS} s")
            for client in (key.data for key, _ in ready):
                if not (data := client.connection.recv(4096)):
                    raise ConnectionError(f"port {port} closed a connection")
                client.parser.feed_data(data)
                if client.status:
                    statuses.append(client.status)
                    client.status = 0
                    if unsent:
                        client.connection.sendall(unsent.pop())
                    else:
                        selector.unregister(client.connection)
        return Burst(statuses.count(200), time.monotonic() - began, time.thread_time() - cpu)
