"""The composition root: what all parts share, built once before the fork."""

import hashlib
import socket
import threading
import time
from collections.abc import Callable
from functools import cached_property

import structlog

from config.errors import SpolaError
from config.settings import ModelRole
from connectors.services import Services
from kernel.caller import Caller
from memory.search import Search
from spola.daemon.stores import Stores
from store import outbox, parts, sessions, tracing
from store.database import StoreDown

log = structlog.get_logger()


class Wiring:
    def __init__(self, stores: Stores) -> None:
        self.config, self.database, self.redis_url = stores.config, stores.database, stores.redis_url
        tracing.configure(self.config)
        self.workspaces = list(self.config.settings.workspaces)
        self.services = {name: Services(self.config, name) for name in self.workspaces}
        self.search = Search(self.config, self.database)
        self._callers: dict[ModelRole, Caller] = {}

    @cached_property
    def node(self) -> str:
        """This data folder on this machine. A lock lets only one daemon run each role there."""
        return f"{socket.gethostname()}-{hashlib.sha256(bytes(self.config.home)).hexdigest()[:6]}"

    def caller(self, role: ModelRole) -> Caller | None:
        if role not in self._callers and (choice := self.config.model(role)):
            self._callers[role] = Caller(choice, self.config.settings.budget)
        return self._callers.get(role)

    def succeed(self, part: str) -> str:
        """Returns the part's name as an owner of leases. Its predecessor is dead, so that one's leases end now."""
        owner = f"{self.node}/{part}"
        for workspace in self.workspaces:
            with self.database.tx(workspace) as tx:
                sessions.expire(tx, owner)
                outbox.expire(tx, owner)
                tx.wake("sweep", "-")
        return owner

    def beat(self, role: str, check: Callable[[], None], warnings: Callable[[], list[str]] = list) -> None:
        """Starts the part's heartbeat. `check` raises a SpolaError that says what is wrong with the part."""
        heartbeat = parts.Heartbeat(self.database, self.node, role)

        def keep_beating() -> None:
            told = None
            while True:
                try:
                    check()
                    problem = None
                except SpolaError as error:
                    problem = self.config.redactor(str(error))
                if problem != told:
                    log.warning(problem or "the problem has passed", part=role)
                    told = problem
                try:
                    heartbeat.beat(problem, [self.config.redactor(warning) for warning in warnings()])
                    time.sleep(parts.BEAT_SECONDS)
                except StoreDown:
                    time.sleep(0.5)

        threading.Thread(target=keep_beating, daemon=True, name="heartbeat").start()
