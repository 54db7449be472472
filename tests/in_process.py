"""The world of most tests: the daemon's roles run on threads of the test's own process, and so do the commands."""

import contextlib
import io
import logging
import os
import queue
import signal
import sys
import threading
import time
import traceback
from functools import partial
from unittest import mock

import psutil
import redis
import rq
import structlog
import trustme

from config.load import load
from config.process import logs, programs, tracing
from spola.cli import app
from spola.daemon import processes
from spola.daemon.stores import open_stores
from spola.daemon.supervisor import Lifecycle
from tests.clock import Clock
from tests.world import World, until
from workers.sandbox.host import Host

_ROLES = ("edge", "router", "worker", "watchdog")
_sandbox_problem = []
# Seconds until the first of the things that `settle` waits for is due. Whatever is being worked on counts as due.
_IDLE_SECONDS = """
    select extract(epoch from min(due) - now())::float from (
        select not_before as due from triggers where state in ('new', 'triage')
        union all select not_before from sessions where state = 'ready'
        union all select not_before from outbox where state = 'pending'
        union all select now() from sessions where state = 'running'
        union all select now() from outbox where state = 'sending'
    ) as waiting"""


class Roles:
    """What `spola up` builds, with a thread where it would fork. It offers the part of Popen that the tests use."""

    def __init__(self, roles, log, clock):
        self._log, self._clock = log, clock
        self._others = set(psutil.Process().children())
        self._lifecycle, self._code = Lifecycle(), None
        self._config = load()
        self.direct_logs()
        with contextlib.ExitStack() as stack:
            stores = stack.enter_context(open_stores(self._config, lazily=True))
            stack.callback(_end_as_a_process_would, stores.database)
            stores.start_servers()
            with _default_sandbox_tried_once(self._config.settings):
                targets, pool = processes.build(stores, roles, first=True)
            self._stack = stack.pop_all()
        self._threads = []
        for name, target in targets.items():
            self._start(name, partial(target, self._lifecycle))
        if pool:
            threading.Thread(target=self._take_jobs, args=(targets["worker"], pool.size), daemon=True).start()

    def direct_logs(self):
        with contextlib.redirect_stderr(self._log):
            logs.configure(self._config.redactor)
        structlog.configure(cache_logger_on_first_use=False)  # The next test has another log.

    def _start(self, name, job):
        def run():
            structlog.contextvars.bind_contextvars(process=name)
            try:
                job()
            except Exception:  # noqa: BLE001 - the test fails on a traceback in the log
                traceback.print_exc(file=self._log)
                self._code = 1

        thread = threading.Thread(target=run, name=name, daemon=True)
        thread.start()
        self._threads.append(thread)

    def _take_jobs(self, role, slots):
        """Stands in for the pool of RQ workers, each of which needs a main thread. The jobs and their function are real."""
        wiring, free = role.wiring, queue.SimpleQueue()
        for number in range(slots):
            free.put(f"worker-{number}")

        def run(slot, job):
            role.job_runner(wiring.take_over(slot), self._lifecycle)(*job.args)
            free.put(slot)

        with (
            contextlib.suppress(redis.ConnectionError),
            redis.Redis.from_url(wiring.redis_url, socket_timeout=None) as server,
        ):
            queues = [rq.Queue(f"spola-{name}", server, serializer="json") for name in wiring.workspaces]
            while slot := free.get():
                job, _ = rq.Queue.dequeue_any(queues, 3600, server, serializer="json")
                if self._lifecycle.stopping.is_set():
                    return
                self._start(slot, partial(run, slot, job))

    def processes(self):
        """What the roles have started, which leaves out the tests' own servers."""
        found = []
        for child in set(psutil.Process().children()) - self._others:
            with contextlib.suppress(psutil.NoSuchProcess):
                found += [child, *child.children(recursive=True)]
        return found

    def poll(self):
        return self._code

    def terminate(self):
        self._lifecycle.draining.set()
        self._lifecycle.stopping.set()

    def wait(self, timeout):
        """The seconds that a drain gives each run are skipped."""

        def ended():
            for thread in self._threads:
                thread.join(0.1)
            if alive := any(thread.is_alive() for thread in self._threads):
                self._clock.end_waits(1)
            return not alive

        until(ended, timeout)
        tracing.flush()
        self._stack.close()
        self._code = self._code or 0
        return self._code


class InProcessWorld(World):
    """`advance` moves time. `settle` and `posted` also do so, whenever Spola only waits for a later time."""

    def __init__(self, folder, database_url):
        super().__init__(folder, database_url)
        # Each model client reads the trusted certificates, and the system's take longer than the rest of its start.
        programs.bubblewrap()  # Its download needs them.
        trustme.CA().cert_pem.write_to_path(trusted := folder / "trusted.pem")
        self.env["SSL_CERT_FILE"] = str(trusted)
        self._stack = contextlib.ExitStack()
        self.clock = self._stack.enter_context(Clock(database_url))
        self._log = (folder / "daemon.log").open("a", buffering=1)
        self._stack.callback(_set_environment, dict(os.environ))
        self._stack.callback(os.chdir, os.getcwd())
        self._stack.callback(logging.basicConfig, handlers=list(logging.root.handlers), force=True)
        self._stack.callback(_log_to_standard_error)

    def _enter(self):
        _set_environment(self.env)
        os.chdir(self.folder)

    def launch(self, arguments):
        self._enter()
        return Roles([word for word in arguments if word in _ROLES] or _ROLES, self._log, self.clock)

    def execute(self, arguments):
        self._enter()
        output, errors = io.StringIO(), io.StringIO()
        handler = signal.getsignal(signal.SIGTERM)
        streams = {"argv": ["spola", *arguments], "stdin": io.StringIO(), "stdout": output, "stderr": errors}
        try:
            with mock.patch.multiple(sys, **streams):
                app.run()
        except SystemExit as ended:
            return ended.code or 0, output.getvalue(), errors.getvalue()
        finally:
            if signal.getsignal(signal.SIGTERM) != handler:
                signal.signal(signal.SIGTERM, handler)
            if self.is_running:
                self.daemon.direct_logs()
        raise AssertionError("the command did not exit")

    def processes(self):
        return self.daemon.processes()

    def kill(self):
        raise AssertionError("a thread cannot be killed: mark this test with @pytest.mark.processes")

    def advance(self, seconds):
        """Moves the clock, and lets the sweep look at once."""
        self.clock.advance(seconds)
        with self.database.tx("acme") as tx:
            tx.wake("sweep", "-")

    def skip_idle_time(self):
        (seconds,) = self.sql(_IDLE_SECONDS)
        if seconds and 0.1 < seconds <= 60:
            self.advance(seconds)

    def end_daemon(self):
        self.daemon.terminate()
        self.daemon.wait(40)

    def stop_servers(self):
        """The roles and the commands have stopped their own."""

    def close(self):
        with self._stack:
            super().close()


@contextlib.contextmanager
def _default_sandbox_tried_once(settings):
    """Each start of the daemon tries its sandbox. With the default settings, the first answer holds for all tests."""
    if settings.workers.model_fields_set - {"concurrency"}:
        yield
        return
    try_it = Host.problem

    def problem(host):
        if not _sandbox_problem:
            _sandbox_problem.append(try_it(host))
        return _sandbox_problem[0]

    with mock.patch.object(Host, "problem", problem):
        yield


def _end_as_a_process_would(database):
    """The listening socket is kept for a process's life, and so are the connections of the heartbeats."""
    processes._listen.cache_clear()
    with database.unscoped() as tx:
        tx.run("""select pg_terminate_backend(pid, 5000) from pg_stat_activity join parts on backend = pid
                  where pid <> pg_backend_pid() and datname = current_database()""")


def _log_to_standard_error():
    """A poll that was under way may log after its test. By default that would go into the output of a later command."""
    structlog.reset_defaults()
    structlog.configure(logger_factory=structlog.WriteLoggerFactory(sys.__stderr__))


def _set_environment(variables):
    """Changes only what differs, since other threads may be reading it."""
    for name in os.environ.keys() - variables.keys():
        del os.environ[name]
    os.environ.update(variables.items() - os.environ.items())
    time.tzset()
