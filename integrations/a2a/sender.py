"""Delivers a delegation's outbox rows: its messages, and its cancel."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from config.tables.mcp_and_a2a import RemoteAgent
from integrations.a2a.client import Remote
from ports.channel import Delivery
from ports.errors import ServiceError
from store.outbox import Row
from work.tasks.remote_tasks import News


def send(agents: Mapping[str, RemoteAgent], delivery: Delivery, row: Row, target: dict[str, Any]) -> dict[str, Any]:
    name = row.payload.get("agent", "")
    if name not in agents:
        raise ServiceError(f"the remote agent {name} is no longer in the settings", permanent=True)
    with Remote(name, agents[name]) as remote:
        if row.kind == "delegate":
            return {"news": asdict(_message(remote, delivery, row, target["task_id"], target["context_id"]))}
        # With no id, the first message may still have arrived. The row's lane is that message's id.
        found = None if target["task_id"] else remote.find(row.lane, None)
        if task_id := target["task_id"] or (found and found.task_id):
            remote.cancel(task_id)
        return {}


def _message(remote: Remote, delivery: Delivery, row: Row, task_id: str | None, context_id: str | None) -> News:
    """An agent need not know a repeated message by its id, so after an uncertain try we look first."""
    if row.result.get("posted") and (arrived := remote.find(row.key, task_id)):
        return arrived
    remote.discover()
    delivery.save({"posted": True})
    try:
        return remote.send(row.key, row.payload["text"], row.payload["chain"], task_id, context_id)
    except ServiceError as error:
        error.permanent |= error.code == "timeout"  # It may be at work on it, and a second try would double that.
        raise
