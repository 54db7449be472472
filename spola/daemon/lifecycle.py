"""A forked part's side of the supervisor: how it says that it is at work, and learns that it should end."""

import contextvars
import ctypes
import os
import queue
import select
import signal
import sys
import threading
from collections.abc import Callable

RETIRE = signal.SIGUSR1
READY, ALIVE = "ready", "alive"  # What a part reports to the supervisor.
_PR_SET_PDEATHSIG, _PR_SET_NAME = 1, 15


def in_background(name: str, job: Callable[[], object]) -> None:
    """On a thread that logs as its part does, and that no exit waits for."""
    threading.Thread(target=contextvars.copy_context().run, args=(job,), daemon=True, name=name).start()


class Lifecycle:
    """It is `over` when the part must take no more work. If it is also `draining`, the work in hand has seconds left.

    Otherwise a successor has retiring the part, and that work may take as long as it needs.
    """

    def __init__(self, report: Callable[[], object] = lambda: None) -> None:
        self.stopping, self.draining = threading.Event(), threading.Event()
        self.report_ready = report

    def run_until_stopping(self, job: Callable[[], None]) -> None:
        """Runs a job that may block for ever, and leaves it behind when the lifecycle is over. Raises what it raises."""
        endings: queue.SimpleQueue[BaseException | None] = queue.SimpleQueue()

        def run(task: Callable[[], object]) -> None:
            try:
                task()
                endings.put(None)
            except BaseException as error:  # noqa: BLE001 - raised again in the thread that waits
                endings.put(error)

        in_background("duty", lambda: run(job))
        in_background("relief", lambda: run(self.stopping.wait))
        if error := endings.get():
            raise error


def begin(name: str, lifeline: int, reports: int, beat: float) -> Lifecycle:
    """In a new child. `lifeline` closes when the parent dies, however it dies. The child reports every `beat` seconds."""

    def report(state: str) -> None:
        os.write(reports, f"{os.getpid()} {state}\n".encode())

    lifecycle = Lifecycle(lambda: report(READY))
    # A thread reads the signals, since a handler that sets an event can deadlock with the code that it interrupts.
    signals, ringer = os.pipe()
    os.set_blocking(ringer, False)
    signal.set_wakeup_fd(ringer)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    # A terminal sends the last two to the whole group, and the parent acts on them.
    for number in (signal.SIGTERM, RETIRE, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    if sys.platform == "linux":
        prctl = ctypes.CDLL(None).prctl
        # A frozen child cannot watch the lifeline, and would keep the locks and the port from the next daemon.
        prctl(_PR_SET_PDEATHSIG, signal.SIGKILL.value)
        prctl(_PR_SET_NAME, f"spola-{name}".encode())  # So that `top` tells the parts apart.

    def listen() -> None:
        while lifeline not in (readable := select.select([lifeline, signals], [], [], beat)[0]):
            report(ALIVE)
            heard = os.read(signals, 256) if readable else b""
            if signal.SIGTERM in heard:
                lifecycle.draining.set()
            if signal.SIGTERM in heard or RETIRE in heard:
                lifecycle.stopping.set()
        os._exit(1)

    in_background("lifeline", listen)
    return lifecycle
