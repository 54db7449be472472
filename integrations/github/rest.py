"""One request to GitHub through PyGithub, whose errors end here."""

import json
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import github
import requests

from ports.errors import ServiceError

Json = dict[str, Any]

PAGE = 100
MOST_PAGES = 300


@dataclass(frozen=True)
class Answer:
    data: Any  # None after a 304.
    headers: Mapping[str, str]

    def items(self, key: str | None) -> list[Json]:
        return items_of(self.data, key)

    def goes_on(self, key: str | None) -> bool:
        """GitHub takes hidden items out after it has cut the page, so a short page is not the end."""
        if "link" in self.headers:
            return 'rel="next"' in self.headers["link"]
        return len(self.items(key)) >= PAGE


def items_of(answer: Any, key: str | None) -> list[Json]:
    items = answer.get(key) if key and isinstance(answer, dict) else answer
    return [item for item in items if isinstance(item, dict) and "id" in item] if isinstance(items, list) else []


def client_for(api_url: str, auth: github.Auth.Auth) -> github.Github:
    # PyGithub would repeat a POST after a 5xx, and sleep between calls. The outbox does both, more carefully.
    return github.Github(
        auth=auth, base_url=api_url.rstrip("/"), retry=None, seconds_between_requests=None,
        seconds_between_writes=None, user_agent="spola",
    )  # fmt: skip


def request(
    client: github.Github, verb: str, path: str, query: Json | None = None, body: Json | None = None,
    etag: str | None = None,
) -> Answer:  # fmt: skip
    what = f"{verb} {path}"
    try:
        status, headers, text = client.requester.requestJson(
            verb, path, query, {"If-None-Match": etag} if etag else {}, body
        )
    except (requests.RequestException, ValueError) as error:
        raise ServiceError(f"GitHub cannot be reached for {what}: {error}") from None
    except (RuntimeError, AssertionError) as error:  # How PyGithub refuses a redirect to another address.
        raise ServiceError(f"{what} is redirected; check github.api_url: {error}") from None
    try:
        data = json.loads(text) if text else None
    except (ValueError, RecursionError):
        if status < 300:
            raise ServiceError(f"the answer to {what} is not JSON; check github.api_url") from None
        data = None  # An error page of a proxy, or of GitHub's own front.
    if status >= 300 and status != 304:
        raise refusal(what, status, data, headers)
    return Answer(data, headers)


def refusal(what: str, status: int, answer: Any, headers: Mapping[str, str]) -> ServiceError:
    data = answer if isinstance(answer, dict) else {}
    details = (
        item.get("message") or str(item) if isinstance(item, dict) else str(item) for item in data.get("errors") or []
    )
    message = " ".join([f"GitHub answered {status} to {what}:", str(data.get("message", "")), *details])[:600]
    wait = _wait(status, message, headers)
    permanent = status < 500 and status not in (401, 408) and not wait
    remedy = "" if wait else _remedy(status, headers)
    return ServiceError(message + remedy, permanent=permanent, retry_after=wait, code=str(status))


def _wait(status: int, message: str, headers: Mapping[str, str]) -> float:
    if headers.get("retry-after", "").isdecimal():
        return int(headers["retry-after"])
    reset = headers.get("x-ratelimit-reset", "")
    if status in (403, 429) and headers.get("x-ratelimit-remaining") == "0" and reset.isdecimal():
        return min(max(int(reset) - time.time(), 1), 3600)
    # The limit on new comments and pull requests can also come as a failed validation.
    return 60 if status == 429 or "rate limit" in message.lower() or "submitted too quickly" in message else 0


def _remedy(status: int, headers: Mapping[str, str]) -> str:
    if status == 403 and (needed := headers.get("x-accepted-github-permissions")):
        return f"; it takes the permission {needed}"
    if status == 403 and "x-github-sso" in headers:
        return "; authorise the token for the organisation's single sign-on"
    return {
        307: "; the repository has moved, so put its new name in github.repos",
        401: "; check the GitHub credentials",
        404: "; check the name, and that the token or App may see it",
    }.get(status, "")
