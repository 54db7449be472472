"""Runs git on the host. Never point it at a tree that a sandbox can write: git runs commands from a tree's config."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

from config.errors import SpolaError

IDENTITY = {
    "GIT_AUTHOR_NAME": "Spola",
    "GIT_AUTHOR_EMAIL": "spola@localhost",
    "GIT_COMMITTER_NAME": "Spola",
    "GIT_COMMITTER_EMAIL": "spola@localhost",
}
_KEPT = ("GIT_SSL_CAINFO", "GIT_SSL_CAPATH", "GIT_EXEC_PATH", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM")


class GitError(SpolaError):
    pass


def git(folder: Path, *arguments: str | Path, config: Mapping[str, str] | None = None, timeout: float = 900) -> str:
    return git_bytes(folder, *arguments, config=config, timeout=timeout).decode(errors="replace").rstrip("\n")


def git_bytes(
    folder: Path,
    *arguments: str | Path,
    config: Mapping[str, str] | None = None,
    timeout: float = 900,
    stdin: bytes = b"",
) -> bytes:
    """`config` goes through the environment, so a token in it shows in no process list and no file."""
    config = {"safe.bareRepository": "all", **(config or {})}  # Spola's own are bare, whatever the user's git prefers.
    environ = {name: value for name, value in os.environ.items() if not name.startswith("GIT_") or name in _KEPT}
    environ |= IDENTITY | {"GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C", "GIT_CONFIG_COUNT": str(len(config))}
    for index, (key, value) in enumerate(config.items()):
        environ |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
    try:
        done = subprocess.run(
            ["git", "-C", folder, *arguments],
            env=environ,
            input=stdin,
            capture_output=True,
            timeout=timeout,
        )
    except FileNotFoundError:
        raise GitError("git is not installed; install it and put it on PATH") from None
    except subprocess.TimeoutExpired:
        raise GitError(f"git {arguments[0]} timed out after {timeout:.0f} s") from None
    if done.returncode:
        raise GitError(
            f"git {arguments[0]} failed: {(done.stderr + done.stdout).decode(errors='replace').strip()[:1000]}"
        )
    return done.stdout


def attempt(folder: Path, *arguments: str, stdin: bytes = b"") -> str | None:
    """For questions that git answers with its exit code."""
    try:
        return git_bytes(folder, *arguments, stdin=stdin).decode(errors="replace").rstrip("\n")
    except GitError:
        return None
