"""What every Sandbox promises. Each test runs on real bubblewrap, a real sshd on loopback and real podman."""

import os
import secrets
import signal
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from kernel.models.caller import Halted
from ports.sandbox import FileError, SandboxError
from tests.workers.sandbox.kinds import every_kind, only
from tests.workers.sandbox.strays import FREE, HOLD
from tests.world import until


def sleeping(seconds):
    return [process for process in psutil.process_iter(["cmdline"]) if process.info["cmdline"] == ["sleep", seconds]]


def test_it_is_never_root_and_sees_nothing_of_the_host(inside, tmp_path, kind):
    (tmp_path / "secret").write_text("host secret")
    assert inside.run("id -un; echo ok >file; cat file").output == "worker\nok\n"
    forbidden = [f"cat {tmp_path}/secret", "touch /usr/x", "touch /x", "cat /etc/shadow", f"ls /proc/{os.getpid()}/fd"]
    forbidden += ["unshare -U true"] if kind != "container" else []  # There, the engine's seccomp profile decides.
    assert [command for command in forbidden if inside.run(command).exit == 0] == []
    variables = inside.run("env; cat /proc/1/environ").output
    assert "HOME=/home/worker" in variables
    assert [word for word in ("host-secret", "far-secret", "SSH_") if word in variables] == []
    seconds = f"600.{secrets.randbelow(10**9)}"
    number = inside.start(f"sleep {seconds}", 600)
    sleepers = until(lambda: sleeping(seconds))
    assert sleepers[0].uids().real != 0
    inside.wait(number, kill=True)


@every_kind
def test_commands_get_none_of_the_hosts_variables(inside):
    variables = inside.run("env").output
    assert "GIT_AUTHOR_NAME=Spola" in variables
    assert "-secret" not in variables


@every_kind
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
    assert not earlier.alive
    assert later.run("echo alive").output == "alive\n"


@every_kind
def test_a_halted_run_stops_waiting_and_closing_ends_every_process(sandbox):
    opened, seconds = sandbox(halt=(halt := threading.Event())), f"600.{secrets.randbelow(10**9)}"
    number = opened.start(f"(setsid sleep {seconds} &); sleep 600", 600)
    until(lambda: sleeping(seconds))
    halt.set()
    with pytest.raises(Halted):
        opened.wait(number)
    opened.close()
    until(lambda: not sleeping(seconds))


DAEMON = """
import sys, threading
from pathlib import Path
from config.load import load
from config.process import programs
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
    command, root = [sys.executable, "-c", DAEMON, folder, HOLD], Path(__file__).parents[3]
    with subprocess.Popen(command, cwd=root, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as daemon:
        try:
            assert daemon.stdout.readline() == b"0\n"
            daemon.send_signal(fate)
            assert sandbox().run(f"test -e held && {FREE}").exit == 0
        finally:
            daemon.kill()


def test_a_forks_code_is_confined_even_where_the_space_is_not(sandbox):
    inside = sandbox({"environment": "unconfined", "env": {"SPACE_TOKEN": "given"}}, untrusted=True)
    assert inside.run("pwd; echo $SPACE_TOKEN").output == "/workspace\n\n"


@every_kind
def test_the_probe_passes_and_leaves_nothing(host, tmp_path):
    assert host().problem() is None
    assert [path.name for path in tmp_path.iterdir()] == ["spola.toml"]


def test_file_tools_reach_nothing_that_a_command_could_not(inside, tmp_path):
    (tmp_path / "secret").write_text("host secret")
    inside.run(f"ln -s {tmp_path}/secret link; mkfifo pipe")
    for path in ("link", f"../..{tmp_path}/secret", "pipe", "/dev/zero", "."):
        with pytest.raises(FileError):
            list(inside.read(path, 1000))
    with pytest.raises(FileError):
        inside.write("link", b"overwritten")
    assert (tmp_path / "secret").read_text() == "host secret"


@every_kind
def test_commands_and_file_operations_see_the_same_files(inside, tmp_path):
    (tmp_path / "big").write_bytes(content := os.urandom(3 * 2**20))
    inside.write("deep/big", tmp_path / "big")
    inside.write("~/note", b"at home\n")
    assert inside.run("cat ~/note; cp deep/big copy").output == "at home\n"
    assert b"".join(inside.read("copy", 2**22)) == content
    with pytest.raises(FileError, match="larger than 2 MB"):
        list(inside.read("copy", 2**21))


@every_kind
def test_a_replaced_file_keeps_its_mode_and_its_links(inside):
    inside.run("mkdir kept; cd kept; echo old | tee script >first; chmod 750 script; ln -s script soft; ln first hard")
    for path in ("kept/soft", "kept/first"):
        inside.replace(path, b"new\n")
    assert inside.run("cd kept; stat -c %a script; cat script hard; ls -A").output.split() == [
        "750", "new", "new", "first", "hard", "script", "soft",
    ]  # fmt: skip
    assert [inside.locate(path) for path in ("kept/soft", "kept/none")] == [("kept/script", True), ("kept/none", False)]


@every_kind
def test_output_is_whole_in_order_and_bounded(inside):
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


@every_kind
def test_a_command_is_ended_at_its_limit_or_on_demand_while_nobody_waits_for_it(inside):
    overdue, endless = inside.start("sleep 600", 0.05), inside.start("echo began; touch ~/began; sleep 600", 600)
    ended = until(lambda: inside.peek(overdue))
    assert (ended.exit, ended.timed_out) == (-signal.SIGKILL, True)
    inside.run("until test -e ~/began; do sleep 0.02; done")
    killed = inside.wait(endless, kill=True)
    assert (killed.exit, killed.timed_out, killed.output) == (-signal.SIGKILL, False, "began\n")


@pytest.fixture
def toolchain():
    """Outside pytest's folder, which the remote machine's user may not enter."""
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


@only("bubblewrap")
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


def test_a_command_that_meets_a_restriction_is_told_once_what_to_do(inside):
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


def test_killing_every_process_inside_does_not_kill_the_sandbox(inside):
    inside.run("kill -9 -1 1; kill -INT 1; kill -STOP 1")
    assert inside.run("echo alive").output == "alive\n"


@only("bubblewrap")
def test_two_threads_each_get_their_own_answers(inside):
    with ThreadPoolExecutor(2) as pool:
        outputs = list(pool.map(lambda number: inside.run(f"echo {number}").output, range(40)))
    assert outputs == [f"{number}\n" for number in range(40)]
