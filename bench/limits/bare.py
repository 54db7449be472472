"""The least that a durable webhook can do: check the signature, and commit one row under forced row-level security.

`python -m bench.limits.bare DATABASE_URL PORT`. One process, as Spola's edge is, with no framework and no threads.
"""

import asyncio
import hashlib
import hmac
import json
import sys
from collections.abc import Awaitable, Callable
from typing import Any

import psycopg
import uvicorn

from tests.doubles.slack import SECRET

# In a schema of its own, so that the daemon's perimeter does not count it.
_TABLE = """create schema bare;
    create table bare.events (workspace text not null, key text not null, body jsonb not null, primary key (workspace, key));
    call spola_enclose('bare.events')"""
Message = dict[str, Any]


class Handler:
    def __init__(self, url: str) -> None:
        self._url = url
        self._idle: list[psycopg.AsyncConnection[Any]] = []

    async def __call__(
        self, scope: Message, receive: Callable[[], Awaitable[Message]], send: Callable[[Message], Awaitable[None]]
    ) -> None:
        body, more, headers = b"", True, dict(scope["headers"])
        while more:
            message = await receive()
            body, more = body + message.get("body", b""), message.get("more_body", False)
        signed = b"v0:%s:%s" % (headers.get(b"x-slack-request-timestamp", b""), body)
        expected = b"v0=" + hmac.new(SECRET.encode(), signed, hashlib.sha256).hexdigest().encode()
        if sound := hmac.compare_digest(expected, headers.get(b"x-slack-signature", b"")):
            await self._store(body.decode())
        await send(
            {"type": "http.response.start", "status": 200 if sound else 401, "headers": [(b"content-length", b"2")]}
        )
        await send({"type": "http.response.body", "body": b"{}"})

    async def _store(self, body: str) -> None:
        connection = self._idle.pop() if self._idle else await psycopg.AsyncConnection.connect(self._url)
        await connection.execute("select set_config('spola.workspace', %s, true)", ["acme"])
        await connection.execute(
            "insert into bare.events (key, body) values (%s, %s) on conflict do nothing",
            [json.loads(body)["event"]["ts"], body],
        )
        await connection.commit()
        self._idle.append(connection)


def main(url: str, port: str) -> None:
    with psycopg.connect(url) as connection:
        connection.execute(_TABLE)
    config = uvicorn.Config(Handler(url), port=int(port), lifespan="off", ws="none", log_config=None, access_log=False)
    asyncio.run(uvicorn.Server(config).serve())


if __name__ == "__main__":
    main(*sys.argv[1:])
