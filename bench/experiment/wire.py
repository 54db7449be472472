"""Tokens by role, counted from the requests really sent, and the relay that records them on their way to a real model."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import httpx

from config.load import Config
from kernel.context import tokens_in
from tests.doubles.server import Double, Request, Response

_VENDORS = {
    "anthropic": "https://api.anthropic.com",
    "openai": "https://api.openai.com/v1",
    "openai-chat": "https://api.openai.com/v1",
}
_ROLES = {
    "subagent": "session",
    "start_worker": "router",
    "shell": "worker",
    "triage": "policy",
    "verdict": "watchdog",
    "record_fact": "memory",
}


@dataclass
class Count:
    calls: int = 0
    cached: int = 0  # In a prefix of whole messages that an earlier request had sent.
    fresh: int = 0


class Relay(Double):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self._choices = {role: config.model(role) for role in ("router", "policy", "worker", "watchdog", "memory")}
        self._client = httpx.Client(timeout=900)

    @property
    def models(self) -> dict[str, Any]:
        """The [models] table that leads through here."""
        return {
            role: {"api": choice.api, "name": choice.name, "api_key": choice.api_key, "base_url": f"{self.url}/{role}"}
            | {"context": choice.context, "max_output": choice.max_output, "timeout": choice.timeout}
            | ({"effort": choice.effort} if choice.effort else {})
            | ({"price": choice.price.model_dump(exclude_none=True)} if choice.price else {})
            for role, choice in self._choices.items()
        }

    def handle(self, request: Request) -> Response:
        _, role, rest = request.path.split("/", 2)
        choice = self._choices[role]
        headers = {name: value for name, value in request.headers.items() if name not in ("host", "content-length")}
        answer = self._client.post(
            f"{(choice.base_url or _VENDORS[choice.api]).rstrip('/')}/{rest}", content=request.body, headers=headers
        )
        return Response(
            answer.content,
            answer.status_code,
            {name: answer.headers[name] for name in ("retry-after",) if name in answer.headers},
        )


def counted(requests: Iterable[Request]) -> dict[str, Count]:
    """A token is three bytes, as in the kernel's own estimate."""
    counts: dict[str, Count] = defaultdict(Count)
    sent = set()
    for request in requests:
        body = json.loads(
            request.body, object_hook=lambda fields: {k: v for k, v in fields.items() if k != "cache_control"}
        )
        names = [tool.get("function", tool)["name"] for tool in body.get("tools", [])]
        count = counts[next((role for tool, role in _ROLES.items() if tool in names), "summary")]
        count.calls += 1
        prefix = hashlib.sha256(body["model"].encode())
        for part in (
            body.get("tools"),
            body.get("system") or body.get("instructions"),
            *(body.get("messages") or body["input"]),
        ):
            prefix.update((text := json.dumps(part)).encode())
            if prefix.digest() in sent:
                count.cached += tokens_in(text)
            else:
                count.fresh += tokens_in(text)
                sent.add(prefix.digest())
    return dict(counts)
