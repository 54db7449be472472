"""PostgreSQL and Redis with no set-up. Every process that uses them holds a shared lock; the last one out stops them."""

import contextlib
import fcntl
import hashlib
import os
import pwd
import shutil
import signal
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

import psutil

from config.errors import SpolaError
from config.paths import is_root
from config.programs import server
from config.progress import progress

_START_SECONDS, _TRIES = 120, 10
# A run holds two connections at most; the edge and the Router a few dozen between them. A reload may add some slots.
_CONNECTIONS, _CONNECTIONS_A_SLOT, _SPARE_SLOTS = 60, 3, 15


class Embedded:
    def __init__(self, home: Path, slots: int = 0) -> None:
        self._folder, self._data = home / "servers", home / "servers" / "postgresql"
        self.most_slots = slots + _SPARE_SLOTS
        # A socket's path holds 107 bytes, which a data folder's may not leave. Neither server opens a TCP port.
        self._sockets = Path(f"/tmp/spola-{os.geteuid()}-{hashlib.sha256(bytes(home)).hexdigest()[:12]}")
        self._postgres_socket = self._sockets / "pg" / ".s.PGSQL.5432"
        self._started: list[subprocess.Popen[bytes]] = []
        self.database_url = f"postgresql://spola@/spola?host={self._sockets}/pg&port=5432"
        self.admin_url = f"postgresql://postgres@/postgres?host={self._sockets}/pg&port=5432"
        self.redis_url = f"unix://{self._sockets}/redis.sock"

    def __enter__(self) -> Self:
        self._folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        self._use = (self._folder / "users.lock").open("w")
        with self._alone():
            fcntl.flock(self._use, fcntl.LOCK_SH)
        return self

    def __exit__(self, *_error: object) -> None:
        with self._alone(), self._use:
            try:
                fcntl.flock(self._use, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                fcntl.flock(self._use, fcntl.LOCK_UN)
                return
            _stop(self._postgres(), signal.SIGINT)
            _kill_all(self._folder, "valkey-server")
            _kill_all(self._data, "postgres")
            self._reap()
            shutil.rmtree(self._sockets, ignore_errors=True)

    @contextlib.contextmanager
    def _alone(self) -> Iterator[None]:
        with (self._folder / "start.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def _reap(self) -> None:
        self._started = [process for process in self._started if process.poll() is None]

    def _postgres(self) -> psutil.Process | None:
        return _running(self._data / "postmaster.pid", "postgres")

    def _redis(self) -> psutil.Process | None:
        return _running(self._folder / "redis.pid", "valkey")

    def ensure_redis(self) -> None:
        self._reap()
        socket = self._sockets / "redis.sock"
        if self._redis() and socket.exists():
            return
        with self._alone():
            if self._redis() and socket.exists():
                return
            _kill_all(self._folder, "valkey-server")
            self._make_socket_folder()
            socket.unlink(missing_ok=True)
            options = ["--port", "0", "--unixsocket", str(socket), "--unixsocketperm", "700", "--save", "", "--hz", "1"]
            process = self._spawn("redis", [server("valkey-server"), *options], cwd=self._folder)
            (self._folder / "redis.pid").write_text(str(process.pid))
            deadline = time.monotonic() + _START_SECONDS
            while not socket.exists():
                if process.poll() is not None or time.monotonic() > deadline:
                    raise self._failure("redis")
                time.sleep(0.01)

    def launch_postgres(self) -> None:
        """Returns as soon as others can see that it runs, which is long before it has recovered from a crash."""
        with self._alone():
            self._launch()

    def ensure_postgres(self, check: bool = True) -> None:
        """With `check`, also waits until the server takes connections."""
        self._reap()
        if not check and self._postgres() and self._postgres_socket.exists():
            return None
        import psycopg

        deadline, launches = time.monotonic() + _START_SECONDS, 0
        with self._alone():
            while True:
                launches += self._launch()
                try:
                    return _make_database(self.admin_url)
                except psycopg.OperationalError:
                    if time.monotonic() > deadline or launches == _TRIES:
                        raise self._failure("postgresql") from None
                    time.sleep(0.015)

    def _launch(self) -> bool:
        """False if it was running."""
        if self._postgres() and self._postgres_socket.exists():
            return False
        _stop(self._postgres(), signal.SIGINT)
        self._make_socket_folder()
        if not self._data.exists():
            self._initialise()
        deadline = time.monotonic() + _START_SECONDS
        for _ in range(_TRIES):
            process = self._start_postgres()
            while process.poll() is None:
                if self._postgres_socket.exists():
                    return True
                if time.monotonic() > deadline:
                    raise self._failure("postgresql")
                time.sleep(0.003)
            # A killed server's backends keep its shared memory. One that waits for a lock of a dead one never notices.
            _kill_all(self._data, "postgres")
            time.sleep(0.1)
        raise self._failure("postgresql")

    def _start_postgres(self) -> subprocess.Popen[bytes]:
        # It would take a killed server that nobody has reaped, or a reused process id, for a live one.
        for stale in (self._data / "postmaster.pid", self._postgres_socket, Path(f"{self._postgres_socket}.lock")):
            stale.unlink(missing_ok=True)
        settings = {
            "listen_addresses": "", "unix_socket_directories": self._sockets / "pg",
            "max_connections": _CONNECTIONS + _CONNECTIONS_A_SLOT * self.most_slots,
            "shared_buffers": "64MB", "dynamic_shared_memory_type": "mmap", "io_method": "sync", "log_checkpoints": "off",
            "max_logical_replication_workers": 0, "log_min_error_statement": "panic", "log_error_verbosity": "terse",
        }  # fmt: skip
        options = [f"--{name}={value}" for name, value in settings.items()]
        return self._as_its_user(self._data, "postgres", *options)

    def _initialise(self) -> None:
        """Into a folder of another name first, so that an interrupted start leaves no half-made database."""
        try:
            pwd.getpwuid(os.geteuid())
        except KeyError:
            why = f"PostgreSQL needs an account, and user id {os.geteuid()} has none"
            raise SpolaError(f"{why}; add one, or set store.database_url") from None
        fresh = self._data.with_name("postgresql.new")
        shutil.rmtree(fresh, ignore_errors=True)
        fresh.mkdir(mode=0o700)
        options = (
            "-U",
            "postgres",
            "--auth=trust",
            "-E",
            "UTF8",
            "--locale=C",
            "--locale-provider=builtin",
            "--builtin-locale=C.UTF-8",
        )
        with progress("Making the database"):
            if self._as_its_user(fresh, "initdb", *options, "--no-instructions").wait():
                raise self._failure("postgresql")
        fresh.rename(self._data)

    def _as_its_user(self, data: Path, name: str, *options: str) -> subprocess.Popen[bytes]:
        if not is_root():
            return self._spawn("postgresql", [server(name), "-D", data, *options], cwd=data)
        # PostgreSQL refuses root. Its user may be unable to enter the data folder's parents, so it starts inside.
        user = _server_user()
        if data.stat().st_uid != user.pw_uid:
            for path in (data, *data.rglob("*")):
                os.chown(path, user.pw_uid, user.pw_gid, follow_symlinks=False)
        command = [server(name), "-D", "/proc/self/cwd", *options]
        try:
            return self._spawn("postgresql", command, cwd=data, user=user.pw_uid, group=user.pw_gid, extra_groups=[])
        except PermissionError:
            raise SpolaError(
                f"the user {user.pw_name} cannot run {command[0]}; set SPOLA_CACHE to a folder that all may read"
            ) from None

    def _spawn(self, log: str, command: list[Any], **options: Any) -> subprocess.Popen[bytes]:
        with (self._folder / f"{log}.log").open("ab") as output:
            process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True,
                env={"PATH": "/usr/bin:/bin", "LC_ALL": "C", "TZ": "UTC"}, **options,
            )  # fmt: skip
        self._started.append(process)
        return process

    def _make_socket_folder(self) -> None:
        self._sockets.mkdir(mode=0o700, exist_ok=True)
        if self._sockets.is_symlink() or self._sockets.stat().st_uid != os.geteuid():
            raise SpolaError(f"{self._sockets} belongs to someone else; remove it")
        (self._sockets / "pg").mkdir(mode=0o700, exist_ok=True)
        if is_root():
            self._sockets.chmod(0o711)
            os.chown(self._sockets / "pg", _server_user().pw_uid, -1)

    def _failure(self, log: str) -> SpolaError:
        file = self._folder / f"{log}.log"
        last = file.read_text(errors="replace").strip().splitlines()[-3:]
        return SpolaError(f"the embedded {log} server did not start. The end of {file}:\n" + "\n".join(last))


def _server_user() -> pwd.struct_passwd:
    try:
        return pwd.getpwnam("spola")
    except KeyError:
        return pwd.getpwnam("nobody")


def _make_database(admin_url: str) -> None:
    import psycopg

    with psycopg.connect(admin_url, autocommit=True, connect_timeout=5) as admin:
        if not admin.execute("select from pg_database where datname = 'spola'").rowcount:
            with contextlib.suppress(psycopg.errors.DuplicateObject):
                admin.execute("create role spola login")
            admin.execute("create database spola owner spola")
    with psycopg.connect(admin_url, dbname="spola", autocommit=True, connect_timeout=5) as admin:
        admin.execute("create extension if not exists vector")  # Only a superuser may.


def _running(pid_file: Path, name: str) -> psutil.Process | None:
    """The process that a file names, if it is still that server, in that folder."""
    with contextlib.suppress(OSError, ValueError, IndexError, psutil.Error):
        process = psutil.Process(int(pid_file.read_text().split()[0]))
        if process.status() != psutil.STATUS_ZOMBIE and name in process.name():
            with contextlib.suppress(psutil.AccessDenied):
                return process if Path(process.cwd()) == pid_file.parent.resolve() else None
            return process
    return None


def _kill_all(folder: Path, name: str) -> None:
    """Every process of that server in that folder, also one whose starter died before it had noted the id."""
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if name in process.name() and Path(process.cwd()) == folder.resolve():
                _stop(process, signal.SIGKILL)


def _stop(process: psutil.Process | None, how: signal.Signals) -> None:
    deadline = time.monotonic() + 30
    with contextlib.suppress(psutil.NoSuchProcess):
        if process:
            process.send_signal(how)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline:
                time.sleep(0.005)
