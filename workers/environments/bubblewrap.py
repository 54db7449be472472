"""A bubblewrap sandbox: own namespaces, read-only system folders, one writable tree, and no network but the proxy."""

import os
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from config.paths import is_root
from config.values import is_loopback
from workers.environments.environment import Launch, SandboxError
from workers.environments.proxy import Proxy

TREE, HOME = "/workspace", "/home/worker"
# What root becomes. It has no account, so it owns nothing else, and is not the user that the database runs as.
_HOST_UID = 65532
_UID = 1000
_PROXY_PORT, _PROXY_SOCKET = 3128, "/run/proxy.sock"
_TMP_BYTES = 2 * 2**30
_LIMITS = {"RLIMIT_DATA": 16 * 2**30, "RLIMIT_FSIZE": 4 * 2**30, "RLIMIT_NPROC": 2048, "RLIMIT_CORE": 0}
_SYSTEM = ("usr", "bin", "sbin", "lib", "lib32", "lib64", "libx32")
# The rest of /etc may hold passwords, such as a mirror's in pip.conf.
_ETC = (
    "alternatives", "ssl/certs", "ssl/openssl.cnf", "ssl/cert.pem", "pki/tls/certs", "pki/ca-trust", "ca-certificates",
    "crypto-policies", "ld.so.cache", "ld.so.conf", "ld.so.conf.d", "localtime", "os-release", "mime.types", "protocols",
    "services", "fonts", "java*", "maven/m2.conf", "maven/logging", "python3*", "perl",
)  # fmt: skip
_ACCOUNTS = {
    "passwd": f"worker:x:{_UID}:{_UID}::{HOME}:/bin/bash\nnobody:x:65534:65534::/:/bin/false\n",
    "group": f"worker:x:{_UID}:\nnogroup:x:65534:\n",
    "hosts": "127.0.0.1 localhost sandbox\n::1 localhost\n",
}


@dataclass(frozen=True)
class Walls:
    bwrap: Path
    python: str
    mounts: Sequence[str]
    hidden: Sequence[Path]  # Covered, in case a mount holds them.
    hosts: Sequence[str]
    hosts_setting: str


def launch(walls: Walls, folder: Path, env: Mapping[str, str]) -> Launch:
    for name in ("tree", "home"):
        (folder / name).mkdir(exist_ok=True)
        if is_root():
            os.chown(folder / name, _HOST_UID, _HOST_UID)
    for name, content in _ACCOUNTS.items():
        (folder / name).write_text(content)
        (folder / name).chmod(0o644)
    proxy = Proxy(folder / "proxy.sock", walls.hosts, walls.hosts_setting)
    binds = [
        *(("--ro-bind", Path(mount).resolve(), mount) for mount in walls.mounts),
        *(("--ro-bind", folder / name, f"/etc/{name}") for name in _ACCOUNTS),
        ("--ro-bind", folder / "proxy.sock", _PROXY_SOCKET),
        ("--bind", folder / "tree", TREE),
        ("--bind", folder / "home", HOME),
    ]
    prefix, binds = _leave_root(walls.bwrap, binds) if is_root() else ([], binds)
    argv = [
        *prefix, str(walls.bwrap), "--unshare-all", "--unshare-user", "--disable-userns", "--die-with-parent",
        "--new-session", "--as-pid-1", "--cap-drop", "ALL", "--clearenv", "--hostname", "sandbox",
        "--uid", str(_UID), "--gid", str(_UID), "--proc", "/proc", "--dev", "/dev",
        "--perms", "1777", "--size", str(_TMP_BYTES), "--tmpfs", "/tmp", *_system(),
        *(str(word) for bind in binds for word in bind), *_covers(walls),
        "--remount-ro", "/", "--chdir", TREE, walls.python,
    ]  # fmt: skip
    address = f"http://127.0.0.1:{_PROXY_PORT}"
    network = {"http_proxy": address, "https_proxy": address, "no_proxy": "localhost,127.0.0.1,::1"}
    network |= {name.upper(): value for name, value in network.items()}
    java = " ".join(f"-D{s}.proxyHost=127.0.0.1 -D{s}.proxyPort={_PROXY_PORT}" for s in ("http", "https"))
    inside = {"HOME": HOME, "USER": "worker", "MAVEN_OPTS": java, "GRADLE_OPTS": java, **network, **env}
    inside["PATH"] = f"{HOME}/.local/bin:{env['PATH']}"
    forward = [(_PROXY_PORT, None), *_loopback_ports(walls.hosts)]
    return Launch(argv, TREE, inside, _LIMITS, proxy, _PROXY_SOCKET, forward)


def _system() -> list[str]:
    words: list[str] = []
    for folder in (Path("/", name) for name in _SYSTEM):
        if folder.is_symlink():
            words += ["--symlink", os.readlink(folder), str(folder)]
        elif folder.is_dir():
            words += ["--ro-bind", str(folder), str(folder)]
    return words + [
        str(word) for name in _ETC for item in Path("/etc").glob(name) for word in ("--ro-bind-try", item, item)
    ]


def _covers(walls: Walls) -> list[str]:
    words: list[str] = []
    for path in walls.hidden:
        for mount in ("/usr", *walls.mounts):
            if path.is_relative_to(source := Path(mount).resolve()) and path.exists():
                inside = str(Path(mount, path.relative_to(source)))
                words += ["--tmpfs", inside] if path.is_dir() else ["--ro-bind", "/dev/null", inside]
    return words


def _loopback_ports(hosts: Sequence[str]) -> list[tuple[int, str]]:
    """Clients skip a proxy for localhost, so an allowed port of the host's loopback appears on the sandbox's too."""
    places = (urlsplit(host if "://" in host else f"//{host}") for host in hosts)
    return [(place.port, place.netloc) for place in places if is_loopback(place.hostname or "") and place.port]


Bind = tuple[str, Path, str]


def _leave_root(bwrap: Path, binds: list[Bind]) -> tuple[list[str], list[Bind]]:
    """Started by root, bubblewrap ignores the process limit and leaves /proc/sys writable, so root steps down first.

    The user that it becomes cannot enter root's folders. A first stage mounts what lies there where it can.
    """
    setpriv = shutil.which("setpriv", path="/usr/bin:/bin")
    if setpriv is None:
        raise SandboxError("as root, the sandbox needs setpriv; install util-linux, or run Spola as a normal user")
    step_down = [setpriv, f"--reuid={_HOST_UID}", f"--regid={_HOST_UID}", "--clear-groups"]
    stage, moved = [str(bwrap), "--dev-bind", "/", "/", "--die-with-parent", "--perms", "0755", "--tmpfs", "/run"], []
    for index, (option, source, target) in enumerate(binds):
        stage += ["--bind", str(source), f"/run/{index}"]
        moved.append((option, Path(f"/run/{index}"), target))
    return stage + step_down, moved
