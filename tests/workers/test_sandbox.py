"""One suite for the three real sandboxes. Every address that one is pointed at is a loopback server of the test's own."""

import contextlib
import io
import os
import secrets
import signal
import subprocess
import sys
import tempfile
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from config.load import load
from ports.sandbox import FileError, SandboxError
from tests.doubles.server import Double, Response
from tests.workers.strays import FREE, HOLD
from tests.world import until
from workers.environment.registries import registries
from workers.sandbox.client import SandboxClient
from workers.sandbox.host import Host
from workers.sandbox.launch import LOADER, Launch
from workers.sandbox.proxy import allows


class Index(Double):
    """A package index that holds one small wheel."""

    def handle(self, request):
        if not request.path.endswith(".whl"):
            return Response(
                b'<a href="/tiny-1-py3-none-any.whl">tiny-1-py3-none-any.whl</a>', headers={"Content-Type": "text/html"}
            )
        with zipfile.ZipFile(content := io.BytesIO(), "w") as wheel:
            wheel.writestr("tiny.py", "print('tiny works')")
            wheel.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n")
            wheel.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
            wheel.writestr("tiny-1.dist-info/RECORD", "")
        return Response(content.getvalue())


@pytest.fixture
def index():
    server = Index()
    yield server
    server.close()


def fetch(url, proxied=True):
    handler = f"u.ProxyHandler({{'http': os.environ['http_proxy']}} if {proxied} else {{}})"
    script = f"import os, urllib.request as u; print(u.build_opener({handler}).open('{url}').status)"
    return f'no_proxy= NO_PROXY= python3 -c "{script}"'


def test_it_is_never_root_and_sees_nothing_of_the_host(sandbox, tmp_path, kind, monkeypatch):
    (tmp_path / "secret").write_text("host secret")
    for name in ("MODEL_KEY", "ftp_proxy", "DOCKER_PASSWORD"):
        monkeypatch.setenv(name, "host-secret")
    inside = sandbox()
    assert inside.run("id -un; echo ok >file; cat file").output == "worker\nok\n"
    forbidden = [f"cat {tmp_path}/secret", "touch /usr/x", "touch /x", "cat /etc/shadow", f"ls /proc/{os.getpid()}/fd"]
    forbidden += ["unshare -U true"] if kind != "container" else []  # There, the engine's seccomp profile decides.
    assert [command for command in forbidden if inside.run(command).exit == 0] == []
    variables = inside.run("env; cat /proc/1/environ").output
    assert "HOME=/home/worker" in variables
    assert [word for word in ("host-secret", "far-secret", "SSH_") if word in variables] == []
    seconds = f"600.{secrets.randbelow(10**9)}"
    inside.start(f"sleep {seconds}", 600)
    sleepers = until(lambda: [p for p in psutil.process_iter(["cmdline"]) if p.info["cmdline"] == ["sleep", seconds]])
    assert sleepers[0].uids().real != 0


def test_a_new_run_ends_the_earlier_one_and_finds_its_files(sandbox):
    earlier = sandbox()
    earlier.run(f"echo tree >file; echo home >~/file; {HOLD}")
    assert earlier.busy()
    assert earlier.run(FREE).exit == 1
    later = sandbox()
    assert later.run(f"{FREE} && cat file ~/file").output == "tree\nhome\n"
    with pytest.raises(SandboxError, match=r"outcome .* is unknown"):
        earlier.run("true")
    earlier.close()
    assert later.run("echo alive").output == "alive\n"


DAEMON = """
import sys, threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from config.load import load
from spola.daemon import programs
from workers.sandbox.host import Host
folder = Path(sys.argv[1])
host = Host(load(home=folder.parent, environ={}), programs.bubblewrap())
inside = host.open(folder, "default", None, threading.Event())
print(inside.run(sys.argv[2]).exit, flush=True)
sys.stdin.read()
"""


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
def test_nothing_that_a_lost_daemon_started_meets_the_next_run(host, sandbox, folder, fate):
    host()
    command, root = [sys.executable, "-c", DAEMON, folder, HOLD], Path(__file__).parents[2]
    with subprocess.Popen(command, cwd=root, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as daemon:
        try:
            assert daemon.stdout.readline() == b"0\n"
            daemon.send_signal(fate)
            assert sandbox().run(f"test -e held && {FREE}").exit == 0
        finally:
            daemon.kill()


def test_a_forks_code_is_confined_even_where_the_space_is_not(sandbox):
    inside = sandbox({"environment": "unconfined", "env": {"SPACE_TOKEN": "given"}}, foreign=True)
    assert inside.run("pwd; echo $SPACE_TOKEN").output == "/workspace\n\n"


def test_the_probe_passes_and_leaves_nothing(host, tmp_path):
    assert host().problem() is None
    assert [path.name for path in tmp_path.iterdir()] == ["spola.toml"]


def test_file_tools_reach_nothing_that_a_command_could_not(sandbox, tmp_path):
    (tmp_path / "secret").write_text("host secret")
    inside = sandbox()
    inside.run(f"ln -s {tmp_path}/secret link; mkfifo pipe")
    for path in ("link", f"../..{tmp_path}/secret", "pipe", "/dev/zero", "."):
        with pytest.raises(FileError):
            list(inside.read(path, 1000))
    with pytest.raises(FileError):
        inside.write("link", b"overwritten")
    assert (tmp_path / "secret").read_text() == "host secret"
    inside.write("deep/big", content := os.urandom(3 * 2**20))
    assert b"".join(inside.read("deep/big", 2**22)) == content


def test_output_is_whole_in_order_and_bounded(sandbox):
    inside = sandbox()
    told = inside.run("echo one; echo two >/dev/stderr; echo three >/dev/stdout; yes | head -1; cat; exit 3")
    assert (told.output, told.exit) == ("one\ntwo\nthree\ny\n", 3)
    assert {inside.run("printf last").output for _ in range(30)} == {"last"}
    head, gap, tail = inside.run("echo first; head -c 7000000 /dev/zero; echo -n last").output.split("\n")[1:]
    assert (len(head), gap, len(tail), tail[-4:]) == (10**6 - 6, "[5000010 bytes were not kept]", 10**6, "last")
    # What it leaves behind holds its output open, and goes on writing there.
    assert (
        inside.run("(until test -e ~/go; do sleep 0.02; done; seq 99999; touch ~/done) & echo left").output == "left\n"
    )
    assert inside.run("touch ~/go; until test -e ~/done; do sleep 0.02; done", timeout=30).exit == 0
    with pytest.raises(FileError, match="null"):
        inside.run("echo \0")


def test_a_command_is_ended_at_its_limit_or_on_demand_while_nobody_waits_for_it(sandbox):
    inside = sandbox()
    overdue, endless = inside.start("sleep 600", 0.05), inside.start("echo began; touch ~/began; sleep 600", 600)
    ended = until(lambda: inside.peek(overdue))
    assert (ended.exit, ended.timed_out) == (-signal.SIGKILL, True)
    inside.run("until test -e ~/began; do sleep 0.02; done")
    killed = inside.wait(endless, kill=True)
    assert (killed.exit, killed.timed_out, killed.output) == (-signal.SIGKILL, False, "began\n")
    until(lambda: not inside.busy())


def test_the_proxy_refuses_by_name_and_nothing_goes_around_it(sandbox, index):
    inside = sandbox()
    assert "403" in inside.run(fetch(index.url)).output
    assert inside.refusals() == [
        f"The sandbox may not reach {index.url[7:]}. An admin can add it to workers.allow_hosts in Spola's settings."
    ]
    assert "refused" in inside.run(fetch(index.url, proxied=False)).output
    assert index.log == []
    assert sandbox(allow_hosts=[index.url[7:]]).run(fetch(index.url)).output == "200\n"


def test_packages_install_from_the_hosts_mirror_without_its_password(sandbox, index, monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", index.url.replace("//", "//me:mirror-password@"))
    inside = sandbox()
    if inside.run("python3 -m pip --version").exit:
        pytest.skip("this machine's Python has no pip")
    output = inside.run("python3 -m pip install -q tiny && python3 -m tiny; env").output
    assert "tiny works" in output
    assert "mirror-password" not in output


def test_mirrors_are_read_from_the_package_managers_files(tmp_path):
    (tmp_path / ".npmrc").write_text("registry=https://npm.corp.example/\n//npm.corp.example/:_authToken=abc")
    (tmp_path / ".pip").mkdir()
    (tmp_path / ".pip/pip.conf").write_text("[global]\nindex-url = https://a:b@pip.corp.example:8443/simple")
    found = registries({}, tmp_path)
    assert {"npm.corp.example", "pip.corp.example:8443"} <= set(found.hosts)
    assert found.env["PIP_INDEX_URL"] == "https://pip.corp.example:8443/simple"


@pytest.mark.parametrize(
    ("host", "port", "allowed"),
    [
        ("files.example", 443, True),
        ("FILES.example.", 80, True),
        ("files.example", 22, False),
        ("evilfiles.example", 443, False),
        ("files.example.evil.example", 443, False),
        ("a.cdn.example", 443, True),
        ("evilcdn.example", 443, False),
        ("evil.example\0.cdn.example", 443, False),
        ("db.example", 5432, True),
        ("db.example", 443, False),
    ],
)
def test_the_allow_list(host, port, allowed):
    assert allows(["files.example", "*.cdn.example", "db.example:5432"], host, port) is allowed


@pytest.fixture
def toolchain():
    """Outside pytest's folder, which the far machine's user may not enter."""
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


def test_mounts_are_read_only_and_their_programs_are_on_the_path(sandbox, toolchain):
    toolchain.chmod(0o777)
    (toolchain / "bin").mkdir()
    (toolchain / "bin/hello").write_text("#!/bin/sh\necho hello from the mount")
    (toolchain / "bin/hello").chmod(0o755)
    output = sandbox(mounts=[str(toolchain)]).run(f"hello; touch {toolchain}/x").output
    assert "hello from the mount" in output
    assert "Read-only file system" in output
    with pytest.raises(SandboxError, match="mounts"):
        sandbox(mounts=["/no/such/folder"])


@pytest.mark.parametrize("kind", ["bubblewrap"])
def test_a_conda_environment_and_uv_come_without_what_lies_beside_them(sandbox, toolchain, monkeypatch):
    programs = {"conda/bin/tool": "cat $(dirname $0)/../lib/part", "local/bin/uv": "echo uv", "conda/lib/part": "conda"}
    private = ("conda/.condarc", "conda/conda-meta/state", "local/bin/deploy")
    for name, line in (programs | dict.fromkeys(private, "a token")).items():
        (toolchain / name).parent.mkdir(parents=True, exist_ok=True)
        (toolchain / name).write_text(f"{line}\n")
        (toolchain / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{toolchain}/conda/bin:{toolchain}/local/bin:/usr/bin")
    inside = sandbox()
    assert inside.run("tool; uv; python -c 'print(3)'").output == "conda\nuv\n3\n"
    assert [name for name in private if inside.run(f"test -e {toolchain}/{name}").exit == 0] == []


def test_a_command_that_meets_a_wall_is_told_once_what_to_do(sandbox):
    inside = sandbox()
    for command, words in {
        "sudo -n true": "no root",
        "frobnicate | cat": "workers.mounts",
        "touch /usr/x": "your home and /tmp",
        "echo 'curl: (6) Could not resolve host: files.example'": "$https_proxy",
    }.items():
        inside.run(command)
        (advice,) = inside.refusals()
        assert words in advice
        inside.run(command)
        assert inside.refusals() == []


def test_killing_every_process_inside_does_not_kill_the_sandbox(sandbox):
    inside = sandbox()
    inside.run("kill -9 -1 1; kill -INT 1; kill -STOP 1")
    assert inside.run("echo alive").output == "alive\n"


def test_a_python_that_cannot_read_our_bytecode_gets_the_source(tmp_path):
    pretend = f"import sys; sys.modules['_frozen_importlib_external'].MAGIC_NUMBER = b'else'; {LOADER[-1]}"
    launch = Launch([sys.executable, *LOADER[:-1], pretend], str(tmp_path), {"HOME": str(tmp_path)})
    with contextlib.closing(SandboxClient(launch, tmp_path, threading.Event())) as inside:
        assert inside.run("echo alive").output == "alive\n"


def test_with_no_sandbox_it_refuses_unless_unconfined_is_named(tmp_path):
    assert "workers.environment" in Host(load(home=tmp_path, environ={}), None).problem()
    (tmp_path / "spola.toml").write_text('[workers]\nenvironment = "unconfined"')
    assert Host(load(home=tmp_path, environ={}), None).problem() is None


@pytest.mark.parametrize("kind", ["bubblewrap"])
def test_two_threads_each_get_their_own_answers(sandbox):
    inside = sandbox()
    with ThreadPoolExecutor(2) as pool:
        outputs = list(pool.map(lambda number: inside.run(f"echo {number}").output, range(40)))
    assert outputs == [f"{number}\n" for number in range(40)]
