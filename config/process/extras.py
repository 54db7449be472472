"""Optional parts of Spola. In the private environment of ./run, each installs itself when it is first needed."""

import fcntl
import importlib
import shlex
import subprocess
import sys
import tomllib
from importlib.metadata import distributions
from pathlib import Path
from typing import Literal

from config.errors import SpolaError
from config.process import tracing
from config.settings import Settings

Extra = Literal["a2a", "oidc", "tracing"]

# For each extra in pyproject.toml, the package by which it is known to be installed.
_PACKAGES: dict[Extra, str] = {"a2a": "a2a-sdk", "oidc": "authlib", "tracing": "opentelemetry-exporter-otlp-proto-http"}
_PROJECT = Path(__file__).resolve().parents[2]
_PRIVATE = _PROJECT / ".venv"
_LOCK = _PROJECT / "requirements-extras.lock"


class MissingExtra(SpolaError):
    def __init__(self, extra: Extra, cause: str = "") -> None:
        command = shlex.join([sys.executable, "-m", "pip", "install", f"spola[{extra}]"])
        super().__init__(f"the extra `{extra}` is needed, and is not installed. {cause}Install it with: {command}")
        self.extra = extra


def needed_by(settings: Settings) -> list[Extra]:
    needs: dict[Extra, bool] = {
        "a2a": any(workspace.a2a for workspace in settings.workspaces.values()),
        "oidc": settings.console.oidc is not None,
        "tracing": tracing.is_on(settings.telemetry),
    }
    return [extra for extra, is_needed in needs.items() if is_needed]


def installs_itself() -> bool:
    """Whether this is the environment that ./run made, which no other program shares."""
    return Path(sys.prefix).resolve() == _PRIVATE.resolve()


def require(extra: Extra) -> None:
    """Raises MissingExtra."""
    installed = {f"{_PACKAGES[extra]}=={found.version}" for found in distributions(name=_PACKAGES[extra])}
    if installs_itself() and installed.isdisjoint(_LOCK.read_text().split()):
        _install(extra)
    elif not installed:
        raise MissingExtra(extra)


def _install(extra: Extra) -> None:
    print(f"Installing the extra `{extra}` (once)...", file=sys.stderr)
    wanted = tomllib.loads((_PROJECT / "pyproject.toml").read_text())["project"]["optional-dependencies"][extra]
    pip = [sys.executable, "-m", "pip", "install", "-q", "-c", str(_LOCK), *wanted]
    try:
        with (_PRIVATE / "bootstrap.lock").open("w") as guard:
            fcntl.flock(guard, fcntl.LOCK_EX)
            subprocess.run(pip, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace", check=True)
    except subprocess.CalledProcessError as error:
        raise MissingExtra(extra, f"pip failed: {error.stderr[-1000:]}") from None
    except OSError as error:
        raise MissingExtra(extra, f"Spola cannot install it: {error}. ") from None
    importlib.invalidate_caches()
