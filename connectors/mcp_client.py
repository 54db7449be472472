"""One connection to an MCP server that the settings name."""

import json
import os
import threading
from collections import deque
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass
from typing import Any, TextIO

import httpx2
from mcp import Client, MCPError, StdioServerParameters, stdio_client, types
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

from config.mcp_servers import McpServer
from connectors.bridge import Bridge, Interrupted, cause_of
from connectors.errors import ServiceError

_MOST_PAGES = 50
# The SDK starts this as a process group of its own. The group ends with the server, and also if we are killed.
_KEEPER = """
(while kill -0 "$PPID"; do sleep 1; done; kill -s KILL -- "-$$") </dev/null >/dev/null 2>&1 &
"$@"
kill -s KILL -- "-$$"
"""


@dataclass(frozen=True)
class RemoteTool:
    name: str
    description: str
    schema: dict[str, Any]
    says_read_only: bool


@dataclass(frozen=True)
class Answer:
    text: str
    failed: bool


class McpClient:
    """Raises ServiceError or Interrupted. After a failure, the next call connects anew."""

    def __init__(self, settings: McpServer, halt: threading.Event) -> None:
        self._settings, self._bridge = settings, Bridge(halt)
        self._client: Client | None = None
        self._last_words: deque[bytes] = deque(maxlen=4)
        self._listener: threading.Thread | None = None
        self._refusal = ""

    def close(self) -> None:
        self._client = None
        self._bridge.close()

    def tools(self) -> list[RemoteTool]:
        with self._connected() as client:
            listed = self._bridge.call(lambda: _every_tool(client), self._settings.start_timeout)
        return [
            RemoteTool(
                tool.name, tool.description or "", tool.input_schema, bool(tool.annotations and tool.annotations.read_only_hint)
            )
            for tool in listed
        ]  # fmt: skip

    def call(self, name: str, arguments: dict[str, Any]) -> Answer:
        try:
            result = self._call(name, arguments)
        except ServiceError as error:
            if error.code != SessionNotFoundError.__name__:
                raise
            result = self._call(name, arguments)  # The server had forgotten the session, so the call did not run.
        text = "\n".join(map(_as_text, result.content))
        if not text and result.structured_content is not None:
            text = json.dumps(result.structured_content, ensure_ascii=False)
        return Answer(text, result.is_error)

    def _call(self, name: str, arguments: dict[str, Any]) -> types.CallToolResult:
        with self._connected() as client:
            return self._bridge.call(lambda: client.call_tool(name, arguments), self._settings.timeout)

    @contextmanager
    def _connected(self) -> Iterator[Client]:
        self._refusal = ""
        try:
            self._client = self._client or self._bridge.hold(self._open, self._settings.start_timeout)
            yield self._client
        except Interrupted:
            raise
        except Exception as error:  # noqa: BLE001 - another's program can make the SDK raise anything
            cause = cause_of(error)
            lost = isinstance(cause, ConnectionClosedError | SessionNotFoundError) or not isinstance(cause, MCPError)
            if lost or self._client is None:
                self.close()
                if self._listener:
                    self._listener.join(3)
            said = b"".join(self._last_words).decode(errors="replace").strip()[-400:] if lost else ""
            why = self._refusal or str(cause)[:1000] or type(cause).__name__
            raise ServiceError(f"{why}; it last wrote: {said}" if said else why, code=type(cause).__name__) from None

    @asynccontextmanager
    async def _open(self) -> AsyncIterator[Client]:
        settings = self._settings
        async with AsyncExitStack() as stack:
            if settings.url:
                http = httpx2.AsyncClient(
                    headers=settings.headers, timeout=None, event_hooks={"response": [self._heed]}
                )
                await stack.enter_async_context(http)
                transport = streamable_http_client(settings.url, http_client=http, keep_open_on_network_error=True)
            else:
                arguments = ["-c", _KEEPER, "sh", os.path.expanduser(settings.command or ""), *settings.args]
                parameters = StdioServerParameters(command="/bin/sh", args=arguments, env=settings.env)
                transport = stdio_client(parameters, stack.enter_context(self._error_pipe()))
            yield await stack.enter_async_context(Client(transport, cache=None, validate_tool_results=False))

    async def _heed(self, response: httpx2.Response) -> None:
        """The SDK's error does not name the status."""
        if response.status_code in (401, 403) and response.request.method == "POST":
            self._refusal = f"it refuses the credentials in the settings (HTTP {response.status_code})"

    def _error_pipe(self) -> TextIO:
        """Only the end of what it writes there is kept, to explain a failure. It may hold secrets, so it is not logged."""
        ours, theirs = os.pipe()
        self._last_words.clear()

        def listen() -> None:
            while chunk := os.read(ours, 4096):
                self._last_words.append(chunk)
            os.close(ours)

        self._listener = threading.Thread(target=listen, daemon=True, name="mcp-stderr")
        self._listener.start()
        return os.fdopen(theirs, "w")


async def _every_tool(client: Client) -> list[types.Tool]:
    found: list[types.Tool] = []
    cursor = None
    for _ in range(_MOST_PAGES):
        page = await client.list_tools(cursor=cursor)
        found += page.tools
        if not (cursor := page.next_cursor):
            break
    return found


def _as_text(block: types.ContentBlock) -> str:
    if isinstance(block, types.TextContent):
        return block.text
    if isinstance(block, types.ResourceLink):
        return f"[link: {block.name}, {block.uri}]"
    if isinstance(block, types.EmbeddedResource):
        resource = block.resource
        return (
            resource.text
            if isinstance(resource, types.TextResourceContents)
            else f"[the file {resource.uri} is left out]"
        )
    return f"[{block.mime_type} is left out]"
