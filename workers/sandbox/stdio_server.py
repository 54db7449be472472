"""A stdio MCP server, running in a sandbox of its own."""

import contextlib
import os
import re
import shlex
import subprocess
import sys
import threading
from collections.abc import Sequence
from ipaddress import IPv4Address
from pathlib import Path

import psutil

from config.tables.values import is_loopback
from ports.sandbox import SandboxError
from workers.sandbox.client import SandboxClient
from workers.sandbox.launch import Launch
from workers.sandbox.layout import owner
from workers.sandbox.proxy import split_address

_FIRST_ADDRESS = IPv4Address("127.0.1.1")
_SIGNS_OF_A_RESTRICTION = re.compile(
    r"No such file|ENOENT|Read-only file system|EROFS|Permission denied|EACCES|getaddrinfo|name resolution|fetch failed"
    r"|unreachable|ENETUNREACH|ECONNREFUSED|Connection refused|unable to open database"
)
# Lets the sandbox listen on ports 80 and 443. Only the owner of its namespaces may, so it is done from outside.
_ALLOW_LOW_PORTS = """
import ctypes, fcntl, os, sys
NS_GET_USERNS, network = 0xB701, os.open(f"/proc/{sys.argv[1]}/ns/net", os.O_RDONLY)
if os.path.samestat(os.fstat(network), os.stat("/proc/self/ns/net")):
    sys.exit("that is the machine's own network")
if not any(ctypes.CDLL(None).setns(namespace, 0) for namespace in (fcntl.ioctl(network, NS_GET_USERNS), network)):
    with open("/proc/sys/net/ipv4/ip_unprivileged_port_start", "w") as setting:
        setting.write("0")
"""


class StdioServer:
    """Start it from a thread that outlives it. Raises SandboxError."""

    def __init__(self, launch: Launch, folder: Path, argv: Sequence[str], hosts: Sequence[str], key: str) -> None:
        self._proxy, self._key = launch.proxy, key
        self._sandbox = SandboxClient(launch, folder, threading.Event())
        try:
            if self._proxy:
                self._route(hosts, folder)
            self._sandbox.ask("hand_over", line=f"exec {shlex.join(argv)}")  # No request can follow.
        except (SandboxError, OSError, psutil.Error) as error:
            self.close()
            raise SandboxError(str(error)) from None
        self.stdin, self.stdout = self._sandbox.channel.requests.fileno(), self._sandbox.channel.answers.fileno()
        os.set_blocking(self.stdin, False)

    def _route(self, hosts: Sequence[str], folder: Path) -> None:
        """Many clients ignore the proxy variables, so each allowed name also resolves to an address that leads there."""
        addresses: dict[str, str] = {}
        routes: list[tuple[str, int, str]] = []
        for pattern in hosts:
            place = split_address(pattern)
            if re.fullmatch(r"[a-z0-9_.-]*[a-z][a-z0-9_.-]*", name := place.hostname or "") and not is_loopback(name):
                address = addresses.setdefault(name, str(_FIRST_ADDRESS + len(addresses)))
                routes += [(address, port, f"{name}:{port}") for port in ([place.port] if place.port else [80, 443])]
        with (folder / "hosts").open("a") as file:
            file.writelines(f"{address} {name}\n" for name, address in addresses.items())
        if any(port < 1024 for _, port, _ in routes):
            with contextlib.suppress(subprocess.SubprocessError):  # The proxy variables still work.
                innermost = psutil.Process(self._sandbox.channel.process.pid).children(recursive=True)[-1]
                helper = [sys.executable, "-ISc", _ALLOW_LOW_PORTS, str(innermost.pid)]
                subprocess.run(helper, stdin=subprocess.DEVNULL, capture_output=True, timeout=20, check=False)
        for route in routes:
            self._sandbox.listen(*route)

    def error_output(self) -> str:
        return self._sandbox.channel.error_output()

    def advice(self, error: str | None, at_start: bool = False) -> list[str]:
        """Which setting to add, after what the proxy has refused or what the server has said went wrong."""
        if self._proxy is None:
            return []
        if (refused := self._proxy.take_refusals()) or not (at_start or _SIGNS_OF_A_RESTRICTION.search(error or "")):
            return refused
        user = f" as uid {owner()[0]}" if os.geteuid() == 0 else ""
        return [
            f"The server runs in a sandbox{user}. In [{self._key}] an admin can add the folders that it reads to `mounts`,"
            " those that it changes to `writable`, its hosts to `allow_hosts` and its variables to `env`."
            ' A server that starts a container needs environment = "unconfined".'
        ]

    def close(self) -> None:
        self._sandbox.close()
