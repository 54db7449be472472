"""HTTP transports that stop reading a response at a size and at a deadline.

A timeout in httpx2 covers one read, so a server that drips bytes never meets it. These transports send through a
client of their own, because a client that is given a transport ignores the proxies named in the environment.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator

import httpx2

from config.process import background


class ResponseTooLarge(httpx2.TransportError):
    def __init__(self, most_bytes: int) -> None:
        super().__init__(f"its response is larger than the limit of {most_bytes / 2**20:g} MB")


class ResponseTooSlow(httpx2.TimeoutException):
    def __init__(self, seconds: float) -> None:
        super().__init__(f"its response was not complete after {seconds:g} s")


class ResponseCutShort(httpx2.TransportError):
    def __init__(self, cause: Exception) -> None:
        super().__init__(f"its response broke off: {cause}")


class _Bounds:
    """What one exchange may still take."""

    def __init__(self, request: httpx2.Request, most_bytes: int, seconds: float | None) -> None:
        self._most_bytes, self._received = most_bytes, 0
        self._seconds: float | None = seconds or request.extensions.get("timeout", {}).get("read")
        self._began = time.monotonic()

    @property
    def seconds_left(self) -> float | None:
        return None if self._seconds is None else max(self._began + self._seconds - time.monotonic(), 0)

    def too_slow(self) -> ResponseTooSlow:
        return ResponseTooSlow(self._seconds or 0)

    def count(self, chunk: bytes) -> bytes:
        self._received += len(chunk)
        if self._received > self._most_bytes:
            raise ResponseTooLarge(self._most_bytes)
        return chunk


def _with_body(response: httpx2.Response, body: httpx2.SyncByteStream | httpx2.AsyncByteStream) -> httpx2.Response:
    """`body` is decompressed already."""
    outdated = (b"content-encoding", b"content-length", b"transfer-encoding")
    headers = [(name, value) for name, value in response.headers.raw if name.lower() not in outdated]
    return httpx2.Response(response.status_code, headers=headers, stream=body, extensions=response.extensions)


class BoundedTransport(httpx2.BaseTransport):
    """Reads each response whole. `most_bytes` counts it decompressed.

    `seconds` covers the whole exchange. Without it, the request's read timeout does.
    """

    def __init__(self, client: httpx2.Client, most_bytes: int, seconds: float | None = None) -> None:
        self._client, self._most_bytes, self._seconds = client, most_bytes, seconds

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        """A blocking read cannot be interrupted, so it runs in a thread that ends at its next read."""
        bounds = _Bounds(request, self._most_bytes, self._seconds)
        try:
            return background.start(lambda: self._read(request, bounds)).result(bounds.seconds_left)
        except (TimeoutError, httpx2.ReadTimeout):
            raise bounds.too_slow() from None

    def _read(self, request: httpx2.Request, bounds: _Bounds) -> httpx2.Response:
        response = self._client.send(request, stream=True, follow_redirects=False)
        try:
            timed = httpx2.Response(response.status_code, headers=response.headers, content=_timed(response, bounds))
            return _with_body(response, httpx2.ByteStream(b"".join(map(bounds.count, timed.iter_bytes()))))
        except (httpx2.RemoteProtocolError, httpx2.ReadError) as error:
            raise ResponseCutShort(error) from None
        finally:
            response.close()

    def close(self) -> None:
        self._client.close()


def _timed(response: httpx2.Response, bounds: _Bounds) -> Iterator[bytes]:
    """The deadline is checked before decompression, since endless input may decompress to nothing."""
    for chunk in response.iter_raw():
        if bounds.seconds_left == 0:
            raise bounds.too_slow()
        yield chunk


class AsyncBoundedTransport(httpx2.AsyncBaseTransport):
    """As BoundedTransport, but it passes a body on as it arrives, so reading the body may raise the errors too."""

    def __init__(self, client: httpx2.AsyncClient, most_bytes: int, seconds: float | None = None) -> None:
        self._client, self._most_bytes, self._seconds = client, most_bytes, seconds

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        bounds = _Bounds(request, self._most_bytes, self._seconds)
        try:
            async with asyncio.timeout(bounds.seconds_left):
                response = await self._client.send(request, stream=True, follow_redirects=False)
        except (TimeoutError, httpx2.ReadTimeout):
            raise bounds.too_slow() from None
        return _with_body(response, _BoundedStream(response, bounds))

    async def aclose(self) -> None:
        await self._client.aclose()


class _BoundedStream(httpx2.AsyncByteStream):
    def __init__(self, response: httpx2.Response, bounds: _Bounds) -> None:
        self._response, self._bounds = response, bounds

    async def __aiter__(self) -> AsyncIterator[bytes]:
        chunks = self._response.aiter_bytes()
        while True:
            try:
                async with asyncio.timeout(self._bounds.seconds_left):
                    chunk = await anext(chunks, None)
            except (TimeoutError, httpx2.ReadTimeout):
                raise self._bounds.too_slow() from None
            if chunk is None:
                return
            yield self._bounds.count(chunk)

    async def aclose(self) -> None:
        await self._response.aclose()
