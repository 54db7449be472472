"""The real `spola` entry point on a pseudo-terminal, and a person who reads it and types."""

import contextlib
import fcntl
import multiprocessing
import os
import re
import select
import struct
import sys
import termios

import tests.forked  # noqa: F401 - it names what the fork server preloads
from tests.world import until


def _main(arguments, env, device):
    os.setsid()
    terminal = os.open(device, os.O_RDWR)
    fcntl.ioctl(terminal, termios.TIOCSCTTY)
    for descriptor in range(3):
        os.dup2(terminal, descriptor)
    sys.stdin, sys.stdout, sys.stderr = (open(n, mode, 1, "utf-8", closefd=False) for n, mode in enumerate("rww"))  # noqa: SIM115
    os.environ.clear()
    os.environ.update(env | {"TERM": "xterm"})
    sys.argv = ["spola", *arguments]

    import signal

    from spola.__main__ import main

    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job starts with it ignored.
    main()


class Terminal:
    def __init__(self, arguments, env):
        self._ours, self._theirs = os.openpty()
        fcntl.ioctl(self._ours, termios.TIOCSWINSZ, struct.pack("4H", 50, 500, 0, 0))
        self.raw, self._seen = b"", 0
        self._process = multiprocessing.get_context("forkserver").Process(
            target=_main, args=([*map(str, arguments)], env | {"COLUMNS": "500"}, os.ttyname(self._theirs))
        )
        self._process.start()

    @property
    def text(self):
        """All that has been shown, without colours and progress lines."""
        with contextlib.suppress(OSError):
            while select.select([self._ours], [], [], 0)[0] and (more := os.read(self._ours, 65536)):
                self.raw += more
        shown = re.sub(r"\r\x1b\[K(?:[|/\\-] \d+ s  [^\r]*)?|\x1b\[\d+m", "", self.raw.decode(errors="replace"))
        return shown.replace("\r\n", "\n")

    def expect(self, pattern):
        """The first match after the last one."""
        try:
            found = until(lambda: re.compile(pattern).search(self.text, self._seen))
        except AssertionError:
            raise AssertionError(f"{pattern!r} never came:\n{self.text}") from None
        self._seen = found.end()
        return found

    def answer(self, question, words=""):
        self.expect(rf"{question}(?s:.*?): \Z")
        self.type(f"{words}\n")

    def type(self, keys):
        os.write(self._ours, keys.encode())

    def ended(self):
        until(lambda: (self.text, self._process.exitcode)[1] is not None, 120)
        assert "Traceback" not in self.text, self.text
        return self._process.exitcode

    def close(self):
        self._process.kill()
        self._process.join()
        os.close(self._ours)
        os.close(self._theirs)
