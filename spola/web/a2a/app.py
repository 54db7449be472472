"""The A2A server's routes and its agent card."""

import json
import logging
from collections.abc import Sequence
from importlib.metadata import version

from a2a import types
from a2a.server.context import ServerCallContext
from a2a.server.jsonrpc_models import JSONParseError
from a2a.server.request_handlers.response_helpers import agent_card_to_dict, build_error_response
from a2a.server.routes import DefaultServerCallContextBuilder
from a2a.server.routes.jsonrpc_dispatcher import JsonRpcDispatcher
from a2a.utils.constants import AGENT_CARD_WELL_KNOWN_PATH, PROTOCOL_VERSION_1_0
from anyio import CapacityLimiter
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from config.agent_folders import Agent
from spola.web.a2a.handler import Call, Handler
from spola.web.front import Front, secret_in
from store import agents
from store.access import keys
from store.database import StoreDown

# Time for a stream to notice a SIGTERM, and end cleanly.
_GRACE_SECONDS = 4
_THREADS = 4


def create_app(front: Front) -> Starlette:
    logging.getLogger(JsonRpcDispatcher.__module__).addFilter(_without_callers_tracebacks)
    dispatcher = JsonRpcDispatcher(Handler(), _CallContexts(), shutdown_grace_period=_GRACE_SECONDS)
    workspaces, threads = list(front.services), CapacityLimiter(_THREADS)

    def admitted(request: Request) -> Call | None:
        """Where the path names no workspace, the key picks its own."""
        named, secret = request.path_params.get("workspace"), secret_in(request.headers)
        for workspace in (name for name in workspaces if secret and named in (None, name)):
            with front.database.tx(workspace) as tx:
                if keys.check(tx, secret, "a2a"):
                    return Call(front.database, workspace, request, threads, front.closing)
        return None

    def card(request: Request) -> Response:
        named = request.path_params.get("workspace")
        if named is not None and named not in workspaces:
            return JSONResponse({"error": "there is no workspace of that name"}, 404)
        skills = []
        if call := admitted(request):
            with front.database.tx(call.workspace) as tx:
                named, skills = call.workspace, agents.every(tx)
        base = (front.config.settings.server.public_url or str(request.base_url)).rstrip("/")
        address = f"{base}/a2a/{named or ''}"
        return JSONResponse(agent_card_to_dict(_card(address, skills)), headers={"Cache-Control": "private"})

    async def rpc(request: Request) -> Response:
        request.state.call = await run_in_threadpool(admitted, request)
        if request.state.call is None:
            why = "send `Authorization: Bearer KEY`, with a key of this workspace that has the scope a2a"
            return JSONResponse({"error": why}, 401, {"WWW-Authenticate": "Bearer"})
        try:  # The SDK would copy half a surrogate pair into its answer, and fail to encode it.
            json.dumps(await request.json(), ensure_ascii=False, allow_nan=False).encode()
        except (ValueError, RecursionError) as error:
            problem = JSONParseError(message=f"the body is not valid JSON: {error}")
            return JSONResponse(build_error_response(None, problem))
        return await dispatcher.handle_requests(request)

    cards = (f"{prefix}{AGENT_CARD_WELL_KNOWN_PATH}" for prefix in ("", "/a2a", "/a2a/{workspace}"))
    return Starlette(
        routes=[
            *(Route(path, card) for path in cards),
            *(Route(path, rpc, methods=["POST"]) for path in ("/a2a/", "/a2a/{workspace}", "/a2a/{workspace}/")),
        ],
        exception_handlers={
            ClientDisconnect: lambda *_: JSONResponse({"error": "the body was cut short"}, 400),
            StoreDown: lambda *_: JSONResponse({"error": "PostgreSQL is not available; send it again"}, 503),
        },
    )


def _card(address: str, offered: Sequence[Agent]) -> types.AgentCard:
    """Only a caller with a key is told the workspace's agents."""
    bearer = types.HTTPAuthSecurityScheme(scheme="bearer", description="A key from `spola keys create --scope a2a`")
    general = types.AgentSkill(
        id="request", name="Request", tags=["software"],
        description="Takes a question or a task in plain words, and picks the agent that does it.",
    )  # fmt: skip
    skills = (
        types.AgentSkill(id=f"agent:{agent.name}", name=agent.name, description=agent.description, tags=["agent"])
        for agent in offered
    )
    interface = types.AgentInterface(url=address, protocol_binding="JSONRPC", protocol_version=PROTOCOL_VERSION_1_0)
    return types.AgentCard(
        name="Spola",
        description="A software team's agent. It answers questions, investigates, and changes the team's repositories.",
        version=version("spola"),
        supported_interfaces=[interface],
        capabilities=types.AgentCapabilities(streaming=True, push_notifications=False),
        security_schemes={"bearer": types.SecurityScheme(http_auth_security_scheme=bearer)},
        security_requirements=[types.SecurityRequirement(schemes={"bearer": types.StringList()})],
        default_input_modes=["text/plain", "application/json"],
        default_output_modes=["text/plain"],
        skills=[general, *skills],
    )


class _CallContexts(DefaultServerCallContextBuilder):
    def build(self, request: Request) -> ServerCallContext:
        context = super().build(request)
        context.state["call"] = request.state.call
        return context


def _without_callers_tracebacks(record: logging.LogRecord) -> bool:
    """The SDK logs a malformed request as a fault of ours, and then again as the warning that it is."""
    return not str(record.msg).startswith(("Failed to validate base", "Failed to parse request"))
