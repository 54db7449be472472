"""OpenAI's Responses API, with nothing stored on their side."""

from typing import assert_never

from config.models import ModelChoice
from kernel.models.base import SILENCE, Json, Prompt, call_ids
from kernel.models.openai_client import client_for, data_url, send, usage_of
from store.entries import Call, Message, Note, Reply, Result
from store.spend import Usage


class OpenAIResponses:
    def __init__(self, choice: ModelChoice) -> None:
        self._choice = choice
        self._create = client_for(choice).responses.with_raw_response.create

    def complete(self, prompt: Prompt, max_output: int) -> tuple[Reply, Usage]:
        request: Json = {
            "model": self._choice.name,
            "instructions": prompt.system,
            "input": [item for message in prompt.messages for item in _items(message)],
            "max_output_tokens": max_output,
            "store": False,
            "include": ["reasoning.encrypted_content"],
            "prompt_cache_key": prompt.cache_key,
        }
        if prompt.tools:
            request["tools"] = [
                {
                    "type": "function",
                    "name": t.name,
                    "description": t.description,
                    "parameters": t.schema,
                    "strict": False,
                }
                for t in prompt.tools
            ]
        if self._choice.effort:
            request["reasoning"] = {"effort": self._choice.effort}
        body = send(self._create, request, "input")
        return _read(body, prompt), usage_of(body, "input_tokens", "output_tokens")


def _items(message: Message) -> list[Json]:
    match message:
        case Note():
            images = [
                {"type": "input_image", "image_url": data_url(image), "detail": "auto"} for image in message.images
            ]
            return [{"role": "user", "content": [{"type": "input_text", "text": message.text}, *images]}]
        case Result():
            return [{"type": "function_call_output", "call_id": message.call_id, "output": message.text}]
        case Reply():
            plain: list[Json] = [
                *([{"role": "assistant", "content": message.text}] if message.text else []),
                *(
                    {"type": "function_call", "call_id": c.id, "name": c.name, "arguments": c.arguments}
                    for c in message.calls
                ),
            ]
            return message.native or plain or [{"role": "assistant", "content": SILENCE}]
        case _:
            assert_never(message)


def _read(body: Json, prompt: Prompt) -> Reply:
    items = list(body["output"])
    # The API refuses a reasoning item that is not followed by what it led to.
    while items and items[-1]["type"] == "reasoning":
        items.pop()
    uses = [item for item in items if item["type"] == "function_call"]
    for use, call_id in zip(uses, call_ids((use.get("call_id") for use in uses), prompt), strict=True):
        use["call_id"] = call_id
    parts = [part for item in items if item["type"] == "message" for part in item.get("content") or []]
    stopped = (body.get("incomplete_details") or {}).get("reason")
    refused = stopped == "content_filter" or any(part["type"] == "refusal" for part in parts)
    return Reply(
        "\n".join(part.get("text") or part.get("refusal") or "" for part in parts),
        tuple(Call(use["call_id"], use["name"], use.get("arguments") or "{}") for use in uses),
        "refused" if refused else "cut" if stopped or body.get("status") == "incomplete" else "complete",
        items,
    )
