"""A child process's side of the supervisor: how it reports its state, and learns that it should stop."""

import contextvars
import ctypes
import os
import select
import signal
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, as_completed
from enum import StrEnum

from config.process import background

RETIRE = signal.SIGUSR1
_PR_SET_PDEATHSIG, _PR_SET_NAME = 1, 15


class Report(StrEnum):
    READY = "ready"
    ALIVE = "alive"
    BUSY = "busy"
    IDLE = "idle"


def in_background(name: str, job: Callable[[], object]) -> None:
    """Runs `job` on a daemon thread that has the caller's log context."""
    threading.Thread(target=contextvars.copy_context().run, args=(job,), daemon=True, name=name).start()


class Lifecycle:
    """`stopping` is set when the process must take no new work. If `draining` is set too, its current work has seconds left.

    Otherwise a reload has retired the process, and that work may take as long as it needs.
    """

    def __init__(self, name: str = "", report: Callable[[Report], object] = lambda _: None) -> None:
        self.name, self.report = name, report
        self.stopping, self.draining = threading.Event(), threading.Event()

    def report_ready(self) -> None:
        self.report(Report.READY)

    def run_until_stopping(self, job: Callable[[], None]) -> None:
        """Runs a job that may block for ever, and returns without it once `stopping` is set. Raises the job's error."""
        either: list[Future[object]] = [background.start(job), background.start(self.stopping.wait)]
        next(as_completed(either)).result()


def signal_pipe() -> int:
    """A file descriptor from which the number of each signal that has a handler can be read."""
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer)
    return reader


def begin(name: str, lifeline: int, reports: int, beat: float) -> Lifecycle:
    """Sets up a new child. The `lifeline` pipe closes when the parent dies. The child reports every `beat` seconds."""
    lifecycle = Lifecycle(name, lambda report: os.write(reports, f"{os.getpid()} {report}\n".encode()))
    # A thread reads the signals, since a handler that sets an event can deadlock with the code that it interrupts.
    signals = signal_pipe()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    # A terminal sends the last two to the whole group, and the parent acts on them.
    for number in (signal.SIGTERM, RETIRE, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    if sys.platform == "linux":
        prctl = ctypes.CDLL(None).prctl
        # A frozen child cannot watch the lifeline, and would keep the locks and the port from the next daemon.
        prctl(_PR_SET_PDEATHSIG, signal.SIGKILL.value)
        prctl(_PR_SET_NAME, f"spola-{name}".encode())  # So that `top` tells the processes apart.

    def listen() -> None:
        while lifeline not in (readable := select.select([lifeline, signals], [], [], beat)[0]):
            lifecycle.report(Report.ALIVE)
            received = os.read(signals, 256) if readable else b""
            if signal.SIGTERM in received:
                lifecycle.draining.set()
            if signal.SIGTERM in received or RETIRE in received:
                lifecycle.stopping.set()
        os._exit(1)

    in_background("lifeline", listen)
    return lifecycle
