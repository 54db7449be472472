"""GitHub's manifest flow: a page posts the manifest, and GitHub sends the browser back with a code for the App's key.

The page and the way back are on loopback. Where the browser is on another machine, the page travels as a data: address,
and the way back is pasted.
"""

import base64
import html
import json
import secrets
import threading
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qs, quote, urlsplit

from config.errors import SpolaError
from integrations.github.api import GitHubApi
from integrations.github.settings import GitHub
from integrations.github.setup import access
from ports.errors import ServiceError
from ports.setup import Terminal

_LONGEST_NAME = 34
_OTHER_RUN = "that address belongs to another run of `spola init`; open this run's link"
_OWNERS = {"organisation": "You need the right to create its Apps", "person": "It is your own account"}


def site_of(api_url: str) -> str:
    """github.com from api.github.com, and an Enterprise Server's address from its /api/v3."""
    url = api_url.rstrip("/")
    return url.removesuffix("/api/v3") if url.endswith("/api/v3") else url.replace("://api.", "://", 1)


def manifest(site: str, owner: str, way_back: str) -> dict[str, Any]:
    """Spola polls, so there is no webhook. GitHub refuses `hook_attributes` without a public address, even switched off."""
    return {
        "name": f"spola-{owner}"[:_LONGEST_NAME].rstrip("-"),
        "url": f"{site}/{owner}",
        "redirect_url": way_back,
        "public": False,
        "default_permissions": dict(access.PERMISSIONS),
    }


class _Flow(ThreadingHTTPServer):
    def __init__(
        self, terminal: Terminal, api_url: str, owner: str, organisation: bool, keep: Callable[[access.NewApp], None]
    ) -> None:
        super().__init__(("127.0.0.1", 0), _Browser)
        self._api_url, self._keep, self._redeeming = api_url, keep, threading.Lock()
        self.state, self.url = secrets.token_urlsafe(12), f"http://127.0.0.1:{self.server_port}"
        self.terminal = terminal
        self.app: access.NewApp | None = None
        self.over = threading.Event()
        site = site_of(api_url)
        place = f"{site}/organizations/{quote(owner)}" if organisation else site
        described = json.dumps(manifest(site, owner, f"{self.url}/created"), separators=(",", ":"))
        self.page = (
            f'<form method=post action="{html.escape(place)}/settings/apps/new?state={self.state}">'
            f"<input type=hidden name=manifest value='{html.escape(described, quote=False).replace(chr(39), '&#39;')}'>"
            "<button>Go on to GitHub</button></form><script>document.forms[0].submit()</script>"
        )

    def is_ours(self, query: dict[str, list[str]]) -> bool:
        return secrets.compare_digest(query.get("state", [""])[0].encode(), self.state.encode())

    def redeem(self, answer: str) -> access.NewApp:
        """`answer` is the address that GitHub sent the browser to, or the code alone."""
        code = answer
        if "=" in answer or "/" in answer:
            query = parse_qs(answer.rpartition("?")[2])
            if "code" not in query:
                raise SpolaError("that address holds no code; it is the one that you land on after Create GitHub App")
            if not self.is_ours(query):
                raise SpolaError(_OTHER_RUN)
            code = query["code"][0]
        with self._redeeming:
            if self.app is None:
                made = access.redeem(self._api_url, code)
                self._keep(made)
                self.app = made
            return self.app


class _Browser(BaseHTTPRequestHandler):
    server: _Flow

    def do_GET(self) -> None:
        flow, url = self.server, urlsplit(self.path)
        if url.path not in ("/", "/created"):
            self._answer(404, "There is no such page.")
        elif not flow.is_ours(parse_qs(url.query)):
            self._answer(403, f"Refused: {_OTHER_RUN}.")
        elif url.path == "/":
            self._answer(200, flow.page)
        else:
            try:
                self._answer(303, "Created.", f"{flow.redeem(self.path).page}/installations/new")
            except SpolaError as error:
                flow.terminal.tell(f"✗ {error}", "red")
                self._answer(502, html.escape(f"{error}. Reload this page to try again."))
            finally:
                if flow.app:
                    flow.over.set()

    def _answer(self, status: int, page: str, location: str | None = None) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "text/html; charset=utf-8")
        if location:
            self.send_header("Location", location)
        self.end_headers()
        self.wfile.write(f"<!doctype html><title>Spola</title>{page}".encode())

    def log_message(self, format: str, *args: Any) -> None:
        """Its lines would hold the code."""


def create(terminal: Terminal, api_url: str, owner: str, keep: Callable[[access.NewApp], None]) -> None:
    """`keep` gets the App as soon as GitHub has given its key, which it does once."""
    organisation = access.is_organisation(api_url, owner)
    if organisation is None:
        organisation = terminal.choose(f"Is {owner} an organisation or a person?", _OWNERS) == "organisation"
    with _Flow(terminal, api_url, owner, organisation, keep) as flow:
        threading.Thread(target=flow.serve_forever, args=(0.05,), daemon=True).start()
        try:
            terminal.tell("Open this link, and press Create GitHub App. You may change the name.")
            terminal.link(f"{flow.url}/?state={flow.state}")
            terminal.tell("Waiting. If your browser is on another machine, as over ssh, press Enter.")
            while not flow.over.is_set():
                if (typed := terminal.line_within(0.1)) is not None:
                    _by_hand(terminal, flow, typed)
        finally:
            flow.shutdown()
    terminal.tell("✓ The App is created, and its key is kept.", "green")


def _by_hand(terminal: Terminal, flow: _Flow, typed: str) -> None:
    if not typed:
        terminal.tell("Paste this into your browser's address bar, and press Create GitHub App:")
        terminal.link(f"data:text/html;base64,{base64.b64encode(flow.page.encode()).decode()}")
        terminal.tell("The browser then fails to open an address at 127.0.0.1. Paste that address here.")
        return
    try:
        flow.redeem(typed)
        flow.over.set()
    except SpolaError as error:
        terminal.tell(f"✗ {error}. Paste it again.", "red")


def await_installation(terminal: Terminal, settings: GitHub) -> None:
    """The checks that follow say what is wrong, if it is not installed by then."""
    api = GitHubApi(settings)
    try:
        page = api.as_app("GET", "/app")["html_url"]
    except ServiceError:
        return
    terminal.tell(f"Now install it on {', '.join(settings.repos)}:")
    terminal.link(f"{page}/installations/new")
    terminal.tell("Waiting for that. Press Enter to go on without it.")
    while not _installed(api) and terminal.line_within(2) is None:
        pass


def _installed(api: GitHubApi) -> bool:
    try:
        return all(api.as_app("GET", f"/repos/{repo}/installation") for repo in api.settings.repos)
    except ServiceError:
        return False
