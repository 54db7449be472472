"""Stands between the daemon and the real model's server. It changes nothing, and notes each answer."""

import json
import time
from typing import Any

import httpx

from tests.doubles.server import Double, Request, Response


class Relay(Double):
    def __init__(self, upstream: str) -> None:
        super().__init__()
        self._upstream = upstream
        self.notes: list[str] = []

    def handle(self, request: Request) -> Response:
        answer = httpx.post(self._upstream + request.path, content=request.body, timeout=None, trust_env=False)
        role = "Router" if b'"start_worker"' in request.body else "policy"
        did = _describe(answer.json()) if answer.is_success else f"error {answer.status_code}: {answer.text[:300]}"
        self.notes.append(f"{role} ({len(request.body):,} bytes, {time.monotonic() - request.at:.0f} s): {did}")
        return Response(answer.content, answer.status_code)


def _describe(body: dict[str, Any]) -> str:
    if "choices" in body:
        message = body["choices"][0]["message"]
        text = message.get("content") or ""
        calls = [(use["function"]["name"], use["function"]["arguments"]) for use in message.get("tool_calls") or []]
    else:
        blocks = body.get("content") or []
        text = "".join(block.get("text", "") for block in blocks)
        calls = [(block["name"], json.dumps(block["input"])) for block in blocks if block["type"] == "tool_use"]
    said = [f"text {text!r}"] if text else []
    return ", ".join([*said, *(f"call {name} {arguments}" for name, arguments in calls)]) or "nothing"
