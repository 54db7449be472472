"""Anthropic's Messages API."""

import json
from collections.abc import Sequence
from functools import cache
from typing import Any, assert_never

import anthropic

from config.models import ModelChoice
from kernel.models.base import SILENCE, Json, ModelError, Prompt, as_object, call_ids, error_for
from store.entries import Call, Message, Note, Reply, Result
from store.spend import Usage

_CACHE = {"type": "ephemeral"}


@cache
def _client(api_key: str, base_url: str | None, timeout: float) -> anthropic.Anthropic:
    """Roles share a client, since each new one reads every CA certificate."""
    return anthropic.Anthropic(api_key=api_key, base_url=base_url, max_retries=0, timeout=timeout)


class AnthropicMessages:
    def __init__(self, choice: ModelChoice) -> None:
        self._choice = choice
        client = _client(choice.api_key, choice.base_url, choice.timeout)
        self._create: Any = client.messages.with_raw_response.create

    def complete(self, prompt: Prompt, max_output: int) -> tuple[Reply, Usage]:
        # One cache mark after the system prompt, which sessions share, and one that follows the last block.
        request: Json = {
            "model": self._choice.name,
            "max_tokens": max_output,
            "system": [{"type": "text", "text": prompt.system, "cache_control": _CACHE}],
            "messages": _messages(prompt.messages),
            "cache_control": _CACHE,
            "timeout": self._choice.timeout,
        }
        if prompt.tools:
            request["tools"] = [
                {"name": tool.name, "description": tool.description, "input_schema": tool.schema}
                for tool in prompt.tools
            ]
        if self._choice.effort not in (None, "none"):
            request["output_config"] = {"effort": self._choice.effort}
        try:
            response = self._create(**request).http_response
        except anthropic.APIStatusError as error:
            raise error_for(error.status_code, error.response.text, error.response.headers) from None
        except anthropic.APIConnectionError as error:
            raise ModelError("busy", f"the model's API cannot be reached: {error.__cause__ or error}") from None
        return _read(response.json(), prompt)


def _messages(messages: Sequence[Message]) -> list[Json]:
    turns: list[Json] = []
    for message in messages:
        role = "assistant" if isinstance(message, Reply) else "user"
        if not turns or turns[-1]["role"] != role:
            turns.append({"role": role, "content": []})
        turns[-1]["content"] += _blocks(message)
    return turns


def _blocks(message: Message) -> list[Json]:
    match message:
        case Note():
            images = [
                {"type": "image", "source": {"type": "base64", "media_type": image.media_type, "data": image.base64}}
                for image in message.images
            ]
            return [{"type": "text", "text": message.text}, *images]
        case Result():
            block = {"type": "tool_result", "tool_use_id": message.call_id, "content": message.text}
            return [{**block, "is_error": True} if message.failed else block]
        case Reply():
            blocks = message.native or [
                *([{"type": "text", "text": message.text}] if message.text.strip() else []),
                *(
                    {"type": "tool_use", "id": c.id, "name": c.name, "input": as_object(c.arguments)}
                    for c in message.calls
                ),
            ]
            said = any(block["type"] in ("text", "tool_use") for block in blocks)
            return blocks if said else [*blocks, {"type": "text", "text": SILENCE}]
        case _:
            assert_never(message)


def _read(body: Json, prompt: Prompt) -> tuple[Reply, Usage]:
    counts, stop = body.get("usage") or {}, body.get("stop_reason")
    cached, written = counts.get("cache_read_input_tokens") or 0, counts.get("cache_creation_input_tokens") or 0
    usage = Usage(
        (counts.get("input_tokens") or 0) + cached + written, cached, written, counts.get("output_tokens") or 0
    )
    if stop == "schema_enforcement_failed":
        return Reply("", ending="cut"), usage
    blocks = [block for block in body["content"] if block["type"] != "text" or block["text"].strip()]
    uses = [block for block in blocks if block["type"] == "tool_use"]
    for use, call_id in zip(uses, call_ids((use.get("id") for use in uses), prompt), strict=True):
        use["id"] = call_id
    calls = tuple(Call(use["id"], use["name"], json.dumps(use.get("input"), ensure_ascii=False)) for use in uses)
    for use, call in zip(uses, calls, strict=True):
        use["input"] = as_object(call.arguments)
    cut = stop in ("max_tokens", "model_context_window_exceeded", "pause_turn")
    text = "\n".join(block["text"] for block in blocks if block["type"] == "text")
    return Reply(text, calls, "refused" if stop == "refusal" else "cut" if cut else "complete", blocks), usage
