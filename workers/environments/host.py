"""What this machine offers a Worker, and which environment a space gets."""

import os
import sys
import tempfile
import threading
from pathlib import Path

from config.load import Config
from config.settings import Space
from store.git import IDENTITY
from workers.environments import bubblewrap
from workers.environments.environment import Environment, Launch, SandboxError, end_earlier
from workers.environments.registries import registries
from workers.environments.toolchains import toolchains

_REMEDY = 'Allow user namespaces (docs/sandbox.md), or set workers.environment = "unconfined" to do without a sandbox.'
_BASICS = {
    "LANG": "C.UTF-8", "TERM": "dumb", "CI": "true", "NO_COLOR": "1", "PAGER": "cat", "GIT_EDITOR": "true",
    "GIT_TERMINAL_PROMPT": "0", "PYTHONUNBUFFERED": "1", "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    # An edit of the same length within the same second would otherwise run the old bytecode.
    "PYTHONDONTWRITEBYTECODE": "1",
    # `pip install` then lands in the Worker's own home, where Debian's Python would refuse it.
    "PIP_BREAK_SYSTEM_PACKAGES": "1", **IDENTITY,
}  # fmt: skip


class Host:
    """Looks at the machine once, before the fork."""

    def __init__(self, config: Config, bwrap: Path | None) -> None:
        self._config, self._bwrap = config, bwrap
        self._tools = toolchains(os.environ, Path.home())
        self._registries = registries(os.environ, Path.home())

    def open(
        self, folder: Path, workspace: str, repo: str | None, halt: threading.Event, foreign: bool = False
    ) -> Environment:
        """`foreign` code, a fork's, gets none of the space's variables or hosts, and never runs unconfined."""
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        end_earlier(folder)
        space = self._config.settings.workspaces[workspace].space(repo)
        if foreign:
            space = Space(mounts=space.mounts, environment="bubblewrap")
        setting = f'workspaces.{workspace}.spaces."{repo}".allow_hosts' if repo else "workers.allow_hosts"
        launch = self._launch(folder, space, setting)
        try:
            return Environment(launch, folder, halt)
        except SandboxError as error:
            if launch.proxy:
                launch.proxy.close()
                raise SandboxError(f"{error}. {_REMEDY}") from None
            raise

    def _launch(self, folder: Path, space: Space, setting: str) -> Launch:
        defaults = self._config.settings.workers
        extra = [str(Path(mount).expanduser()) for mount in (*defaults.mounts, *space.mounts)]
        if missing := [mount for mount in extra if not (Path(mount).is_absolute() and Path(mount).exists())]:
            raise SandboxError(f"the mounts setting names {missing[0]}, which is not an absolute path that exists")
        programs = [f"{mount}/bin" for mount in extra if Path(mount, "bin").is_dir()]
        path = ":".join([*programs, *(mount for mount in extra if mount.endswith("/bin")), *self._tools.path])
        env = {**_BASICS, "PATH": path, **self._tools.env, **self._registries.env, **space.env}
        if (space.environment or defaults.environment) == "unconfined":
            for name in ("tree", "home"):
                (folder / name).mkdir(exist_ok=True)
            own = {"HOME": str(folder / "home"), "PATH": space.env.get("PATH", f"{os.environ.get('PATH', '')}:{path}")}
            return Launch([sys.executable], str(folder / "tree"), env | own)
        if self._bwrap is None:
            raise SandboxError(f"there is no sandbox here: bubblewrap needs Linux. {_REMEDY}")
        walls = bubblewrap.Walls(
            bwrap=self._bwrap,
            python=self._tools.python,
            mounts=[
                *self._tools.mounts,
                *(f for f in self._registries.files if not f.startswith("/etc/ssl/certs/")),
                *extra,
            ],
            hidden=[path for path in (self._config.home, self._config.file) if path],
            hosts=[*self._registries.hosts, *defaults.allow_hosts, *space.allow_hosts],
            hosts_setting=setting,
        )
        return bubblewrap.launch(walls, folder, env)

    def problem(self) -> str | None:
        """Starts the default environment once, to learn whether Workers can run here."""
        with tempfile.TemporaryDirectory(dir=self._config.home) as folder:
            try:
                self.open(Path(folder), next(iter(self._config.settings.workspaces)), None, threading.Event()).close()
            except SandboxError as error:
                return f"Workers cannot start: {error}"
        return None
