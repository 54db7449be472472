"""What a caller does over A2A: send, look and cancel. Each acts only on the tasks of its own key."""

import hashlib
from dataclasses import dataclass

from config.errors import SpolaError, UsageError
from ports.events import Data
from spola.control.tasks import a2a_state, asking
from store.access.keys import Key
from store.access.members import Person
from store.database import Tx
from store.intake import triggers
from store.reports import audit
from store.tasks import a2a_tasks, inbox, sessions, workers
from store.tasks.a2a_tasks import Task
from work import people
from work.tasks import lifecycle, remote_tasks


class NoSuchTask(SpolaError):
    pass


class TaskEnded(SpolaError):
    pass


@dataclass(frozen=True)
class Incoming:
    message_id: str
    text: str
    task_id: str = ""
    context_id: str = ""
    chain: tuple[str, ...] = ()


def caller(tx: Tx, key: Key) -> Person:
    return people.confined(people.of_key(tx, key))


def send(tx: Tx, key: Key, message: Incoming) -> Task:
    """Sending a message again changes nothing, and returns the task that it went to."""
    once = f"{key.id}:{hashlib.sha256(message.message_id.encode()).hexdigest()[:32]}"
    tx.lock(f"a2a {once}")
    if earlier := triggers.versions(tx, f"a2a:{once}"):
        return look(tx, key, earlier[0].thread_id)
    if why := remote_tasks.refusal(tx, message.chain):
        raise UsageError(why)
    task = look(tx, key, message.task_id, lock=True) if message.task_id else None
    if task and task.ended:
        raise TaskEnded(f"task {task.id} has ended ({task.state}); send the message with no task id to start another")
    if task and message.context_id not in ("", task.context_id):
        raise UsageError(f"task {task.id} is in the context {task.context_id}, and the message names another")
    # What is not addressed to Spola passes straight through to the Worker.
    followed = task is not None and any(not worker.ended for worker in workers.following(tx, task.id))
    request = asking.ask(
        tx, "a2a", caller(tx, key), message.text, thread_id=task.id if task else None, addressed=not followed, key=once
    )
    data = Data.model_validate({"message_id": message.message_id, remote_tasks.CHAIN_KEY: list(message.chain)})
    triggers.add_data(tx, request.id, data)
    a2a_tasks.ensure(tx, request.thread_id, key.id, message.context_id or request.thread_id)
    return look(tx, key, request.thread_id)


def look(tx: Tx, key: Key, task_id: str, lock: bool = False) -> Task:
    """A change is recorded under the task's lock, so that no task ends just as a follow-up arrives."""
    task = a2a_tasks.find(tx, key.id, task_id, lock)
    if task is None:
        raise NoSuchTask(f"this key has no task {task_id[:80]}")
    state = task.state if task.ended else a2a_state.state_of(tx, task)
    if state == task.state:
        return task
    return a2a_tasks.set_state(tx, task, state) if lock else look(tx, key, task_id, lock=True)


def cancel(tx: Tx, key: Key, task_id: str) -> Task:
    task, person = look(tx, key, task_id, lock=True), caller(tx, key)
    if task.state == "canceled":
        return task
    if task.ended:
        raise TaskEnded(f"task {task.id} has already ended ({task.state})")
    # Lock in the same order as the policy and the Router, so that neither starts a Worker during the cancel.
    triggers.lock_new(tx, task.id)
    sessions.lock(tx, sessions.router_for(tx, person.home).id)
    found = asking.thread_status(tx, task.id)
    for request in found.requests:
        if request.state in ("new", "queued") and not request.automated:
            inbox.withdraw(tx, request.id, even_if_taken=True)
            triggers.judge(tx, request.id, request.verdict or "dropped", "its caller cancelled it")
            audit.record(tx, person.actor, "request.stop", request.id)
    for worker in a2a_state.own_workers(found, task):
        if lifecycle.stop(tx, worker.id, f"{person.name} cancelled the task."):
            audit.record(tx, person.actor, "worker.stop", worker.id)
    return a2a_tasks.set_state(tx, task, "canceled")
