import contextlib
import os
import pwd
import threading
from functools import partial

import pytest

from config.load import load
from config.process import programs
from tests.doubles.podman import Podman
from tests.doubles.sshd import Sshd
from tests.programs import require
from tests.workers.sandbox.kinds import CONFINED
from tests.world import toml, until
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


@pytest.fixture(params=CONFINED)
def kind(request):
    return request.param


@pytest.fixture
def environments(request, kind):
    """The `[environments]` table that `kind` needs."""
    server = {"ssh": "sshd", "container": "podman"}.get(kind)
    return {kind: dict(request.getfixturevalue(server).settings)} if server else {}


def _host(home, kind, environments, space=None, **workers):
    """Only the bubblewrap kind has bubblewrap on this side."""
    settings = {"workers": {"environment": kind} | workers, "environments": environments}
    settings["workspaces"] = {"default": {"spaces": {"/shop": space or {}}}}
    (home / "spola.toml").write_text("\n".join(f"{key} = {toml(value)}" for key, value in settings.items()))
    return Host(load(home=home, environ={}), programs.bubblewrap() if kind == "bubblewrap" else None)


@pytest.fixture
def host(tmp_path, kind, environments):
    return partial(_host, tmp_path, kind, environments)


@pytest.fixture
def folder(tmp_path):
    """The Worker's. Its name is also its name on the remote machine, so each test has its own."""
    return tmp_path / f"wrk_{tmp_path.name}"


@pytest.fixture
def sandbox(host, folder):
    """Opens a sandbox in the test's own folder. For a test that needs other settings, or that ends its sandbox."""
    with contextlib.ExitStack() as closing:

        def open_(space=None, untrusted=False, halt=None, **workers):
            repo = "/shop" if space else None
            opened = host(space, **workers).open(folder, "default", repo, halt or threading.Event(), untrusted)
            closing.callback(opened.close)
            return opened

        yield open_


@pytest.fixture(scope="module")
def _shared():
    yield (by_kind := {})
    for opened in by_kind.values():
        opened.close()


@pytest.fixture
def inside(_shared, kind, environments, tmp_path_factory, monkeypatch):
    """The module's one sandbox of this kind, with 64 MB of memory, opened while the host had secrets in its variables.

    A test must leave nothing running in it. The next test gets a new one if this one does.
    """
    if kind not in _shared:
        for name in ("MODEL_KEY", "ftp_proxy", "DOCKER_PASSWORD"):
            monkeypatch.setenv(name, "host-secret")
        home = tmp_path_factory.mktemp(kind)
        host = _host(home, kind, environments, memory="64MB")
        _shared[kind] = host.open(home / f"wrk_{home.name}", "default", None, threading.Event())
    yield (opened := _shared.pop(kind))
    with contextlib.ExitStack() as closing:
        closing.callback(opened.close)
        until(lambda: not opened.busy(), 10)
        closing.pop_all()
    _shared[kind] = opened
