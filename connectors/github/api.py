"""GitHub's REST API through PyGithub, as an App or with a token. Its errors end here."""

import base64
import json
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, BinaryIO
from urllib.parse import quote

import github
import httpx
import jwt
import requests

from config.settings import GitHub
from connectors.errors import ServiceError
from store.mirrors import Remote

Json = dict[str, Any]

_RENEW_BEFORE = timedelta(minutes=5)
LONGEST_BODY = 65_000
PAGE = 100
MOST_PAGES = 10


@dataclass(frozen=True)
class Pull:
    number: int
    url: str


class GitHubApi:
    def __init__(self, settings: GitHub) -> None:
        self.settings = settings
        self._tokens: dict[str, tuple[str, datetime]] = {}
        self._local = threading.local()
        self._login: str | None = None

    def _client(self, auth: github.Auth.Auth) -> github.Github:
        # PyGithub would repeat a POST after a 5xx, and sleep between calls. The outbox does both, more carefully.
        return github.Github(
            auth=auth, base_url=self.settings.api_url.rstrip("/"), retry=None, seconds_between_requests=None,
            seconds_between_writes=None, user_agent="spola",
        )  # fmt: skip

    def token(self, repo: str, fresh: bool = False) -> str:
        """Asked for at each use, because an App's token lasts an hour."""
        if self.settings.token:
            return self.settings.token.get_secret_value()
        if fresh or repo not in self._tokens or self._tokens[repo][1] - _RENEW_BEFORE < datetime.now(UTC):
            installation = self.as_app("GET", f"/repos/{repo}/installation")["id"]
            wanted = {"repositories": [repo.partition("/")[2]]}
            issued = self.as_app("POST", f"/app/installations/{installation}/access_tokens", wanted)
            self._tokens[repo] = (issued["token"], datetime.fromisoformat(issued["expires_at"]))
        return self._tokens[repo][0]

    def as_app(self, verb: str, path: str, body: Json | None = None) -> Any:
        assert self.settings.private_key and self.settings.app_id
        auth = github.Auth.AppAuth(str(self.settings.app_id), self.settings.private_key.get_secret_value())
        try:
            return _request(self._client(auth), verb, path, None, body)
        except jwt.PyJWTError:
            raise ServiceError("github.private_key is not a valid RSA key", code="401") from None

    def call(self, repo: str, verb: str, path: str, *, query: Json | None = None, body: Json | None = None) -> Any:
        """`path` follows /repos/OWNER/NAME. After a 401 the token is renewed, once."""
        try:
            return _request(self._session(self.token(repo)), verb, f"/repos/{repo}{path}", query, body)
        except ServiceError as error:
            if error.code != "401" or self.settings.token:
                raise
        return _request(self._session(self.token(repo, fresh=True)), verb, f"/repos/{repo}{path}", query, body)

    def _session(self, token: str) -> github.Github:
        """Each thread keeps its connection for as long as its token lasts."""
        if getattr(self._local, "token", None) != token:
            self._local.token, self._local.client = token, self._client(github.Auth.Token(token))
        client: github.Github = self._local.client
        return client

    def optional(self, repo: str, path: str, **query: Any) -> Any:
        """None where it does not exist, or where we may not look."""
        try:
            return self.call(repo, "GET", path, query=query or None)
        except ServiceError as error:
            if error.lasting:
                return None
            raise

    def helpful(self, repo: str, path: str) -> Any:
        """None whatever went wrong, for what is only good to know."""
        try:
            return self.call(repo, "GET", path)
        except ServiceError:
            return None

    def listed(self, repo: str, path: str, key: str | None = None, **query: Any) -> Iterator[Json]:
        for page in range(1, MOST_PAGES + 1):
            found = self.optional(repo, path, per_page=PAGE, page=page, **query)
            items = items_of(found, key)
            yield from items
            if len(items) < PAGE:
                return

    def changed(self, repo: str, path: str, query: Json, etag: str | None) -> tuple[Any, str | None]:
        """The answer and its ETag, or (None, etag) if nothing has changed, which costs none of the rate limit."""
        for fresh in (False, True):
            requester = self._session(self.token(repo, fresh)).requester
            try:
                status, headers, text = requester.requestJson(
                    "GET", f"/repos/{repo}{path}", query, {"If-None-Match": etag} if etag else {}
                )
            except requests.RequestException as error:
                raise ServiceError(f"GitHub cannot be reached for GET {path}: {error}") from None
            if status != 401 or self.settings.token:
                break
        try:
            data = json.loads(text) if text else None
        except ValueError:
            data = None  # An error page of a proxy, or of GitHub's own front.
        if status == 301:
            raise ServiceError(f"{repo} has moved; put its new name in github.repos", lasting=True, code="301")
        if status >= 400:
            raise _translated(f"GET /repos/{repo}{path}", github.GithubException(status, data, headers))
        return (None, etag) if status == 304 else (data, headers.get("etag"))

    def login(self) -> str:
        """The name that our own comments carry. Empty if GitHub will not say."""
        if self._login is None:
            try:
                if self.settings.token:
                    self._login = _request(self._session(self.token("")), "GET", "/user", None, None)["login"]
                else:
                    self._login = f"{self.as_app('GET', '/app')['slug']}[bot]"
            except ServiceError as error:
                if not error.lasting:
                    raise
                self._login = ""
        return self._login or ""

    def names(self) -> set[str]:
        """What people call us by, in lower case."""
        return {"spola", self.login().lower().removesuffix("[bot]")} - {""}

    def may_write(self, repo: str, login: str) -> bool:
        """`author_association` is no permission, so GitHub is asked."""
        granted = self.optional(repo, f"/collaborators/{quote(login)}/permission") or {}
        return granted.get("permission") in ("admin", "maintain", "write", "push")

    def save_log(self, repo: str, job_id: int, file: BinaryIO, limit: int) -> None:
        """The log is on another host, to which httpx does not pass the token."""
        url = f"{self.settings.api_url.rstrip('/')}/repos/{repo}/actions/jobs/{job_id}/logs"
        try:
            with httpx.stream(
                "GET", url, headers={"Authorization": f"Bearer {self.token(repo)}"}, follow_redirects=True, timeout=30
            ) as response:
                if not response.is_success:
                    raise ServiceError(
                        f"GitHub answered {response.status_code} for the log.", lasting=response.is_client_error
                    )
                for chunk in response.iter_bytes():
                    if file.tell() < limit:
                        file.write(chunk)
                    else:
                        break
        except httpx.HTTPError as error:
            raise ServiceError(f"the log could not be fetched ({error}).") from None

    def remote(self, repo: str) -> Remote:
        """The call that finds the address also proves the token, so git gets one that works."""
        about = self.call(repo, "GET", "")
        credentials = base64.b64encode(f"x-access-token:{self.token(repo)}".encode()).decode()
        config = {"http.extraHeader": f"Authorization: Basic {credentials}"}
        return Remote(about["clone_url"], about["default_branch"], not about.get("private", False), config)

    def find_pull(self, repo: str, branch: str) -> Pull | None:
        query = {"state": "open", "head": f"{repo.partition('/')[0]}:{branch}", "per_page": 100}
        for pull in self.call(repo, "GET", "/pulls", query=query):
            if pull["head"]["ref"] == branch and pull.get("state") != "closed":
                return Pull(pull["number"], pull["html_url"])
        return None

    def ensure_pull(self, repo: str, branch: str, base: str, title: str, body: str) -> Pull:
        """Opens a draft, or updates the one that the branch has. Looking first makes it safe to repeat."""
        words = {"title": title[:250], "body": body[:LONGEST_BODY]}
        if pull := self.find_pull(repo, branch):
            self.call(repo, "PATCH", f"/pulls/{pull.number}", body=words)
            return pull
        request = words | {"head": branch, "base": base}
        try:
            made = self.call(repo, "POST", "/pulls", body=request | {"draft": True})
        except ServiceError as error:
            if "already exists" in str(error):
                raise ServiceError(str(error)) from None  # The list lags; the next try finds it.
            if "Draft pull requests are not supported" not in str(error):
                raise
            made = self.call(repo, "POST", "/pulls", body=request)
        return Pull(made["number"], made["html_url"])


def items_of(answer: Any, key: str | None) -> list[Json]:
    items = answer.get(key) if key and isinstance(answer, dict) else answer
    return [item for item in items if isinstance(item, dict) and "id" in item] if isinstance(items, list) else []


def _request(client: github.Github, verb: str, path: str, query: Json | None, body: Json | None) -> Any:
    try:
        return client.requester.requestJsonAndCheck(verb, path, parameters=query, input=body)[1]
    except github.GithubException as error:
        raise _translated(f"{verb} {path}", error) from None
    except (requests.RequestException, ValueError) as error:
        raise ServiceError(f"GitHub cannot be reached for {verb} {path}: {error}") from None


def _translated(what: str, error: github.GithubException) -> ServiceError:
    data = error.data if isinstance(error.data, dict) else {}
    details = (
        item.get("message") or str(item) if isinstance(item, dict) else str(item) for item in data.get("errors") or []
    )
    message = " ".join([f"GitHub answered {error.status} to {what}:", str(data.get("message", "")), *details])[:600]
    headers = {name.lower(): str(value) for name, value in (error.headers or {}).items()}
    wait = 0.0
    if headers.get("retry-after", "").isdigit():
        wait = int(headers["retry-after"])
    elif headers.get("x-ratelimit-remaining") == "0" and headers.get("x-ratelimit-reset", "").isdigit():
        wait = max(int(headers["x-ratelimit-reset"]) - time.time(), 1)
    elif error.status == 429 or "rate limit" in message.lower():
        wait = 60
    remedy = {401: "; check the GitHub credentials", 404: "; check the name, and that the token or App may see it"}
    lasting = 400 <= error.status < 500 and error.status != 401 and not wait
    return ServiceError(
        message + remedy.get(error.status, ""), lasting=lasting, retry_after=wait, code=str(error.status)
    )
