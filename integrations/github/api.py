"""What Spola asks of GitHub, as an App or with a token."""

import base64
import threading
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any, BinaryIO
from urllib.parse import quote

import github
import httpx
import jwt

from integrations.github import rest
from integrations.github.pace import Pace
from integrations.github.rest import MOST_PAGES, PAGE, Answer, Json
from integrations.github.settings import GitHub
from ports.errors import ServiceError, suppress_permanent
from ports.forge import Remote

_RENEW_BEFORE = timedelta(minutes=5)
LONGEST_BODY = 65_000


class GitHubApi:
    def __init__(self, settings: GitHub, pace_of: Callable[[str], Pace] | None = None) -> None:
        """Pollers give `pace_of`, which returns the one Pace for each name of a rate limit."""
        self.settings, self._pace_of = settings, pace_of
        self._tokens: dict[str, tuple[str, datetime]] = {}
        self._local = threading.local()
        self._login: str | None = None

    def token(self, repo: str, fresh: bool = False) -> str:
        """Asked for at each use, because an App's token lasts an hour."""
        if self.settings.token:
            return self.settings.token.get_secret_value()
        known = self._tokens.get(repo)
        if fresh or known is None or known[1] - _RENEW_BEFORE < datetime.now(UTC):
            installation = self.as_app("GET", f"/repos/{repo}/installation")["id"]
            wanted = {"repositories": [repo.partition("/")[2]]}
            issued = self.as_app("POST", f"/app/installations/{installation}/access_tokens", wanted)
            self._tokens[repo] = known = (issued["token"], datetime.fromisoformat(issued["expires_at"]))
        return known[0]

    def forget_token(self, repo: str) -> None:
        """An App's token keeps the permissions that it was issued with, so one that was refused is not used again."""
        self._tokens.pop(repo, None)

    def as_app(self, verb: str, path: str, body: Json | None = None) -> Any:
        assert self.settings.private_key and self.settings.app_id
        auth = github.Auth.AppAuth(str(self.settings.app_id), self.settings.private_key.get_secret_value())
        try:
            return rest.request(rest.client_for(self.settings.api_url, auth), verb, path, body=body).data
        except jwt.PyJWTError:
            raise ServiceError("github.private_key is not a valid RSA key", code="401") from None

    def call(self, repo: str, verb: str, path: str, *, query: Json | None = None, body: Json | None = None) -> Any:
        """`path` follows /repos/OWNER/NAME."""
        return self._ask(repo, verb, path, query, body).data

    def page(self, repo: str, path: str, query: Json, etag: str | None = None) -> Answer:
        """With an ETag that still holds there is no data, and the request costs none of the rate limit."""
        return self._ask(repo, "GET", path, query, etag=etag)

    def _ask(
        self, repo: str, verb: str, path: str, query: Json | None, body: Json | None = None, etag: str | None = None
    ) -> Answer:
        request = partial(self._request, repo, verb, path, query, body, etag)
        return self._pace_of(self._limit_for(repo)).run(request) if self._pace_of else request()

    def _limit_for(self, repo: str) -> str:
        """A token has one rate limit, and an App has one for each owner who installed it."""
        whose = self.token(repo) if self.settings.token else f"{self.settings.app_id} {repo.partition('/')[0].lower()}"
        return f"{self.settings.api_url} {whose}"

    def _request(
        self, repo: str, verb: str, path: str, query: Json | None, body: Json | None, etag: str | None
    ) -> Answer:
        """After a 401 an App's token is renewed, once."""
        asked = (verb, f"/repos/{repo}{path}", query, body, etag)
        try:
            return rest.request(self._session(self.token(repo)), *asked)
        except ServiceError as error:
            if error.code != "401" or self.settings.token:
                raise
        return rest.request(self._session(self.token(repo, fresh=True)), *asked)

    def _session(self, token: str) -> github.Github:
        """Each thread keeps its connection for as long as its token lasts."""
        if getattr(self._local, "token", None) != token:
            self._local.client = rest.client_for(self.settings.api_url, github.Auth.Token(token))
            self._local.token = token
        client: github.Github = self._local.client
        return client

    def optional(self, repo: str, path: str, **query: Any) -> Any:
        """None where it does not exist, or where we may not look."""
        with suppress_permanent():
            return self.call(repo, "GET", path, query=query or None)
        return None

    def helpful(self, repo: str, path: str) -> Any:
        """None whatever went wrong, for what is only good to know."""
        try:
            return self.call(repo, "GET", path)
        except ServiceError:
            return None

    def listed(self, repo: str, path: str, key: str | None = None, **query: Any) -> Iterator[Json]:
        """Nothing where it does not exist, or where we may not look."""
        for number in range(1, MOST_PAGES + 1):
            try:
                answer = self.page(repo, path, query | {"per_page": PAGE, "page": number})
            except ServiceError as error:
                if error.permanent:
                    return
                raise
            yield from answer.items(key)
            if not answer.goes_on(key):
                return

    def login(self) -> str:
        """The name that our own comments carry. Empty if GitHub will not say."""
        if self._login is None:
            try:
                if self.settings.token:
                    self._login = rest.request(self._session(self.token("")), "GET", "/user").data["login"]
                else:
                    self._login = f"{self.as_app('GET', '/app')['slug']}[bot]"
            except ServiceError as error:
                if not error.permanent:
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
                    refused = rest.refusal("the log", response.status_code, None, response.headers)
                    # A job that has just ended may not have its log on the other host yet.
                    permanent = refused.permanent and not (response.history and response.status_code == 404)
                    raise ServiceError(
                        f"GitHub answered {response.status_code} for the log.", permanent=permanent,
                        retry_after=refused.retry_after,
                    )  # fmt: skip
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
