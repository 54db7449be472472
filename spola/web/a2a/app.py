"""The A2A server, whose SDK is an extra."""

from starlette.applications import Starlette

from config.process import extras
from spola.web.front import Front


def create_app(front: Front) -> Starlette:
    extras.require("a2a")
    from spola.web.a2a import routes

    return routes.create_app(front)
