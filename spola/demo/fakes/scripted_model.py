"""A scripted model for the demo: a test double, not an AI. It speaks Chat Completions over HTTP, as a real one would."""

import json
import time

from spola.demo.fakes import script
from spola.demo.fakes.loopback import Answer, Json, Request
from spola.demo.fakes.script import Move

# Slow enough to read along.
_THINKING_SECONDS = 0.3


def answer(request: Request) -> Answer:
    if request.path != "/v1/chat/completions":
        return 404, {"error": {"message": "the scripted model has no such route"}}
    time.sleep(_THINKING_SECONDS)
    calls = [
        {"type": "function", "function": {"name": name, "arguments": json.dumps(given)}}
        for name, given in _moves(request.given)
    ]
    return 200, {"choices": [{"message": {"role": "assistant", "tool_calls": calls}, "finish_reason": "tool_calls"}]}


def _moves(request: Json) -> list[Move]:
    """Its tools tell which role is asking."""
    tools, messages = {tool["function"]["name"] for tool in request.get("tools", [])}, request["messages"]
    if "triage" in tools:
        return list(script.triage(messages[-1]["content"]))
    if "start_worker" in tools:
        return list(script.route(messages[-1]["content"]))
    told = "\n".join(message["content"] for message in messages if message["role"] == "user")
    results = [message["content"] for message in messages if message["role"] == "tool"]
    calls = [call["function"] for message in messages for call in message.get("tool_calls") or []]
    made = [(call["name"], json.loads(call["arguments"])) for call in calls]
    # A message can come at any step, so the next move is the first of the plan that has not been made.
    plan, report = script.work(told, results)
    for move in plan:
        if move not in made:
            return [move]
        made.remove(move)
    return [("report", {"status": "done", "text": report})]
