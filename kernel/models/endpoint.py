"""Posts to a model's API through its vendor's SDK, whose errors end here.

The SDK's `post` takes the body as bytes. Its typed methods would walk and encode the whole history at every step.
"""

import encodings.idna  # noqa: F401 - the first connection would import it, after the fork
from functools import cache
from types import ModuleType
from typing import Any

import httpx2

from config.bounded_http import BoundedTransport
from config.models import ModelChoice
from kernel.models.base import Json, ModelError
from kernel.models.refusals import error_for, error_in

_CONNECT_SECONDS = 5
_LARGEST_RESPONSE = 8 * 2**20
# The SDKs close a connection after 5 idle seconds, so most steps would begin with a TLS handshake.
_LIMITS = httpx2.Limits(max_connections=1000, max_keepalive_connections=100, keepalive_expiry=50)


class Endpoint:
    """`sdk` is the module `anthropic` or `openai`, which are alike in all that is used here."""

    def __init__(self, sdk: ModuleType, choice: ModelChoice, path: str) -> None:
        self._sdk, self._timeout = sdk, choice.timeout
        self._client = _client(sdk, choice.api_key, choice.base_url)
        self._url = f"{str(self._client.base_url).rstrip('/')}{path}"

    def post(self, body: bytes, timeout: float | None = None) -> Json:
        seconds = timeout or self._timeout
        options = {"timeout": httpx2.Timeout(seconds, connect=min(seconds, _CONNECT_SECONDS))}
        try:
            answer: Json = self._client.post(self._url, cast_to=httpx2.Response, content=body, options=options).json()
        except self._sdk.APIStatusError as error:
            raise error_for(error.status_code, error.response.text, error.response.headers) from None
        except self._sdk.APIConnectionError as error:
            raise ModelError("busy", f"the model's API cannot be reached: {error.__cause__ or error}") from None
        if answer.get("error"):
            raise error_in(answer["error"])
        return answer


@cache
def _client(sdk: ModuleType, api_key: str, base_url: str | None) -> Any:
    """Roles share a client, since each new one reads every CA certificate."""
    options = {"api_key": api_key, "base_url": base_url, "max_retries": 0}
    if sdk.__name__ == "anthropic":
        options["open_telemetry"] = False  # The call has a span of ours.
    # One call that goes nowhere, so that what the SDK sets up on first use is there before the daemon forks.
    with httpx2.Client(transport=httpx2.MockTransport(lambda _: httpx2.Response(200, json={}))) as nowhere:
        sdk.Client(**options, http_client=nowhere).post("/", cast_to=httpx2.Response, content=b"{}").json()
    bounded = BoundedTransport(sdk.DefaultHttpxClient(limits=_LIMITS), _LARGEST_RESPONSE)
    return sdk.Client(**options, http_client=sdk.DefaultHttpxClient(transport=bounded))
