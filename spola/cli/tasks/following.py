"""Follows threads from the store, and prints each answer and each step once."""

import time
from collections.abc import Callable, Sequence

from config.errors import SpolaError
from kernel.models.base import as_object
from spola.cli import output
from spola.control.tasks import asking
from spola.control.tasks.asking import ThreadStatus
from spola.daemon.temporary import TemporaryDaemon
from store import workspaces
from store.database import Database, StoreDown, Tx
from store.tasks import entries
from store.tasks.entries import Call
from store.tasks.workers import Worker
from work.tasks import tree

_PATIENCE_SECONDS = 30


class Follower:
    def __init__(self, database: Database, workspace: str, daemon: TemporaryDaemon, quiet: bool = False) -> None:
        self._database, self._workspace, self._daemon, self._quiet = database, workspace, daemon, quiet
        self._printed: set[str] = set()
        self._steps: dict[str, int] = {}

    def follow(
        self, thread_ids: Sequence[str], until: Callable[[list[ThreadStatus]], bool] | None = None
    ) -> list[ThreadStatus]:
        """Returns when the threads have settled, or sooner if `until` says so."""
        sound = time.monotonic()
        while True:
            try:
                found, problems = self._look(thread_ids), self._daemon.ensure()
                if (until and until(found)) or all(status.settled for status in found):
                    return found
            except StoreDown as error:
                problems = [str(error)]
            if not problems:
                sound = time.monotonic()
            elif time.monotonic() - sound > (0 if self._daemon.lacks_model else _PATIENCE_SECONDS):
                raise SpolaError(f"your request is kept, but cannot go on: {'; '.join(problems)}")
            time.sleep(0.1)

    def _look(self, thread_ids: Sequence[str]) -> list[ThreadStatus]:
        with self._database.tx(self._workspace) as tx:
            found = [asking.thread_status(tx, thread_id) for thread_id in thread_ids]
            if workspaces.is_paused(tx):
                raise SpolaError("Spola is paused. Your request is kept, and goes on after `spola resume`.")
            for status in () if self._quiet else found:
                for root in status.workers:
                    for worker in tree.family(tx, root):
                        if not worker.quiet:
                            self._print_steps(tx, worker)
                for row in status.said:
                    if row.id not in self._printed and "text" in row.payload:
                        self._printed.add(row.id)
                        output.say("spola: " + row.payload["text"].replace("\n", "\n       "), "bold")
        if any(row.reports_denial for status in found if not status.settled for row in status.said):
            raise SpolaError(
                "the model's provider refuses the key, or the account has no credit left; `spola doctor` says which. "
                "Your request is kept for a day, and goes on when that is mended."
            )
        return found

    def _print_steps(self, tx: Tx, worker: Worker) -> None:
        if worker.id not in self._steps:
            self._steps[worker.id] = 0
            under = f" under {worker.parent}" if worker.parent else ""
            output.say(f"  {worker.id} started{under}: {worker.title}", "cyan")
        for line in entries.after(tx, worker.id, self._steps[worker.id]):
            self._steps[worker.id] = line.seq
            for call in line.body.calls if line.body.kind == "reply" else ():
                output.say(f"  {worker.id}   {_gist(call)}", "dim")


def _gist(call: Call) -> str:
    arguments = as_object(call.arguments)
    keys = ("command", "path", "title", "id", "query", "text" if arguments.get("status") == "progress" else "status")
    return output.one_line(f"{call.name} {next((arguments[key] for key in keys if key in arguments), '')}", 90)
