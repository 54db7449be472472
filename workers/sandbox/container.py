"""A container, through the docker or podman command. The engine must share this machine's files."""

import hashlib
import os
import secrets
import shutil
import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import structlog

from config.process.paths import is_root
from config.tables.workers import Container
from ports.sandbox import SandboxError
from workers.sandbox.launch import LOADER, SOCKET, Launch
from workers.sandbox.layout import HOME, PROCESSES, PROXY_SOCKET, TMP_BYTES, TREE, owner, prepare_folder

log = structlog.get_logger()

_REMEDY = "Check [environments.container]: the image must be pulled already, and hold Python and git (docs/sandbox.md)."
_CLIENT_VARIABLES = ("PATH", "HOME", "XDG_", "DBUS_", "DOCKER_", "CONTAINER_", "CONTAINERS_")
# Both engines copy these into a container from their own configuration, passwords included.
_PROXY_VARIABLES = ("http_proxy", "https_proxy", "ftp_proxy", "all_proxy")
_OPEN_FILES = 16384
_REMOVAL_SECONDS = 30


class _Engine:
    def __init__(self, settings: Container) -> None:
        names = [settings.engine] if settings.engine else ["podman", "docker"]
        if (program := next(filter(None, map(shutil.which, names)), None)) is None:
            raise SandboxError(f"the container sandbox needs {' or '.join(names)} on PATH")
        self.program = program
        self.env = {name: value for name, value in os.environ.items() if name.startswith(_CLIENT_VARIABLES)}

    def _call(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        try:
            return subprocess.run(
                [self.program, *arguments], env=self.env, cwd="/", stdin=subprocess.DEVNULL, capture_output=True,
                text=True, errors="replace", timeout=_REMOVAL_SECONDS,
            )  # fmt: skip
        except (OSError, subprocess.TimeoutExpired) as error:
            raise SandboxError(f"{self.program} does not answer: {error}") from None

    def remove(self, label: str) -> None:
        """Returns once no such container is listed: `rm` fails while the engine is removing one by itself."""
        deadline = time.monotonic() + _REMOVAL_SECONDS
        while True:
            listed = self._call("ps", "--all", "--quiet", "--filter", f"label={label}")
            if listed.returncode:
                raise SandboxError(f"{self.program} does not work: {listed.stderr.strip()[-1000:]}")
            if not listed.stdout.split():
                return
            removed = self._call("rm", "--force", "--volumes", *listed.stdout.split())
            if time.monotonic() > deadline:
                raise SandboxError(f"an earlier container cannot be removed: {removed.stderr.strip()[-1000:]}")


def launch(
    settings: Container, folder: Path, mounts: Sequence[str], hidden: Sequence[Path], env: Mapping[str, str]
) -> Launch:
    """First removes the container of any earlier run in `folder`."""
    engine, (uid, gid) = _Engine(settings), owner()
    worker = f"spola.worker={hashlib.sha256(bytes(folder)).hexdigest()[:24]}"
    run = f"spola.run={secrets.token_hex(12)}"
    if (folder / "passwd").exists():  # prepare_folder writes it before any container starts.
        engine.remove(worker)
    for mount in mounts:
        if held := next((path for path in hidden if path.is_relative_to(Path(mount).resolve())), None):
            raise SandboxError(f"the mounts setting names {mount}, which holds Spola's own {held}; name less")
    volumes = [
        *((Path(mount).resolve(), mount, "ro") for mount in mounts),
        *((file, place, "ro") for file, place in prepare_folder(folder, uid, gid)),
        (folder / SOCKET, PROXY_SOCKET, "ro"),
        (folder / "tree", TREE, "rw"),
        (folder / "home", HOME, "rw"),
    ]
    if odd := next((source for source, place, _ in volumes if ":" in f"{source}{place}"), None):
        raise SandboxError(f"a container cannot mount {odd}, because the path holds a colon")
    # Rootless podman would otherwise map the user to one that does not own the tree.
    own_user = ["--userns=keep-id"] if Path(engine.program).name == "podman" and not is_root() else []
    argv = [
        engine.program, "run", "--rm", "--interactive", "--pull=never", "--log-driver=none", "--stop-timeout=0",
        f"--label={worker}", f"--label={run}", "--network=none", "--hostname=sandbox", f"--user={uid}:{gid}", *own_user,
        "--cap-drop=ALL", "--security-opt=no-new-privileges", "--read-only", "--init=false", "--no-healthcheck",
        f"--ulimit=nproc={PROCESSES}:{PROCESSES}", f"--ulimit=nofile={_OPEN_FILES}:{_OPEN_FILES}",
        f"--tmpfs=/tmp:rw,exec,mode=1777,size={TMP_BYTES}",
        *(f"--volume={source}:{place}:{mode}" for source, place, mode in volumes),
        *(f"--env={form}=" for name in _PROXY_VARIABLES for form in (name, name.upper())),
        f"--workdir={TREE}", f"--entrypoint={settings.python}", *settings.options, settings.image, *LOADER,
    ]  # fmt: skip

    def end() -> None:
        try:
            engine.remove(run)
        except SandboxError as error:
            log.warning("a container may be left; the Worker's next run removes it", error=error)

    return Launch(argv, TREE, env, inherit=True, client_env=engine.env, end=end, remedy=_REMEDY)
