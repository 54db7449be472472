"""The transport to a stdio MCP server. The SDK's own starts the server outside a sandbox, and reads without a limit."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing, suppress
from typing import Any

import anyio
from mcp import types
from mcp.shared.message import SessionMessage


@asynccontextmanager
async def transport(
    stdin: int, stdout: int, most_bytes: int, on_excess: Callable[[], None]
) -> AsyncIterator[tuple[Any, Any]]:
    """One JSON message on each line. Once the server sends more than `most_bytes` for one message of ours, it ends."""
    arrived, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
    outgoing, to_send = anyio.create_memory_object_stream[SessionMessage]()
    loop, lines, received = asyncio.get_running_loop(), asyncio.StreamReader(most_bytes), 0
    reader, _ = await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(lines), os.fdopen(os.dup(stdout)))
    writer, _ = await loop.connect_write_pipe(asyncio.Protocol, os.fdopen(os.dup(stdin), "w"))

    async def receive() -> None:
        nonlocal received
        with arrived, suppress(anyio.BrokenResourceError):
            with suppress(ValueError):  # One line is past the limit.
                while received <= most_bytes:
                    if not (line := await lines.readline()):
                        return
                    received += len(line)
                    if message := _parsed(line):
                        await arrived.send(message)
            on_excess()

    async def send() -> None:
        """If the server has gone, its output ends too, and that fails the call."""
        nonlocal received
        async for item in to_send:
            received = 0
            writer.write(f"{item.message.model_dump_json(by_alias=True, exclude_unset=True)}\n".encode())

    with closing(reader), closing(writer), arrived, incoming, outgoing, to_send:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(receive)
            tasks.start_soon(send)
            try:
                yield incoming, outgoing
            finally:
                tasks.cancel_scope.cancel()


def _parsed(line: bytes) -> SessionMessage | None:
    """Many servers also print banners and log lines there."""
    with suppress(ValueError):
        return SessionMessage(types.jsonrpc_message_adapter.validate_json(line.decode(errors="replace"), by_name=False))
    return None
