"""The life of the daemon's first process: it keeps a crew of parts at work, and changes it when the settings are reloaded.

A new crew is at work before the old one is relieved. Any two may run side by side, as they may on two hosts.
"""

import contextlib
import gc
import socket
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

import structlog

from config import logs
from config.errors import SettingsError, SpolaError
from config.load import Config
from spola.daemon import crew, hatch, reloading
from spola.daemon.hatch import Hatch, Standing
from spola.daemon.stores import Stores
from spola.daemon.supervisor import Post, Supervisor

log = structlog.get_logger()

_TEND_SECONDS = 2  # A server that this process started is seen to end at once.
_READY_SECONDS = 60
# An edge's idle connections last 5 s, and a Router's turn has as long to end.
_HANDOVER_SECONDS = 8


class Parent:
    def __init__(
        self, stores: Stores, roles: Sequence[str], read: Callable[[], Config], door: Hatch, hangups: list[int],
        is_abandoned: Callable[[], bool],
    ) -> None:  # fmt: skip
        self._stores, self._roles, self._read, self._hatch = stores, list(roles), read, door
        self._hangups, self._is_abandoned = hangups, is_abandoned
        self._asking: list[socket.socket] = []
        self._standing = self._standing_now([])
        self._supervisor = Supervisor()
        self._crew: list[Post] = []

    def run(self) -> None:
        try:
            self._start()
            while not self._supervisor.stops:
                if self._hangups or self._asking:
                    # Whoever asks from now on may have changed the file after this reading, and gets the next.
                    asking, self._asking = self._asking, []
                    self._hangups.clear()
                    self._reload()
                    for caller in asking:
                        hatch.answer(caller, self._standing)
                else:
                    self._step(_TEND_SECONDS)
        finally:
            self._supervisor.drain()

    def _start(self) -> None:
        config = self._stores.config
        logs.configure(config.redactor)
        if self._roles == ["watchdog"]:
            with contextlib.suppress(SpolaError):  # The next step tries again, and logs why.
                self._stores.tend(redis=False)
        for parts in crew.assemble(self._stores, self._roles, first=True):
            self._crew += self._supervisor.start(parts)
        gc.enable()
        server = config.settings.server
        address = f"http://{server.host}:{server.port}" if "edge" in self._roles else None
        log.info(
            "Spola is starting", roles=self._roles, address=address, data=str(config.home), settings=str(config.file)
        )
        for warning in config.warnings:
            log.warning(warning)

    def _step(self, seconds: float) -> None:
        self._supervisor.watch(seconds, [self._hatch.fileno()])
        for caller, word in self._hatch.callers():
            if word == "reload":
                self._asking.append(caller)
            else:
                hatch.answer(caller, self._standing)
        if not self._supervisor.stops and self._is_abandoned():
            self._supervisor.ask_to_stop()
        try:
            if not self._supervisor.stops:
                self._stores.tend(redis=self._roles != ["watchdog"])
        except SpolaError as error:
            log.error("an embedded server is down", error=error)

    def _await(self, condition: Callable[[], bool], seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not (condition() or self._supervisor.stops or time.monotonic() > deadline):
            self._step(0.5)

    def _reload(self) -> None:
        try:
            config, needs_restart = reloading.reconcile(self._stores.config, self._read(), self._stores.most_slots)
            logs.configure(config.redactor)
            stores = Stores(config, self._stores.embedded)
            (parts,) = crew.assemble(stores, self._roles, first=False)
            relief = self._at_work(self._supervisor.start(parts))
        except Exception as error:
            why = self._stores.config.redactor(str(error) or repr(error))
            unforeseen = not isinstance(error, SpolaError)
            log.error("the reload was refused, and the running settings stay", error=why, exc_info=unforeseen)
            self._standing = replace(self._standing, refused=why, wrong_settings=isinstance(error, SettingsError))
            return
        relieved, self._crew, self._stores = self._crew, relief, stores
        self._standing = self._standing_now(needs_restart)
        self._supervisor.relieve(relieved)
        # A slot may be in a long command. Once the rest have gone, nothing new meets the old settings.
        brief = [post for post in relieved if not post.name.startswith("worker")]
        self._await(lambda: not any(post.pid for post in brief), _HANDOVER_SECONDS)
        for warning in config.warnings:
            log.warning(warning)
        log.info("the settings were reloaded", needs_restart=needs_restart)

    def _at_work(self, posts: list[Post]) -> list[Post]:
        self._await(lambda: all(post.ready for post in posts) or any(post.failures for post in posts), _READY_SECONDS)
        if missing := [post.name for post in posts if post.failures] or [p.name for p in posts if not p.ready]:
            self._supervisor.relieve(posts)
            raise SpolaError(f"{', '.join(missing)} did not start with the new settings; the daemon's log says why")
        return posts

    def _standing_now(self, needs_restart: list[str]) -> Standing:
        config = self._stores.config
        budget = config.settings.budget
        return Standing(
            self._roles, str(config.file) if config.file else None, self._stores.database_url, list(config.settings.workspaces),
            [budget.day, budget.month], needs_restart=needs_restart, warnings=list(config.warnings),
        )  # fmt: skip
