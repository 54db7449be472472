"""What this machine offers a Worker, and which kind of sandbox a space or a stdio MCP server gets."""

import contextlib
import os
import secrets
import sys
import tempfile
import threading
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from config.load import Config
from config.tables.mcp_and_a2a import McpServer
from config.tables.spaces import Space
from config.tables.workers import EnvironmentName
from ports.sandbox import FileError, Sandbox, SandboxError
from store.git import IDENTITY
from workers.environment.registries import registries
from workers.environment.toolchains import toolchains
from workers.sandbox import bubblewrap, container, ssh
from workers.sandbox.channel import take_over
from workers.sandbox.client import SandboxClient
from workers.sandbox.launch import LOADER, SOCKET, Launch, confine
from workers.sandbox.layout import TREE, checked_mounts, default_memory, programs_in
from workers.sandbox.stdio.plan import plan_for
from workers.sandbox.stdio.server import StdioServer

_REMEDY = (
    'Allow user namespaces (`spola doctor` says how), or set workers.environment to "container" or "ssh",'
    ' or to "unconfined" to do without a sandbox.'
)
_BASICS = {
    "LANG": "C.UTF-8", "TERM": "dumb", "CI": "true", "NO_COLOR": "1", "PAGER": "cat", "GIT_EDITOR": "true",
    "GIT_TERMINAL_PROMPT": "0", "PYTHONUNBUFFERED": "1", "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    # An edit of the same length within the same second would otherwise run the old bytecode.
    "PYTHONDONTWRITEBYTECODE": "1",
    # `pip install` then lands in the Worker's own home, where Debian's Python would refuse it.
    "PIP_BREAK_SYSTEM_PACKAGES": "1", **IDENTITY,
}  # fmt: skip

_INHERITED_WHEN_UNCONFINED = ("HOME", "LOGNAME", "PATH", "SHELL", "TERM", "USER")


class Host:
    """Opens sandboxes. It inspects the machine once, so worker processes that are forked later need not."""

    def __init__(self, config: Config, bwrap: Path | None) -> None:
        self._config, self._bwrap = config, bwrap
        self._tools = toolchains(os.environ, Path.home())
        self._registries = registries(os.environ, Path.home())
        certificates = [file for file in self._registries.files if not file.startswith("/etc/ssl/certs/")]
        self._shown = [*self._tools.mounts, *certificates]
        self._memory = config.settings.workers.memory or default_memory()
        # One name for every try, so that failed ones do not pile up on a remote machine.
        self._probe = f"probe-{secrets.token_hex(6)}"

    def open(
        self,
        folder: Path,
        workspace: str,
        repo: str | None,
        halt: threading.Event,
        untrusted: bool = False,
        hosts: tuple[str, ...] = (),
    ) -> Sandbox:
        """`untrusted` code, such as a fork's, gets none of the space's variables or hosts, and never runs unconfined."""
        folder = take_over(folder)
        settings = self._config.settings
        space = settings.workspaces[workspace].space(repo)
        kind = space.environment or settings.workers.environment
        if untrusted:
            space, kind, hosts = Space(mounts=space.mounts), self._kind_for_untrusted(kind), ()
        confined = untrusted or self._confines(kind)
        mounts = [*settings.workers.mounts, *space.mounts]
        try:
            match kind:
                case "bubblewrap":
                    mounts = checked_mounts(mounts)
                    launch = Launch(
                        self._bubblewrap(folder, mounts), TREE, self._local_env(mounts, space), remedy=_REMEDY
                    )
                case "container":
                    launch = self._container(folder, checked_mounts(mounts), space)
                case "ssh":
                    launch = self._ssh(f"{workspace}/{folder.name}", mounts, space, confined)
                case "unconfined":
                    launch = self._unconfined(folder, checked_mounts(mounts), space)
            if confined:
                allowed = [*self._registries.hosts, *settings.workers.allow_hosts, *space.allow_hosts, *hosts]
                setting = f'workspaces.{workspace}.spaces."{repo}".allow_hosts' if repo else "workers.allow_hosts"
                launch = confine(launch, folder, allowed, setting)
        except OSError as error:
            raise SandboxError(str(error)) from None
        return SandboxClient(replace(launch, memory=self._memory, disk=settings.workers.ignored_size), folder, halt)

    def start_server(self, folder: Path, workspace: str, name: str) -> StdioServer:
        """Always on this machine, where its program is. Its home is kept, for what npx or uvx downloads."""
        settings, key = self._config.settings.workspaces[workspace].mcp[name], f"workspaces.{workspace}.mcp.{name}"
        try:
            folder = take_over(folder)
            if settings.environment == "unconfined":
                launch, argv = _unconfined_server(settings)
            else:
                launch, argv = self._confined_server(
                    settings, folder, self._config.home / "mcp" / workspace / name, key
                )
        except OSError as error:
            raise SandboxError(str(error)) from None
        return StdioServer(replace(launch, memory=self._memory), folder, argv, settings.allow_hosts, key)

    def _confined_server(self, settings: McpServer, folder: Path, home: Path, key: str) -> tuple[Launch, list[str]]:
        remedy = (
            f'If this machine cannot run bubblewrap, use a server with a url, or set {key}.environment = "unconfined".'
        )
        if self._bwrap is None:
            raise SandboxError(f"there is no sandbox here. {remedy}")
        home.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        plan = plan_for(settings, self._config, key)
        argv = self._bubblewrap(folder, list(map(str, plan.readable)), list(map(str, plan.writable)), home)
        mirrors = self._registries.env if settings.installs else self._registries.certificates
        path = ":".join(dict.fromkeys([*plan.path, *programs_in(list(settings.mounts)), *self._tools.path]))
        env = {"LANG": "C.UTF-8", "NODE_USE_ENV_PROXY": "1", "PATH": path, **self._tools.env, **mirrors, **plan.env}
        launch = Launch(argv, TREE, env | settings.env, disk=self._config.settings.workers.ignored_size, remedy=remedy)
        hosts = [*(self._registries.hosts if settings.installs else ()), *settings.allow_hosts]
        return confine(launch, folder, hosts, f"{key}.allow_hosts"), plan.argv

    def _confines(self, kind: EnvironmentName) -> bool:
        remote = self._config.settings.environments.ssh
        return kind != "unconfined" and not (kind == "ssh" and remote and remote.sandbox == "unconfined")

    def _kind_for_untrusted(self, chosen: EnvironmentName) -> EnvironmentName:
        """A sandbox that the settings already use; failing that, bubblewrap on the machine that they name."""
        settings = self._config.settings
        for kind in (chosen, settings.workers.environment):
            if self._confines(kind):
                return kind
        if settings.environments.container:
            return "container"
        return "ssh" if chosen == "ssh" else "bubblewrap"

    def _local_env(self, mounts: list[str], space: Space) -> dict[str, str]:
        path = ":".join([*programs_in(mounts), *self._tools.path])
        return {**_BASICS, "PATH": path, **self._tools.env, **self._registries.env, **space.env}

    def _unconfined(self, folder: Path, mounts: list[str], space: Space) -> Launch:
        for name in ("tree", "home"):
            (folder / name).mkdir(exist_ok=True)
        env = self._local_env(mounts, space) | {"HOME": str(folder / "home")}
        env["PATH"] = space.env.get("PATH", f"{os.environ.get('PATH', '')}:{env['PATH']}")
        return Launch([sys.executable, *LOADER], str(folder / "tree"), env)

    def _bubblewrap(
        self, folder: Path, mounts: list[str], writable: Sequence[str] = (), home: Path | None = None
    ) -> list[str]:
        if self._bwrap is None:
            raise SandboxError(f"there is no sandbox here: bubblewrap needs Linux. {_REMEDY}")
        shown, hidden = [*self._shown, *mounts], self._config.private_paths
        spec = bubblewrap.Spec(self._bwrap, self._tools.python, shown, hidden, self._memory, writable, home)
        return [*bubblewrap.command(spec, folder, folder / SOCKET), *LOADER]

    def _container(self, folder: Path, mounts: list[str], space: Space) -> Launch:
        if (settings := self._config.settings.environments.container) is None:
            raise SandboxError('the "container" sandbox needs environments.container.image in the settings')
        env = {**_BASICS, "PATH": ":".join(programs_in(mounts)), **self._registries.env, **space.env}
        shown = list(dict.fromkeys([*self._registries.files, *mounts]))
        return container.launch(settings, folder, shown, self._config.private_paths, env)

    def _ssh(self, name: str, mounts: list[str], space: Space, confined: bool) -> Launch:
        if (settings := self._config.settings.environments.ssh) is None:
            raise SandboxError('the "ssh" sandbox needs environments.ssh.host in the settings')
        mirrors = {key: value for key, value in self._registries.env.items() if value not in self._registries.files}
        env = {**_BASICS, **mirrors, **space.env}
        return ssh.launch(settings, name, mounts, env, confined, self._config.settings.workers.memory)

    def problem(self) -> str | None:
        """Starts the default sandbox once, to learn whether Workers can run here."""
        workspace = next(iter(self._config.settings.workspaces))
        with tempfile.TemporaryDirectory(dir=self._config.home) as scratch:
            folder = Path(scratch, self._probe)
            try:
                with contextlib.closing(self.open(folder, workspace, None, threading.Event())) as sandbox:
                    tried = sandbox.run("touch probe ~/.spola/probe && git --version", 20)
                    sandbox.discard()
            except SandboxError as error:
                return f"Workers cannot start: {error}"
            except FileError as error:
                return f"Workers cannot start: their home cannot be written: {error}"
        if tried.exit:
            return f"Workers cannot start: they need git and a tree to write in: {tried.output.strip()}"
        return None


def _unconfined_server(settings: McpServer) -> tuple[Launch, list[str]]:
    env = {name: os.environ[name] for name in _INHERITED_WHEN_UNCONFINED if name in os.environ}
    launch = Launch([sys.executable, *LOADER], os.getcwd(), {"HOME": str(Path.home()), **env, **settings.env})
    return launch, [os.path.expanduser(settings.command or ""), *settings.args]
