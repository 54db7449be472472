"""Network namespaces for test hosts, made with iproute2 and removed afterwards."""

import contextlib
import ctypes
import itertools
import secrets
import shutil
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

_CLONE_NEWNET = 0x40000000


def why_no_namespaces():
    if not shutil.which("ip"):
        return "network namespaces need the `ip` command, from the package iproute2"
    try:
        with Network({}) as network:
            network.plug_in()
    except OSError as error:
        return f"network namespaces cannot be made here: {error}"
    return None


class Network(contextlib.ExitStack):
    """A hub, and a veth pair from it to each host. All are namespaces of their own, with no route to anything else.

    A host finds each service on its own loopback, which relays it over the veth pair to the hub, and so to the server.
    """

    def __init__(self, services):
        super().__init__()
        self._ports, self._numbers = list(services), itertools.count(1)
        self._hub = self._namespace()
        for port, server in services.items():
            _relay(self._listener(self._hub, "", port), server)

    def plug_in(self):
        number, namespace = next(self._numbers), self._namespace()
        cable, hub_address = Cable(self._hub, f"host{number}", namespace), f"10.0.{number}.1"
        _ip("-n", self._hub, "link", "add", cable.device, "type", "veth", "peer", "name", "eth0", "netns", namespace)
        for where, device, address in ((self._hub, cable.device, hub_address), (namespace, "eth0", f"10.0.{number}.2")):
            _ip("-n", where, "address", "add", f"{address}/30", "dev", device)
            _ip("-n", where, "link", "set", device, "up")
        for port in self._ports:
            inside(namespace, partial(_relay, self._listener(namespace, "127.0.0.1", port), (hub_address, port)))
        return cable

    def _namespace(self):
        _ip("netns", "add", name := f"spola-test-{secrets.token_hex(4)}")
        self.callback(_ip, "netns", "delete", name)
        _ip("-n", name, "link", "set", "lo", "up")
        return name

    def _listener(self, namespace, address, port):
        listener = self.enter_context(inside(namespace, partial(socket.create_server, (address, port))))
        self.callback(listener.shutdown, socket.SHUT_RDWR)
        return listener


class Cable:
    def __init__(self, hub, device, namespace):
        self._hub, self.device, self.namespace = hub, device, namespace

    def cut(self):
        _ip("-n", self._hub, "link", "set", self.device, "down")

    def silence_loopback(self):
        """The host's own connections then get no answer and no reset, as from a server that has vanished."""
        _ip("-n", self.namespace, "link", "set", "lo", "down")

    def mend(self):
        _ip("-n", self._hub, "link", "set", self.device, "up")


def _ip(*arguments):
    done = subprocess.run(["ip", *arguments], capture_output=True, text=True)
    if done.returncode:
        raise OSError(f"ip {' '.join(arguments)}: {done.stderr.strip()}")


def enter(namespace):
    """Moves the calling thread there."""
    with open(f"/run/netns/{namespace}") as file:
        if ctypes.CDLL(None, use_errno=True).setns(file.fileno(), _CLONE_NEWNET):
            raise OSError(ctypes.get_errno(), f"cannot enter {namespace}")


def inside(namespace, act):
    """A socket or a thread stays in the namespace of the thread that made it."""

    def enter_and_act():
        enter(namespace)
        return act()

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(enter_and_act).result()


def _relay(listener, target):
    def copy(source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    def serve(client):
        family = socket.AF_UNIX if isinstance(target, str) else socket.AF_INET
        with contextlib.suppress(OSError), client, socket.socket(family) as server:
            server.connect(target)
            for end in (end for end in (client, server) if end.family == socket.AF_INET):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=copy, args=(client, server), daemon=True).start()
            copy(server, client)

    def accept():
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=serve, args=(listener.accept()[0],), daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()
