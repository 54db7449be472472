"""Each Environment that the settings use, by running a command in it."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from config.load import Config
from config.process import programs
from config.tables.workers import EnvironmentName
from ports.setup import Check, Finding, failed, ok, warning
from workers.sandbox.host import Host

_REMEDIES: Mapping[EnvironmentName, str] = {
    "bubblewrap": "Install git and bubblewrap 0.8 or later, and check that each of `mounts` exists.",
    "container": "Check [environments.container]: the engine must run, and the image be pulled and hold Python and git.",
    "ssh": "Check [environments.ssh]: the host's key must be known, and the machine needs Python, git and bubblewrap.",
    "unconfined": "Install git, and check that each of `mounts` exists.",
}
_OTHERWISE = 'Or set workers.environment to "container" or "ssh".'
_APPARMOR = """AppArmor restricts user namespaces here. Allow them for bubblewrap alone:
  sudo apt-get install bubblewrap
  printf 'abi <abi/4.0>,\\nprofile bwrap /usr/bin/bwrap flags=(unconfined) {\\n  userns,\\n}\\n' | sudo tee /etc/apparmor.d/bwrap
  sudo apparmor_parser -r /etc/apparmor.d/bwrap"""
_SYSCTL = """The kernel has user namespaces switched off. Switch them on:
  echo '{0} = {1}' | sudo tee -a /etc/sysctl.d/60-spola.conf && sudo sysctl --system"""
_CONTAINER = """This is a container, whose default profile blocks user namespaces. Start it with:
  --security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined"""
_KUBERNETES = 'This is a Kubernetes pod, which blocks user namespaces. Set workers.environment = "ssh", to a machine that allows them.'

Setting = tuple[EnvironmentName, tuple[str, ...]]


def _settings(config: Config, names: Sequence[str]) -> dict[Setting, str | None]:
    """Each distinct Environment and its mounts, with the first space that asks for it."""
    workers = config.settings.workers
    found: dict[Setting, str | None] = {(workers.environment, workers.mounts): None}
    for name in names:
        for repo, space in config.settings.workspaces[name].spaces.items():
            found.setdefault((space.environment or workers.environment, (*workers.mounts, *space.mounts)), repo)
    return found


def program(config: Config) -> Path | None:
    used = {kind for kind, _ in _settings(config, list(config.settings.workspaces))}
    servers = (server for workspace in config.settings.workspaces.values() for server in workspace.mcp.values())
    return programs.bubblewrap() if "bubblewrap" in used or any(server.is_sandboxed for server in servers) else None


def checks(config: Config, names: Sequence[str]) -> list[Check]:
    return [
        Check("sandbox", partial(_tried, config, kind, mounts), _REMEDIES[kind], f"{kind} for {repo}" if repo else kind)
        for (kind, mounts), repo in _settings(config, names).items()
    ]


def _tried(config: Config, kind: EnvironmentName, mounts: tuple[str, ...]) -> Iterator[Finding]:
    workers = config.settings.workers.model_copy(update={"environment": kind, "mounts": mounts})
    as_default = replace(config, settings=config.settings.model_copy(update={"workers": workers}))
    problem = Host(as_default, programs.bubblewrap() if kind == "bubblewrap" else None).problem()
    far = config.settings.environments.ssh
    if problem:
        walled = kind == "bubblewrap" and "bwrap:" in problem
        yield failed("sandbox", problem, namespace_remedy(Path("/"), os.environ) if walled else _REMEDIES[kind])
    elif kind == "unconfined" or (kind == "ssh" and far and far.sandbox == "unconfined"):
        yield warning(
            "sandbox", "it ran a command, with no sandbox: a Worker can read and change all that its user can",
            'Use "bubblewrap" or "container" unless you trust every repository and everyone who may ask.',
        )  # fmt: skip
    else:
        yield ok("sandbox", "it ran git and wrote a file")


def namespace_remedy(root: Path, environ: Mapping[str, str]) -> str:
    """Why bubblewrap may not make its namespaces on the machine whose files are under `root`, and the way out."""

    def sysctl(name: str) -> str | None:
        try:
            return (root / "proc/sys" / name.replace(".", "/")).read_text().strip()
        except OSError:
            return None

    if "KUBERNETES_SERVICE_HOST" in environ:
        return _KUBERNETES
    causes = [_CONTAINER] if (root / ".dockerenv").exists() or (root / "run/.containerenv").exists() else []
    for name, wanted in (("kernel.unprivileged_userns_clone", 1), ("user.max_user_namespaces", 15000)):
        causes += [_SYSCTL.format(name, wanted)] if sysctl(name) == "0" else []
    causes += [_APPARMOR] if sysctl("kernel.apparmor_restrict_unprivileged_userns") == "1" else []
    unknown = "Let this user make user namespaces: look for seccomp, SELinux, or RestrictNamespaces= in a systemd unit."
    return "\n".join([*(causes or [unknown]), _OTHERWISE])
