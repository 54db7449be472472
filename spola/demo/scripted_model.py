"""A scripted model for the demo: a test double, not an AI. It speaks Chat Completions over HTTP, as a real one would."""

import json
import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Call = tuple[str, dict[str, Any]]

_THINKING_SECONDS = 0.4
_TRIGGER = re.compile(r'<trigger id="(\w+)"([^>]*)>\n(.*?)\n</trigger>', re.DOTALL)
_FIX: list[Call] = [
    ("shell", {"command": "python3 -m unittest"}),
    ("read_file", {"path": "checkout.py"}),
    ("edit_file", {"path": "checkout.py", "old_text": "sum(price for", "new_text": "sum(price * quantity for"}),
    ("report", {"status": "progress", "text": "Found it: the subtotal ignores quantities."}),
    ("shell", {"command": "python3 -m unittest"}),
]
_REGRESSION = """
    def test_quantity_counts_towards_free_shipping(self):
        self.assertEqual(total([(2500, 2)]), 5000)
"""


def _route(batch: str) -> Iterator[Call]:
    for trigger, facts, text in _TRIGGER.findall(re.sub(r"<earlier.*?</earlier>", "", batch, flags=re.DOTALL)):
        if 'kind="report"' in facts:
            yield "reply", {"trigger": trigger, "text": text}
        elif "total is wrong" in text:
            yield "start_worker", {"trigger": trigger, "title": "Fix the checkout total", "brief": text}
        elif "shipping free" in text:
            yield (
                "start_worker",
                {"trigger": trigger, "title": "Find the shipping rule", "brief": text, "read_only": True},
            )
        else:
            running = len(re.findall(r"^wrk_\w+ (?:ready|running)", batch, re.MULTILINE))
            yield "reply", {"trigger": trigger, "text": f"Yes, ask away. I have {running} task(s) running meanwhile."}


def _work(messages: list[dict[str, Any]]) -> Call:
    told = "\n".join(message["content"] for message in messages if message["role"] == "user")
    results = [message["content"] for message in messages if message["role"] == "tool"]
    if "Find the shipping rule" in told:
        if not results:
            return "shell", {"command": "grep -n '^FREE_SHIPPING' checkout.py"}
        return "report", {
            "status": "done",
            "text": f"Shipping is free from 50.00: checkout.py:{results[0].splitlines()[0]}",
        }
    script = list(_FIX)
    if "add a test" in told:
        script += [("shell", {"command": f"cat >>test_checkout.py <<'END'\n{_REGRESSION}END\npython3 -m unittest"})]
    script += [
        ("open_pull_request", {"title": "Count quantities in the subtotal", "body": "The subtotal ignored quantities."})
    ]
    outcome = "The subtotal added each price once, whatever the quantity. It now multiplies them, and the tests pass."
    return script[len(results)] if len(results) < len(script) else ("report", {"status": "done", "text": outcome})


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        is_router = any(tool["function"]["name"] == "start_worker" for tool in request.get("tools", []))
        calls = list(_route(request["messages"][-1]["content"])) if is_router else [_work(request["messages"])]
        time.sleep(_THINKING_SECONDS)
        uses = [
            {"type": "function", "function": {"name": name, "arguments": json.dumps(given)}} for name, given in calls
        ]
        body = json.dumps(
            {"choices": [{"message": {"role": "assistant", "tool_calls": uses}, "finish_reason": "tool_calls"}]}
        )
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, format: str, *args: Any) -> None:
        """The demo tells its own story."""


@contextmanager
def serve() -> Iterator[str]:
    """Yields the base URL."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()
