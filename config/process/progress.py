"""Shows that a long step is under way: one line on standard error, on a terminal only, gone when the step ends.

deploy/bootstrap.py uses it before any package is installed, so it needs only the standard library.
"""

import itertools
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

_QUIET_SECONDS = 0.4  # A step that ends sooner shows nothing.
_FRAME_SECONDS = 0.15
_ERASE = "\r\x1b[K"
_steps: list[threading.Event] = []  # Only the innermost one draws.
_drawing = threading.RLock()


@contextmanager
def progress(text: str) -> Iterator[Callable[[str], None]]:
    """Yields a function that says how far the step has come. Its thread has ended when the block is left."""
    detail = [""]
    if not sys.stderr.isatty() or os.environ.get("TERM") == "dumb":
        yield lambda _detail: None
        return
    ended, began = threading.Event(), time.monotonic()

    def draw() -> None:
        for frame in itertools.cycle("|/-\\"):
            if ended.wait(_FRAME_SECONDS):
                return
            seconds = time.monotonic() - began
            with _drawing, suppress(OSError):
                if _steps[-1] is ended and seconds > _QUIET_SECONDS:
                    line = f"{frame} {seconds:.0f} s  {': '.join(filter(None, (text, detail[0])))}"
                    width = os.get_terminal_size(sys.stderr.fileno()).columns or 80
                    print(_ERASE + "".join(filter(str.isprintable, line))[: width - 1], end="", file=sys.stderr)
                    sys.stderr.flush()

    def tell(now: str) -> None:
        detail[0] = now

    thread = threading.Thread(target=draw, daemon=True, name="progress")
    _steps.append(ended)
    thread.start()
    try:
        yield tell
    finally:
        ended.set()
        thread.join()
        with aside():
            _steps.remove(ended)


@contextmanager
def aside() -> Iterator[None]:
    """Takes the line away while something else is printed."""
    with _drawing:
        if _steps:
            with suppress(OSError):
                print(_ERASE, end="", file=sys.stderr, flush=True)
        yield
