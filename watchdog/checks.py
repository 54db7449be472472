"""Checks on the system as a whole. A problem's text is fixed here, so it can hold no workspace's data."""

from collections.abc import Iterator
from dataclasses import dataclass

from ports import vendors
from store import workspaces
from store.coordination import heartbeats
from store.database import Tx
from store.tasks import patrols


@dataclass(frozen=True)
class Problem:
    """An alarm is raised once it has lasted `grace_seconds`: processes restart, and backlogs clear."""

    key: str
    text: str
    grace_seconds: float = 10


_ROLES = {"edge": "The edge", "router": "The Router", "worker": "The worker role"}
_SOURCES = {vendor.name: f"The {vendor.label} connector" for vendor in vendors.every() if vendor.table}
_SOURCES |= {"scheduler": "The scheduler", "retention": "The removal of old data"}
_BACKLOGS: dict[patrols.Backlog, str] = {
    "inbox": "A Trigger has waited more than five minutes for the policy or the Router.",
    "turns": "The Router's turns keep dying, or do not start.",
    "outbox": "A message has waited more than five minutes in the outbox.",
    "delivery": "The latest message could not be delivered.",
    "queue": "Workers have been due for more than five minutes, and none is running.",
    "waits": "A wait is overdue: a deadline, a schedule or a message has woken nobody.",
}


def of_system(tx: Tx) -> Iterator[Problem]:
    if workspaces.breaches(tx):
        yield Problem(
            "perimeter",
            "The database no longer keeps workspaces apart; `select * from spola_perimeter()` says where.",
            0,
        )
    alive = heartbeats.alive(tx)
    for role, name in _ROLES.items():
        theirs = [part.problem for part in alive if part.role == role]
        if None not in theirs:
            yield Problem(role, f"{name} cannot do its work." if theirs else f"{name} is not running.")
    for kind in {
        _SOURCES.get(warning.source, "A source") for part in alive if part.role == "edge" for warning in part.warnings
    }:
        yield Problem(f"source {kind}", f"{kind} is failing; `spola status` says why.")


def of_workspace(tx: Tx) -> Iterator[Problem]:
    """In a paused workspace everything is meant to wait."""
    if workspaces.is_paused(tx):
        return
    delays = patrols.most_delays(tx)
    if delays and patrols.was_denied(tx):
        yield Problem(
            "model", "Work is held up: a model's provider refuses the key, the model's name or the account.", 0
        )
    elif delays >= 4:
        yield Problem("model", "Work is held up: a model or a service keeps failing, or the budget is spent.", 0)
    yield from (Problem(backlog, _BACKLOGS[backlog]) for backlog in patrols.backlogs(tx))
