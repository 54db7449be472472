"""The routes that sign in and out."""

import re
from urllib.parse import quote, unquote

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from spola.control import sign_in
from spola.web.console.rendering import render
from spola.web.console.visitors import cookie_name, visitor
from spola.web.front import Front


def local(path: str | None) -> str:
    """Browsers read `//host` and `/\\host` as another site, also with a tab or a line break in between."""
    return path if path and re.fullmatch(r"/(?![/\\])[!-~]{0,3500}", path) else "/"


def keep(front: Front, response: Response, purpose: str, value: str, seconds: float) -> Response:
    secure = front.config.settings.server.url.startswith("https:")
    response.set_cookie(cookie_name(front, purpose), value, int(seconds), httponly=True, secure=secure, samesite="lax")
    return response


def door(front: Front, problem: str | None = None, status: int = 200) -> Response:
    return render("sign_in.html", status, problem=problem, oidc=front.config.settings.console.oidc)


def page(request: Request) -> Response:
    front: Front = request.app.state.front
    wanted = local(request.query_params.get("next"))
    if visitor(front, request):
        return RedirectResponse(wanted, 303)
    # The link is opened in another tab, so where they were going has to wait in a cookie.
    return keep(front, door(front), "next", quote(wanted, safe=""), sign_in.LINK_MINUTES * 60)


def link(request: Request) -> Response:
    front: Front = request.app.state.front
    if request.method == "HEAD" or request.headers.get("user-agent", "").startswith("Slack"):
        return door(front)  # A preview must not spend it.
    if secret := sign_in.with_link(front.database, front.config, request.path_params["secret"]):
        return enter(front, request, secret)
    return door(front, "That link has been used, or has expired. Ask for a new one.", 403)


def enter(front: Front, request: Request, secret: str) -> Response:
    if earlier := request.cookies.get(cookie_name(front)):
        sign_in.sign_out(front.database, front.config, earlier)
    wanted = request.query_params.get("next") or unquote(request.cookies.get(cookie_name(front, "next"), ""))
    response = keep(front, RedirectResponse(local(wanted), 303), "next", "", 0)
    return keep(front, response, "session", secret, front.config.settings.console.session + 1)
