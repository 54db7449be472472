"""Slack's Web API. The SDK's errors end here."""

import http.client
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import httpx
from slack_sdk import WebClient
from slack_sdk.errors import SlackApiError, SlackClientError

from config.settings import Slack
from connectors.errors import ServiceError

Json = dict[str, Any]

_CACHE_SECONDS = 120
_PASSING = {"ratelimited", "rate_limited", "internal_error", "fatal_error", "service_unavailable", "request_timeout"}
# An admin can mend these, and then what waited should still go out.
_CREDENTIALS = {"invalid_auth", "not_authed", "token_expired", "token_revoked", "account_inactive"}
_NO_FILES = "Slack sent its sign-in page instead. Add the `files:read` scope to the app, then reinstall the app."


@dataclass(frozen=True)
class Identity:
    team: str
    user: str
    bot: str
    enterprise: str


class SlackApi:
    def __init__(self, settings: Slack) -> None:
        self.settings = settings
        # The SDK's own retry after a broken connection could post twice.
        self.client = WebClient(
            settings.bot_token.get_secret_value(), base_url=settings.api_url, timeout=10, retry_handlers=[]
        )
        self._known: dict[tuple[str, str], tuple[float, Json]] = {}

    def call(self, method: str, **arguments: Any) -> Json:
        """`method` is the SDK's name, such as chat_postMessage."""
        name = method.replace("_", ".")
        try:
            return dict(getattr(self.client, method)(**arguments).data)
        except SlackApiError as error:
            raise _translated(name, error.response) from None
        except (OSError, http.client.HTTPException, SlackClientError, ValueError) as error:
            raise ServiceError(f"Slack cannot be reached for {name}: {error}") from None

    def _cached(self, method: str, **arguments: str) -> Json:
        key, now = (method, "".join(arguments.values())), time.monotonic()
        if key not in self._known or self._known[key][0] < now:
            self._known[key] = (now + _CACHE_SECONDS, self.call(method, **arguments))
        return self._known[key][1]

    def identity(self) -> Identity:
        me = self._cached("auth_test")
        return Identity(*(me.get(key) or "" for key in ("team_id", "user_id", "bot_id", "enterprise_id")))

    def user(self, user_id: str) -> Json:
        return dict(self._cached("users_info", user=user_id).get("user") or {})

    def channel(self, channel_id: str) -> Json:
        return dict(self._cached("conversations_info", channel=channel_id).get("channel") or {})

    def paged(self, method: str, key: str, most_pages: int = 10, **arguments: Any) -> Iterator[Json]:
        """Only an empty cursor is the end; a short page is not."""
        cursor = None
        for _ in range(most_pages):
            page = self.call(method, limit=200, cursor=cursor, **arguments)
            yield from page.get(key) or []
            if not (cursor := (page.get("response_metadata") or {}).get("next_cursor")):
                return

    def replies(self, channel: str, thread_ts: str) -> Iterator[Json]:
        return self.paged("conversations_replies", "messages", channel=channel, ts=thread_ts, include_all_metadata=True)

    def history(self, channel: str, oldest: str | None = None, most_pages: int = 10) -> Iterator[Json]:
        """Newest first, and without the replies in threads."""
        return self.paged(
            "conversations_history", "messages", most_pages, channel=channel, oldest=oldest, include_all_metadata=True
        )

    def download(self, url: str, expected_type: str, limit: int) -> bytes:
        """The token goes to Slack's own hosts alone; httpx drops it on a redirect to another."""
        place, api = urlsplit(url), urlsplit(self.settings.api_url)
        ours = place.scheme == "https" and (place.hostname or "").endswith(".slack.com")
        if not ours and (place.scheme, place.hostname) != (api.scheme, api.hostname):
            raise ServiceError("it is not stored in Slack.", lasting=True)
        headers = {"Authorization": f"Bearer {self.client.token}"}
        content = bytearray()
        try:
            with httpx.stream("GET", url, headers=headers, follow_redirects=True, timeout=20) as response:
                a_page = "text/html" in response.headers.get("content-type", "") and "html" not in expected_type
                if response.status_code in (401, 403) or (response.is_success and a_page):
                    raise ServiceError(_NO_FILES, lasting=True)
                if not response.is_success:
                    raise ServiceError(f"Slack answered {response.status_code}.", lasting=response.is_client_error)
                for chunk in response.iter_bytes():
                    content += chunk
                    if len(content) > limit:
                        raise ServiceError(f"it is larger than {limit // 2**20} MB.", lasting=True)
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise ServiceError(f"the download failed ({error}).") from None
        return bytes(content)


def _translated(method: str, response: Any) -> ServiceError:
    data = response.data if isinstance(getattr(response, "data", None), dict) else {}
    status = getattr(response, "status_code", None) or 502
    code = str(data.get("error") or status)[:200]
    if status == 429 or status >= 500 or code in _PASSING:
        headers = {name.lower(): str(value) for name, value in getattr(response, "headers", {}).items()}
        wait = headers.get("retry-after", "")
        return ServiceError(
            f"Slack answered {code} to {method}", retry_after=int(wait) if wait.isdigit() else 0, code=code
        )
    remedy = {
        "missing_scope": f"; add the {data.get('needed', 'needed')} scope and reinstall the app",
        "not_in_channel": "; invite the app to the channel",
    }.get(code, "; check slack.bot_token" if code in _CREDENTIALS else "")
    return ServiceError(f"Slack refused {method}: {code}{remedy}", lasting=code not in _CREDENTIALS, code=code)
