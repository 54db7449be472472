"""A loopback server whose answers are too large or never end: a test double. The path's first part picks one."""

import gzip
import itertools
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_OK = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nConnection: close\r\n"
_GZIP = _OK + b"Content-Encoding: gzip\r\n\r\n"
_MEGABYTE = b" " * 2**20
TOO_LARGE = ("large", "large-error", "bomb")
TOO_SLOW = ("drip", "drip-headers", "drip-gzip", "silent")
# What is sent first, and what then follows for ever.
_ANSWERS = {
    "small": (_GZIP + gzip.compress(b'{"fits": true}'), None),
    "half": (_OK + b'Content-Length: 100\r\n\r\n{"content": [', None),
    "large": (_OK + b"\r\n", _MEGABYTE),
    "large-error": (b"HTTP/1.1 500 Error\r\nConnection: close\r\n\r\n", _MEGABYTE),
    "bomb": (_GZIP + gzip.compress(_MEGABYTE) * 100, None),
    "drip": (_OK + b"\r\n", b" "),
    "drip-headers": (_OK + b"X-Padding: ", b"a"),
    "drip-gzip": (_GZIP, gzip.compress(b"")),
    "silent": (b"", b""),
}


class Flood:
    def __init__(self):
        closed = self._closed = threading.Event()

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                self.rfile.read(int(self.headers.get("content-length", 0)))
                first, more = _ANSWERS[self.path.removeprefix("http://").split("/")[1]]
                try:
                    for piece in itertools.chain([first], () if more is None else itertools.repeat(more)):
                        self.wfile.write(piece)
                        if closed.wait(0.02 if len(piece) < 1000 else 0):
                            return
                except OSError:
                    return

            do_GET = do_POST

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def close(self):
        self._closed.set()
        self._server.shutdown()
        self._server.server_close()
