"""The routes that sign in and out."""

import re
from urllib.parse import quote, unquote

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from config.console import Oidc
from config.errors import SpolaError
from spola.control import sign_in
from spola.web.console.rendering import render
from spola.web.console.visit import Visit
from spola.web.console.visitors import cookie_name, keep, visitor
from spola.web.front import Front
from store.access.sign_ins import new_secret

_WHILE_SIGNING_IN = sign_in.LINK_MINUTES * 60


def local(path: str | None) -> str:
    """Browsers read `//host` and `/\\host` as another site, also with a tab or a line break in between."""
    return path if path and re.fullmatch(r"/(?![/\\])[!-~]{0,3500}", path) else "/"


def door(front: Front, problem: str | None = None, status: int = 200) -> Response:
    settings = front.config.settings
    in_slack = any(workspace.slack for workspace in settings.workspaces.values())
    return render("sign_in.html", status, problem=problem, oidc=settings.console.oidc, in_slack=in_slack)


def page(request: Request) -> Response:
    front: Front = request.app.state.front
    wanted = local(request.query_params.get("next"))
    if visitor(front, request):
        return RedirectResponse(wanted, 303)
    # The link is opened in another tab, so where they were going has to wait in a cookie.
    return keep(front, door(front), "next", quote(wanted, safe=""), _WHILE_SIGNING_IN)


def link(request: Request) -> Response:
    front: Front = request.app.state.front
    if request.method == "HEAD" or request.headers.get("user-agent", "").startswith("Slack"):
        return door(front)  # A preview must not spend it.
    if secret := sign_in.with_link(front.database, front.config, request.path_params["secret"]):
        return _enter(front, request, secret)
    return door(front, "That link has been used, or has expired. Ask for a new one.", 403)


def _provider(front: Front) -> tuple[Oidc, str]:
    if front.config.settings.console.oidc is None:
        raise HTTPException(404)
    return front.config.settings.console.oidc, f"{front.config.settings.server.url}/sign-in/oidc/callback"


async def to_provider(request: Request) -> Response:
    front: Front = request.app.state.front
    settings, callback = _provider(front)

    from spola.web.console import oidc

    attempt = new_secret()
    try:
        address = await oidc.address(settings, callback, attempt)
    except SpolaError as error:
        return door(front, front.config.redactor(str(error)), 502)
    return keep(front, RedirectResponse(address, 303), "attempt", attempt, _WHILE_SIGNING_IN)


async def from_provider(request: Request) -> Response:
    front: Front = request.app.state.front
    settings, callback = _provider(front)

    from spola.web.console import oidc

    attempt = request.cookies.get(cookie_name(front, "attempt"))
    try:
        address = await oidc.verified_email(settings, callback, attempt, request.query_params)
    except SpolaError as error:
        return door(front, front.config.redactor(str(error)), 403)
    if secret := await run_in_threadpool(sign_in.with_email, front.database, front.config, address):
        return keep(front, await run_in_threadpool(_enter, front, request, secret), "attempt", "", 0)
    return door(front, f"{address} is no member's address. An operator can link it with `spola members`.", 403)


def _enter(front: Front, request: Request, secret: str) -> Response:
    if earlier := request.cookies.get(cookie_name(front)):
        sign_in.sign_out(front.database, front.config, earlier)
    wanted = request.query_params.get("next") or unquote(request.cookies.get(cookie_name(front, "next"), ""))
    response = keep(
        front, RedirectResponse(local(wanted), 303), "session", secret, front.config.settings.console.session + 1
    )
    return keep(front, response, "next", "", 0) if cookie_name(front, "next") in request.cookies else response


def leave(visit: Visit) -> Response:
    sign_in.sign_out(visit.front.database, visit.front.config, visit.request.cookies[cookie_name(visit.front)])
    return keep(visit.front, RedirectResponse("/sign-in", 303), "session", "", 0)
