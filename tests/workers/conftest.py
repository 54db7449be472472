import os
import pwd
import threading

import pytest

from config import programs
from config.load import load
from tests.doubles.sshd import Sshd
from tests.programs import require
from tests.workers.podman import Podman
from tests.world import toml
from workers.sandbox.host import Host


@pytest.fixture(scope="session")
def _sshd():
    require("ssh", "sshd", "ssh-keygen")
    if os.geteuid() != 0 and pwd.getpwuid(os.geteuid()).pw_shell.endswith(("nologin", "false")):
        pytest.skip("this account has no login shell, so sshd would run nothing for it")
    server = Sshd(programs.bubblewrap())
    yield server
    server.close()


@pytest.fixture
def sshd(_sshd):
    yield _sshd
    _sshd.down = False


@pytest.fixture(scope="session")
def _podman():
    require("podman")
    engine = Podman()
    try:
        if problem := engine.prepare():
            pytest.skip(f"podman cannot run a container here: {problem}")
        yield engine
    finally:
        engine.close()


@pytest.fixture
def podman(_podman, monkeypatch):
    for name, value in _podman.env.items():
        monkeypatch.setenv(name, value)
    return _podman


@pytest.fixture(params=["bubblewrap", "ssh", "container"])
def kind(request):
    return request.param


@pytest.fixture
def environments(request, kind):
    """The `[environments]` table that `kind` needs."""
    server = {"ssh": "sshd", "container": "podman"}.get(kind)
    return {kind: dict(request.getfixturevalue(server).settings)} if server else {}


@pytest.fixture
def host(tmp_path, kind, environments):
    """Only the bubblewrap kind has bubblewrap on this side."""

    def make(space=None, **workers):
        settings = {"workers": {"environment": kind} | workers, "environments": environments}
        settings["workspaces"] = {"default": {"spaces": {"/shop": space or {}}}}
        (tmp_path / "spola.toml").write_text("\n".join(f"{key} = {toml(value)}" for key, value in settings.items()))
        return Host(load(home=tmp_path, environ={}), programs.bubblewrap() if kind == "bubblewrap" else None)

    return make


@pytest.fixture
def folder(tmp_path):
    """The Worker's. Its name is also its name on the far machine, so each test has its own."""
    return tmp_path / f"wrk_{tmp_path.name}"


@pytest.fixture
def sandbox(host, folder):
    opened = []

    def open_(space=None, foreign=False, **workers):
        repo = "/shop" if space else None
        opened.append(host(space, **workers).open(folder, "default", repo, threading.Event(), foreign))
        return opened[-1]

    yield open_
    for environment in opened:
        environment.close()
