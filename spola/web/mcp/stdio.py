"""MCP on standard input and output."""

import contextlib
import sys
from collections.abc import Awaitable, Callable

import anyio
from mcp import stdio_server, types
from mcp.shared.message import SessionMessage
from pydantic_core import from_json

from spola.control.access.mcp_access import Credential
from spola.web.front import Front
from spola.web.mcp.server import create_server

_LONGEST_LINE = 4 * 2**20


def serve(front: Front, credential: Credential) -> None:
    """Until the input ends. Meanwhile the SDK sends whatever else is printed to standard error."""

    async def run() -> None:
        async def refuse(start: bytes) -> None:
            await outgoing.send(SessionMessage(_too_long(start)))

        server = create_server(front, lambda _context: credential)
        async with stdio_server(_Input(refuse)) as (incoming, outgoing):
            await server.run(incoming, outgoing, server.create_initialization_options())

    anyio.run(run)


class _Input(anyio.AsyncFile[str]):
    """Standard input. A line past the limit is read in pieces and dropped, and `refuse` is given its start."""

    def __init__(self, refuse: Callable[[bytes], Awaitable[None]]) -> None:
        super().__init__(sys.stdin)
        self._refuse = refuse

    async def readline(self) -> str:
        while _is_cut(line := await _piece()):
            await self._refuse(line)
            while _is_cut(await _piece()):
                pass
        return line.decode(errors="replace")


async def _piece() -> bytes:
    return await anyio.to_thread.run_sync(sys.stdin.buffer.readline, _LONGEST_LINE + 1)


def _is_cut(piece: bytes) -> bool:
    return len(piece) > _LONGEST_LINE and not piece.endswith(b"\n")


def _too_long(start: bytes) -> types.JSONRPCError:
    """With the request's id if that stands in its start, so that the client need not wait for a time-out."""
    error = types.ErrorData(code=types.INVALID_REQUEST, message=f"the line is longer than {_LONGEST_LINE // 2**20} MB")
    with contextlib.suppress(ValueError, KeyError, TypeError):
        return types.JSONRPCError(jsonrpc="2.0", id=from_json(start, allow_partial=True)["id"], error=error)
    return types.JSONRPCError(jsonrpc="2.0", id=None, error=error)
