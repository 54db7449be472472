"""A daemon for the length of one command, where none is running."""

import contextlib
import os
import subprocess
import time
from collections.abc import Sequence
from typing import Self

from config.errors import SpolaError
from config.load import Config
from config.process.programs import own_command
from store.coordination import heartbeats
from store.database import Database, StoreDown
from store.tasks import jobs, workers

_PATIENCE_SECONDS = 10
_DIGEST_SECONDS = 30


class TemporaryDaemon:
    def __init__(self, config: Config, database: Database, roles: Sequence[str] = ("router", "worker")) -> None:
        self._config, self._database, self._roles = config, database, roles
        self._process: subprocess.Popen[bytes] | None = None
        self.lacks_model = False  # As of the last call of `ensure`.
        self._failing_since: float | None = None
        self._log = config.home / "daemon.log"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        if self._process:
            self._process.terminate()
            self._process.wait()

    @property
    def is_ours(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def ensure(self) -> list[str]:
        """Starts the roles that are missing, and returns the running ones' problems. Call it repeatedly, since a
        daemon that another command started may end first.
        """
        with self._database.unscoped() as tx:
            alive = [process for process in heartbeats.alive(tx) if process.role in self._roles]
        self.lacks_model = any(process.lacks_model for process in alive)
        missing = [role for role in self._roles if role not in {process.role for process in alive}]
        if not missing:
            self._failing_since = None
        elif not self.is_ours:
            if self._process:
                self._failing_since = self._failing_since or time.monotonic()
                if time.monotonic() - self._failing_since > _PATIENCE_SECONDS:
                    raise SpolaError(f"the daemon did not start: {self._log.read_text().strip()[-600:]}")
            self._start(missing)
        return list(dict.fromkeys(process.problem for process in alive if process.problem))

    def digest(self, workspace: str, thread_id: str) -> None:
        """Waits while the memory reads a thread and its tasks. What is not done in time waits for the next daemon."""
        if not (self.is_ours and self._config.settings.memory.writeback):
            return
        deadline = time.monotonic() + _DIGEST_SECONDS
        with contextlib.suppress(KeyboardInterrupt, StoreDown):
            with self._database.tx(workspace) as tx:
                jobs.hasten(tx, "digest", thread_id)
                subjects = [thread_id, *(worker.id for worker in workers.following(tx, thread_id))]
            while self.is_ours and time.monotonic() < deadline:
                with self._database.tx(workspace) as tx:
                    if not jobs.is_imminent(tx, "digest", subjects):
                        return
                time.sleep(0.1)

    def _start(self, roles: list[str]) -> None:
        settings = ["--config", str(self._config.file)] if self._config.file else []
        command = [
            *own_command(),
            "up",
            *settings,
            *(f"--role={role}" for role in roles),
            f"--while-alive={os.getpid()}",
        ]
        with self._log.open("w") as output:
            self._process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True,
                env={**os.environ, "SPOLA_HOME": str(self._config.home)},
            )  # fmt: skip
