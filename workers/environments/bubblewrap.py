"""A bubblewrap sandbox: own namespaces, read-only system folders, one writable tree, and no network but the proxy.

It also runs on the far machine of ssh, so it needs only Python 3.9, its standard library and layout.py.
"""

import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from workers.environments.layout import HOME, PROXY_SOCKET, TMP_BYTES, TREE, furnish, owner

_UID = 1000
_SYSTEM = ("usr", "bin", "sbin", "lib", "lib32", "lib64", "libx32")
# The rest of /etc may hold passwords, such as a mirror's in pip.conf.
_ETC = (
    "alternatives", "ssl/certs", "ssl/openssl.cnf", "ssl/cert.pem", "pki/tls/certs", "pki/ca-trust", "ca-certificates",
    "crypto-policies", "ld.so.cache", "ld.so.conf", "ld.so.conf.d", "localtime", "os-release", "mime.types", "protocols",
    "services", "fonts", "java*", "maven/m2.conf", "maven/logging", "python3*", "perl",
)  # fmt: skip


@dataclass(frozen=True)
class Walls:
    bwrap: Path
    python: str
    mounts: Sequence[str]
    hidden: Sequence[Path]  # Covered, in case a mount holds them.
    memory: int


def command(walls: Walls, folder: Path, proxy_socket: Path) -> list[str]:
    """Ends in the sandbox's Python."""
    binds = [
        *(("--ro-bind", Path(mount).resolve(), mount) for mount in walls.mounts),
        *(("--ro-bind", file, place) for file, place in furnish(folder, _UID, _UID)),
        ("--ro-bind", proxy_socket, PROXY_SOCKET),
        ("--bind", folder / "tree", TREE),
        ("--bind", folder / "home", HOME),
    ]
    prefix, binds = _leave_root(walls.bwrap, binds) if os.geteuid() == 0 else ([], binds)
    return [
        *prefix, str(walls.bwrap), "--unshare-all", "--unshare-user", "--disable-userns", "--die-with-parent",
        "--new-session", "--as-pid-1", "--cap-drop", "ALL", "--clearenv", "--hostname", "sandbox",
        "--uid", str(_UID), "--gid", str(_UID), "--proc", "/proc", "--dev", "/dev",
        "--perms", "1777", "--size", str(walls.memory), "--tmpfs", "/dev/shm", "--remount-ro", "/dev",
        "--perms", "1777", "--size", str(min(TMP_BYTES, walls.memory)), "--tmpfs", "/tmp", *_system(),
        *(str(word) for bind in binds for word in bind), *_covers(walls),
        "--remount-ro", "/", "--chdir", TREE, walls.python,
    ]  # fmt: skip


@cache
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


Bind = tuple[str, Path, str]


def _leave_root(bwrap: Path, binds: list[Bind]) -> tuple[list[str], list[Bind]]:
    """Started by root, bubblewrap ignores the process limit and leaves /proc/sys writable, so root steps down first.

    The user that it becomes cannot enter root's folders. A first stage mounts what lies there where it can.
    """
    setpriv = shutil.which("setpriv", path="/usr/bin:/bin")
    if setpriv is None:
        raise OSError("as root, the sandbox needs setpriv; install util-linux, or run Spola as a normal user")
    uid, gid = owner()
    step_down = [setpriv, f"--reuid={uid}", f"--regid={gid}", "--clear-groups"]
    stage, moved = [str(bwrap), "--dev-bind", "/", "/", "--die-with-parent", "--perms", "0755", "--tmpfs", "/run"], []
    for index, (option, source, target) in enumerate(binds):
        stage += ["--bind", str(source), f"/run/{index}"]
        moved.append((option, Path(f"/run/{index}"), target))
    return stage + step_down, moved
