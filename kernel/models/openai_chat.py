"""Chat Completions, as other vendors and local servers speak it."""

import json
from typing import assert_never

import openai

from config.models import ModelChoice
from kernel.models import wire
from kernel.models.base import SILENCE, Json, ModelError, Prompt, ToolSpec, as_object, call_ids, portable, refused
from kernel.models.endpoint import Endpoint
from kernel.models.openai_shapes import FILTERED, data_url, usage_of
from kernel.models.refusals import error_in
from store.entries import Call, Message, Note, Reply, Result
from store.spend import Usage

# Where the compatible servers put reasoning that they want back.
_REASONING = ("reasoning_content", "reasoning_details", "reasoning")
_LIMIT, _OLDER_LIMIT = "max_completion_tokens", "max_tokens"


class OpenAIChat:
    def __init__(self, choice: ModelChoice) -> None:
        self._choice, self._endpoint = choice, Endpoint(openai, choice, "/chat/completions")
        self._limit = _LIMIT

    def complete(self, prompt: Prompt, max_output: int) -> tuple[Reply, Usage]:
        system = wire.encode({"role": "system", "content": prompt.system})
        request: Json = {"model": self._choice.name, "messages": wire.array([system, *map(_message, prompt.messages)])}
        if prompt.tools:
            request["tools"] = wire.array(map(_tool, prompt.tools))
        if self._choice.effort:
            request["reasoning_effort"] = self._choice.effort
        body = self._post(request, max_output)
        return _read(body["choices"][0], prompt), usage_of(body, "prompt_tokens", "completion_tokens")

    def _post(self, request: Json, max_output: int) -> Json:
        """A server that refuses the output limit's present name gets the older one from then on."""
        try:
            return self._endpoint.post(wire.body(request | {self._limit: max_output}))
        except ModelError as error:
            if error.kind != "rejected" or _LIMIT not in str(error):
                raise
        body = self._endpoint.post(wire.body(request | {_OLDER_LIMIT: max_output}))
        self._limit = _OLDER_LIMIT
        return body


@wire.Kept
def _tool(tool: ToolSpec) -> list[Json]:
    about = {"name": tool.name, "description": tool.description, "parameters": tool.schema}
    return [{"type": "function", "function": about}]


@wire.Kept
def _message(message: Message) -> list[Json]:
    match message:
        case Note():
            images = [{"type": "image_url", "image_url": {"url": data_url(image)}} for image in message.images]
            content = [{"type": "text", "text": message.text}, *images] if images else message.text
            return [{"role": "user", "content": content}]
        case Result():
            return [{"role": "tool", "tool_call_id": message.call_id, "content": message.text}]
        case Reply():
            return message.native or [_assistant(message.text, message.calls)]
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
            "function": {"name": portable(c.name), "arguments": c.arguments if as_object(c.arguments) else "{}"},
        }
        for c in calls
    ]
    return {"role": "assistant", "content": text or None, "tool_calls": uses}


def _read(choice: Json, prompt: Prompt) -> Reply:
    finish = choice.get("finish_reason") or ""
    if choice.get("error") or finish == "error":  # A gateway's provider broke off in mid-reply.
        raise error_in(choice.get("error") or "the reply was broken off")
    if reason := (choice.get("message") or {}).get("refusal"):
        return refused(reason)
    if finish.startswith("content_filter"):  # Gemini adds its category after a colon.
        return refused(FILTERED + finish.partition(":")[2])
    if "refusal" in (finish, choice.get("native_finish_reason")):
        return refused(None)
    said = choice["message"]
    content, uses = said.get("content") or "", said.get("tool_calls") or []
    text = content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)
    calls = tuple(
        Call(call_id, use["function"].get("name") or "unnamed", _arguments(use["function"].get("arguments")))
        for use, call_id in zip(uses, call_ids((use.get("id") for use in uses), prompt), strict=True)
    )
    native = _assistant(text, calls) | {key: said[key] for key in _REASONING if said.get(key)}
    for ours, theirs in zip(native.get("tool_calls", []), uses, strict=True):
        if theirs.get("extra_content"):
            ours["extra_content"] = theirs["extra_content"]
    return Reply(text, calls, "cut" if finish == "length" else "complete", [native])


def _arguments(given: object) -> str:
    return (given or "{}") if isinstance(given, str) else json.dumps(given or {})
