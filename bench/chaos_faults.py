"""The faults of the chaos run. Each is counted when it has struck, and not when it was only tried."""

import contextlib
import ctypes
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import psutil
import redis

from spola.daemon.embedded import Embedded
from store.database import StoreDown
from tests.doubles.server import HangUp, Response, hang_up
from tests.hosts import is_alive, part_of
from tests.world import until

_PR_SET_CHILD_SUBREAPER = 36
_PATIENCE = 120


def adopt_orphans():
    """Whatever outlives its parent stays a descendant of this process, so it can be found and is known to be ours."""
    if ctypes.CDLL(None, use_errno=True).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0):
        raise OSError(ctypes.get_errno(), "cannot become a subreaper")


def descendants():
    return [process for process in psutil.Process().children(recursive=True) if is_alive(process)]


def ask(world, statement, **parameters):
    """Sits out a restart of PostgreSQL."""

    def answer():
        with contextlib.suppress(StoreDown):
            return [world.sql(statement, **parameters)]

    return until(answer, _PATIENCE)[0]


def _refusal(status):
    body = {"ok": False, "message": "Try again later", "error": "ratelimited" if status == 429 else "internal_error"}
    return lambda: Response(body, status, {"Retry-After": "1"} if status == 429 else {})


class Faults:
    def __init__(self, world):
        self.struck = Counter()
        self._world, self._armed, self._lock = world, [], threading.Lock()
        self._over, self._ambushes, self._pool = threading.Event(), [], ThreadPoolExecutor(64)
        self._freezers = threading.Semaphore(1)  # One at a time, so that a process is left to take over.
        model, slack, github = world.model, world.slack, world.github
        for double in (model, slack, github):
            double.before, double.after = partial(self._hook, double, "before"), partial(self._hook, double, "after")
        services = {
            "the model": (model, lambda request: True),
            "Slack": (slack, lambda request: True),
            "GitHub's API": (github, lambda request: not request.path.startswith("/git/")),
            "GitHub's git": (github, lambda request: request.path.startswith("/git/")),
        }
        sends = {
            "a model call": (model, "/chat/completions"),
            "a Slack post": (slack, "/chat.postMessage"),
            "a push": (github, "/git-receive-pack"),
            "a new pull request": (github, "/pulls"),
        }
        # What strikes at once, what waits for a Worker to be running, and what waits for a request to a service.
        self._blows = {
            **{f"SIGKILL of the {part}": partial(self._kill_part, part) for part in ("edge", "router", "watchdog")},
            "SIGKILL of the supervisor": partial(self._kill_daemon, everything=False),
            "SIGKILL of every process": partial(self._kill_daemon, everything=True),
            "SIGKILL of PostgreSQL": partial(self._end_server, "postgresql/postmaster.pid", signal.SIGKILL),
            "SIGKILL of Redis": partial(self._end_server, "redis.pid", signal.SIGKILL),
            "PostgreSQL restarted": partial(self._end_server, "postgresql/postmaster.pid", signal.SIGINT),
            "Redis emptied": self._empty_redis,
        }
        self._on_workers = {
            "SIGKILL of a running Worker": self._kill_worker,
            "a Worker frozen until it lost its lease": self._freeze_worker,
        }
        self._traps = {
            f"{status} from {name}": (double, "before", when, _refusal(status))
            for name, (double, when) in services.items()
            for status in (429, 503)
        } | {
            f"reply lost after {name}": (double, "after", partial(_is_post_to, path), hang_up)
            for name, (double, path) in sends.items()
        }
        self.kinds = [*self._blows, *self._on_workers, *self._traps]

    def inject(self, kind, random):
        if kind in self._traps:
            with self._lock:
                self._armed.append(kind)
        elif kind in self._on_workers:
            self._ambushes.append(self._pool.submit(self._ambush, kind, random.random()))
        else:
            until(self._blows[kind], _PATIENCE)
            self._count(kind)

    def finish(self):
        """Disarms what has not struck, and wakes whatever is frozen."""
        self._over.set()
        with self._lock:
            self._armed.clear()
        self._pool.shutdown()
        for ambush in self._ambushes:
            ambush.result()

    def _count(self, kind):
        with self._lock:
            self.struck[kind] += 1

    def _hook(self, double, moment, request):
        if len(request.body) < int(request.headers.get("content-length", 0)):
            raise HangUp  # Its sender was killed in mid-request.
        with self._lock:
            for kind in self._armed:
                theirs, their_moment, when, then = self._traps[kind]
                if (theirs, their_moment) == (double, moment) and when(request):
                    self._armed.remove(kind)
                    self.struck[kind] += 1
                    return then()
        return None

    def _kill_part(self, name):
        return _send(part_of(self._world.daemon, name), signal.SIGKILL)

    def _server(self, pid_file):
        """A server outlives a killed supervisor, so it is looked for among all that this process has started."""
        with contextlib.suppress(OSError, ValueError, IndexError):
            pid = int((self._world.home / "servers" / pid_file).read_text().split()[0])
            return next((process for process in descendants() if process.pid == pid), None)

    def _end_server(self, pid_file, how):
        ask(self._world, "select 1")
        return _send(self._server(pid_file), how)

    def _kill_daemon(self, everything):
        victims = self._world.processes()[:1]
        if everything:
            for server in filter(None, map(self._server, ("postgresql/postmaster.pid", "redis.pid"))):
                with contextlib.suppress(psutil.NoSuchProcess):
                    victims += [server, *server.children()]
            victims += self._world.processes()
        for how in (signal.SIGSTOP, signal.SIGKILL):
            for victim in victims:
                _send(victim, how)
        self._world.daemon.wait()
        self._world.start(healthy=False)
        return True

    def _empty_redis(self):
        with (
            contextlib.suppress(redis.ConnectionError),
            redis.Redis.from_url(Embedded(self._world.home).redis_url) as r,
        ):
            return r.flushall()

    def _ambush(self, kind, chance):
        while not self._over.wait(0.1):
            runs = ask(
                self._world,
                """select json_build_array(id, fence, split_part(owner, '/', 2)) from sessions
                   where role = 'worker' and state = 'running' and lease_until > now() + interval '8 s' order by id""",
            )
            if runs:
                worker, fence, name = runs[int(chance * len(runs))]
                process = part_of(self._world.daemon, name)
                time.sleep(chance / 4)
                with contextlib.suppress(psutil.NoSuchProcess):
                    awake = process and process.status() != psutil.STATUS_STOPPED
                    if awake and self._on_workers[kind](process, partial(self._standing, worker, fence), chance):
                        self._count(kind)
                        return

    def _standing(self, worker, fence):
        sql = "select case when fence > :fence then 'taken over' else state end from sessions where id = :id"
        return ask(self._world, sql, id=worker, fence=fence)[0]

    def _kill_worker(self, process, standing, _chance):
        return standing() == "running" and _send(process, signal.SIGKILL)

    def _freeze_worker(self, process, standing, chance):
        if not self._freezers.acquire(blocking=False):
            return False
        try:
            if not (_send(process, signal.SIGSTOP) and standing() == "running"):
                return False
            until(lambda: self._over.wait(0.2) or not is_alive(process) or standing() != "running", _PATIENCE)
            self._over.wait(2 * chance)  # It wakes beside its successor, or after that one has ended.
            return is_alive(process) and standing() == "taken over"
        finally:
            _send(process, signal.SIGCONT)
            self._freezers.release()


def _is_post_to(path, request):
    return request.method == "POST" and request.path.endswith(path)


def _send(process, how):
    with contextlib.suppress(psutil.NoSuchProcess):
        if process and is_alive(process):
            process.send_signal(how)
            return True
    return False
