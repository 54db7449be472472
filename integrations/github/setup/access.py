"""What Spola needs of GitHub, and the calls of set-up that take no API credentials."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import quote

import httpx

from ports.errors import ServiceError
from ports.forge import Remote

PERMISSIONS: Mapping[str, str] = {
    "metadata": "read", "contents": "write", "pull_requests": "write", "issues": "write", "actions": "write",
    "checks": "read", "statuses": "read", "workflows": "write",
}  # fmt: skip


@dataclass(frozen=True)
class NewApp:
    id: str
    page: str
    private_key: str = field(repr=False)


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


def _send(verb: str, url: str, headers: Mapping[str, str] | None = None) -> httpx.Response:
    try:
        return httpx.request(verb, url, headers={"User-Agent": "spola", **(headers or {})}, timeout=15)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise ServiceError(f"GitHub cannot be reached: {error}") from None
