"""HTTP to a remote agent: only to the origin that the settings name, and only so many bytes back."""

from collections.abc import AsyncIterator
from functools import cache

import httpx

from config.tables.mcp_and_a2a import RemoteAgent
from ports.errors import ServiceError

LARGEST_ANSWER = 4 * 2**20
_trust = cache(httpx.create_ssl_context)  # Reading the certificates costs more than a call.


def client_for(settings: RemoteAgent) -> httpx.AsyncClient:
    """It follows no redirect. Its callers set the deadlines."""
    allowed = origin(settings.url)

    async def guard(request: httpx.Request) -> None:
        if (asked := origin(request.url)) != allowed:
            raise ServiceError(
                f"its card points to {asked[:100]}, and the settings name {allowed}; nothing is sent to another origin",
                permanent=True,
            )
        if settings.key:
            request.headers["Authorization"] = f"Bearer {settings.key.get_secret_value()}"

    return httpx.AsyncClient(
        headers={"Accept-Encoding": "identity"},
        verify=_trust(),
        timeout=httpx.Timeout(None, connect=5),
        event_hooks={"request": [guard], "response": [_bound]},
    )


def origin(address: str | httpx.URL) -> str:
    url = httpx.URL(address)
    return f"{url.scheme}://{url.netloc.decode()}"


async def _bound(response: httpx.Response) -> None:
    if response.headers.get("content-encoding", "identity") != "identity":
        raise ServiceError("it compressed its answer unasked, which hides the size", permanent=True)
    assert isinstance(response.stream, httpx.AsyncByteStream)
    response.stream = _Bounded(response.stream)


class _Bounded(httpx.AsyncByteStream):
    def __init__(self, stream: httpx.AsyncByteStream) -> None:
        self._stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._stream:
            if (size := size + len(chunk)) > LARGEST_ANSWER:
                raise ServiceError(f"its answer is larger than {LARGEST_ANSWER // 2**20} MB", permanent=True)
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()
