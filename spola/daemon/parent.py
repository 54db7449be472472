"""The daemon's first process: it keeps the child processes running, and replaces them when the settings are reloaded.

A reload starts new processes, then retires the old ones. Both may run side by side, as they may on two hosts.
"""

import contextlib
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

_TEND_SECONDS = 2  # The end of a server that this process started is noticed at once, through SIGCHLD.
_READY_SECONDS = 60
# An edge's idle connections last 5 s, and a Router's turn has as long to end.
_HANDOVER_SECONDS = 8


class Parent:
    def __init__(
        self, stores: Stores, roles: Sequence[str], read: Callable[[], Config], control: ControlSocket, hangups: list[int],
        is_abandoned: Callable[[], bool],
    ) -> None:  # fmt: skip
        self._stores, self._roles, self._read, self._control = stores, list(roles), read, control
        self._hangups, self._is_abandoned = hangups, is_abandoned
        self._reload_clients: list[socket.socket] = []
        self._status = self._current_status([])
        self._supervisor = Supervisor()
        self._children: list[Child] = []

    def run(self) -> None:
        try:
            self._start()
            while not self._supervisor.stops:
                if self._hangups or self._reload_clients:
                    # A client that asks from now on may have changed the file since, so it gets a reload of its own.
                    clients, self._reload_clients = self._reload_clients, []
                    self._hangups.clear()
                    self._reload()
                    for client in clients:
                        control_socket.answer(client, self._status)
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
        targets, pool = processes.build(self._stores, self._roles, first=True)
        self._children = self._supervisor.start(targets)
        self._supervisor.replace_pool(pool)
        server = config.settings.server
        address = f"http://{server.host}:{server.port}" if "edge" in self._roles else None
        log.info(
            "Spola is starting", roles=self._roles, address=address, data=str(config.home), settings=str(config.file)
        )
        for warning in config.warnings:
            log.warning(warning)

    def _step(self, seconds: float) -> None:
        self._supervisor.watch(seconds, [self._control.fileno()])
        for client, command in self._control.requests():
            if command == "reload":
                self._reload_clients.append(client)
            else:
                control_socket.answer(client, self._status)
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
            targets, pool = processes.build(stores, self._roles, first=False)
            started = self._supervisor.start(targets)
            self._require_ready(started)
        except Exception as error:
            why = self._stores.config.redactor(str(error) or repr(error))
            unexpected = not isinstance(error, SpolaError)
            log.error("the reload was refused, and the running settings stay", error=why, exc_info=unexpected)
            self._status = replace(self._status, refused=why, wrong_settings=isinstance(error, SettingsError))
            return
        retiring, self._children, self._stores = self._children, started, stores
        self._status = self._current_status(needs_restart)
        self._supervisor.retire(retiring)
        self._supervisor.replace_pool(pool)
        # The old pool may be in a long command. Once the other processes have ended, no new work uses the old settings.
        self._await(lambda: not any(child.pid for child in retiring), _HANDOVER_SECONDS)
        for warning in config.warnings:
            log.warning(warning)
        log.info("the settings were reloaded", needs_restart=needs_restart)

    def _require_ready(self, children: list[Child]) -> None:
        self._await(
            lambda: all(child.ready for child in children) or any(child.failures for child in children), _READY_SECONDS
        )
        if missing := [child.name for child in children if child.failures] or [p.name for p in children if not p.ready]:
            self._supervisor.retire(children)
            raise SpolaError(f"{', '.join(missing)} did not start with the new settings; the daemon's log says why")

    def _current_status(self, needs_restart: list[str]) -> DaemonStatus:
        config = self._stores.config
        budget = config.settings.budget
        return DaemonStatus(
            self._roles, str(config.file) if config.file else None, self._stores.database_url, list(config.settings.workspaces),
            [budget.day, budget.month], needs_restart=needs_restart, warnings=list(config.warnings),
        )  # fmt: skip
