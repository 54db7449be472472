"""Reads a calendar from its address or its file. No error names the address, which is a secret."""

import time

import httpx2

from config.errors import SpolaError
from config.process.bounded_http import BoundedTransport, ResponseTooLarge, ResponseTooSlow
from integrations.calendar.settings import Calendar

_LARGEST = 25 * 2**20
_TOO_LARGE = f"the calendar is larger than {_LARGEST // 2**20} MB"
_TIMEOUT = 20
_LONGEST_DOWNLOAD = 120
# Microsoft 365 answers 500 for a published calendar unless the name has a browser's form.
_USER_AGENT = (
    "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Safari/537.36 Spola"
)


class Feed:
    def __init__(self, settings: Calendar, seconds: float = _LONGEST_DOWNLOAD) -> None:
        self._settings, self._seconds = settings, seconds
        self._content, self._conditions = b"", dict[str, str]()

    def read(self) -> bytes:
        if self._settings.url:
            try:
                return self._download(self._settings.url.get_secret_value())
            except ResponseTooLarge:
                raise SpolaError(_TOO_LARGE) from None
            except ResponseTooSlow:
                raise SpolaError(f"the feed took more than {self._seconds:g} s to arrive") from None
            except (httpx2.HTTPError, httpx2.InvalidURL) as error:
                cause = error if isinstance(error, httpx2.NetworkError) else type(error).__name__
                raise SpolaError(f"the feed cannot be fetched ({cause}); check its url") from None
        assert self._settings.path is not None
        try:
            with self._settings.path.open("rb") as file:
                content = file.read(_LARGEST + 1)
        except OSError as error:
            raise SpolaError(f"cannot read {self._settings.path}: {error.strerror}") from None
        if len(content) > _LARGEST:
            raise SpolaError(_TOO_LARGE)
        return content

    def _download(self, url: str) -> bytes:
        deadline = time.monotonic() + self._seconds

        def set_time_left(request: httpx2.Request) -> None:
            """Redirects share one deadline."""
            request.extensions["timeout"] = httpx2.Timeout(
                _TIMEOUT, read=max(deadline - time.monotonic(), 0.01)
            ).as_dict()

        transport = BoundedTransport(httpx2.Client(), _LARGEST)
        with httpx2.Client(transport=transport, event_hooks={"request": [set_time_left]}) as client:
            response = client.get(url, headers={"User-Agent": _USER_AGENT, **self._conditions}, follow_redirects=True)
        if response.status_code == 304 and self._conditions:
            return self._content
        if response.status_code != 200:
            raise SpolaError(f"the feed answered {response.status_code} {response.reason_phrase}; check its url")
        self._content = response.content
        self._conditions = {"If-None-Match": response.headers["ETag"]} if "ETag" in response.headers else {}
        return self._content
