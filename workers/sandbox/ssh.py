"""Another machine, through one ssh connection that also carries the proxy. far.py does the work over there."""

import json
import os
import secrets
import shlex
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

import structlog

from config.environments import Ssh
from ports.sandbox import SandboxError
from workers.sandbox.confined import SOCKET
from workers.sandbox.launch import LOADER, Launch
from workers.sandbox.layout import TREE

log = structlog.get_logger()

_REMEDY = "Check [environments.ssh]; docs/sandbox.md lists what the far machine needs."
# On the command line, these win over any configuration file.
_OPTIONS = (
    "BatchMode=yes", "StrictHostKeyChecking=yes", "UpdateHostKeys=no", "NoHostAuthenticationForLocalhost=no",
    "ForwardAgent=no", "ForwardX11=no", "GSSAPIDelegateCredentials=no", "ControlPath=none", "RequestTTY=no",
    "ExitOnForwardFailure=yes", "ConnectTimeout=15", "ServerAliveInterval=5", "ServerAliveCountMax=3", "LogLevel=ERROR",
)  # fmt: skip
_DISCARD_SECONDS = 120
# Nothing is installed over there: the modules that far.py imports travel with it.
_FAR_PROGRAM = """
import sys, types
if sys.version_info < (3, 9):
    sys.exit("the far machine needs Python 3.9 or later; name one in environments.ssh.python")
for name, source in {sources!r}:
    module = sys.modules[name] = types.ModuleType(name)
    exec(compile(source, name, "exec"), module.__dict__)
module.main()
"""


def _far_program(**request: object) -> bytes:
    """A line for the loader, and one for far.py."""
    names = ("layout", "toolchains", "bubblewrap", "far")
    sources = [(f"workers.sandbox.{name}", Path(__file__).with_name(f"{name}.py").read_text()) for name in names]
    program = _FAR_PROGRAM.format(sources=[("workers", ""), ("workers.sandbox", ""), *sources])
    return f"{program!a}\n{json.dumps(request)}\n".encode()


def _file(key: str, named: str) -> str:
    if not (path := Path(named).expanduser().absolute()).is_file():
        raise SandboxError(f"environments.ssh.{key} names {path}, which is not a file")
    return str(path)


def _command(settings: Ssh, *more: str) -> list[str]:
    if (program := shutil.which("ssh")) is None:
        raise SandboxError("the ssh environment needs OpenSSH's ssh on PATH")
    options = [*_OPTIONS, f'UserKnownHostsFile="{_file("known_hosts", settings.known_hosts)}"']
    options += [f"User={settings.user}"] if settings.user else []
    options += [f"Port={settings.port}"] if settings.port else []
    if settings.identity_file:
        options += [f'IdentityFile="{_file("identity_file", settings.identity_file)}"', "IdentitiesOnly=yes"]
    configuration = _file("config_file", settings.config_file) if settings.config_file else "none"
    remote = shlex.join(["exec", settings.python, *LOADER])
    return [program, "-F", configuration, *(f"-o{option}" for option in options), *more, "--", settings.host, remote]


def launch(
    settings: Ssh, name: str, mounts: Sequence[str], env: Mapping[str, str], confined: bool, memory: int | None
) -> Launch:
    """`name` is the Worker's folder over there, below `settings.folder`. `mounts` and the default `memory` are its own."""
    socket = f"/tmp/spola-{secrets.token_hex(12)}.sock" if confined else None
    # ssh starts in the Worker's local folder, whose whole path may be too long for a socket.
    argv = _command(settings, *(["-R", f"{socket}:./{SOCKET}"] if socket else []))
    client_env = {key: os.environ[key] for key in ("PATH", "HOME", "SSH_AUTH_SOCK") if key in os.environ}

    def discard() -> None:
        try:
            request = _far_program(root=settings.folder, name=name, discard=True)
            subprocess.run(
                _command(settings), input=request, env=client_env, cwd="/", capture_output=True, check=True,
                timeout=_DISCARD_SECONDS,
            )  # fmt: skip
        except (OSError, subprocess.SubprocessError, SandboxError) as error:
            cause = (getattr(error, "stderr", None) or b"").decode(errors="replace").strip() or type(error).__name__
            log.warning("a tree is left on the far machine", folder=f"{settings.folder}/{name}", error=cause)

    prelude = _far_program(root=settings.folder, name=name, socket=socket, mounts=mounts, memory=memory, loader=LOADER)
    return Launch(argv, TREE, env, client_env=client_env, prelude=prelude, discard=discard, remedy=_REMEDY)
