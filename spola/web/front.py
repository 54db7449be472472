"""What the console, MCP and A2A share: the daemon's services, loading on the first request, and bearer tokens."""

import asyncio
import importlib
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.types import Receive, Scope, Send

from config.load import Config
from memory.search import Search
from store.database import Database, Tx
from work.delivery import Services

T = TypeVar("T")


@dataclass(frozen=True)
class Front:
    config: Config
    database: Database
    services: Mapping[str, Services]  # By workspace.
    search: Search
    closing: threading.Event = field(default_factory=threading.Event)  # Set when open streams must end.


class OnDemand:
    """Imports an app on its first request. The SDKs take seconds and tens of megabytes, and most teams use few."""

    def __init__(self, module: str, front: Front) -> None:
        self._module, self._front = module, front
        self._app: asyncio.Future[Starlette] | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._app is None:
            self._app = asyncio.get_running_loop().create_future()
            self._life = asyncio.create_task(self._live(self._app))
        await (await asyncio.shield(self._app))(scope, receive, send)

    async def _live(self, ready: asyncio.Future[Starlette]) -> None:
        try:
            app = await run_in_threadpool(lambda: importlib.import_module(self._module).create_app(self._front))
            async with app.router.lifespan_context(app):
                ready.set_result(app)
                await asyncio.Event().wait()
        except Exception as error:  # noqa: BLE001 - raised again in the requests that wait
            self._app = None
            if not ready.done():
                ready.set_exception(error)


def secret_in(headers: Mapping[str, str]) -> str:
    scheme, _, secret = headers.get("authorization", "").partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else ""


def in_any_workspace(front: Front, look: Callable[[Tx], T | None]) -> T | None:
    """Tries each workspace in turn, because a secret does not name its workspace and no query can span them."""
    for workspace in front.config.settings.workspaces:
        with front.database.tx(workspace) as tx:
            if found := look(tx):
                return found
    return None
