"""A clock that a test can move forward, for this process and for the test's database together.

It runs at the speed of real time, plus the jumps. Python's wall clock is moved by time-machine. `time.monotonic` and
`threading.Event` are replaced here, so that a thread that waits for some seconds wakes when they have been skipped.
"""

import threading
import time
import weakref
from contextlib import ExitStack
from unittest import mock

import psycopg
import time_machine
from psycopg import sql

_real_monotonic = time.monotonic
_events, _events_lock = weakref.WeakSet(), threading.Lock()

# With this search path, the schema and all queries call the functions below in place of PostgreSQL's own.
SEARCH_PATH = "public, pg_catalog"
_FUNCTIONS = """
    create or replace function public.now() returns timestamptz stable language sql
        return pg_catalog.now() + {ahead}::interval;
    create or replace function public.clock_timestamp() returns timestamptz language sql
        return pg_catalog.clock_timestamp() + {ahead}::interval"""


def set_database_ahead(url, seconds):
    with psycopg.connect(url) as connection:
        connection.execute(sql.SQL(_FUNCTIONS).format(ahead=f"{seconds:f} seconds"))


class _Event:
    """A `threading.Event` whose timeout is on the test's clock."""

    def __init__(self):
        self._changed, self._is_set = threading.Condition(), False
        with _events_lock:
            _events.add(self)

    def is_set(self):
        return self._is_set

    def set(self):
        self._is_set = True
        self.notify()

    def clear(self):
        self._is_set = False

    def wait(self, timeout=None):
        with self._changed:
            return self._changed.wait_for(self.is_set) if timeout is None else self._wait(time.monotonic() + timeout)

    def _wait(self, deadline):
        while not self._is_set and (left := deadline - time.monotonic()) > 0:
            self._changed.wait(left)
        return self._is_set

    def notify(self):
        with self._changed:
            self._changed.notify_all()

    def _at_fork_reinit(self):
        """`threading` calls this on the event of each thread."""
        self._changed = threading.Condition()


class Clock(ExitStack):
    _skipped = 0.0  # By all clocks of this process, since monotonic time may never go back.

    def __init__(self, database_url):
        super().__init__()
        self._database_url, self._ahead, self._traveller = database_url, 0.0, None

    def __enter__(self):
        time.monotonic = Clock._monotonic
        self.enter_context(mock.patch.object(threading, "Event", _Event))
        return self

    @staticmethod
    def _monotonic():
        return _real_monotonic() + Clock._skipped

    def advance(self, seconds):
        """A jump of more than a few seconds makes a run that is under way lose its lease, as a frozen one would."""
        self._ahead += seconds
        set_database_ahead(self._database_url, self._ahead)
        self._traveller = self._traveller or self.enter_context(time_machine.travel(time.time()))
        self._traveller.shift(seconds)
        self.end_waits(seconds)

    def end_waits(self, seconds):
        """Moves only this process's timers."""
        Clock._skipped += seconds
        with _events_lock:
            events = list(_events)
        for event in events:
            event.notify()
