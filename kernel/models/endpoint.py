"""Sends a request through the vendor's SDK, and turns the SDK's errors into ModelError."""

import json
from collections.abc import Callable
from functools import cache
from types import ModuleType
from typing import Any, TypeVar

import httpx2

from config.process.bounded_http import BoundedTransport, ResponseCutShort, ResponseTooLarge, ResponseTooSlow
from config.tables.models import ModelChoice
from kernel.models.api_errors import CHECK_THE_ADDRESS, error_for, error_in
from kernel.models.base import Json, ModelError, Prompt
from kernel.models.reasoning import answer_of
from kernel.models.truncation import require_whole
from store.spend import Usage
from store.tasks.entries import Reply

T = TypeVar("T")

_CONNECT_SECONDS = 5
_LARGEST_RESPONSE = 8 * 2**20
# The SDKs close a connection after 5 idle seconds, so most steps would begin with a TLS handshake.
_LIMITS = httpx2.Limits(max_connections=1000, max_keepalive_connections=100, keepalive_expiry=50)


class Endpoint:
    """One method of a model's API.

    `sdk` is the module `anthropic` or `openai`; both have the same interface for what is used here. `create` is the
    `with_raw_response` form of the method, because compatible servers often stray from the SDK's response types.
    """

    def __init__(
        self, sdk: ModuleType, choice: ModelChoice, create: Callable[..., Any], usage_of: Callable[[Json], Usage]
    ) -> None:
        self._sdk = sdk
        self._choice = choice
        self._create = create
        self._usage_of = usage_of

    def complete(self, request: Json, prompt: Prompt, read: Callable[[Json, Prompt], Reply]) -> tuple[Reply, Usage]:
        def checked(body: Json) -> Reply:
            require_whole(self._choice, prompt, body, self._usage_of(body).input_tokens)
            return answer_of(read(body, prompt))

        return self.call(request, checked, f"is not in the {self._choice.api} format")

    def call(
        self, request: Json, read: Callable[[Json], T], if_unreadable: str, timeout: float | None = None
    ) -> tuple[T, Usage]:
        """`request` holds the method's keyword arguments. `if_unreadable` describes a response that `read` fails on."""
        response = self._send(request, timeout or self._choice.timeout)
        usage = Usage()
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
            # Some servers report an error in a format of their own.
            failure = error_in(body)
            if failure.kind == "busy":
                problem = f"the answer {if_unreadable}: {' '.join(response.text[:200].split())}"
                failure = ModelError("garbled", problem, remedy=CHECK_THE_ADDRESS)
        failure.usage = None if usage == Usage() else usage
        raise failure

    def _send(self, request: Json, seconds: float) -> httpx2.Response:
        arguments = _encodable(request)
        headers = {name.title(): value for name, value in self._choice.headers}
        timeout = httpx2.Timeout(seconds, connect=min(seconds / 2, _CONNECT_SECONDS))
        try:
            response: httpx2.Response = self._create(**arguments, extra_headers=headers, timeout=timeout).http_response
        except self._sdk.APIStatusError as error:
            raise error_for(error.status_code, error.response.text, error.response.headers) from None
        except self._sdk.APIConnectionError as error:
            raise _connection_error(error.__cause__ or error) from None
        return response


def _encodable(request: Json) -> Json:
    """The SDKs raise on a lone surrogate and on NaN or Infinity, which a model may write. These become "?" and text."""
    text = json.dumps(request, ensure_ascii=False).encode(errors="replace")
    cleaned: Json = json.loads(text, parse_constant=str)
    return cleaned


def _connection_error(cause: BaseException) -> ModelError:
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


def client_for(sdk: ModuleType, choice: ModelChoice) -> Any:
    # A redirect would carry the configured headers, which may hold secrets, to another host.
    return _shared_client(sdk, choice.api_key, choice.base_url, follow_redirects=not choice.headers)


@cache
def _shared_client(sdk: ModuleType, api_key: str, base_url: str | None, follow_redirects: bool) -> Any:
    """Roles that use the same server share one client, and so one connection pool."""
    transport = BoundedTransport(sdk.DefaultHttpxClient(limits=_LIMITS), _LARGEST_RESPONSE)
    http_client = sdk.DefaultHttpxClient(transport=transport, follow_redirects=follow_redirects)
    options = {"api_key": api_key, "base_url": base_url, "max_retries": 0, "http_client": http_client}
    if sdk.__name__ == "anthropic":
        options["open_telemetry"] = False  # The Caller records its own span.
    return sdk.Client(**options)
