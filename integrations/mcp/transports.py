"""The ways to an MCP server. The SDK's own read whatever a server sends; these stop at a limit."""

import os
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any, Protocol, TypeVar

import anyio
import httpx2
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp import types
from mcp.shared.message import SessionMessage

from config.bounded_http import AsyncBoundedTransport

T = TypeVar("T")

MOST_BYTES = 8 * 2**20
_CHUNK = 2**16


class ServerProcess(Protocol):
    """A running stdio server."""

    stdin: int  # It must not block.
    stdout: int

    def last_words(self) -> str: ...

    def advice(self, error: str | None, at_start: bool = False) -> list[str]: ...

    def close(self) -> None: ...


class SentTooMuch(httpx2.TransportError):
    pass


class Meter:
    """Counts all that a server sends from one call to the next, so that many small messages are bounded too."""

    def __init__(self) -> None:
        self._received = 0
        self._call: anyio.CancelScope | None = None

    @property
    def is_past_limit(self) -> bool:
        return self._received > MOST_BYTES

    def excess(self) -> SentTooMuch:
        return SentTooMuch(
            f"it sent more than {MOST_BYTES // 2**20} MB for one call, which is the limit; ask it for less"
        )

    def reset(self) -> None:
        self._received = 0

    def count(self, size: int) -> None:
        self._received += size
        if self.is_past_limit:
            if self._call:
                self._call.cancel()
            raise self.excess()

    async def watch(self, call: Awaitable[T]) -> T:
        """The SDK answers a stream that fails by opening another, so the call is ended from here."""
        try:
            with anyio.CancelScope() as self._call:
                return await call
        finally:
            self._call = None
        raise self.excess()


def metered_http(
    meter: Meter, seconds: float, headers: Mapping[str, str], heed: Callable[[httpx2.Response], Awaitable[None]]
) -> httpx2.AsyncClient:
    async def count(response: httpx2.Response) -> None:
        assert isinstance(response.stream, httpx2.AsyncByteStream)
        response.stream = _MeteredStream(response.stream, meter)

    # That transport decompresses, so the meter counts true sizes. The meter's own limit is reached first.
    transport = AsyncBoundedTransport(httpx2.AsyncClient(), 2 * MOST_BYTES, seconds)
    return httpx2.AsyncClient(
        transport=transport, headers=headers, timeout=None, event_hooks={"response": [heed, count]}
    )


class _MeteredStream(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream, meter: Meter) -> None:
        self._stream, self._meter = stream, meter

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for chunk in self._stream:
            self._meter.count(len(chunk))
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()


@asynccontextmanager
async def over_pipes(process: ServerProcess, meter: Meter) -> AsyncIterator[tuple[Any, Any]]:
    """One JSON message on each line, in both directions."""
    arrived, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
    outgoing, to_send = anyio.create_memory_object_stream[SessionMessage]()
    with arrived, incoming, outgoing, to_send:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(_receive, process.stdout, arrived, meter)
            tasks.start_soon(_send, process.stdin, to_send)
            try:
                yield incoming, outgoing
            finally:
                tasks.cancel_scope.cancel()


async def _receive(pipe: int, arrived: MemoryObjectSendStream[SessionMessage | Exception], meter: Meter) -> None:
    line = bytearray()
    with arrived, suppress(SentTooMuch, anyio.BrokenResourceError):
        while True:
            await anyio.wait_readable(pipe)
            if not (chunk := os.read(pipe, _CHUNK)):
                return
            meter.count(len(chunk))
            *endings, rest = chunk.split(b"\n")
            for ending in endings:
                line += ending
                if message := _parsed(line):
                    await arrived.send(message)
                line.clear()
            line += rest
            if len(line) > MOST_BYTES:  # It began before the meter was last reset.
                meter.count(len(line))


def _parsed(line: bytearray) -> SessionMessage | None:
    """Many servers also print banners and log lines there."""
    with suppress(ValueError):
        if b"{" in line:
            text = line.decode(errors="replace")
            return SessionMessage(types.jsonrpc_message_adapter.validate_json(text, by_name=False))
    return None


async def _send(pipe: int, to_send: MemoryObjectReceiveStream[SessionMessage]) -> None:
    """If the server has gone, its output ends too, and that fails the call."""
    async for item in to_send:
        rest = memoryview(f"{item.message.model_dump_json(by_alias=True, exclude_unset=True)}\n".encode())
        with suppress(BrokenPipeError):
            while rest:
                await anyio.wait_writable(pipe)
                with suppress(BlockingIOError):
                    rest = rest[os.write(pipe, rest) :]
