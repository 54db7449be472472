"""Follows a task by polling the store. Between two polls it holds no connection and no thread."""

import asyncio
import time
from collections.abc import AsyncIterator

from a2a.server.events import Event

from spola.control.tasks import a2a
from spola.control.tasks.a2a import View
from spola.web.a2a import shapes
from spola.web.a2a.calls import Call
from store.tasks.a2a_tasks import pulse as pulse_of

_POLL_SECONDS = 0.25
_FULL_READ_SECONDS = 10


async def look(call: Call, task_id: str) -> View:
    return await call.run(lambda tx, key: a2a.view(tx, a2a.look(tx, key, task_id)))


def has_ended_or_asks(view: View) -> bool:
    return view.task.ended or view.task.state == "input_required"


async def changes(call: Call, view: View) -> AsyncIterator[View]:
    """Until the task ends or asks, or the daemon is told to stop."""
    task_id, pulse, read_at = view.task.id, "", 0.0
    while not has_ended_or_asks(view) and not call.closing.is_set():
        await asyncio.sleep(_POLL_SECONDS)
        before, pulse = pulse, await call.run(lambda tx, _: pulse_of(tx, task_id))
        if pulse != before or time.monotonic() - read_at > _FULL_READ_SECONDS:
            view, read_at = await look(call, task_id), time.monotonic()
        yield view


async def events(call: Call, first: View) -> AsyncIterator[Event]:
    """What happens after `first`, each thing once."""
    told, state = {line.id for line in first.updates}, first.task.state
    async for view in changes(call, first):
        news = [line for line in view.updates if line.id not in told]
        told.update(line.id for line in news)
        for line in news:
            yield shapes.progress(view, line)
        for artifact in shapes.artifacts(view):
            yield shapes.artifact_event(view, artifact)
        if has_ended_or_asks(view) or (view.task.state != state and not news):
            yield shapes.status_event(view, shapes.status(view))
        state = view.task.state
