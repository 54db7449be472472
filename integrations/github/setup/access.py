"""What Spola needs of GitHub, and the calls that set-up makes: they need headers, or have no credentials yet."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from urllib.parse import quote

import httpx

from integrations.github.api import GitHubApi
from ports.errors import ServiceError
from ports.forge import Remote

PERMISSIONS: Mapping[str, str] = {
    "metadata": "read", "contents": "write", "pull_requests": "write", "issues": "write", "actions": "write",
    "checks": "read", "statuses": "read", "workflows": "write",
}  # fmt: skip
_TIMEOUT = 15


@dataclass(frozen=True)
class Grant:
    scopes: frozenset[str] | None  # Only a classic token has them.
    expires: str | None
    date: str | None  # The answer's Date header.


@dataclass(frozen=True)
class NewApp:
    id: str
    page: str
    private_key: str = field(repr=False)


def granted(api: GitHubApi, repo: str) -> Grant:
    url, credential = f"{api.settings.api_url.rstrip('/')}/repos/{repo}", f"Bearer {api.token(repo)}"
    headers = _send("GET", url, {"Authorization": credential}).headers
    listed = headers.get("x-oauth-scopes")
    scopes = None if listed is None else frozenset(listed.replace(",", " ").split())
    return Grant(scopes, headers.get("github-authentication-token-expiration"), headers.get("date"))


def refuses_pushes(remote: Remote) -> bool:
    """Makes the first request of a push, which changes nothing. No API tells what a fine-grained token may write."""
    if not remote.url.startswith(("https://", "http://")):
        return False
    name, _, value = remote.config["http.extraHeader"].partition(": ")
    return _send("GET", f"{remote.url}/info/refs?service=git-receive-pack", {name: value}).status_code in (401, 403)


def is_organisation(api_url: str, owner: str) -> bool | None:
    """None where GitHub does not tell a stranger."""
    try:
        return bool(_send("GET", f"{api_url.rstrip('/')}/users/{quote(owner)}").json()["type"] == "Organization")
    except (ServiceError, ValueError, KeyError, TypeError):
        return None


def redeem(api_url: str, code: str) -> NewApp:
    """The last step of the manifest flow. A code works once, within an hour."""
    response = _send("POST", f"{api_url.rstrip('/')}/app-manifests/{quote(code, safe='')}/conversions")
    if not response.is_success:
        raise ServiceError(
            f"GitHub answered {response.status_code} to the code; it works once, within an hour of the App's creation",
            permanent=response.is_client_error,
        )
    try:
        made = response.json()
        return NewApp(str(made["id"]), made["html_url"], made["pem"])
    except (ValueError, KeyError, TypeError):
        raise ServiceError(f"the answer of {api_url} holds no App; check that it is GitHub's API") from None


@cache
def _client() -> httpx.Client:
    """Each new one reads every CA certificate."""
    return httpx.Client(headers={"User-Agent": "spola"}, timeout=_TIMEOUT)


def _send(verb: str, url: str, headers: Mapping[str, str] | None = None) -> httpx.Response:
    try:
        return _client().request(verb, url, headers=headers)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise ServiceError(f"GitHub cannot be reached: {error}") from None
