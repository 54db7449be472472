"""The life of the daemon's first process: it keeps a crew of parts at work, and changes it when the settings are reloaded.

A new crew is at work before the old one is retiring. Any two may run side by side, as they may on two hosts.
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
from spola.daemon import control_socket, processes, reloading
from spola.daemon.control_socket import ControlSocket, DaemonStatus
from spola.daemon.stores import Stores
from spola.daemon.supervisor import Child, Supervisor

log = structlog.get_logger()

_TEND_SECONDS = 2  # A server that this process started is seen to end at once.
_READY_SECONDS = 60
# An edge's idle connections last 5 s, and a Router's turn has as long to end.
_HANDOVER_SECONDS = 8


class Parent:
    def __init__(
        self, stores: Stores, roles: Sequence[str], read: Callable[[], Config], door: ControlSocket, hangups: list[int],
        is_abandoned: Callable[[], bool],
    ) -> None:  # fmt: skip
        self._stores, self._roles, self._read, self._control = stores, list(roles), read, door
        self._hangups, self._is_abandoned = hangups, is_abandoned
        self._asking: list[socket.socket] = []
        self._status = self._status_now([])
        self._supervisor = Supervisor()
        self._crew: list[Child] = []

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
                        control_socket.answer(caller, self._status)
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
        for parts in processes.build(self._stores, self._roles, first=True):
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
        self._supervisor.watch(seconds, [self._control.fileno()])
        for caller, word in self._control.callers():
            if word == "reload":
                self._asking.append(caller)
            else:
                control_socket.answer(caller, self._status)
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
            (parts,) = processes.build(stores, self._roles, first=False)
            relief = self._at_work(self._supervisor.start(parts))
        except Exception as error:
            why = self._stores.config.redactor(str(error) or repr(error))
            unforeseen = not isinstance(error, SpolaError)
            log.error("the reload was refused, and the running settings stay", error=why, exc_info=unforeseen)
            self._status = replace(self._status, refused=why, wrong_settings=isinstance(error, SettingsError))
            return
        retiring, self._crew, self._stores = self._crew, relief, stores
        self._status = self._status_now(needs_restart)
        self._supervisor.retire(retiring)
        # A slot may be in a long command. Once the rest have gone, nothing new meets the old settings.
        brief = [child for child in retiring if not child.name.startswith("worker")]
        self._await(lambda: not any(child.pid for child in brief), _HANDOVER_SECONDS)
        for warning in config.warnings:
            log.warning(warning)
        log.info("the settings were reloaded", needs_restart=needs_restart)

    def _at_work(self, children: list[Child]) -> list[Child]:
        self._await(
            lambda: all(child.ready for child in children) or any(child.failures for child in children), _READY_SECONDS
        )
        if missing := [child.name for child in children if child.failures] or [p.name for p in children if not p.ready]:
            self._supervisor.retire(children)
            raise SpolaError(f"{', '.join(missing)} did not start with the new settings; the daemon's log says why")
        return children

    def _status_now(self, needs_restart: list[str]) -> DaemonStatus:
        config = self._stores.config
        budget = config.settings.budget
        return DaemonStatus(
            self._roles, str(config.file) if config.file else None, self._stores.database_url, list(config.settings.workspaces),
            [budget.day, budget.month], needs_restart=needs_restart, warnings=list(config.warnings),
        )  # fmt: skip
