"""A2A's methods. The SDK's own handler keeps a task's events in one process's memory, so this one stands in its place."""

from collections.abc import AsyncGenerator
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import NoReturn

from a2a import types
from a2a.server.context import ServerCallContext
from a2a.server.events import Event
from a2a.server.request_handlers.request_handler import RequestHandler
from a2a.utils import errors
from a2a.utils import task as sdk
from a2a.utils.proto_utils import validate_proto_required_fields

from spola.control.tasks import a2a
from spola.control.tasks.a2a import View
from spola.web.a2a import following, shapes
from spola.web.a2a.calls import Call, call_in
from store.access.keys import Key
from store.database import Tx
from store.tasks.a2a_tasks import Wanted, open_ids, page

_PAGE_SIZE = 50
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


class Handler(RequestHandler):
    async def on_message_send(self, params: types.SendMessageRequest, context: ServerCallContext) -> types.Task:
        call = call_in(context)
        view = await _send(call, params)
        if not params.configuration.return_immediately:
            async for later in following.changes(call, view):
                view = later
                if await call.request.is_disconnected():
                    break
        return sdk.apply_history_length(shapes.task(view), params.configuration)

    async def on_message_send_stream(
        self, params: types.SendMessageRequest, context: ServerCallContext
    ) -> AsyncGenerator[Event]:
        view = await _send(call_in(context), params)
        yield sdk.apply_history_length(shapes.task(view), params.configuration)
        async for event in following.events(call_in(context), view):
            yield event

    async def on_subscribe_to_task(
        self, params: types.SubscribeToTaskRequest, context: ServerCallContext
    ) -> AsyncGenerator[Event]:
        validate_proto_required_fields(params)
        view = await following.look(call_in(context), params.id)
        if view.task.ended:
            raise errors.UnsupportedOperationError(f"task {view.task.id} has ended ({view.task.state}); use GetTask")
        yield shapes.task(view)
        async for event in following.events(call_in(context), view):
            yield event

    async def on_get_task(self, params: types.GetTaskRequest, context: ServerCallContext) -> types.Task:
        validate_proto_required_fields(params)
        sdk.validate_history_length(params)
        return sdk.apply_history_length(shapes.task(await following.look(call_in(context), params.id)), params)

    async def on_cancel_task(self, params: types.CancelTaskRequest, context: ServerCallContext) -> types.Task:
        validate_proto_required_fields(params)
        view = await call_in(context).run(
            lambda tx, key: a2a.view(tx, a2a.cancel(tx, key, params.id)), errors.TaskNotCancelableError
        )
        return shapes.task(view)

    async def on_list_tasks(
        self, params: types.ListTasksRequest, context: ServerCallContext
    ) -> types.ListTasksResponse:
        call = call_in(context)
        sdk.validate_history_length(params)
        # A transaction for each, so that two lists never wait for each other's tasks.
        for task_id in await call.run(lambda tx, key: open_ids(tx, key.id)):
            await call.run(partial(a2a.look, task_id=task_id))
        return await call.run(partial(_page, params))

    async def _no_push(self, params: object, context: ServerCallContext) -> NoReturn:
        raise errors.PushNotificationNotSupportedError("push notifications are not offered; stream, or poll the task")

    on_create_task_push_notification_config = on_get_task_push_notification_config = _no_push
    on_list_task_push_notification_configs = on_delete_task_push_notification_config = _no_push

    async def on_get_extended_agent_card(self, params: object, context: ServerCallContext) -> NoReturn:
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
        token = sdk.encode_list_tasks_cursor(
            sdk.ListTasksCursor((last.updated_at - _EPOCH) // _MICROSECOND * 1000, last.id)
        )
    tasks = (shapes.task(a2a.view(tx, task), params.include_artifacts) for task in found[:size])
    return types.ListTasksResponse(
        tasks=[sdk.apply_history_length(task, params) for task in tasks], next_page_token=token, page_size=size,
        total_size=total,
    )  # fmt: skip


def _after(token: str) -> tuple[datetime, str] | None:
    if not token:
        return None
    cursor = sdk.decode_list_tasks_cursor(token)
    if cursor is None or not 0 < (cursor.timestamp_ns or 0) < 2**63:
        raise errors.InvalidParamsError("the page token is not one that a list gave")
    return _EPOCH + (cursor.timestamp_ns or 0) // 1000 * _MICROSECOND, cursor.task_id
