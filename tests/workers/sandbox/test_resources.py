"""What commands may use of the machine, in real sandboxes. The limits are small, so that the tests are too."""

import os
import shlex
import signal
from pathlib import Path

import pytest
from pydantic import ValidationError

from config.tables.workers import Workers
from tests.workers.sandbox.kinds import every_kind, only
from tests.world import until
from workers.sandbox import layout

TOO_MUCH = "more than the 64 MB of memory"


def python(script):
    return f"python3 -ISc {shlex.quote(f'import ctypes, mmap, os, time; MB = 2**20{os.linesep}{script}')}"


def holding(megabytes):
    return python(f"held = b'x' * {megabytes} * MB; time.sleep(600)")


def assert_ended(inside, command, words=TOO_MUCH):
    done = inside.run(command, timeout=20)
    assert (done.exit, done.timed_out) == (-signal.SIGKILL, False)
    assert words in done.output
    until(lambda: not inside.busy())
    after = inside.run("sleep 0.1; echo alive")
    assert (after.exit, after.output) == (0, "alive\n")
    return done.output


@every_kind
def test_d5_processes_that_outgrow_the_memory_together_are_ended_and_the_sandbox_goes_on(inside):
    output = assert_ended(inside, f"echo began; for n in 1 2 3 4; do setsid {holding(20)} & done; sleep 600")
    assert output.startswith("began\n") and "workers.memory" in output


HOLDERS = {
    "shared mapping": python("m = mmap.mmap(-1, 90 * MB)\nfor _ in range(90): m.write(b'x' * MB)\ntime.sleep(600)"),
    "memfd": python("f = os.memfd_create('f')\nfor _ in range(90): os.write(f, b'x' * MB)\ntime.sleep(600)"),
    "System V": python(
        "c = ctypes.CDLL(None); c.shmat.restype = ctypes.c_void_p\nfor _ in range(9):\n"
        " at = ctypes.c_void_p(c.shmat(c.shmget(0, 10 * MB, 0o600), 0, 0)); ctypes.memset(at, 1, 10 * MB); c.shmdt(at)\n"
        "time.sleep(600)"
    ),
    "files": "head -c 45M /dev/zero >/tmp/a; head -c 45M /dev/zero >/dev/shm/b; sleep 600",
    "undumpable": python("ctypes.CDLL(None).prctl(4, 0, 0, 0, 0); held = b'x' * 90 * MB; time.sleep(600)"),
}


@only("bubblewrap", "container")
def test_d5_memory_counts_however_it_is_held_and_is_free_afterwards(inside):
    inside.run("echo notes >/tmp/small")
    for command in HOLDERS.values():
        assert_ended(inside, command)
    assert inside.run("cat /tmp/small; tail -n+2 /proc/sysvipc/shm").output == "notes\n"
    assert TOO_MUCH in inside.run("head -c 90M /dev/zero >/tmp/quick").output
    inside.run("rm -f /tmp/a /tmp/quick /dev/shm/b")


@only("bubblewrap", "unconfined")
def test_d5_a_process_left_behind_is_ended_and_named_and_a_small_server_stays(inside):
    server = inside.start("sleep 600", 600)
    assert inside.run(f"echo daemon; (setsid sh -c {shlex.quote('sleep 0.2; ' + holding(90))} &)").exit == 0
    (notice,) = until(lambda: inside.run("true").exit == 0 and inside.refusals(), 20)
    assert TOO_MUCH in notice and "echo daemon" in notice
    assert inside.peek(server) is None
    inside.wait(server, kill=True)


@only("bubblewrap")
def test_d5_shared_pages_count_once_and_untouched_ones_not_at_all(inside):
    forks = "for _ in range(3): os.fork()\ntime.sleep(0.4)"
    for command in (
        python(f"held = b'x' * 30 * MB\n{forks}"),
        python("m = mmap.mmap(-1, 40 * 2**30, mmap.MAP_PRIVATE | 0x4000); m[0] = 1; time.sleep(0.3)"),  # MAP_NORESERVE
        python(
            "f = os.open('/dev/shm/f', os.O_RDWR | os.O_CREAT); os.ftruncate(f, 40 * MB); m = mmap.mmap(f, 0)\n"
            "for _ in range(40): m.write(b'x' * MB)\ntime.sleep(0.3); os.unlink('/dev/shm/f')"
        ),
        # Until it starts its program, such a child is in its parent's memory. This one waits for a reader first.
        "mkfifo /tmp/p; (sleep 0.5; cat /tmp/p) & "
        + python(
            "held = b'x' * 40 * MB; os.posix_spawn('/bin/true', ['true'], {}, file_actions=[(0, 1, '/tmp/p', 1, 0)])"
        ),
    ):
        done = inside.run(command, timeout=20)
        assert (done.exit, done.output) == (0, "")


def test_d5_the_default_is_half_of_the_machine_or_of_its_container(tmp_path):
    whole = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    assert layout.default_memory(tmp_path) == whole // 2
    for name, text in {
        "proc/self/cgroup": "4:memory:/docker/abc\n0::/system.slice/spola.service\n",
        "sys/fs/cgroup/system.slice/spola.service/memory.max": "max\n",
        "sys/fs/cgroup/system.slice/memory.max": f"{2**29}\n",
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert layout.default_memory(tmp_path) == 2**28
    (tmp_path / "sys/fs/cgroup/memory").mkdir()
    (tmp_path / "sys/fs/cgroup/memory/memory.limit_in_bytes").write_text(f"{2**28}\n")
    assert layout.default_memory(tmp_path) == 2**27
    with pytest.raises(ValidationError, match="with its unit"):
        Workers(memory=4)


@every_kind
def test_d5_commands_yield_the_processor_and_are_the_kernels_first_choice_when_memory_runs_out(inside):
    own = min(os.nice(0) + 10, 19)
    assert inside.run("nice; cat /proc/self/oom_score_adj").output == f"{own}\n1000\n"


@only("bubblewrap")
def test_d5_busy_loops_get_the_least_share_even_in_sessions_of_their_own(sandbox):
    inside = sandbox()
    processors = os.sched_getaffinity(0)
    loop = f"taskset -c {min(processors)} setsid sh -c 'echo $$ >>/tmp/loops; while :; do :; done'"
    inside.start(f"for n in $(seq {len(processors) + 2}); do {loop} & done; wait", 60)

    def of_each(command):
        return set(inside.run(f"for pid in $(cat /tmp/loops); do {command}; done").output.split())

    until(lambda: of_each("cut -d' ' -f19 /proc/$pid/stat") == {"19"}, 20)
    assert of_each("renice -n 0 -p $pid >/dev/null 2>&1; echo $?") == {"1"}
    if Path("/proc/self/autogroup").exists():
        until(lambda: of_each("cut -d' ' -f3 /proc/$pid/autogroup") == {"19"}, 20)
        inside.run("until echo 0 >/proc/$(head -1 /tmp/loops)/autogroup; do sleep 0.03; done", 20)
        until(lambda: of_each("cut -d' ' -f3 /proc/$pid/autogroup") == {"19"}, 20)


@only("bubblewrap")
def test_d5_a_command_that_forks_or_writes_without_end_is_ended(sandbox):
    inside = sandbox(ignored_size="20MB")
    assert_ended(inside, "perl -e 'fork or last for 1..1100; sleep 600'", "more than 1,024 processes")
    assert_ended(inside, "head -c 1200M /dev/zero; sleep 600", "more than 1,024 MB of output")
    fill = "for n in $(seq 15); do head -c 10M /dev/zero >~/$n; sleep 0.05; done; sleep 600"
    assert_ended(inside, fill, "workers.ignored_size")
    assert inside.run("sleep 0.3; rm ~/[0-9]*").exit == 0
