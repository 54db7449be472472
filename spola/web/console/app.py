"""Its routes."""

from starlette.applications import Starlette
from starlette.routing import Route

from spola.web.console import signing_in
from spola.web.front import Front


def create_app(front: Front) -> Starlette:
    app = Starlette(routes=[Route("/sign-in", signing_in.page), Route("/sign-in/link/{secret}", signing_in.link)])
    app.state.front = front
    return app
