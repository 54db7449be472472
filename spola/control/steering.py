"""What people do to Workers, one or all. It is all code, so it works with every model down."""

from config.errors import SpolaError, UsageError
from spola.control.operator import operator
from store import audit, inbox, lifecycle, sessions, workers, workspaces
from store.database import Tx
from store.workers import Worker


def find(tx: Tx, worker_id: str) -> Worker:
    if worker := workers.find(tx, worker_id.strip()):
        return worker
    raise SpolaError(f"there is no Worker {worker_id} in workspace {tx.workspace}; `spola workers list` shows them")


def _locked(tx: Tx, worker_id: str) -> Worker:
    return workers.lock(tx, find(tx, worker_id).id)


def steer(tx: Tx, worker_id: str, text: str, by: str) -> Worker:
    worker = _locked(tx, worker_id)
    if not text.strip():
        raise UsageError("the instruction is empty")
    if not lifecycle.instruct(tx, worker.id, f"An instruction from {by}, an operator:\n{text}"):
        raise SpolaError(f"{worker.id} has ended ({worker.state}); `spola workers resume {worker.id}` reopens it")
    audit.record(tx, by, "worker.steer", worker.id)
    return workers.get(tx, worker.id)


def stop(tx: Tx, worker_id: str, by: str) -> Worker:
    worker = _locked(tx, worker_id)
    if worker.state != "stopped" and not lifecycle.stop(tx, worker.id, f"{by} asked for that."):
        raise SpolaError(f"{worker.id} had already ended ({worker.state})")
    audit.record(tx, by, "worker.stop", worker.id)
    return workers.get(tx, worker.id)


def suspend(tx: Tx, worker_id: str, by: str) -> Worker:
    worker = _locked(tx, worker_id)
    if worker.ended:
        raise SpolaError(f"{worker.id} has ended ({worker.state})")
    sessions.set_state(tx, worker.id, "suspended")
    lifecycle.show_progress(tx, worker.id)
    audit.record(tx, by, "worker.suspend", worker.id)
    return workers.get(tx, worker.id)


def resume(tx: Tx, worker_id: str, by: str) -> Worker:
    """Lets a suspended Worker go on, and reopens one that failed or was stopped."""
    worker = _locked(tx, worker_id)
    if worker.state not in ("suspended", "failed", "stopped"):
        raise SpolaError(f"{worker.id} is {worker.state}; only a suspended, failed or stopped Worker can be resumed")
    if not worker.brief:
        raise SpolaError(f"the request for {worker.id} was deleted, or has expired")
    lifecycle.reopen(tx, worker)
    inbox.post(tx, worker.id, "You were halted, and an operator has resumed you. Go on with the task.")
    audit.record(tx, by, "worker.resume", worker.id)
    return workers.get(tx, worker.id)


def set_paused(tx: Tx, paused: bool, by: audit.Actor | None = None) -> list[Worker]:
    """Returns the Workers that this holds or releases. Runs notice a pause within a second."""
    workspaces.set_paused(tx, paused)
    audit.record(tx, by or operator(), "pause" if paused else "resume")
    tx.wake("sweep", "-")
    return workers.live(tx)
