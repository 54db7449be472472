"""The supervisor, in a process of its own, since it takes over the signals."""

import contextlib
import os
import signal
import socket
import subprocess
import sys

import psutil

from tests.world import is_alive, until

PROGRAM = """
import os
from spola.daemon.supervisor import Supervisor

def target(lifecycle):
    print(os.getpid(), flush=True)
    lifecycle.stopping.wait()

supervisor = Supervisor(silence=2)
supervisor.start({"one": target, "other": target})
while not supervisor.stops:
    supervisor.watch(60)
supervisor.drain()
"""


def test_d16_a_frozen_process_is_replaced_and_an_idle_one_is_left_alone():
    with subprocess.Popen([sys.executable, "-c", PROGRAM], stdout=subprocess.PIPE, text=True) as supervisor:
        children = (psutil.Process(int(line)) for line in supervisor.stdout if line.strip().isdigit())
        try:
            frozen, idle = next(children), next(children)
            os.kill(frozen.pid, signal.SIGSTOP)
            until(lambda: not is_alive(frozen))
            assert (is_alive(next(children)), is_alive(idle)) == (True, True)
        finally:
            supervisor.terminate()


POOL = """
import os, signal, socket, sys
from functools import partial
from spola.daemon.supervisor import Report
from spola.daemon.supervisor import Pool, Supervisor

listener = socket.socket(fileno=int(sys.argv[1]))
listener.settimeout(0.05)

def take_jobs(generation, lifecycle):
    while not lifecycle.stopping.is_set():
        try:
            job, _ = listener.accept()
        except TimeoutError:
            continue
        lifecycle.report(Report.BUSY)
        job.sendall(f"{generation} {os.getpid()}".encode())
        job.recv(1)
        lifecycle.report(Report.IDLE)

reloads = []
signal.signal(signal.SIGHUP, lambda *_: reloads.append(1))
supervisor = Supervisor()
supervisor.start({})
supervisor.replace_pool(Pool(partial(take_jobs, "old"), 4, idle_seconds=600))
while not supervisor.stops:
    supervisor.watch(0.1)
    if reloads and reloads.pop():
        supervisor.replace_pool(Pool(partial(take_jobs, "new"), 4, idle_seconds=0.3))
        print("reloaded", flush=True)
supervisor.drain()
"""


def test_a_pool_doubles_up_to_its_size_keeps_that_limit_across_a_reload_and_shrinks_to_one():
    """A connection stands for a job, which lasts until it is closed."""
    with contextlib.ExitStack() as stack:
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        command = [sys.executable, "-c", POOL, str(listener.fileno())]
        supervisor = stack.enter_context(
            subprocess.Popen(command, pass_fds=[listener.fileno()], stdout=subprocess.PIPE, text=True)
        )
        stack.callback(supervisor.terminate)
        members = psutil.Process(supervisor.pid).children

        def offer(count):
            return [stack.enter_context(socket.create_connection(listener.getsockname(), 40)) for _ in range(count)]

        jobs = offer(2)
        until(lambda: len(members()) == 4)
        jobs += offer(4)
        takers = {job.recv(64) for job in jobs[:4]}
        assert len(takers) == 4

        supervisor.send_signal(signal.SIGHUP)
        assert supervisor.stdout.readline() == "reloaded\n"
        assert {f"old {member.pid}".encode() for member in members()} == takers
        for ending, waiting in zip(jobs[:2], jobs[4:], strict=True):
            ending.close()
            assert (waiting.recv(64).split()[0], len(members())) == (b"new", 4)

        for job in jobs:
            job.close()
        until(lambda: len(members()) == 1)
