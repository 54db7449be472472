"""Runs the measuring process where there is only loopback, and where nothing that it starts can outlive it."""

import contextlib
import shutil
import subprocess
from collections.abc import Sequence

import psutil

from config.errors import SpolaError
from config.process.paths import is_root


def run_isolated(command: Sequence[str]) -> int:
    """When the first process of a PID namespace ends, however it ends, the kernel kills the others."""
    if missing := [name for name in ("setpriv", "unshare", "ip") if not shutil.which(name)]:
        raise SpolaError(f"{' and '.join(missing)} must be on PATH; install util-linux and iproute2")
    unshare = ["unshare", "--net", "--pid", "--mount-proc", "--kill-child"]
    if not is_root():
        # The capabilities serve only to bring loopback up. bubblewrap refuses to start with them.
        unshare += ["--map-current-user", "--keep-caps"]
        command = ["setpriv", "--ambient-caps=-all", "--inh-caps=-all", *command]
    # The shell stays, as the first process, to reap orphans.
    shell = ["sh", "-c", 'ip link set lo up && "$@"; exit $?', "sh"]
    whole = ["setpriv", "--pdeathsig=KILL", *unshare, *shell, *command]
    with subprocess.Popen(whole, stdin=subprocess.DEVNULL, start_new_session=True) as process:
        try:
            return process.wait()
        finally:
            if process.poll() is None:
                _interrupt(process)


def _interrupt(unshare: subprocess.Popen[bytes]) -> None:
    """The measuring process gets a moment to give its figures so far, and to tidy up."""
    with contextlib.suppress(psutil.Error, subprocess.TimeoutExpired):
        for shell in psutil.Process(unshare.pid).children():
            for process in shell.children():
                process.terminate()
        unshare.wait(15)
    unshare.kill()


def require_isolation() -> None:
    if others := [name for name, state in psutil.net_if_stats().items() if state.isup and name != "lo"]:
        raise SpolaError(f"the peers may run only where there is no network, and {', '.join(others)} is up")
