"""The compilers and interpreters on the host's PATH, as folders that a sandbox can be given read-only.

It also runs on the far machine of ssh, so it needs only Python 3.9 and its standard library.
"""

import contextlib
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

SYSTEM_PATH = ("/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin")

# Folders that hold installed programs and nothing personal. Their parents, such as ~/.cargo, may hold credentials.
_IN_HOME = (
    ".pyenv/versions/*", ".rbenv/versions/*", ".nvm/versions/node/*", ".cargo/bin", ".volta/tools/image/*/*",
    ".asdf/installs/*/*", ".local/share/mise/installs/*/*", ".local/share/fnm/node-versions/*/installation",
    ".sdkman/candidates/*/*", ".bun/bin", ".deno/bin", "go/bin",
)  # fmt: skip


@dataclass(frozen=True)
class Toolchains:
    mounts: tuple[str, ...]
    path: tuple[str, ...]
    env: Mapping[str, str]
    python: str  # Runs inside.py.


def toolchains(environ: Mapping[str, str], home: Path) -> Toolchains:
    known = [folder.resolve() for pattern in _IN_HOME for folder in home.glob(pattern)]
    mounts, path, env = list[str](), list[str](), dict[str, str]()
    for entry in filter(None, environ.get("PATH", "").split(":")):
        folder = _behind_shims(Path(entry)).resolve()
        root = next((root for root in known if folder.is_relative_to(root)), None)
        if root is None and folder.is_relative_to("/opt") and folder.name == "bin" and len(folder.parts) > 3:
            root = None if (folder.parent / "pyvenv.cfg").exists() else folder.parent
        if folder.is_dir() and (root or folder.is_relative_to("/usr")):
            mounts += [str(root)] if root else []
            path.append(str(folder))
    rustup = Path(environ.get("RUSTUP_HOME") or home / ".rustup")
    if rustup.is_dir():
        mounts.append(str(rustup))
        env["RUSTUP_HOME"] = str(rustup)
    python = Path("/usr/bin/python3")
    if not python.exists():
        python = Path(sys.executable).resolve()
        mounts.append(str(Path(sys.base_prefix).resolve()))
        path.append(str(python.parent))
    return Toolchains(tuple(dict.fromkeys(mounts)), tuple(dict.fromkeys([*path, *SYSTEM_PATH])), env, str(python))


def _behind_shims(folder: Path) -> Path:
    """pyenv's and rbenv's shims write to their own folder, so the sandbox gets the version that they select."""
    tool = folder.parent / "bin" / folder.parent.name.lstrip(".")
    if folder.name == "shims" and tool.name in ("pyenv", "rbenv"):
        with contextlib.suppress(OSError, subprocess.SubprocessError):
            prefix = subprocess.run([tool, "prefix"], capture_output=True, text=True, timeout=10, check=True, cwd="/")
            return Path(prefix.stdout.strip().split(":")[0], "bin")
    return folder
