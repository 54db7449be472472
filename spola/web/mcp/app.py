"""Its routes."""

from starlette.applications import Starlette

from spola.web.front import Front


def create_app(front: Front) -> Starlette:
    return Starlette()
