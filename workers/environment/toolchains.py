"""The compilers and interpreters on the host's PATH, as folders that a sandbox can be given read-only.

It also runs on the remote machine of ssh, so it needs only Python 3.9 and its standard library.
"""

import contextlib
import os
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

SYSTEM_PATH = ("/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin")

# Folders that hold installed programs and nothing personal. Their parents, such as ~/.cargo, may hold credentials.
_IN_HOME = (
    ".pyenv/versions/*", ".rbenv/versions/*", ".nvm/versions/node/*", ".cargo/bin", ".volta/tools/image/*/*",
    ".asdf/installs/*/*", ".local/share/mise/installs/*/*", ".local/share/fnm/node-versions/*/installation",
    ".sdkman/candidates/*/*", ".bun/bin", ".deno/bin", "go/bin", ".local/share/uv/python/*",
)  # fmt: skip
# The rest of a conda environment may hold a channel's token, saved variables, and other environments.
_OF_CONDA = ("bin", "sbin", "lib", "libexec", "include", "share", "ssl", "go", "*-conda-*")
# These are one file each, in a folder such as ~/.local/bin, whose other files may be anything.
_LONE_PROGRAMS = ("uv", "uvx")


@dataclass(frozen=True)
class Toolchains:
    mounts: tuple[str, ...]
    path: tuple[str, ...]
    env: Mapping[str, str]
    python: str  # Runs the program in workers/sandbox/inside.


def toolchains(environ: Mapping[str, str], home: Path) -> Toolchains:
    known = [folder.resolve() for pattern in _IN_HOME for folder in home.glob(pattern)]
    mounts, path, env = list[str](), list[str](), dict[str, str]()
    for entry in filter(None, environ.get("PATH", "").split(":")):
        folder = behind_shims(Path(entry)).resolve()
        shown = _parts_behind(folder, known) if os.path.isdir(folder) else []
        if shown or (os.path.isdir(folder) and folder.is_relative_to("/usr")):
            mounts += map(str, shown)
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


def _parts_behind(folder: Path, known: list[Path]) -> list[Path]:
    """What the programs in a folder of PATH need, outside /usr."""
    prefix = folder.parent
    if roots := [root for root in known if folder.is_relative_to(root)]:
        return roots[:1]
    if folder.name != "bin" or folder.is_relative_to("/usr") or os.path.exists(prefix / "pyvenv.cfg"):
        return []
    if os.path.isdir(prefix / "conda-meta"):
        return [part for pattern in _OF_CONDA for part in prefix.glob(pattern)]
    if folder.is_relative_to("/opt") and len(folder.parts) > 3:
        return [prefix]
    return [file for file in map(folder.joinpath, _LONE_PROGRAMS) if os.path.isfile(file)]


@cache
def behind_shims(folder: Path) -> Path:
    """pyenv's and rbenv's shims write to their own folder, so the sandbox gets the version that they select."""
    tool = folder.parent / "bin" / folder.parent.name.lstrip(".")
    if folder.name == "shims" and tool.name in ("pyenv", "rbenv"):
        with contextlib.suppress(OSError, subprocess.SubprocessError):
            prefix = subprocess.run([tool, "prefix"], capture_output=True, text=True, timeout=10, check=True, cwd="/")
            return Path(prefix.stdout.strip().split(":")[0], "bin")
    return folder
