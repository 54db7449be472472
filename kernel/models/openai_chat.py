"""Chat Completions, as other vendors and local servers speak it."""

import json
from typing import assert_never

from config.models import ModelChoice
from kernel.models.base import SILENCE, Json, Prompt, as_object, call_ids
from kernel.models.openai_client import client_for, data_url, send, usage_of
from store.entries import Call, Message, Note, Reply, Result
from store.spend import Usage

# Where the compatible servers put reasoning that they want back.
_REASONING = ("reasoning_content", "reasoning_details", "reasoning")


class OpenAIChat:
    def __init__(self, choice: ModelChoice) -> None:
        self._choice = choice
        self._create = client_for(choice).chat.completions.with_raw_response.create

    def complete(self, prompt: Prompt, max_output: int) -> tuple[Reply, Usage]:
        request: Json = {
            "model": self._choice.name,
            "messages": [{"role": "system", "content": prompt.system}, *map(_message, prompt.messages)],
            "max_completion_tokens": max_output,
        }
        if prompt.tools:
            request["tools"] = [
                {"type": "function", "function": {"name": t.name, "description": t.description, "parameters": t.schema}}
                for t in prompt.tools
            ]
        if self._choice.effort:
            request["reasoning_effort"] = self._choice.effort
        body = send(self._create, request, "messages")
        return _read(body["choices"][0], prompt), usage_of(body, "prompt_tokens", "completion_tokens")


def _message(message: Message) -> Json:
    match message:
        case Note():
            images = [{"type": "image_url", "image_url": {"url": data_url(image)}} for image in message.images]
            return {
                "role": "user",
                "content": [{"type": "text", "text": message.text}, *images] if images else message.text,
            }
        case Result():
            return {"role": "tool", "tool_call_id": message.call_id, "content": message.text}
        case Reply():
            return message.native[0] if message.native else _assistant(message.text, message.calls)
        case _:
            assert_never(message)


def _assistant(text: str, calls: tuple[Call, ...]) -> Json:
    if not calls:
        return {"role": "assistant", "content": text or SILENCE}
    # Servers parse past arguments to fill their chat template, so invalid JSON would fail every later request.
    uses = [
        {
            "id": c.id,
            "type": "function",
            "function": {"name": c.name, "arguments": c.arguments if as_object(c.arguments) else "{}"},
        }
        for c in calls
    ]
    return {"role": "assistant", "content": text or None, "tool_calls": uses}


def _read(choice: Json, prompt: Prompt) -> Reply:
    said, finish = choice["message"], choice.get("finish_reason")
    content, uses = said.get("content") or said.get("refusal") or "", said.get("tool_calls") or []
    text = content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)
    calls = tuple(
        Call(call_id, use["function"].get("name") or "unnamed", _arguments(use["function"].get("arguments")))
        for use, call_id in zip(uses, call_ids((use.get("id") for use in uses), prompt), strict=True)
    )
    native = _assistant(text, calls) | {key: said[key] for key in _REASONING if said.get(key)}
    for ours, theirs in zip(native.get("tool_calls", []), uses, strict=True):
        if theirs.get("extra_content"):
            ours["extra_content"] = theirs["extra_content"]
    refused = finish == "content_filter" or said.get("refusal")
    return Reply(text, calls, "refused" if refused else "cut" if finish == "length" else "complete", [native])


def _arguments(given: object) -> str:
    return (given or "{}") if isinstance(given, str) else json.dumps(given or {})
