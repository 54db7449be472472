"""Calls to one remote agent, through the official SDK."""

import contextlib
import threading
from collections.abc import Awaitable, Callable
from typing import Self, TypeVar

import anyio
import httpx
from a2a import types
from a2a.client import A2ACardResolver, Client, ClientConfig, ClientFactory
from a2a.client.errors import A2AClientError
from a2a.utils import errors

from config.tables.mcp_and_a2a import RemoteAgent
from integrations.a2a import http, updates
from integrations.bridge import Bridge, cause_of
from kernel.models.caller import Halted
from ports.errors import ServiceError
from work.tasks import remote_tasks
from work.tasks.remote_tasks import News

T = TypeVar("T")

_CALL_SECONDS = 20
# An agent that answers with a message, and no task, does its work inside this call.
_SEND_SECONDS = 60
# A stream can stay open and say nothing, so the task is asked for this often in any case.
_STREAM_SECONDS = 60
_TASKS_TO_SEARCH = 20
_LONGEST_WAIT = 60


class Remote:
    """Every method raises a ServiceError that names the cause, or Halted once `halt` is set."""

    def __init__(self, name: str, settings: RemoteAgent, halt: threading.Event | None = None) -> None:
        self._name, self._settings, self._bridge = name, settings, Bridge(halt)
        self._http = http.client_for(settings)
        self._known: tuple[types.AgentCard, Client] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._bridge, contextlib.suppress(Halted):
            self._bridge.call(self._close, _CALL_SECONDS)

    async def _close(self) -> None:
        """Shielded, so that a halt leaves no socket open."""
        with anyio.CancelScope(shield=True):
            await self._http.aclose()

    def discover(self) -> types.AgentCard:
        return self._connect()[0]

    def send(self, message_id: str, text: str, chain: list[str], task_id: str | None, context_id: str | None) -> News:
        client = self._connect()[1]
        message = types.Message(
            message_id=message_id, role=types.Role.ROLE_USER, parts=[types.Part(text=text)], task_id=task_id,
            context_id=context_id, metadata={remote_tasks.CHAIN_KEY: chain},
        )  # fmt: skip
        request = types.SendMessageRequest(
            message=message, configuration=types.SendMessageConfiguration(return_immediately=True, history_length=1)
        )

        async def send() -> News:
            (answer,) = [answer async for answer in client.send_message(request)]
            return updates.of_task(answer.task) if answer.HasField("task") else updates.of_message(answer.message)

        return self._call(send, _SEND_SECONDS)

    def find(self, message_id: str, task_id: str | None) -> News | None:
        """The task that a message went to. None if it did not arrive, or if this agent cannot tell us."""
        client = self._connect()[1]

        async def search() -> News | None:
            if task_id:
                tasks = [await client.get_task(types.GetTaskRequest(id=task_id))]
            else:
                latest = types.ListTasksRequest(page_size=_TASKS_TO_SEARCH, include_artifacts=True)
                tasks = list((await client.list_tasks(latest)).tasks)
            found = (task for task in tasks if any(item.message_id == message_id for item in task.history))
            return next(map(updates.of_task, found), None)

        try:
            return self._call(search)
        except ServiceError as error:
            if error.code in ("unreachable", "timeout"):
                raise
            return None

    def get(self, task_id: str) -> News:
        client = self._connect()[1]

        async def get() -> News:
            return updates.of_task(await client.get_task(types.GetTaskRequest(id=task_id, history_length=1)))

        return self._call(get)

    def stream(self, task_id: str, show: Callable[[str], None]) -> None:
        """Shows progress, and returns when it is time to `get` the task."""
        card = self.discover()

        async def listen() -> None:
            async for event in self._client(card, streaming=True).subscribe(types.SubscribeToTaskRequest(id=task_id)):
                if event.HasField("artifact_update"):
                    continue
                status = event.task.status if event.HasField("task") else event.status_update.status
                if status.state not in updates.UNDER_WAY:
                    return
                show(updates.words(status.message.parts))

        try:
            self._call(listen, _STREAM_SECONDS)
        except ServiceError as error:
            if error.code != "timeout":
                raise

    def cancel(self, task_id: str) -> None:
        client = self._connect()[1]
        try:
            self._call(lambda: client.cancel_task(types.CancelTaskRequest(id=task_id)))
        except ServiceError as error:
            if error.code not in (errors.TaskNotFoundError.__name__, errors.TaskNotCancelableError.__name__):
                raise

    def _connect(self) -> tuple[types.AgentCard, Client]:
        if self._known is None:
            url = self._settings.url
            resolver = (
                A2ACardResolver(self._http, url, "") if url.endswith(".json") else A2ACardResolver(self._http, url)
            )

            async def connect() -> tuple[types.AgentCard, Client]:
                card = await resolver.get_agent_card()
                return card, self._client(card, streaming=False)

            self._known = self._call(connect)
        return self._known

    def _client(self, card: types.AgentCard, streaming: bool) -> Client:
        config = ClientConfig(streaming, httpx_client=self._http, supported_protocol_bindings=["JSONRPC", "HTTP+JSON"])
        try:
            return ClientFactory(config).create(card)
        except ValueError:
            raise ServiceError("its card offers neither JSON-RPC nor HTTP+JSON", permanent=True) from None

    def _call(self, work: Callable[[], Awaitable[T]], seconds: float = _CALL_SECONDS) -> T:
        try:
            return self._bridge.call(work, min(seconds, self._settings.timeout))
        except Halted:
            raise
        except Exception as error:  # noqa: BLE001 - on junk, the SDK raises whatever its parser met
            known = _translated(cause_of(error))
            text = f"the remote agent {self._name}: {str(known)[:600]}"
            raise ServiceError(
                text, permanent=known.permanent, retry_after=known.retry_after, code=known.code
            ) from None


def _translated(error: BaseException) -> ServiceError:
    cause = error.__cause__
    if isinstance(error, ServiceError):
        return error
    if isinstance(error, TimeoutError):
        return ServiceError(f"it gave {error}", code="timeout")
    if isinstance(cause, httpx.RequestError):
        return ServiceError(f"it cannot be reached ({str(cause) or type(cause).__name__})", code="unreachable")
    if isinstance(error, A2AClientError) and isinstance(cause, httpx.HTTPStatusError):
        status = cause.response.status_code
        if status in (408, 429, 500) or status > 501:
            wait = cause.response.headers.get("retry-after", "")
            seconds = min(int(wait[:9]), _LONGEST_WAIT) if wait.isdecimal() else 0
            return ServiceError(f"it answers HTTP {status}", retry_after=seconds, code="unreachable")
        remedy = "key" if status in (401, 403) else "url"
        return ServiceError(
            f"{cause.request.url} answers HTTP {status}; check `{remedy}` in its settings", permanent=True
        )
    if isinstance(error, errors.InternalError):
        return ServiceError(f"it reports an internal error: {error}")
    if isinstance(error, errors.A2AError) and not isinstance(error, A2AClientError):
        what = "it does not know the task" if isinstance(error, errors.TaskNotFoundError) else "it refused"
        return ServiceError(f"{what}: {error}", permanent=True, code=type(error).__name__)
    return ServiceError(f"its answer is not valid A2A: {str(error) or type(error).__name__}")
