"""What the three sandboxes share: the tree's place, the limits, and the proxy as their only network."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

from config.values import is_loopback
from workers.sandbox.launch import Launch
from workers.sandbox.layout import HOME, LIMITS
from workers.sandbox.proxy import Proxy

SOCKET = "proxy.sock"  # In the Worker's local folder.
_PROXY_PORT = 3128


def confine(launch: Launch, folder: Path, hosts: Sequence[str], hosts_setting: str) -> Launch:
    address = f"http://127.0.0.1:{_PROXY_PORT}"
    network = {"http_proxy": address, "https_proxy": address, "no_proxy": "localhost,127.0.0.1,::1"}
    network |= {name.upper(): value for name, value in network.items()}
    java = " ".join(f"-D{s}.proxyHost=127.0.0.1 -D{s}.proxyPort={_PROXY_PORT}" for s in ("http", "https"))
    env = {"HOME": HOME, "USER": "worker", "MAVEN_OPTS": java, "GRADLE_OPTS": java, **network, **launch.env}
    env.setdefault("NPM_CONFIG_PREFIX", f"{HOME}/.local")
    env.setdefault("UV_LINK_MODE", "copy")  # The home and the tree are two mounts, and no hard link crosses those.
    env["PATH"] = ":".join(filter(None, (f"{HOME}/.local/bin", env.get("PATH"))))
    ports = _loopback_ports(hosts) | {_PROXY_PORT: ""}
    return replace(launch, env=env, limits=LIMITS, ports=ports, proxy=Proxy(folder / SOCKET, hosts, hosts_setting))


def _loopback_ports(hosts: Sequence[str]) -> dict[int, str]:
    """Clients skip a proxy for localhost, so an allowed port of the host's loopback appears on the sandbox's too."""
    places = (urlsplit(host if "://" in host else f"//{host}") for host in hosts)
    return {place.port: place.netloc for place in places if is_loopback(place.hostname or "") and place.port}
