"""Its routes, and what holds for all of them: who is asking, that a form is our own, and the browser's policy."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from urllib.parse import parse_qsl, quote

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from config.errors import SpolaError, UsageError
from spola.web.console import signing_in
from spola.web.console.experiences.catalogue import shelf
from spola.web.console.pages import (
    agents,
    cards,
    chat,
    experiences,
    memory,
    now,
    schedules,
    spaces,
    triggers,
    usage,
    workers,
)
from spola.web.console.rendering import refusal
from spola.web.console.visit import Page, Visit
from spola.web.console.visitors import visitor
from spola.web.front import Front
from store.access.people import Forbidden
from store.database import StoreDown, clean
from store.reports.usage_days import Days

_HEADERS = {
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
    "x-frame-options": "DENY",
    "referrer-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
}
_STALE_FORM = (
    "This form did not come from a page of this session. Go back, copy what you wrote, and load the page again."
)


def create_app(front: Front) -> Starlette:
    sections = (now, chat, workers, triggers, cards, memory, spaces, agents, schedules, usage, experiences)
    app = Starlette(
        routes=[
            Route("/", _home),
            Route("/sign-in", signing_in.page),
            Route("/sign-in/link/{secret}", signing_in.link),
            Route("/sign-in/oidc", signing_in.to_provider),
            Route("/sign-in/oidc/callback", signing_in.from_provider),
            Route("/themes/{name}.css", _theme),
            Mount("/static", StaticFiles(directory=Path(__file__).with_name("static"))),
            *(
                Route(f"/w/{{workspace}}/{page.path}", partial(_serve, page), methods=["GET", "POST"])
                for section in sections
                for page in section.PAGES
            ),
        ],
        middleware=[Middleware(_Guarded)],
        exception_handlers={HTTPException: _refuse, StoreDown: _refuse, ClientDisconnect: _refuse},
    )
    app.state.front, app.state.days = front, Days()
    return app


class _Guarded:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                # A file's address changes with its content, so it is kept. A page never is.
                lasting = scope["path"].startswith(("/static/", "/themes/")) and message["status"] < 400
                headers["cache-control"] = "max-age=86400" if lasting and scope["query_string"] else "no-store"
            await send(message)

        await self._app(scope, receive, guarded)


def _refuse(_request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return refusal(error.status_code, "There is no such page." if error.status_code == 404 else error.detail)
    if isinstance(error, StoreDown):
        return refusal(503, "PostgreSQL is not available. Load the page again in a moment.")
    return refusal(400, "The request was cut short.")


def _home(request: Request) -> Response:
    found = visitor(request.app.state.front, request)
    return RedirectResponse(f"/w/{next(iter(found.people))}/" if found else "/sign-in", 303)


def _theme(request: Request) -> Response:
    config = request.app.state.front.config
    found = shelf(config.home / config.settings.console.experiences)
    return Response(
        found.experiences[found.key_of(request.path_params["name"])].theme.stylesheet(), media_type="text/css"
    )


async def _serve(page: Page, request: Request) -> Response:
    body = (await request.body()).decode(errors="replace") if request.method == "POST" else ""
    return await run_in_threadpool(_answer, page, request, body)


def _answer(page: Page, request: Request, body: str) -> Response:
    front: Front = request.app.state.front
    if (found := visitor(front, request)) is None:
        if request.method == "POST":
            return signing_in.door(
                front, "Your session has ended, so nothing was done. Sign in, then send it again.", 403
            )
        wanted = quote(request.scope["path"]) + (f"?{request.url.query}" if request.url.query else "")
        return RedirectResponse(f"/sign-in?next={quote(wanted, safe='')}", 303)
    if request.path_params["workspace"] not in found.people:
        raise HTTPException(404)
    form = {name: clean(value).replace("\r\n", "\n") for name, value in parse_qsl(body, keep_blank_values=True)}
    visit = Visit(front, request, found, request.path_params["workspace"], form)
    if request.method != "POST":
        return _shown(page, visit)
    if not found.sent(request, form.get("token")):
        return refusal(403, _STALE_FORM)
    try:
        if (action := page.actions.get(visit.typed("do"))) is None:
            raise UsageError("this page has no such action")
        return action(visit)
    except StoreDown:
        raise
    except SpolaError as error:
        return _shown(page, replace(visit, problem=str(error)), 403 if isinstance(error, Forbidden) else 400)


def _shown(page: Page, visit: Visit, status: int = 200) -> Response:
    try:
        response = page.show(visit)
    except StoreDown:
        raise
    except SpolaError as error:
        response = visit.page("missing.html", why=str(error))
        status = 400 if isinstance(error, UsageError) else 404
    response.status_code = status if response.status_code == 200 else response.status_code
    return response
