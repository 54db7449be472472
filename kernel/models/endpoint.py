"""Posts to a model's API through its vendor's SDK, whose errors end here.

The SDK's `post` takes the body as bytes. Its typed methods would walk and encode the whole history at every step.
"""

import encodings.idna  # noqa: F401 - the first connection would import it, after the fork
from collections.abc import Callable
from functools import cache
from types import ModuleType
from typing import Any, TypeVar

import httpx2

from config.bounded_http import BoundedTransport, ResponseCutShort, ResponseTooLarge, ResponseTooSlow
from config.models import ModelChoice
from kernel.models import wire
from kernel.models.base import Json, ModelError, Prompt
from kernel.models.reasoning import answer_of
from kernel.models.refusals import CHECK_THE_ADDRESS, error_for, error_in
from kernel.models.truncation import require_whole
from store.entries import Reply
from store.spend import Usage

T = TypeVar("T")

_CONNECT_SECONDS = 5
_LARGEST_RESPONSE = 8 * 2**20
# The SDKs close a connection after 5 idle seconds, so most steps would begin with a TLS handshake.
_LIMITS = httpx2.Limits(max_connections=1000, max_keepalive_connections=100, keepalive_expiry=50)


class Endpoint:
    """`sdk` is the module `anthropic` or `openai`, which are alike in all that is used here."""

    def __init__(self, sdk: ModuleType, choice: ModelChoice, path: str, usage_of: Callable[[Json], Usage]) -> None:
        self._sdk, self._choice, self._usage_of = sdk, choice, usage_of
        self._client = _client(sdk, choice.api_key, choice.base_url)
        self._url = f"{str(self._client.base_url).rstrip('/')}{path}"

    def complete(self, request: Json, prompt: Prompt, read: Callable[[Json, Prompt], Reply]) -> tuple[Reply, Usage]:
        def checked(body: Json) -> Reply:
            require_whole(self._choice, prompt, body, self._usage_of(body).input_tokens)
            return answer_of(read(body, prompt))

        return self.post(wire.body(request), checked, f"is not in the {self._choice.api} format")

    def post(
        self, request: bytes, read: Callable[[Json], T], or_else: str, timeout: float | None = None
    ) -> tuple[T, Usage]:
        """`or_else` says what is wrong with an answer that `read` fails on."""
        response, usage = self._send(request, timeout or self._choice.timeout), Usage()
        body: Any = None
        try:
            body = response.json()
            body = body[0] if isinstance(body, list) else body  # Gemini puts its errors in a list.
            usage = self._usage_of(body)
            if body.get("error"):
                raise error_in(body["error"])
            return read(body), usage
        except ModelError as error:
            failure = error
        except (LookupError, TypeError, ValueError, AttributeError, RecursionError):
            # Some servers report an error in a shape of their own.
            failure = error_in(body)
            if failure.kind == "busy":
                problem = f"the answer {or_else}: {' '.join(response.text[:200].split())}"
                failure = ModelError("garbled", problem, remedy=CHECK_THE_ADDRESS)
        failure.usage = None if usage == Usage() else usage
        raise failure

    def _send(self, request: bytes, seconds: float) -> httpx2.Response:
        options = {
            "timeout": httpx2.Timeout(seconds, connect=min(seconds / 2, _CONNECT_SECONDS)),
            "headers": {name.title(): value for name, value in self._choice.headers},
            "follow_redirects": not self._choice.headers,  # A redirect would carry them to any other host.
        }
        try:
            response: httpx2.Response = self._client.post(
                self._url, cast_to=httpx2.Response, content=request, options=options
            )
        except self._sdk.APIStatusError as error:
            raise error_for(error.status_code, error.response.text, error.response.headers) from None
        except self._sdk.APIConnectionError as error:
            raise _unanswered(error.__cause__ or error) from None
        return response


def _unanswered(cause: BaseException) -> ModelError:
    problem = f"the model's API failed: {cause}"
    match cause:
        case ResponseTooLarge():
            error = ModelError("garbled", problem, remedy="Check that `base_url` names a model's API, and that server")
        case ResponseTooSlow():
            error = ModelError("late", problem, remedy="If the model is only slow, raise its `timeout`")
        case ResponseCutShort():
            error = ModelError("busy", problem)
        case _:
            return ModelError("busy", f"the model's API cannot be reached: {cause}")
    error.may_have_run = True
    return error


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
