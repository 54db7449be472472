"""The supervisor, in a process of its own, since it takes over the signals."""

import os
import signal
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
