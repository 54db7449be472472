"""A2A's methods. The SDK's own handler keeps a task's events in one process's memory, so this one polls the store."""

import asyncio
import threading
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import NoReturn, TypeVar, cast

from a2a import types
from a2a.server.context import ServerCallContext as Context
from a2a.server.events import Event
from a2a.server.request_handlers.request_handler import RequestHandler
from a2a.utils import errors
from a2a.utils import task as sdk
from a2a.utils.proto_utils import validate_proto_required_fields
from anyio import CapacityLimiter, to_thread
from starlette.requests import Request

from config.errors import SpolaError, UsageError
from spola.control.tasks import a2a
from spola.control.tasks.a2a import NoSuchTask, TaskEnded, View
from spola.web.a2a import shapes
from spola.web.front import secret_in
from store.access import keys
from store.access.keys import Key
from store.database import Database, StoreDown, Tx
from store.tasks.a2a_tasks import Wanted, open_ids, page
from store.tasks.a2a_tasks import pulse as pulse_of

T = TypeVar("T")
_PAGE_SIZE = 50
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_POLL_SECONDS = 0.25
_FULL_READ_SECONDS = 10


@dataclass(frozen=True)
class Call:
    """A request that has shown its key, and how it reaches the store."""

    database: Database
    workspace: str
    request: Request
    threads: CapacityLimiter  # A2A's own, so that many streams cannot keep the hooks waiting.
    closing: threading.Event

    async def run(
        self, work: Callable[[Tx, Key], T], ended: type[errors.A2AError] = errors.UnsupportedOperationError
    ) -> T:
        """One short transaction. The key is checked in each, so revoking it also ends its streams."""

        def in_transaction() -> T:
            with self.database.tx(self.workspace) as tx:
                if key := keys.check(tx, secret_in(self.request.headers), "a2a"):
                    return work(tx, key)
            raise SpolaError("this key has been revoked")

        try:
            return await to_thread.run_sync(in_transaction, limiter=self.threads)
        except NoSuchTask as error:
            raise errors.TaskNotFoundError(str(error)) from None
        except TaskEnded as error:
            raise ended(str(error)) from None
        except UsageError as error:
            raise errors.InvalidParamsError(str(error)) from None
        except StoreDown:
            raise errors.InternalError("PostgreSQL is not available; send it again") from None
        except SpolaError as error:
            raise errors.InvalidRequestError(str(error)) from None

    async def view(self, task_id: str) -> View:
        return await self.run(lambda tx, key: a2a.view(tx, a2a.look(tx, key, task_id)))


def _call_in(context: Context) -> Call:
    return cast(Call, context.state["call"])


class Handler(RequestHandler):
    async def on_message_send(self, params: types.SendMessageRequest, context: Context) -> types.Task:
        call = _call_in(context)
        view = await _send(call, params)
        if not params.configuration.return_immediately:
            async for later in _changes(call, view):
                view = later
                if await call.request.is_disconnected():
                    break
        return sdk.apply_history_length(shapes.task(view), params.configuration)

    async def on_message_send_stream(self, params: types.SendMessageRequest, context: Context) -> AsyncGenerator[Event]:
        view = await _send(_call_in(context), params)
        yield sdk.apply_history_length(shapes.task(view), params.configuration)
        async for event in _events(_call_in(context), view):
            yield event

    async def on_subscribe_to_task(
        self, params: types.SubscribeToTaskRequest, context: Context
    ) -> AsyncGenerator[Event]:
        validate_proto_required_fields(params)
        view = await _call_in(context).view(params.id)
        if view.task.ended:
            raise errors.UnsupportedOperationError(f"task {view.task.id} has ended ({view.task.state}); use GetTask")
        yield shapes.task(view)
        async for event in _events(_call_in(context), view):
            yield event

    async def on_get_task(self, params: types.GetTaskRequest, context: Context) -> types.Task:
        validate_proto_required_fields(params)
        sdk.validate_history_length(params)
        return sdk.apply_history_length(shapes.task(await _call_in(context).view(params.id)), params)

    async def on_cancel_task(self, params: types.CancelTaskRequest, context: Context) -> types.Task:
        validate_proto_required_fields(params)
        view = await _call_in(context).run(
            lambda tx, key: a2a.view(tx, a2a.cancel(tx, key, params.id)), errors.TaskNotCancelableError
        )
        return shapes.task(view)

    async def on_list_tasks(self, params: types.ListTasksRequest, context: Context) -> types.ListTasksResponse:
        call = _call_in(context)
        sdk.validate_history_length(params)
        # A transaction for each, so that two lists never wait for each other's tasks.
        for task_id in await call.run(lambda tx, key: open_ids(tx, key.id)):
            await call.run(partial(a2a.look, task_id=task_id))
        return await call.run(partial(_page, params))

    async def _no_push(self, params: object, context: Context) -> NoReturn:
        raise errors.PushNotificationNotSupportedError("push notifications are not offered; stream, or poll the task")

    on_create_task_push_notification_config = on_get_task_push_notification_config = _no_push
    on_list_task_push_notification_configs = on_delete_task_push_notification_config = _no_push

    async def on_get_extended_agent_card(self, params: object, context: Context) -> NoReturn:
        raise errors.UnsupportedOperationError("there is no extended card; ask for the card with your key instead")


async def _send(call: Call, params: types.SendMessageRequest) -> View:
    validate_proto_required_fields(params)
    sdk.validate_history_length(params.configuration)
    message = shapes.incoming(params)
    return await call.run(lambda tx, key: a2a.view(tx, a2a.send(tx, key, message)))


def _page(params: types.ListTasksRequest, tx: Tx, key: Key) -> types.ListTasksResponse:
    size = params.page_size if params.HasField("page_size") else _PAGE_SIZE
    sdk.validate_page_size(size)
    since = params.status_timestamp_after.ToDatetime(UTC) if params.HasField("status_timestamp_after") else None
    wanted = Wanted(params.context_id or None, shapes.state_named(params.status), since)
    found, total = page(tx, key.id, wanted, _after(params.page_token), size + 1)
    token = ""
    if len(found) > size:
        last = found[size - 1]
        cursor = sdk.ListTasksCursor((last.updated_at - _EPOCH) // _MICROSECOND * 1000, last.id)
        token = sdk.encode_list_tasks_cursor(cursor)
    tasks = (shapes.task(a2a.view(tx, task), params.include_artifacts) for task in found[:size])
    shown = [sdk.apply_history_length(task, params) for task in tasks]
    return types.ListTasksResponse(tasks=shown, next_page_token=token, page_size=size, total_size=total)


def _after(token: str) -> tuple[datetime, str] | None:
    if not token:
        return None
    cursor = sdk.decode_list_tasks_cursor(token)
    if cursor is None or not 0 < (cursor.timestamp_ns or 0) < 2**63:
        raise errors.InvalidParamsError("the page token is not one that a list gave")
    return _EPOCH + (cursor.timestamp_ns or 0) // 1000 * _MICROSECOND, cursor.task_id


def _has_ended_or_asks(view: View) -> bool:
    return view.task.ended or view.task.state == "input_required"


async def _changes(call: Call, view: View) -> AsyncIterator[View]:
    """Polls until the task ends or asks, or the daemon is told to stop. Between polls it holds no connection or thread."""
    task_id, pulse, read_at = view.task.id, "", 0.0
    while not _has_ended_or_asks(view) and not call.closing.is_set():
        await asyncio.sleep(_POLL_SECONDS)
        before, pulse = pulse, await call.run(lambda tx, _: pulse_of(tx, task_id))
        if pulse != before or time.monotonic() - read_at > _FULL_READ_SECONDS:
            view, read_at = await call.view(task_id), time.monotonic()
        yield view


async def _events(call: Call, first: View) -> AsyncIterator[Event]:
    """What happens after `first`, each thing once."""
    told, state = {line.id for line in first.updates}, first.task.state
    async for view in _changes(call, first):
        news = [line for line in view.updates if line.id not in told]
        told.update(line.id for line in news)
        for line in news:
            yield shapes.progress(view, line)
        for artifact in shapes.artifacts(view):
            yield shapes.artifact_event(view, artifact)
        if _has_ended_or_asks(view) or (view.task.state != state and not news):
            yield shapes.status_event(view, shapes.status(view))
        state = view.task.state
