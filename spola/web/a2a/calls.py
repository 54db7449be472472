"""A request that has shown its key, and how it reaches the store."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from a2a.server.context import ServerCallContext
from a2a.server.routes import DefaultServerCallContextBuilder
from a2a.utils import errors
from anyio import CapacityLimiter, to_thread
from starlette.requests import Request

from config.errors import SpolaError, UsageError
from spola.control.tasks.a2a import NoSuchTask, TaskEnded
from spola.web.front import Front, secret_in
from store.access import keys
from store.access.keys import Key
from store.database import Database, StoreDown, Tx

T = TypeVar("T")


@dataclass(frozen=True)
class Call:
    database: Database
    workspace: str
    request: Request
    threads: CapacityLimiter  # A2A's own, so that many streams cannot keep the hooks waiting.
    closing: threading.Event

    async def run(
        self, work: Callable[[Tx, Key], T], ended: type[errors.A2AError] = errors.UnsupportedOperationError
    ) -> T:
        """One short transaction. The key is checked in each, so revoking it also ends its streams."""

        def in_transaction() -> T:
            with self.database.tx(self.workspace) as tx:
                if key := keys.check(tx, secret_in(self.request.headers), "a2a"):
                    return work(tx, key)
            raise SpolaError("this key has been revoked")

        try:
            return await to_thread.run_sync(in_transaction, limiter=self.threads)
        except NoSuchTask as error:
            raise errors.TaskNotFoundError(str(error)) from None
        except TaskEnded as error:
            raise ended(str(error)) from None
        except UsageError as error:
            raise errors.InvalidParamsError(str(error)) from None
        except StoreDown:
            raise errors.InternalError("PostgreSQL is not available; send it again") from None
        except SpolaError as error:
            raise errors.InvalidRequestError(str(error)) from None


class CallContexts(DefaultServerCallContextBuilder):
    def build(self, request: Request) -> ServerCallContext:
        context = super().build(request)
        context.state["call"] = request.state.call
        return context


def call_in(context: ServerCallContext) -> Call:
    call: Call = context.state["call"]
    return call


def admit(front: Front, workspaces: Sequence[str], request: Request, threads: CapacityLimiter) -> Call | None:
    secret = secret_in(request.headers)
    for workspace in workspaces if secret else ():
        with front.database.tx(workspace) as tx:
            if keys.check(tx, secret, "a2a"):
                return Call(front.database, workspace, request, threads, front.closing)
    return None
