"""What the two OpenAI wire formats share: the client, its errors and its way of counting."""

from collections.abc import Callable
from functools import cache
from typing import Any

import openai

from config.models import ModelChoice
from kernel.models.base import Json, ModelError, error_for
from store.entries import Image
from store.spend import Usage


def client_for(choice: ModelChoice) -> openai.OpenAI:
    return _client(choice.api_key, choice.base_url, choice.timeout)


@cache
def _client(api_key: str, base_url: str | None, timeout: float) -> openai.OpenAI:
    """Roles share a client, since each new one reads every CA certificate."""
    return openai.OpenAI(api_key=api_key, base_url=base_url, max_retries=0, timeout=timeout)


def send(create: Callable[..., Any], request: Json, history: str) -> Json:
    """The list under `history` is in wire form already. As `extra_body` it is spared the SDK's walk through it."""
    try:
        body: Json = create(**request | {history: []}, extra_body={history: request[history]}).http_response.json()
    except openai.APIStatusError as error:
        raise error_for(error.status_code, error.response.text, error.response.headers) from None
    except openai.APIConnectionError as error:
        raise ModelError("busy", f"the model's API cannot be reached: {error.__cause__ or error}") from None
    if body.get("error"):
        raise ModelError("busy", f"the model's API reported an error: {str(body['error'])[:400]}")
    return body


def usage_of(body: Json, inputs: str, outputs: str) -> Usage:
    """Cached tokens are a part of the input here, not an addition to it."""
    counts = body.get("usage") or {}
    details = counts.get(f"{inputs}_details") or {}
    cached, written = details.get("cached_tokens") or 0, details.get("cache_write_tokens") or 0
    return Usage(counts.get(inputs) or 0, cached, written, counts.get(outputs) or 0)


def data_url(image: Image) -> str:
    return f"data:{image.media_type};base64,{image.base64}"
