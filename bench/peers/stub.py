"""The stub model, a test double: it plays the same tasks to every product, over chat completions, and keeps the clock."""

import itertools
import json
import re
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

from config.errors import SpolaError
from tests.doubles.model import Prompt, call
from tests.doubles.server import Double, Request, Response

T = TypeVar("T")
Json = dict[str, Any]
Move = str | list[tuple[str, Json]]

FILES = {f"note{number}.txt": f"contents-{number}\n" for number in range(10)}
_TAG = re.compile(r"job-\d{4}")
# A Worker's prompt may also show its channel's other messages, so it is known by the brief that the Router wrote.
_BRIEF = re.compile(r"Brief: (job-\d{4})")
_USAGE = {"prompt_tokens": 1000, "completion_tokens": 50, "total_tokens": 1050}


@dataclass(frozen=True)
class Step:
    tool: Literal["read", "shell"]
    argument: str
    proof: str  # What its result holds if it really ran.


def read(number: int) -> Step:
    return Step("read", f"note{number}.txt", f"contents-{number}")


def shell(number: int) -> Step:
    return Step("shell", f"printf ran-%s {number}", f"ran-{number}")


@dataclass
class Exchange:
    asked: float
    size: int
    answered: float = float("inf")


@dataclass
class Task:
    """With no steps it is a question, which Spola's Router answers itself."""

    tag: str
    steps: Sequence[Step]
    latency: float
    sent: float = 0
    routed: Exchange | None = None
    exchanges: list[Exchange] = field(default_factory=list)
    results: str = ""  # Every tool result that has reached the model.

    @property
    def text(self) -> str:
        return f"Please work on {self.tag}." if self.steps else f"How is it going? Call this {self.tag}."

    @property
    def answer(self) -> str:
        return f"Finished {self.tag}"

    @property
    def first(self) -> Exchange:
        return self.routed or self.exchanges[0]

    @property
    def ran(self) -> bool:
        return all(step.proof in self.results for step in self.steps)


class Stub(Double):
    def __init__(self) -> None:
        super().__init__()
        self.router_calls: list[Exchange] = []
        self._tasks: dict[str, Task] = {}
        self._ids = itertools.count(1)
        self._changed = threading.Condition()

    def task(self, steps: Sequence[Step], latency: float = 0) -> Task:
        task = Task(f"job-{len(self._tasks):04}", steps, latency)
        self._tasks[task.tag] = task
        return task

    def notify(self) -> None:
        with self._changed:
            self._changed.notify_all()

    def wait(self, condition: Callable[[], T], seconds: float) -> T:
        """Sleeps between events, so that watching takes no processor time from the product."""
        with self._changed:
            value = self._changed.wait_for(lambda: self.violations or condition(), seconds)
        if self.violations:
            raise SpolaError(f"the stub model failed:\n{self.violations[0]}")
        return value

    def handle(self, request: Request) -> Response:
        if not request.path.endswith("/chat/completions"):
            listed = request.path == "/v1/models"
            return Response({"object": "list", "data": [{"id": "stub"}]}) if listed else Response({}, 404)
        body, exchange = json.loads(request.body), Exchange(request.at, len(request.body))
        prompt = _prompt(body, request)
        move, latency = self._route(prompt, exchange) if prompt.role == "router" else self._work(prompt, exchange)
        self.notify()
        response = self._response(move, bool(body.get("stream")))
        time.sleep(max(request.at + latency - time.monotonic(), 0))
        exchange.answered = time.monotonic()
        return response

    def _route(self, prompt: Prompt, exchange: Exchange) -> tuple[Move, float]:
        """Starts a Worker for a task, answers a question, and leaves a report to the template."""
        self.router_calls.append(exchange)
        calls, latency = [], 0.0
        for shown in prompt.batch:
            task = self._tasks[_TAG.findall(shown.text)[-1]] if _TAG.search(shown.text) else None
            if task is None:
                continue
            latency = max(latency, task.latency)
            if not shown.is_report:
                task.routed = exchange
                calls.append(
                    call("start_worker", trigger=shown.id, title="Look at the notes", brief=f"Brief: {task.tag}")
                    if task.steps
                    else call("reply", trigger=shown.id, text=task.answer)
                )
        return calls or "", latency

    def _work(self, prompt: Prompt, exchange: Exchange) -> tuple[Move, float]:
        said = "\n".join(prompt.of("user"))
        tags = _BRIEF.findall(said) or _TAG.findall(said)
        if not (tags and "read_file" in prompt.tools):
            return "Nothing to add.", 0  # A product's own errand, such as a title for the chat.
        for tag in set(tags):
            self._tasks[tag].results += "\n".join(prompt.results)
        task = self._tasks[tags[-1]]
        task.exchanges.append(exchange)
        if (taken := len(task.exchanges) - 1) < len(task.steps):
            step = task.steps[taken]
            if step.tool == "read":
                return [call("read_file", path=step.argument)], task.latency
            name = next(name for name in ("shell", "exec", "terminal") if name in prompt.tools)
            return [call(name, command=step.argument)], task.latency
        if "report" in prompt.tools:
            return [call("report", status="done", text=task.answer)], task.latency
        return task.answer, task.latency

    def _response(self, move: Move, stream: bool) -> Response:
        message: Json = {"role": "assistant", "content": move if isinstance(move, str) else None}
        if not isinstance(move, str):
            message["tool_calls"] = [
                {"index": index, "id": f"call_{next(self._ids)}", "type": "function",
                 "function": {"name": name, "arguments": json.dumps(arguments)}}
                for index, (name, arguments) in enumerate(move)
            ]  # fmt: skip
        finish = "stop" if isinstance(move, str) else "tool_calls"
        head = {"id": f"chatcmpl-{next(self._ids)}", "created": int(time.time()), "model": "stub"}
        if not stream:
            choice = {"index": 0, "message": message, "finish_reason": finish}
            return Response(head | {"object": "chat.completion", "choices": [choice], "usage": _USAGE})
        chunks = [
            {"choices": [{"index": 0, "delta": message, "finish_reason": None}]},
            {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]},
            {"choices": [], "usage": _USAGE},
        ]
        events = [*(json.dumps(head | {"object": "chat.completion.chunk"} | chunk) for chunk in chunks), "[DONE]"]
        text = "".join(f"data: {event}\n\n" for event in events)
        return Response(text.encode(), headers={"Content-Type": "text/event-stream"})


def _prompt(body: Json, request: Request) -> Prompt:
    """Unlike the tests' scripted model, this refuses nothing: a peer's requests are not ours to judge."""
    turns = [("result" if item["role"] == "tool" else item["role"], _text(item), None) for item in body["messages"]]
    tools = [tool["function"]["name"] for tool in body.get("tools") or []]
    return Prompt(body, len(request.body), request.at, "", tools, turns)


def _text(message: Mapping[str, Any]) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)
