"""Where one run works: its sandbox and clone, made ready while the model thinks about its first step."""

import contextlib
import os
import secrets
import shutil
import threading
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

import structlog

from config.errors import SpolaError
from config.load import Config
from kernel.models.caller import Halted
from ports.sandbox import Sandbox
from store.tasks import workers
from store.tasks.sessions import Lease
from store.tasks.workers import Worker
from work.spaces.mirrors import Spaces
from workers.checkout.checkpoint import Checkpointer
from workers.checkout.clone import Clone
from workers.checkout.repository import Checkout
from workers.sandbox.host import Host
from workers.sandbox.stdio.server import StdioServer

log = structlog.get_logger()

# The sandbox and the clone wait this long unless a tool needs them, so that the first model request gets the CPU.
_HEAD_START_SECONDS = 0.3


class WorkingCopy:
    def __init__(
        self,
        config: Config,
        host: Host,
        spaces: Spaces,
        lease: Lease,
        worker: Worker,
        halt: threading.Event,
        node: str,
        hosts: tuple[str, ...] = (),
    ) -> None:
        self.notes: list[str] = []  # For the model, with its next step.
        self._host, self._lease, self._worker = host, lease, worker
        self._halt, self._hosts = halt, hosts
        self.checkpoints = Checkpointer(lease, node, config.settings.workers, worker.repo is not None)
        self.checkout = Checkout(config, spaces, lease, worker, self.checkpoints, self.notes)
        self._saving: Future[None] | None = None
        self._folder = workers.folder_of(config.home, lease.workspace, worker.id)
        self._thread = ThreadPoolExecutor(1, "working_copy")
        self._ready: Future[Sandbox] | None = None
        self._opened: Sandbox | None = None
        self._wanted = threading.Event()
        self._trash: list[Path] = []

    def prepare(self) -> Future[Sandbox]:
        self._ready = self._ready or self._thread.submit(self._prepare)
        return self._ready

    @property
    def sandbox(self) -> Sandbox:
        """If the sandbox has died, or never came up, it is started again."""
        if self._ready and self._ready.done() and (self._ready.exception() or not self._ready.result().alive):
            self._ready = None
        self._wanted.set()
        self._await(ready := self.prepare())
        self.settle()
        self.checkout.fetch_for_conflict(ready.result())
        return ready.result()

    def start_server(self, name: str) -> StdioServer:
        return self._host.start_server(self._folder / f"mcp-{name}", self._lease.workspace, name)

    def _await(self, job: Future[Any]) -> None:
        while not wait([job], 0.2).done:
            if self._halt.is_set():
                raise Halted

    def changed(self) -> None:
        """Takes a checkpoint while the model thinks. Nothing else uses the sandbox until `settle` has returned."""
        if sandbox := self.running:
            self._saving = self._thread.submit(self._save, sandbox)

    def _save(self, sandbox: Sandbox) -> None:
        try:
            self.checkpoints.take(sandbox)
        except SpolaError as error:
            log.warning("no checkpoint was taken", worker=self._worker.id, error=error)

    def settle(self) -> None:
        if self._saving:
            self._await(self._saving)

    @property
    def running(self) -> Sandbox | None:
        """The sandbox, if it is up. Never waits."""
        up = self._ready and self._ready.done() and not self._ready.exception() and self._ready.result().alive
        return self._opened if up else None

    @property
    def clone(self) -> Clone:
        return self.checkout.clone_in(self.sandbox)

    def _prepare(self) -> Sandbox:
        self._wanted.wait(_HEAD_START_SECONDS)
        if self._halt.is_set():
            raise Halted
        self._close_sandbox()
        workspace, worker = self._lease.workspace, self._worker
        self._opened = self._host.open(
            self._folder, workspace, worker.repo, self._halt, runs_a_fork(worker), self._hosts
        )
        self.checkout.fill(self._opened)
        return self._opened

    def _close_sandbox(self) -> None:
        if self._opened:
            self._opened.close()

    def discard(self, keep_checkpoint: bool = False) -> None:
        """Gives up the clone. It is moved aside at once, so that a later run can make a new one in its place."""
        self._wanted.set()
        self._await(self.prepare())
        if not keep_checkpoint:
            self.checkpoints.drop()
        if self._opened:
            self._opened.discard()
        self._close_sandbox()
        self._trash.append(move_to_trash(self._folder))

    def close(self) -> None:
        self._halt.set()
        self._wanted.set()
        self._thread.submit(self._close_sandbox)
        # A fetch that is under way must not hold the slot. The thread closes the sandbox after it.
        self._thread.shutdown(wait=self._ready is None or self._ready.done())
        for folder in self._trash:
            remove_folder(folder)


def runs_a_fork(worker: Worker) -> bool:
    return bool(worker.guest_of and worker.guest_of.fork)


def move_to_trash(folder: Path) -> Path:
    return folder.rename(folder.with_name(f"trash-{secrets.token_hex(6)}"))


def remove_folder(folder: Path) -> None:
    """Go, for one, leaves folders that their owner may not write."""
    for parent, names, _ in os.walk(folder):
        for child in (Path(parent, name) for name in names):
            if not child.is_symlink():
                with contextlib.suppress(OSError):
                    child.chmod(0o700)
    shutil.rmtree(folder, ignore_errors=True)
