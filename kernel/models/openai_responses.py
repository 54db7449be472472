"""OpenAI's Responses API, with server-side storage turned off."""

from typing import assert_never

import openai

from config.tables.models import ModelChoice
from kernel.models.base import CACHE, FILTERED, SILENCE, Json, Prompt, ToolSpec, call_ids, data_url, portable, refused
from kernel.models.endpoint import Endpoint, client_for
from kernel.models.usage import responses_usage
from store.spend import Usage
from store.tasks.entries import Call, Message, Note, Reply, Result


class OpenAIResponses:
    def __init__(self, choice: ModelChoice) -> None:
        create = client_for(openai, choice).responses.with_raw_response.create
        self._choice = choice
        self._endpoint = Endpoint(openai, choice, create, responses_usage)

    def complete(self, prompt: Prompt, max_output: int) -> tuple[Reply, Usage]:
        # Encrypted reasoning is returned by default. Asking for it fails on a model that does not reason.
        request: Json = {
            "model": self._choice.name,
            "instructions": prompt.system,
            "input": [item for message in prompt.messages for item in _items(message)],
            "max_output_tokens": max_output,
            "store": False,
            "prompt_cache_key": prompt.cache_key,
        }
        if prompt.tools:
            request["tools"] = [_tool(tool) for tool in prompt.tools]
        if self._choice.effort:
            request["reasoning"] = {"effort": self._choice.effort}
        if self._choice.name.lower().startswith("anthropic/"):  # OpenRouter's name for Claude.
            request["extra_body"] = {"cache_control": CACHE}
        return self._endpoint.complete(request, prompt, _read)


def _tool(tool: ToolSpec) -> Json:
    function = {"name": tool.name, "description": tool.description, "parameters": tool.schema}
    return {"type": "function", **function, "strict": False}


def _items(message: Message) -> list[Json]:
    match message:
        case Note():
            images = [
                {"type": "input_image", "image_url": data_url(image), "detail": "auto"} for image in message.images
            ]
            return [{"role": "user", "content": [{"type": "input_text", "text": message.text}, *images]}]
        case Result():
            return [{"type": "function_call_output", "call_id": portable(message.call_id), "output": message.text}]
        case Reply():
            plain: list[Json] = [
                *([{"role": "assistant", "content": message.text}] if message.text else []),
                *(
                    {
                        "type": "function_call",
                        "call_id": portable(c.id),
                        "name": portable(c.name),
                        "arguments": c.arguments,
                    }
                    for c in message.calls
                ),
            ]
            return message.native or plain or [{"role": "assistant", "content": SILENCE}]
        case _:
            assert_never(message)


def _read(body: Json, prompt: Prompt) -> Reply:
    items = list(body["output"])
    # The API rejects a reasoning item that no message or call follows.
    while items and items[-1]["type"] == "reasoning":
        items.pop()
    uses = [item for item in items if item["type"] == "function_call"]
    calls = tuple(
        Call(call_id, use["name"], use.get("arguments") or "{}")
        for use, call_id in zip(uses, call_ids((use.get("call_id") for use in uses), prompt), strict=True)
    )
    for use, call in zip(uses, calls, strict=True):
        use.update(call_id=portable(call.id), name=portable(call.name))
    # Reasoning with only an id refers to server-side storage, so such a reply is rebuilt from its text and calls.
    id_only = any(i["type"] == "reasoning" and not (i.get("encrypted_content") or i.get("content")) for i in items)
    parts = [part for item in items if item["type"] == "message" for part in item.get("content") or []]
    stopped = (body.get("incomplete_details") or {}).get("reason")
    reasons = [part.get("refusal") for part in parts if part["type"] == "refusal"]
    if reasons or stopped == "content_filter":
        return refused(reasons[0] if reasons else FILTERED)
    return Reply(
        "\n".join(part.get("text") or "" for part in parts if part["type"] in ("output_text", "text")),
        calls,
        "cut" if stopped or body.get("status") == "incomplete" else "complete",
        [] if id_only else items,
    )
