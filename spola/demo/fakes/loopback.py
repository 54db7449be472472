"""HTTP on loopback, both ways: a stand-in's API, and its events for the daemon."""

import json
import re
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

import httpx

from config.errors import SpolaError

Json = dict[str, Any]
# By a pattern for the method and path. A handler takes the query and the body together, then the pattern's groups.
# It returns text, which is sent as it is, or what is to be sent as JSON. A LookupError makes the answer a 404.
Routes = dict[str, Callable[..., object]]


@contextmanager
def serve(routes: Routes, prefix: str = "") -> Iterator[str]:
    """Yields the server's URL. The patterns leave out a path's `prefix`."""

    def answer(wanted: str, given: Json) -> tuple[int, object]:
        with suppress(LookupError):
            for pattern, handler in routes.items():
                if match := re.fullmatch(pattern, wanted):
                    return 200, handler(given, *match.groups())
        return 404, {"ok": False, "error": "unknown_method", "message": "Not Found"}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            url, sent = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
            given = dict(parse_qsl(url.query)) | (json.loads(sent) if sent.startswith("{") else dict(parse_qsl(sent)))
            status, body = answer(f"{self.command} {unquote(url.path).removeprefix(prefix)}", given)
            self.send_response(status)
            self.send_header("Content-Type", "text/plain" if isinstance(body, str) else "application/json")
            with suppress(ConnectionError):  # A daemon that is stopping waits for no answer.
                self.end_headers()
                self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

        do_POST = do_PATCH = do_PUT = do_DELETE = do_GET

        def log_message(self, format: str, *args: Any) -> None:
            """The demo tells its own story."""

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def deliver(client: httpx.Client, path: str, body: bytes, headers: Mapping[str, str]) -> None:
    """Each event has a connection of its own: one that was kept could be reused just as the daemon closes it."""
    headers = {"Content-Type": "application/json", "Connection": "close", **headers}
    try:
        response = client.post(path, content=body, headers=headers)
    except httpx.HTTPError as error:
        raise SpolaError(f"the daemon did not take an event at {client.base_url}{path}: {error}") from None
    if not response.is_success:
        raise SpolaError(f"the daemon answered {response.status_code} to an event for {path}: {response.text}")
